//! A PostgreSQL server of a test's own, from the programs on the `PATH`, and what can stand before it.

use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use tempfile::TempDir;

pub const PASSWORD: &str = "open-sesame-42";

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Server {
    folder: TempDir,
    pub port: u16,
    pooler: Option<Child>,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn url(port: u16) -> String {
    format!("postgres://agent:{PASSWORD}@127.0.0.1:{port}/postgres")
}

impl Server {
    pub fn start(settings: &[&str]) -> Self {
        let server = Self { folder: TempDir::new().unwrap(), port: free_port(), pooler: None };
        if rustix::process::geteuid().is_root() {
            chown(server.folder(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        fs::write(server.folder().join("password"), PASSWORD).unwrap();
        // Hashing a password is slow in a build without optimisation, and no test cuts the power.
        let quick = "-c scram_iterations=1 -c fsync=off --no-sync";
        server
            .run("initdb", &format!("-D data -U agent --pwfile password -A scram-sha-256 -E UTF8 --locale C {quick}"));
        let (port, folder) = (server.port, server.folder().display());
        server.configure(&[&format!("port = {port}"), &format!("unix_socket_directories = '{folder}'")]);
        server.configure(&[&["listen_addresses = '127.0.0.1'", "max_connections = 300"], settings].concat());
        server.control("start");
        server
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn url(&self) -> String {
        url(self.port)
    }

    pub fn configure(&self, settings: &[&str]) {
        let mut file = fs::File::options().append(true).open(self.folder().join("data/postgresql.conf")).unwrap();
        writeln!(file, "{}", settings.join("\n")).unwrap();
    }

    /// `action` is `start`, `stop` or `restart`. The last two are as abrupt as a crash.
    pub fn control(&self, action: &str) {
        self.run("pg_ctl", &format!("{action} -D data -l log -m immediate -w"));
    }

    pub fn query(&self, sql: &str) -> String {
        let output = self.command("psql").args([&self.url(), "-XAtc", sql]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    pub fn run(&self, program: &str, arguments: &str) {
        let output = self.command(program).args(arguments.split(' ')).output().expect(program);
        assert!(output.status.success(), "{output:?}");
    }

    /// Starts PgBouncer in transaction mode, and returns its URL.
    pub fn pooled(&mut self) -> String {
        let (port, own) = (self.port, free_port());
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {own}\n\
             unix_socket_dir =\npool_mode = transaction\ndefault_pool_size = 2\nauth_type = scram-sha-256\nauth_file = users\n"
        );
        fs::write(self.folder().join("pooler.ini"), settings).unwrap();
        fs::write(self.folder().join("users"), format!(r#""agent" "{PASSWORD}""#)).unwrap();
        let pooler = self.command("pgbouncer").arg("pooler.ini").stderr(Stdio::null()).spawn().expect("pgbouncer");
        let pooler = self.pooler.insert(pooler);
        while TcpStream::connect(("127.0.0.1", own)).is_err() {
            assert_eq!(pooler.try_wait().unwrap(), None);
            thread::sleep(Duration::from_millis(20));
        }
        url(own)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder()).env("HOME", self.folder());
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.pooler.iter_mut().for_each(|pooler| _ = pooler.kill().and_then(|()| pooler.wait()));
        _ = self.command("pg_ctl").args(["stop", "-D", "data", "-m", "immediate"]).output();
    }
}

/// Passes connections on to a server, until it is cut.
pub struct Proxy {
    pub port: u16,
    is_cut: Arc<AtomicBool>,
    to_server: Arc<Mutex<Vec<TcpStream>>>,
}

impl Proxy {
    pub fn before(server: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy =
            Self { port: listener.local_addr().unwrap().port(), is_cut: Arc::default(), to_server: Arc::default() };
        let (is_cut, to_server) = (proxy.is_cut.clone(), proxy.to_server.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", server)) else { continue };
                [&client, &server].into_iter().for_each(|stream| _ = stream.set_nodelay(true));
                to_server.lock().unwrap().push(server.try_clone().unwrap());
                for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
                {
                    let is_cut = is_cut.clone();
                    thread::spawn(move || {
                        let mut bytes = [0; 8192];
                        while let Ok(count @ 1..) = from.read(&mut bytes) {
                            _ = to.write_all(&bytes[..if is_cut.load(Ordering::SeqCst) { 0 } else { count }]);
                        }
                        while is_cut.load(Ordering::SeqCst) {
                            thread::sleep(Duration::from_millis(20));
                        }
                        _ = to.shutdown(Shutdown::Both);
                    });
                }
            }
        });
        proxy
    }

    /// Loses all that is sent from now on. The client is not told, and the server only if it `notices`.
    pub fn cut(&self, notices: bool) {
        self.is_cut.store(true, Ordering::SeqCst);
        self.to_server
            .lock()
            .unwrap()
            .iter()
            .filter(|_| notices)
            .for_each(|stream| _ = stream.shutdown(Shutdown::Both));
    }

    pub fn mend(&self) {
        self.cut(true);
        self.is_cut.store(false, Ordering::SeqCst);
    }
}
