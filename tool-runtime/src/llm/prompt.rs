//! What a user says, with the files that go with it.

use std::fmt;

use crate::call::Image;

/// A user's message: text, images and documents. Any string converts to one.
///
/// ```
/// use tool_runtime::llm::{Conversation, Prompt};
///
/// let mut conversation = Conversation::new();
/// conversation.push_user(Prompt::new("Who has ordered most?").document("text/csv", "name,mugs\nAda,2"));
/// assert_eq!(conversation.messages()[0].attachments()[0].media_type(), "text/csv");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Prompt {
    pub(super) text: String,
    pub(super) attachments: Vec<Attachment>,
}

impl Prompt {
    /// A message of text, which may be empty if a file follows.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), attachments: Vec::new() }
    }

    /// Adds an image, given as the bytes of a file of `media_type`, such as `image/png`.
    pub fn image(mut self, media_type: impl Into<String>, data: impl Into<Vec<u8>>) -> Self {
        self.attachments.push(Attachment { file: Image::new(media_type.into(), data.into()), is_image: true });
        self
    }

    /// Adds a document: a PDF, or any kind of text in UTF-8.
    pub fn document(mut self, media_type: impl Into<String>, data: impl Into<Vec<u8>>) -> Self {
        self.attachments.push(Attachment { file: Image::new(media_type.into(), data.into()), is_image: false });
        self
    }
}

impl<T: Into<String>> From<T> for Prompt {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}

/// An image or a document of a [`Prompt`].
#[derive(Clone, PartialEq, Eq)]
pub struct Attachment {
    pub(super) file: Image,
    pub(super) is_image: bool,
}

impl Attachment {
    /// Whether it was given as an image, and not as a document.
    pub fn is_image(&self) -> bool {
        self.is_image
    }

    /// The type of the file, as it was given.
    pub fn media_type(&self) -> &str {
        self.file.media_type()
    }

    /// The bytes of the file.
    pub fn data(&self) -> &[u8] {
        self.file.data()
    }

    pub(super) fn kind(&self) -> &'static str {
        if self.is_image { "image" } else { "document" }
    }
}

impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Attachment({}, {:?}, {} bytes)", self.kind(), self.media_type(), self.data().len())
    }
}
