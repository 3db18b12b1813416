//! `#[tools] impl`.

use std::sync::Mutex;

use tool_runtime::{Call, tools};

#[derive(Default)]
struct Shelf {
    books: Mutex<Vec<String>>,
}

#[tools(group = "shelf")]
impl Shelf {
    const ROOM: usize = 2;

    /// Add a book.
    #[tool(key = self.section(title), check = if title.len() > Self::ROOM { Ok(()) } else { Err("too short") })]
    async fn add(&self, title: &str) {
        self.books.lock().unwrap().push(title.to_owned());
    }

    /// List the books.
    #[tool(concurrency = "read", blocking)]
    fn list(&self) -> Vec<String> {
        self.books.lock().unwrap().clone()
    }

    /// Order a book.
    #[tool(group = "orders")]
    async fn order(&self) {}

    /// Say how much room there is.
    #[tool(concurrency = "independent")]
    async fn room() -> usize {
        Self::ROOM
    }

    /// Be absent.
    #[cfg(any())]
    #[tool]
    async fn absent(&self, _: NoSuchType) {}

    fn section(&self, title: &str) -> char {
        title.chars().next().unwrap_or('?')
    }
}

#[tokio::test]
async fn methods_take_self_as_their_state_and_inherit_the_group() {
    let session = crate::session(module_path!()).state(Shelf::default()).build().unwrap();
    let calls = [("add", r#"{"title":"Emma"}"#), ("list", "{}"), ("order", "{}"), ("room", "{}")]
        .map(|(name, arguments)| Call::new("", name, arguments));
    let claims =
        Vec::from_iter(session.plan(calls.clone()).calls().iter().map(|planned| planned.access().unwrap().to_string()));
    assert_eq!(claims, ["write shelf/E", "read shelf", "write orders", "nothing"]);
    assert_eq!(session.run(calls).await[1].text(), r#"["Emma"]"#);
    assert_eq!((Shelf::add_tool().group(), session.registry().iter().len()), (Some("shelf"), 4));
}
