//! A real holder is frozen, cut off or loses its database in the middle of a call.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use tool_runtime::Status;
use tool_runtime::store::{Journal, Store};

use crate::process::{Folder, Process, connect};
use crate::server::{Proxy, Server, url};
use crate::support::{Told, call, sleep, statuses};

const LOST: &str = "the hold on the journal was lost, and somebody else may have opened it";

/// A process whose first call has started, and takes `ms`.
async fn holder(place: &str, ms: u64) -> (Folder, Process) {
    let folder = Folder::new(&[vec![call("a", "once", "w:a", ms), call("b", "once", "r:a", 0)]]);
    let mut process = folder.start(place, 0);
    assert_eq!(process.line(), "open");
    while !folder.told().contains("start a") {
        sleep(10).await;
    }
    (folder, process)
}

async fn successor(store: &Store, folder: &Folder) -> Journal {
    let since = Instant::now();
    loop {
        match store.open(folder.key()).await {
            Err(error) if error.is_busy() && since.elapsed() < Duration::from_secs(15) => sleep(50).await,
            opened => return opened.expect("a successor begins within 15 seconds"),
        }
    }
}

/// Has the successor finish the turn. Once the old holder is `back`, it must get no write in.
async fn is_fenced(
    store: &Store,
    mut journal: Journal,
    mut old: Process,
    folder: &Folder,
    back: impl FnOnce(&Process),
) {
    let done = journal.resume(&Told::default().session(), "0").await.unwrap();
    assert_eq!(statuses(&done), [Status::Interrupted, Status::Skipped]);
    back(&old);
    assert_eq!([old.line(), old.try_again()], [LOST; 2]);
    drop(journal);
    assert_eq!(old.try_again(), LOST);
    assert_eq!(store.read(folder.key()).await.unwrap().turn("0"), Some(&done));
    assert!(folder.told().contains("stop a") && !folder.told().contains("start b"));
}

async fn freeze(place: &str) {
    let (store, (folder, old)) = (connect(place).await, holder(place, 600_000).await);
    old.signal(Signal::STOP);
    is_fenced(&store, successor(&store, &folder).await, old, &folder, |old| old.signal(Signal::CONT)).await;
}

/// One holder is frozen and replaced. Beside it, one that is alive and idle keeps its journal for longer than a term.
async fn freeze_one_of_two(place: &str) {
    let (folder, _alive) = holder(place, 600_000).await;
    sleep(1500).await;
    freeze(place).await;
    assert!(connect(place).await.open(folder.key()).await.unwrap_err().is_busy() && !folder.told().contains("stop"));
}

#[tokio::test]
async fn on_sqlite_a_frozen_holder_is_replaced_and_a_live_one_is_not() {
    freeze_one_of_two(tempfile::tempdir().unwrap().path().join("agent.db").to_str().unwrap()).await;
}

#[tokio::test]
async fn on_sqlite_a_dead_holder_is_replaced_at_once_and_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let place = folder.path().join("agent.db");
    let (held, process) = holder(place.to_str().unwrap(), 600_000).await;
    drop(process);
    Store::sqlite(&place).await.unwrap().open(held.key()).await.unwrap();
    assert_eq!(Vec::from_iter(folder.path().read_dir().unwrap().map(|file| file.unwrap().path())), [place]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_postgres_a_frozen_holder_is_replaced_and_a_live_one_is_not_even_behind_a_pooler() {
    let mut server = Server::start(&[]);
    let (pooled, direct) = (server.pooled(), server.url());
    tokio::join!(freeze_one_of_two(&pooled), freeze_one_of_two(&direct));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_postgres_a_holder_that_is_cut_off_stops_its_calls_before_a_successor_begins() {
    let server = Server::start(&[]);
    let store = connect(&server.url()).await;
    let cut = async |server_notices| {
        let proxy = Proxy::before(server.port);
        let (folder, old) = holder(&url(proxy.port), 600_000).await;
        // One is cut off before its lease was renewed, and one after.
        sleep(if server_notices { 2500 } else { 0 }).await;
        proxy.cut(server_notices);
        let journal = successor(&store, &folder).await;
        assert!(folder.told().contains("stop a"));
        is_fenced(&store, journal, old, &folder, |_| proxy.mend()).await;
    };
    tokio::join!(cut(false), cut(true));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_postgres_a_holder_outlasts_its_connections_and_goes_on_after_a_restart_unless_it_is_replaced() {
    let server = Server::start(&[]);
    let (store, (kept, mut keeper)) = (connect(&server.url()).await, holder(&server.url(), 600_000).await);
    let (taken, old) = holder(&server.url(), 600_000).await;
    server.query("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'tool-runtime'");
    sleep(7000).await;
    assert!(store.open(kept.key()).await.unwrap_err().is_busy() && !kept.told().contains("stop"));

    server.control("stop");
    assert_eq!(keeper.line(), LOST);
    assert!(keeper.try_again().contains("refused"));
    while !taken.told().contains("saw a") {
        sleep(10).await;
    }
    old.signal(Signal::STOP);
    server.control("start");
    assert_eq!(keeper.try_again(), "done");
    assert_eq!(statuses(store.read(kept.key()).await.unwrap().turn("0").unwrap()), [Status::Ok; 2]);
    is_fenced(&store, successor(&store, &taken).await, old, &taken, |old| old.signal(Signal::CONT)).await;
}
