//! An HTTP server on loopback that plays canned responses.

use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

#[derive(Clone, Default)]
pub struct Canned {
    pub status: u16,
    pub headers: Vec<String>,
    pub chunks: Vec<Vec<u8>>,
    /// Awaited before the last chunk.
    pub gate: Option<Arc<Notify>>,
    /// The connection drops without the end of the body.
    pub broken: bool,
}

impl Canned {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, chunks: vec![body.into()], ..Self::default() }
    }

    pub fn header(mut self, line: impl Into<String>) -> Self {
        self.headers.push(line.into());
        self
    }
}

pub struct Server {
    pub url: String,
    /// The head, in lower case, and the body of each request.
    requests: Arc<Mutex<Vec<(String, Value)>>>,
}

impl Server {
    pub async fn start(responses: impl IntoIterator<Item = Canned>) -> Self {
        let (responses, listener) = (Vec::from_iter(responses), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let server = Self { url: format!("http://{}/v1", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = server.requests.clone();
        tokio::spawn(async move {
            for response in responses {
                let mut socket = BufReader::new(listener.accept().await.unwrap().0);
                let request = read(&mut socket).await;
                requests.lock().unwrap().push(request);
                tokio::spawn(write(socket.into_inner(), response));
            }
        });
        server
    }

    pub fn requests(&self) -> Vec<(String, Value)> {
        self.requests.lock().unwrap().clone()
    }
}

async fn read(socket: &mut BufReader<TcpStream>) -> (String, Value) {
    let mut head = String::new();
    while socket.read_line(&mut head).await.unwrap() > 2 {}
    let head = head.to_lowercase();
    let mut body =
        vec![0; head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap_or(0)];
    socket.read_exact(&mut body).await.unwrap();
    (head, serde_json::from_slice(&body).unwrap_or_default())
}

async fn write(mut socket: TcpStream, response: Canned) -> std::io::Result<()> {
    socket.set_nodelay(true)?;
    let headers: String = response.headers.iter().flat_map(|line| [line, "\r\n"]).collect();
    let head =
        format!("HTTP/1.1 {} X\r\nconnection: close\r\ntransfer-encoding: chunked\r\n{headers}\r\n", response.status);
    socket.write_all(head.as_bytes()).await?;
    for (n, chunk) in response.chunks.iter().enumerate().filter(|(_, chunk)| !chunk.is_empty()) {
        if let Some(gate) = response.gate.as_ref().filter(|_| n + 1 == response.chunks.len()) {
            gate.notified().await;
        }
        socket.write_all(&[format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat()).await?;
    }
    if response.broken { Ok(()) } else { socket.write_all(b"0\r\n\r\n").await }
}
