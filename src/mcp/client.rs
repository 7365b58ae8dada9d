//! The command line's MCP client. It uses the tools that an assistant does.

use anyhow::{Context, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::{
    ClientHandler, RoleClient, ServiceError, ServiceExt,
    model::{
        CallToolRequestParams, ProgressNotificationParam, ReadResourceRequestParams,
        RequestMetaObject, ResourceContents,
    },
    service::{ClientInitializeError, NotificationContext, RunningService},
    transport::async_rw::AsyncRwTransport,
};
use serde_json::{Value, json};

use super::Endpoint;
use crate::model::{FILES_KEY, MAX_MESSAGE_BYTES, SentFiles};

struct Listener(Box<dyn Fn(&str) + Send + Sync>);

impl ClientHandler for Listener {
    async fn on_progress(
        &self,
        progress: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        self.0(progress.message.as_deref().unwrap_or_default());
    }
}

pub struct Client(RunningService<RoleClient, Listener>);

fn plain(error: ServiceError) -> anyhow::Error {
    match error {
        ServiceError::McpError(error) => anyhow!("{}", error.message),
        ServiceError::TransportClosed => {
            anyhow!("the server stopped. Jobs go on, and `fumehood jobs` finds them")
        }
        other => other.into(),
    }
}

/// Sleeps and returns true if the refusal is for the request rate.
async fn wait_out(refusal: &Value) -> bool {
    let Some(seconds) = refusal["retry_after_seconds"].as_u64() else {
        return false;
    };
    tokio::time::sleep(std::time::Duration::from_secs(seconds)).await;
    true
}

async fn patiently<T, F: Future<Output = Result<T, ServiceError>>>(
    request: impl Fn() -> F,
) -> anyhow::Result<T> {
    loop {
        match request().await {
            Err(ServiceError::McpError(error))
                if wait_out(error.data.as_ref().unwrap_or(&Value::Null)).await => {}
            answer => return answer.map_err(plain),
        }
    }
}

impl Client {
    pub async fn connect(
        endpoint: &Endpoint,
        on_progress: impl Fn(&str) + Send + Sync + 'static,
    ) -> anyhow::Result<Self> {
        let stream = endpoint.connect()?;
        stream.set_nonblocking(true)?;
        let (reader, writer) = tokio::net::UnixStream::from_std(stream)?.into_split();
        let transport =
            AsyncRwTransport::new_client(reader, writer).with_max_line_length(MAX_MESSAGE_BYTES);
        match Listener(Box::new(on_progress)).serve(transport).await {
            Ok(connection) => Ok(Self(connection)),
            Err(ClientInitializeError::JsonRpcError(error)) => Err(anyhow!("{}", error.message)),
            Err(other) => Err(other.into()),
        }
    }

    /// Returns the structured result, which may be a refusal or a failed job.
    pub async fn call(
        &self,
        tool: &str,
        arguments: Value,
        files: SentFiles,
    ) -> anyhow::Result<Value> {
        let mut call = CallToolRequestParams::new(tool.to_owned());
        call.arguments = serde_json::from_value(arguments)?;
        if !files.is_empty() {
            let mut meta = RequestMetaObject::new();
            meta.insert(FILES_KEY.into(), json!(files));
            call.meta = Some(meta);
        }
        loop {
            let result = self.0.call_tool(call.clone()).await.map_err(plain)?;
            let answer = result
                .structured_content
                .context("the server's answer has no structured content")?;
            if !wait_out(&answer["failure"]).await {
                return Ok(answer);
            }
        }
    }

    /// The arguments that a tool declares as files.
    pub async fn file_arguments(&self, tool: &str) -> anyhow::Result<Vec<String>> {
        let tools = patiently(|| self.0.list_all_tools()).await?;
        let meta = tools.into_iter().find(|listed| listed.name == tool).and_then(|tool| tool.meta);
        let names = meta.and_then(|meta| meta.get(FILES_KEY).cloned());
        Ok(serde_json::from_value(names.unwrap_or(json!([])))?)
    }

    pub async fn read(&self, uri: &str) -> anyhow::Result<Vec<u8>> {
        let mut read =
            patiently(|| self.0.read_resource(ReadResourceRequestParams::new(uri))).await?;
        match read.contents.pop() {
            Some(ResourceContents::TextResourceContents { text, .. }) => Ok(text.into_bytes()),
            Some(ResourceContents::BlobResourceContents { blob, .. }) => {
                Ok(BASE64_STANDARD.decode(blob)?)
            }
            _ => Err(anyhow!("the server sent nothing for {uri}")),
        }
    }
}
