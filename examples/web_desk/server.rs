//! Each request opens a conversation's journal, and that is its lock. Each page is sent the conversation as events.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::{anyhow, bail};
use axum::extract::{DefaultBodyLimit, Path, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::sse::{Event, KeepAlive};
use axum::response::{Html, IntoResponse, Response, Sse};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::FutureExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use tool_runtime::llm::{Agent, Conversation, Message, Prompt, Role, RunEvent};
use tool_runtime::store::Store;
use tool_runtime::{Canceller, Resolution};

struct App {
    store: Store,
    agent: Box<dyn Fn() -> Agent + Send + Sync>,
    /// The conversations that a page shows, or that have a run.
    chats: tokio::sync::Mutex<HashMap<String, Weak<Chat>>>,
}

struct Chat {
    /// The history as it was read from the journal, and all that has happened here since, after so many older events.
    events: watch::Sender<(usize, Vec<RunEvent>)>,
    /// Where those events lead. A run holds the lock until it has sent them all.
    shown: Arc<tokio::sync::Mutex<Conversation>>,
    canceller: Mutex<Option<Canceller>>,
}

impl Chat {
    /// Draws the conversation anew if another replica has changed it.
    fn catch_up(&self, shown: &mut Conversation, saved: &Conversation) {
        if shown != saved {
            shown.clone_from(saved);
            self.events.send_modify(|(older, all)| (*older, *all) = (*older + all.len(), saved.events().collect()));
        }
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Action {
    /// `seen` is how many prompts the page has shown, so a second copy of the request is refused. An `image` is its
    /// type and its base64.
    Prompt {
        seen: usize,
        text: String,
        image: Option<(String, String)>,
    },
    Approve {
        id: String,
    },
    Edit {
        id: String,
        arguments: String,
    },
    Deny {
        id: String,
    },
    Resume,
}

pub fn router(store: Store, agent: impl Fn() -> Agent + Send + Sync + 'static) -> Router {
    let file = |kind, text| get(move || async move { ([(header::CONTENT_TYPE, kind)], text) });
    Router::new()
        .route("/", get(Html(include_str!("page/index.html"))))
        .route("/style.css", file("text/css", include_str!("page/style.css")))
        .route("/main.js", file("text/javascript", include_str!("page/main.js")))
        .route("/transcript.js", file("text/javascript", include_str!("page/transcript.js")))
        .route("/chats", get(list))
        .route("/chats/{key}", get(follow).post(act))
        .route("/chats/{key}/stop", post(stop))
        .layer(DefaultBodyLimit::max(8 << 20))
        .layer(from_fn(guard))
        .with_state(Arc::new(App { store, agent: Box::new(agent), chats: Default::default() }))
}

/// Refuses another site's page, also where its name has been made to point here.
async fn guard(request: Request, next: Next) -> Response {
    let [host, origin] = [header::HOST, header::ORIGIN].map(|name| request.headers().get(name));
    let host = host.and_then(|host| host.to_str().ok()).unwrap_or_default();
    let is_local = matches!(host.split(':').next(), Some("127.0.0.1" | "localhost"));
    if !is_local || origin.is_some_and(|origin| *origin != format!("http://{host}")) {
        return (StatusCode::FORBIDDEN, "Requests from other origins are refused.").into_response();
    }
    let policy = "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'";
    ([(header::CONTENT_SECURITY_POLICY, policy)], next.run(request).await).into_response()
}

impl App {
    async fn read(&self, key: &str) -> anyhow::Result<Conversation> {
        Ok(self.store.read(key).await?.conversation()?)
    }

    async fn chat(self: &Arc<Self>, key: &str) -> anyhow::Result<Arc<Chat>> {
        let mut chats = self.chats.lock().await;
        if let Some(chat) = chats.get(key).and_then(Weak::upgrade) {
            return Ok(chat);
        }
        let chat =
            Arc::new(Chat { events: watch::Sender::default(), shown: Arc::default(), canceller: Mutex::default() });
        chat.catch_up(&mut *chat.shown.lock().await, &self.read(key).await?);
        tokio::spawn(self.clone().poll(key.to_owned(), Arc::downgrade(&chat)));
        chats.retain(|_, chat| chat.strong_count() > 0);
        chats.insert(key.to_owned(), Arc::downgrade(&chat));
        Ok(chat)
    }

    async fn poll(self: Arc<Self>, key: String, chat: Weak<Chat>) {
        while let Some(chat) = tokio::time::sleep(Duration::from_secs(1)).then(async |()| chat.upgrade()).await {
            let mut shown = chat.shown.lock().await;
            if let Ok(saved) = self.read(&key).await {
                chat.catch_up(&mut shown, &saved);
            }
        }
    }
}

async fn list(State(app): State<Arc<App>>) -> Result<Json<Vec<Value>>, Refusal> {
    let mut chats = Vec::new();
    for key in app.store.list().await? {
        let title = app.read(&key).await?.messages().first().map(Message::text);
        chats.extend(title.map(|title| json!({ "key": key, "title": title })));
    }
    Ok(Json(chats))
}

async fn follow(State(app): State<Arc<App>>, Path(key): Path<String>) -> Result<impl IntoResponse, Refusal> {
    let chat = app.chat(&key).await?;
    let events = futures_util::stream::unfold((chat, 0), async |(chat, sent)| {
        let mut events = chat.events.subscribe();
        let (older, all) = &*events.wait_for(|(older, all)| older + all.len() > sent).await.ok()?;
        let next = sent.max(*older);
        Some((Event::default().json_data(&all[next - older]), (chat, next + 1)))
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::default()))
}

async fn act(State(app): State<Arc<App>>, Path(key): Path<String>, Json(action): Json<Action>) -> Result<(), Refusal> {
    // A page that goes away drops this handler, and must not drop the work.
    Ok(tokio::spawn(async move { begin(&app, &key, action).await }).await??)
}

/// Saves what the user has done, and leaves the agent running.
async fn begin(app: &Arc<App>, key: &str, action: Action) -> anyhow::Result<()> {
    let chat = app.chat(key).await?;
    let journal = app.store.open(key).await.map_err(|error| match error.is_busy() {
        true => anyhow!("the desk is still working on this conversation"),
        false => error.into(),
    })?;
    let mut agent = (app.agent)().with_journal(journal);
    let (mut events, mut shown) = (agent.events(), chat.shown.clone().lock_owned().await);
    chat.catch_up(&mut shown, agent.conversation());
    match action {
        Action::Prompt { seen, text, image } => {
            if agent.conversation().messages().iter().filter(|message| message.role() == Role::User).count() != seen {
                bail!("the conversation has a newer message");
            }
            agent.push(match image {
                Some((kind, data)) => Prompt::new(text).image(kind, data_encoding::BASE64.decode(data.as_bytes())?),
                None => Prompt::new(text),
            });
        }
        Action::Approve { id } => agent.resolve(id, Resolution::approve()).await?,
        Action::Edit { id, arguments } => agent.resolve(id, Resolution::edit(arguments)).await?,
        Action::Deny { id } => agent.resolve(id, Resolution::deny("a manager said no")).await?,
        Action::Resume => {}
    }
    agent.save().await?;
    *chat.canceller.lock().unwrap() = Some(agent.canceller());
    tokio::spawn(async move {
        // The events tell how the run has ended, and the journal is free by the time that they do.
        let run = async move {
            drop(agent.resume().await);
            agent.conversation().clone()
        };
        let forward = async {
            while let Some(event) = events.recv().await {
                chat.events.send_modify(|(_, all)| all.push(event));
            }
        };
        *shown = tokio::join!(run, forward).0;
    });
    Ok(())
}

async fn stop(State(app): State<Arc<App>>, Path(key): Path<String>) -> Result<(), Refusal> {
    app.chat(&key).await?.canceller.lock().unwrap().iter().for_each(Canceller::cancel);
    Ok(())
}

/// An error, as text for the page to show.
struct Refusal(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (StatusCode::CONFLICT, format!("{:#}", self.0)).into_response()
    }
}
