//! Keeps credentials out of messages. Servers quote those that they refuse, and libraries quote URLs.

use reqwest::Url;

#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    /// A key, and all in `url` and `others` that could be one.
    pub(crate) fn new<'a>(key: Option<&str>, url: Option<&Url>, others: impl Iterator<Item = &'a str>) -> Self {
        let in_url = url.into_iter().flat_map(|url| {
            let values = url.query_pairs().map(|(_, value)| value.into_owned());
            [url.as_str(), url.password().unwrap_or_default()].map(str::to_owned).into_iter().chain(values)
        });
        // Replacing a shorter value would garble the message, and a placeholder such as "x" is no secret.
        let others = in_url.chain(others.map(str::to_owned)).filter(|value| value.len() >= 8);
        Self(others.chain(key.filter(|key| key.len() >= 4).map(str::to_owned)).collect())
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"))
    }
}
