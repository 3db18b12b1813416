//! Claims between sessions, in each kind of domain.

/// Makes two tests of each async function that takes a [`support::Desk`].
macro_rules! on_each_kind {
    ($($test:ident),* $(,)?) => {
        mod local {
            $(#[tokio::test(flavor = "multi_thread")]
            async fn $test() {
                super::$test(&crate::support::Desk::local()).await
            })*
        }

        mod postgres {
            $(#[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs PostgreSQL"]
            async fn $test() {
                super::$test(&crate::support::Desk::postgres(&[]).await).await
            })*
        }
    };
}

mod chaos;
mod history;
mod order;
mod postgres;
mod saved;
#[path = "../store/server.rs"]
mod server;
mod setup;
#[path = "../spans/mod.rs"]
mod spans;
mod stale;
mod support;
