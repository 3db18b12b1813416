//! What a tool shows the model.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde_json::Value;

/// The words of the note that ends a cut output. Saved conversations are read by them, so they must never change.
const LEFT_OUT: &str = " bytes left out";
const LIMIT: &str = "; the limit is ";

/// Text with images, as a tool's result.
///
/// A tool that returns only text or data needs no `Output`: a string or any `Serialize` value
/// will do.
///
/// ```
/// use tool_runtime::{Output, tool};
///
/// /// Take a picture of the screen.
/// #[tool(concurrency = "read")]
/// async fn screenshot() -> std::io::Result<Output> {
///     let png = std::fs::read("screen.png")?;
///     Ok(Output::new("The whole screen.").with_image("image/png", png))
/// }
/// ```
#[derive(Clone, Debug, Default, Eq)]
pub struct Output {
    pub(crate) text: String,
    /// An output is moved often and seldom has any of this, so it is one word.
    extras: Option<Arc<Extras>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Extras {
    images: Vec<Image>,
    is_truncated: bool,
    /// What an imported tool gave beside the text. It goes when the text changes, since that may be a redaction.
    structured: Option<Value>,
}

/// An image in an [`Output`].
#[derive(Clone, PartialEq, Eq)]
pub struct Image {
    media_type: String,
    data: Arc<[u8]>,
}

impl Output {
    /// The least cap that leaves room for a warning beside the note.
    pub(crate) const LEAST_CAP: usize = 200;

    /// Text without images.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), extras: None }
    }

    /// Adds an image, given as the bytes of a file of `media_type`, such as `image/png`.
    #[must_use]
    pub fn with_image(mut self, media_type: impl Into<String>, data: impl Into<Vec<u8>>) -> Self {
        self.extras().images.push(Image::new(media_type.into(), data.into()));
        self
    }

    /// The text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Replaces the text, and keeps the images.
    pub fn set_text(&mut self, text: impl Into<String>) {
        let earlier = std::mem::replace(&mut self.text, text.into());
        if self.structured().is_some() && earlier != self.text {
            self.set_structured(None);
        }
    }

    /// The images, in order.
    pub fn images(&self) -> &[Image] {
        self.extras.as_deref().map_or(&[], |extras| &extras.images)
    }

    pub(crate) fn is_truncated(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.is_truncated)
    }

    pub(crate) fn structured(&self) -> Option<&Value> {
        self.extras.as_ref()?.structured.as_ref()
    }

    pub(crate) fn set_structured(&mut self, structured: Option<Value>) {
        self.extras().structured = structured;
    }

    /// Keeps what a saved conversation can: the text and the images. The note of a cut is then all that tells of it.
    pub(crate) fn into_stored(mut self) -> Self {
        let note = self.text.rsplit_once("\n[").and_then(|(_, note)| note.strip_suffix(']'));
        let limit = note.filter(|note| note.contains(LEFT_OUT)).and_then(|note| note.rsplit_once(LIMIT));
        let is_truncated = limit.is_some_and(|(_, limit)| limit.parse::<usize>().is_ok());
        if is_truncated || self.extras.is_some() {
            let extras = self.extras();
            (extras.is_truncated, extras.structured) = (is_truncated, None);
        }
        self
    }

    fn extras(&mut self) -> &mut Extras {
        Arc::make_mut(self.extras.get_or_insert_default())
    }

    /// Cuts the output to `limit` bytes, its note included. Text comes first, then whole images.
    #[inline]
    pub(crate) fn cap(&mut self, limit: usize) {
        let size = self.text.len() + self.images().iter().map(|image| image.data.len()).sum::<usize>();
        if size > limit {
            self.cut(size, limit);
        }
    }

    #[cold]
    fn cut(&mut self, size: usize, limit: usize) {
        let note = |bytes, images| {
            let images = if images > 0 { format!(", including {images} image(s)") } else { String::new() };
            format!("\n[{bytes} of {size}{LEFT_OUT}{images}{LIMIT}{limit}]")
        };
        let mut images = self.extras.take().map(Arc::unwrap_or_clone).unwrap_or_default().images;
        let count = images.len();
        let mut room = limit.saturating_sub(note(size, count).len());
        self.text.truncate(self.text.floor_char_boundary(room));
        room -= self.text.len();
        let mut kept = self.text.len();
        images.retain(|image| {
            let fits = image.data.len() <= room;
            if fits {
                room -= image.data.len();
                kept += image.data.len();
            }
            fits
        });
        self.text += &note(size - kept, count - images.len());
        self.extras = Some(Arc::new(Extras { images, is_truncated: true, structured: None }));
        self.text.shrink_to_fit();
    }
}

/// Compares what the model is shown.
impl PartialEq for Output {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text && self.images() == other.images()
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl From<&str> for Output {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<Cow<'_, str>> for Output {
    fn from(text: Cow<'_, str>) -> Self {
        Self::new(text)
    }
}

impl Image {
    pub(crate) fn new(media_type: String, data: Vec<u8>) -> Self {
        Self { media_type, data: data.into() }
    }

    /// The type of the file, such as `image/png`.
    pub fn media_type(&self) -> &str {
        &self.media_type
    }

    /// The bytes of the file.
    pub fn data(&self) -> &[u8] {
        &self.data
    }

    pub(crate) fn base64(&self) -> String {
        data_encoding::BASE64.encode(&self.data)
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({}, {} bytes)", self.media_type, self.data.len())
    }
}
