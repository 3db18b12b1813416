//! Which images of a conversation a provider takes. One that it refuses would fail every later request.

use imagesize::{ImageSize, ImageType};

use crate::arguments::clip;
use crate::call::Image;

/// What a format takes in one request. Sizes are those of the base64.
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

/// An image that is to be sent, with the type that its bytes show.
pub(super) struct Shown<'a> {
    pub(super) media_type: &'static str,
    pub(super) image: &'a Image,
}

impl Shown<'_> {
    pub(super) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.image.base64())
    }
}

/// What a request has room for. Ask about the latest image first, so that the oldest give way.
pub(super) struct Room {
    limits: &'static Limits,
    most: usize,
    count: usize,
    bytes: usize,
    longest_side: usize,
}

impl Room {
    pub(super) fn new(limits: &'static Limits, most: Option<usize>) -> Self {
        Self { limits, most: most.unwrap_or(limits.count), count: 0, bytes: 0, longest_side: 0 }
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
        Ok(Shown { media_type, image })
    }
}
