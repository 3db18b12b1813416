//! Follows the brackets and strings of JSON text without parsing it.

/// Whether arrays and objects nest more than `limit` deep. Stops as soon as they do.
pub(crate) fn is_deeper(text: &str, limit: usize) -> bool {
    // Counting brackets is several times as fast as following strings, and mostly enough.
    let mut brackets = 0;
    let many = text.as_bytes().chunks(128).any(|chunk| {
        brackets += usize::from(chunk.iter().map(|&b| u8::from(b == b'[' || b == b'{')).sum::<u8>());
        brackets > limit
    });
    let mut nesting = Nesting::default();
    many && text.bytes().any(|byte| nesting.step(byte) && nesting.depth > limit)
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Quoted {
    #[default]
    Outside,
    Inside,
    Escape,
}

/// Follows JSON text byte by byte, in and out of strings, arrays and objects.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Nesting {
    pub(crate) depth: usize,
    string: Quoted,
}

impl Nesting {
    /// Whether the next byte is in a string, and follows no backslash.
    pub(super) fn is_in_string(&self) -> bool {
        self.string == Quoted::Inside
    }

    /// Returns whether `byte` is outside a string or opens one.
    #[inline]
    pub(crate) fn step(&mut self, byte: u8) -> bool {
        let before = self.string;
        match (before, byte) {
            (Quoted::Outside, b'[' | b'{') => self.depth += 1,
            (Quoted::Outside, b']' | b'}') => self.depth = self.depth.saturating_sub(1),
            (Quoted::Outside, b'"') | (Quoted::Escape, _) => self.string = Quoted::Inside,
            (Quoted::Inside, b'\\') => self.string = Quoted::Escape,
            (Quoted::Inside, b'"') => self.string = Quoted::Outside,
            _ => {}
        }
        before == Quoted::Outside
    }
}
