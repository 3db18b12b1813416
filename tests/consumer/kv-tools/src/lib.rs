//! Tools in a private module of a crate that has no other dependency.

#![forbid(unsafe_code)]
#![deny(missing_docs, unused_qualifications, unused_results, unreachable_pub)]

mod private;

/// Has tools as methods.
#[derive(Debug)]
pub struct Counter(pub u8);

#[t::tools(group = "counter", crate = t)]
impl Counter {
    /// Add to the count.
    #[tool(key = name, check = u8::checked_add(self.0, more).map(drop).ok_or("too much"))]
    pub async fn count(&self, name: &str, more: u8) -> u8 {
        self.0 + more
    }
}
