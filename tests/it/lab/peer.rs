//! A small HTTP server on loopback, as a webhook or an OIDC issuer.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
};

pub struct Peer {
    pub url: String,
    bodies: Arc<Mutex<Vec<String>>>,
}

impl Peer {
    /// `answer` is given each request's whole URL, and returns a status and a body.
    pub fn start(mut answer: impl FnMut(&str) -> (u16, String) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let peer = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            bodies: Arc::default(),
        };
        let (url, bodies) = (peer.url.clone(), peer.bodies.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut reader = BufReader::new(&stream);
                let head: Vec<String> = (&mut reader)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .collect();
                let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else {
                    continue;
                };
                let length = head.iter().find_map(|line| {
                    line.to_lowercase().strip_prefix("content-length: ")?.parse().ok()
                });
                let mut body = String::new();
                let _ = reader.take(length.unwrap_or(0)).read_to_string(&mut body);
                let (status, text) = answer(&format!("{url}{path}"));
                bodies.lock().unwrap().push(body);
                let length = text.len();
                let _ = write!(
                    stream,
                    "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{text}"
                );
            }
        });
        peer
    }

    /// One for each request so far.
    pub fn bodies(&self) -> Vec<String> {
        self.bodies.lock().unwrap().clone()
    }
}
