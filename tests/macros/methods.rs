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

    /// Be a tool on one condition.
    #[cfg_attr(all(), tool(concurrency = "read"))]
    async fn present(&self, #[arg(default = 1)] number: u8) -> u8 {
        number
    }

    /// Be a plain method, since the condition fails.
    #[cfg_attr(any(), tool)]
    async fn plain(&self, #[arg(default = 1)] number: u8) -> u8 {
        number
    }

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
    assert_eq!((Shelf::add_tool().group(), session.registry().iter().len()), (Some("shelf"), 5));
}

#[tokio::test]
async fn a_method_is_a_tool_if_the_condition_of_its_cfg_attr_holds() {
    let session = || crate::session(module_path!()).state(Shelf::default());
    assert_eq!(crate::run(session(), "present", "{}").await.text(), "1");
    assert_eq!(crate::run(session(), "plain", "{}").await.status(), tool_runtime::Status::UnknownTool);
    assert_eq!(Shelf::default().plain(2).await, 2);
}
