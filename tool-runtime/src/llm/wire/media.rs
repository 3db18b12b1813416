//! Which images and documents of a conversation a provider takes. One that it refuses would fail every later request.

use imagesize::{ImageSize, ImageType};

use crate::call::Image;
use crate::llm::{Attachment, Error, Format, Message, Quirk};
use crate::wording::clip;

/// What a format takes in one request. Sizes are those of the base64. Documents count towards `bytes_in_all` alone.
pub(in crate::llm) struct Limits {
    pub(super) takes_gif: bool,
    pub(super) bytes_each: usize,
    pub(super) bytes_in_all: usize,
    pub(super) count: usize,
    /// The longest side, in pixels.
    pub(super) side: usize,
    /// With more images than the first number, the longest side is the second.
    pub(super) crowded: (usize, usize),
}

impl Limits {
    pub(super) const OPENAI: Self = Self {
        takes_gif: true,
        bytes_each: 20_000_000,
        bytes_in_all: 40_000_000,
        count: 500,
        side: usize::MAX,
        crowded: (usize::MAX, usize::MAX),
    };
}

/// A file that is to be sent, with the type that its bytes show.
pub(super) struct Shown<'a> {
    pub(super) media_type: &'static str,
    pub(super) file: &'a Image,
}

impl Shown<'_> {
    pub(super) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.file.base64())
    }
}

/// An attachment as it is sent.
pub(super) enum Attached<'a> {
    Image(Shown<'a>),
    Pdf(Shown<'a>),
    /// A document of text, or the words that stand for a file that is left out.
    Text(String),
}

/// What OpenAI's formats are told that a PDF is called.
pub(super) const PDF_NAME: &str = "document.pdf";

/// What a request has room for. Ask about the latest file first, so that the oldest give way.
pub(in crate::llm) struct Room {
    limits: &'static Limits,
    takes_pdf: bool,
    most: usize,
    count: usize,
    bytes: usize,
    longest_side: usize,
}

impl Room {
    pub(in crate::llm) fn new(format: Format, quirks: &[Quirk], most: Option<usize>) -> Self {
        let (limits, takes_pdf) = (format.codec().media, !quirks.contains(&Quirk::NoPdf));
        Self { limits, takes_pdf, most: most.unwrap_or(limits.count), count: 0, bytes: 0, longest_side: 0 }
    }

    /// Refuses a new prompt unless each of its files can be sent.
    pub(in crate::llm) fn check(mut self, prompt: &Message) -> Result<(), Error> {
        for (index, attachment) in prompt.attachments.iter().enumerate().rev() {
            self.attach(attachment).map_err(|reason| {
                Error::invalid_request(format!("attachment {} of the prompt cannot be sent: {reason}", index + 1))
            })?;
        }
        Ok(())
    }

    /// The error says why the file is left out. A document is what its bytes show it to be.
    pub(super) fn attach<'a>(&mut self, attachment: &'a Attachment) -> Result<Attached<'a>, String> {
        let (file, label) = (&attachment.file, clip(attachment.media_type(), 80));
        let says_pdf = label.to_lowercase().contains("pdf");
        // Readers of PDF allow a kilobyte before the header.
        let is_pdf = file.data().windows(5).take(if says_pdf { 1024 } else { 1 }).any(|start| start == b"%PDF-");
        let text = || str::from_utf8(file.data()).ok().filter(|text| !text.contains('\0'));
        match attachment.is_image {
            true => self.admit(file).map(Attached::Image),
            _ if is_pdf && !self.takes_pdf => Err("the model takes no PDF".to_owned()),
            _ if is_pdf => {
                self.reserve(data_encoding::BASE64.encode_len(file.data().len()))?;
                Ok(Attached::Pdf(Shown { media_type: "application/pdf", file }))
            }
            _ if says_pdf => Err("its data is not that of a PDF".to_owned()),
            _ if let Some(text) = text() => {
                self.reserve(text.len())?;
                Ok(Attached::Text(format!("[a document of type {label}]\n{}", text.trim_start_matches('\u{feff}'))))
            }
            _ if imagesize::image_type(file.data()).is_ok() => self.admit(file).map(Attached::Image),
            _ => Err(format!("a document must be a PDF or text in UTF-8, and this one of type {label} is neither")),
        }
    }

    fn reserve(&mut self, bytes: usize) -> Result<(), String> {
        match self.limits.bytes_in_all {
            limit if bytes > limit => return Err(format!("it takes {bytes} bytes, and the model takes up to {limit}")),
            limit if self.bytes + bytes > limit => return Err("later files leave no room for it".to_owned()),
            _ => self.bytes += bytes,
        }
        Ok(())
    }

    /// The error says why the image is left out, in words for the model.
    pub(super) fn admit<'a>(&mut self, image: &'a Image) -> Result<Shown<'a>, String> {
        let (limits, label) = (self.limits, clip(image.media_type(), 80));
        let media_type = match imagesize::image_type(image.data()) {
            _ if self.most == 0 => return Err("the model takes no images".to_owned()),
            Ok(ImageType::Png) => "image/png",
            Ok(ImageType::Jpeg) => "image/jpeg",
            Ok(ImageType::Webp) => "image/webp",
            Ok(ImageType::Gif) if limits.takes_gif => "image/gif",
            Ok(ImageType::Gif) => return Err("the model cannot take image/gif".to_owned()),
            _ if ["image/png", "image/jpeg", "image/webp", "image/gif"].contains(&&*label) => {
                return Err(format!("its data is not that of {label}"));
            }
            _ => return Err(format!("the model cannot take {label}")),
        };
        let size = imagesize::blob_size(image.data()).ok().filter(|size| size.width > 0 && size.height > 0);
        let ImageSize { width, height } = size.ok_or("its data is damaged")?;
        let (side, bytes) = (width.max(height), data_encoding::BASE64.encode_len(image.data().len()));
        if side > limits.side {
            return Err(format!("it has {width}×{height} pixels, and the model takes up to {} a side", limits.side));
        }
        if bytes > limits.bytes_each {
            return Err(format!("it takes {bytes} bytes, and the model takes up to {}", limits.bytes_each));
        }
        let longest_side = self.longest_side.max(side);
        let is_crowded = self.count >= limits.crowded.0 && longest_side > limits.crowded.1;
        if is_crowded || self.count >= self.most || self.bytes + bytes > limits.bytes_in_all {
            return Err("later images leave no room for it".to_owned());
        }
        (self.count, self.bytes, self.longest_side) = (self.count + 1, self.bytes + bytes, longest_side);
        Ok(Shown { media_type, file: image })
    }
}
