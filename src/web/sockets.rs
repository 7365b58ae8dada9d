//! The Unix sockets. The kernel names the user at the other end.

use std::{fs, sync::Arc, time::Duration};

use anyhow::Context;
use rmcp::{ServiceExt, transport::async_rw::AsyncRwTransport};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
    sync::{Notify, mpsc},
};

use crate::{
    host::blocking,
    mcp::server::Server,
    model::{
        Home, MAX_MESSAGE_BYTES, Socket, User,
        admin::{Reply, Request},
    },
    service::{Progress, Service},
};

const MAX_ADMIN_REQUEST_BYTES: u64 = 64 << 10;

pub fn bind(home: &Home, socket: Socket) -> anyhow::Result<UnixListener> {
    let bound = home.with_socket(socket, |path| {
        // This server holds the lock, so a socket that is there is a dead server's.
        let _ = fs::remove_file(path);
        UnixListener::bind(path)
    });
    bound.with_context(|| format!("can't make a socket in {}", home.run().display()))
}

async fn accept(listener: &UnixListener) -> (UnixStream, u32) {
    loop {
        match listener
            .accept()
            .await
            .and_then(|(stream, _)| Ok((stream.peer_cred()?.uid(), stream)))
        {
            Ok((uid, stream)) => return (stream, uid),
            Err(error) => {
                tracing::warn!("can't accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

fn unix_user(uid: u32) -> User {
    let name = uzers::get_user_by_uid(uid).and_then(|user| user.name().to_str()?.parse().ok());
    name.unwrap_or_else(|| uid.to_string().parse().expect("a number is a valid name"))
}

pub async fn serve_mcp(service: Arc<Service>, listener: UnixListener) {
    loop {
        let (stream, uid) = accept(&listener).await;
        let service = service.clone();
        tokio::spawn(async move {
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

pub async fn serve_admins(service: Arc<Service>, listener: UnixListener, stopped: Arc<Notify>) {
    loop {
        let (stream, uid) = accept(&listener).await;
        if uid == 0 || uid == rustix::process::geteuid().as_raw() {
            tokio::spawn(answer_admin(service.clone(), stream, uid, stopped.clone()));
        }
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
    BufReader::new(reader.take(MAX_ADMIN_REQUEST_BYTES)).read_line(&mut line).await?;
    let request = serde_json::from_str(&line).context(
        "the running server doesn't know this request. `fumehood stop` lets a newer one start",
    );
    let stopping = matches!(request, Ok(Request::Stop));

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
        // The work goes on if the admin's terminal has gone.
        let _ = writer.write_all((serde_json::to_string(&reply)? + "\n").as_bytes()).await;
    }
    if stopping {
        stopped.notify_one();
    }
    Ok(())
}
