//! The Unix sockets. The kernel names the user at the other end.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, ensure};
use rmcp::{ServiceExt, transport::async_rw::AsyncRwTransport};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
    sync::{Notify, mpsc},
};

use super::places::{Place, Places};
use crate::{
    host::{blocking, machine::unix_user},
    mcp::server::Server,
    model::{
        MAX_MESSAGE_BYTES, Socket,
        admin::{Reply, Request},
    },
    service::{Progress, Service},
};

const MAX_ADMIN_REQUEST_BYTES: u64 = 64 << 10;

/// Whoever can enter `folder` can connect. What they may then ask is the service's to decide.
pub fn bind(folder: &Path, socket: Socket) -> anyhow::Result<Listener> {
    ensure!(
        socket.connect(folder).is_err(),
        "another server has its sockets in {}",
        folder.display()
    );
    let bind = || {
        if !folder.exists() {
            fs::create_dir(folder)?;
            fs::set_permissions(folder, Permissions::from_mode(0o755))?;
        }
        socket.at(folder, |path| {
            let _ = fs::remove_file(path);
            let listener = UnixListener::bind(path)?;
            fs::set_permissions(path, Permissions::from_mode(0o666)).map(|()| listener)
        })
    };
    let socket = bind().with_context(|| format!("can't make a socket in {}", folder.display()))?;
    Ok(Listener { socket, places: Places::new() })
}

pub struct Listener {
    socket: UnixListener,
    places: Places<u32>,
}

impl Listener {
    /// Returns the peer's uid too.
    async fn accept(&mut self) -> (UnixStream, u32, Place) {
        loop {
            let (stream, _) = super::accepted(|| self.socket.accept()).await;
            let Ok(uid) = stream.peer_cred().map(|peer| peer.uid()) else { continue };
            if let Some(place) = self.places.take(uid) {
                return (stream, uid, place);
            }
        }
    }
}

pub async fn serve_mcp(service: Arc<Service>, mut listener: Listener) {
    loop {
        let (stream, uid, place) = listener.accept().await;
        let service = service.clone();
        tokio::spawn(async move {
            let _place = place;
            let user = blocking(move || unix_user(uid)).await;
            let (reader, writer) = stream.into_split();
            let transport = AsyncRwTransport::new_server(reader, writer)
                .with_max_line_length(MAX_MESSAGE_BYTES);
            if let Ok(connection) = Server::new(service, Some(user)).serve(transport).await {
                let _ = connection.waiting().await;
            }
        });
    }
}

pub async fn serve_admins(service: Arc<Service>, mut listener: Listener, stopped: Arc<Notify>) {
    loop {
        let (stream, uid, place) = listener.accept().await;
        let answer = answer_admin(service.clone(), stream, uid, stopped.clone());
        tokio::spawn(async move { (answer.await, drop(place)) });
    }
}

async fn answer_admin(
    service: Arc<Service>,
    stream: UnixStream,
    uid: u32,
    stopped: Arc<Notify>,
) -> anyhow::Result<()> {
    let (reader, mut writer) = stream.into_split();
    let mut line = String::new();
    let mut reader = BufReader::new(reader.take(MAX_ADMIN_REQUEST_BYTES));
    tokio::time::timeout(Duration::from_secs(60), reader.read_line(&mut line)).await??;
    let request = serde_json::from_str(&line).context(
        "the running server doesn't know this request. Restart it, so that a newer one runs",
    );
    let mut stopping = matches!(request, Ok(Request::Stop));

    let (sender, mut replies) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let progress = Progress(sender);
        let done = async {
            service.administer(blocking(move || unix_user(uid)).await, request?, &progress).await
        };
        let reply = done
            .await
            .map_or_else(|error: anyhow::Error| Reply::Failed(format!("{error:#}")), Reply::Done);
        progress.0.send(reply)
    });
    while let Some(reply) = replies.recv().await {
        stopping &= !matches!(reply, Reply::Failed(_));
        // The work goes on if the admin's terminal has gone.
        let _ = writer.write_all((serde_json::to_string(&reply)? + "\n").as_bytes()).await;
    }
    if stopping {
        stopped.notify_one();
    }
    Ok(())
}
