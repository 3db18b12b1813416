//! What is particular to a store on a server.

use std::net::TcpListener;

use tool_runtime::store::{Error, Store};
use tool_runtime::testing::check_store;

use crate::server::{PASSWORD, Server, free_port, url};
use crate::support::*;

async fn refusal(url: &str) -> String {
    let error = Store::postgres(url).await.expect_err(url);
    assert!(!format!("{error} {error:?}").contains("sesame"), "{error:?}");
    error.to_string()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn it_passes_the_suite_directly_and_behind_a_pooler_and_many_journals_share_a_few_connections() {
    let mut server = Server::start(&[]);
    let all = tokio::task::JoinSet::from_iter((0..8).map(|_| Store::postgres(server.url())));
    let stores = Vec::from_iter(all.join_all().await.into_iter().map(Result::unwrap));
    check_store(&stores[0], &stores[1]).await;
    drop(stores);

    // As it comes from a file of secrets, with its line's end.
    let store = Store::postgres(server.url() + "?application_name=counted\n").await.unwrap();
    let journals = many_journals(&store).await;
    assert_eq!(server.query("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'counted'"), "5");
    drop(journals);
    let pooled = server.pooled();
    check_store(&Store::postgres(&pooled).await.unwrap(), &Store::postgres(&pooled).await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_survives_a_crash_of_a_server_that_does_not_wait_for_its_log() {
    let server = Server::start(&["synchronous_commit = off", "wal_writer_delay = 10s"]);
    let store = Store::postgres(server.url()).await.unwrap();
    let mut journal = store.open("desk").await.unwrap();
    let done = journal.advance(&Told::default().session(), "t", [call("a", "once", "w:a", 0)]).await.unwrap();
    server.control("restart");
    assert_eq!(store.read("desk").await.unwrap().turn("t"), Some(&done));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_refusal_says_why_and_a_role_needs_no_right_to_make_tables_that_are_there() {
    let server = Server::start(&[]);
    assert!(refusal(&server.url().replace('@', "-or-so@")).await.contains("password authentication failed"));
    assert!(refusal(&(server.url() + "_other")).await.contains("does not exist"));
    assert!(refusal(&(server.url() + "?sslmode=require")).await.contains("does not support TLS"));

    server.query(&format!("CREATE ROLE guest LOGIN PASSWORD '{PASSWORD}'"));
    let guest = server.url().replace("agent", "guest");
    assert!(refusal(&guest).await.contains("permission denied"));
    let socket =
        format!("postgres://agent:{PASSWORD}@/postgres?host={}&port={}", server.folder().display(), server.port);
    Store::postgres(socket).await.unwrap();
    server.query("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO guest");
    let store = Store::postgres(&guest).await.unwrap();
    check_store(&store, &store).await;

    server.query("UPDATE tool_runtime_schema SET version = 2");
    assert!(matches!(Store::postgres(server.url()).await, Err(Error::Newer { version: 2, .. })));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tls_is_used_and_checked_as_sslmode_asks() {
    let server = Server::start(&[]);
    let make = |name: &str, more: &str| {
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
        server.run("openssl", &format!("req -x509 {key} -keyout {name}.key -out {name}.pem -subj /CN={name}{more}"));
    };
    let signed = " -CA root.pem -CAkey root.key -addext basicConstraints=CA:false";
    ["root", "stranger"].into_iter().for_each(|name| make(name, ""));
    make("server", &format!("{signed} -addext subjectAltName=DNS:localhost"));
    make("agent", signed);
    server.configure(&[
        "ssl = on",
        "ssl_cert_file = '../server.pem'",
        "ssl_key_file = '../server.key'",
        "ssl_ca_file = '../root.pem'",
    ]);
    server.control("restart");

    let folder = server.folder().display();
    let with = |host, query: &str| {
        format!("{}?{}", server.url().replace("127.0.0.1", host), query.replace("=/", &format!("={folder}/")))
    };
    for (number, (host, query, expected)) in [
        ("localhost", "sslmode=disable", "f|"),
        ("localhost", "", "t|"),
        ("localhost", "sslmode=require", "t|"),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert=/root.pem", "t|"),
        ("localhost", "sslmode=verify-full&sslrootcert=/root.pem", "t|"),
        ("localhost", "sslmode=verify-full&sslrootcert=/server.pem", "t|"),
        ("localhost", "sslmode=require&sslcert=/agent.pem&sslkey=/agent.key", "t|/CN=agent"),
    ]
    .into_iter()
    .enumerate()
    {
        let _store = Store::postgres(with(host, &format!("{query}&application_name=n{number}"))).await.expect(query);
        let sql = format!(
            "SELECT ssl, client_dn FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'n{number}'"
        );
        assert_eq!(server.query(&sql), expected, "{query}");
    }
    for (host, query, reason) in [
        ("127.0.0.1", "sslmode=verify-full&sslrootcert=/root.pem", "not valid for name"),
        ("localhost", "sslmode=verify-ca&sslrootcert=/stranger.pem", "UnknownIssuer"),
        ("localhost", "sslmode=require&sslrootcert=/stranger.pem", "UnknownIssuer"),
        ("localhost", "sslmode=verify-full", "UnknownIssuer"),
    ] {
        let error = refusal(&with(host, query)).await;
        assert!(error.contains(reason), "{query}: {error}");
    }
}

#[tokio::test]
async fn a_bad_url_or_a_server_that_is_down_or_silent_gives_a_clear_error_without_the_password() {
    let (down, silent) = (url(free_port()), TcpListener::bind("127.0.0.1:0").unwrap());
    for (url, reason) in [
        (down.clone(), "refused"),
        (url(silent.local_addr().unwrap().port()), "no answer within 5s"),
        (format!("host=127.0.0.1 password={PASSWORD}"), "must begin with"),
        (down.replace(PASSWORD, "open@sesame"), "%40"),
        (down.replace('@', ""), "cannot be read"),
        (format!("{down}?colour=red"), "unknown option `colour`"),
        (format!("{down}?sslmode=always"), "must be disable"),
        (format!("{down}?sslmode=verify-ca"), "needs a file"),
        (format!("{down}?sslrootcert=missing.pem"), "`sslrootcert` cannot be read"),
    ] {
        let error = refusal(&url).await;
        assert!(error.contains(reason), "{error}");
    }
}
