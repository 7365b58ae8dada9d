//! Result files as resources.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::model::{
    CacheScope, ListResourceTemplatesResult, ListResourcesResult, Resource, ResourceContents,
    ResourceTemplate,
};
use serde_json::json;

use crate::{
    model::{JobState, Refusal, TaskUri, User, text},
    service::{Chunk, Service},
    store::JobFilter,
};

const LISTED_JOBS: usize = 20;
const FILES_PER_JOB: usize = 10;
/// In base64 it stays under what clients take in one message.
const MOST_BYTES: u64 = 4 << 20;

pub fn templates() -> ListResourceTemplatesResult {
    let template = ResourceTemplate::new("task://{task_id}/{+file}{?offset}", "task file").with_description(format!(
        "A finished task's file. One over {} is read in parts, by offset. With no file, the list of them.",
        text::size(MOST_BYTES)
    ));
    ListResourceTemplatesResult::with_all_items(vec![template])
}

/// Only the newest jobs' files are listed, since some clients fetch every page when they connect.
pub async fn list(service: &Arc<Service>, user: &User) -> Result<ListResourcesResult, Refusal> {
    let filter =
        JobFilter { state: Some(JobState::Succeeded), tool: None, after: None, limit: LISTED_JOBS };
    let mut resources = Vec::new();
    for job in service.list_jobs(user, filter).await?.tasks {
        // Its results may have been removed.
        for file in
            service.task_files(user, &job.task_id).await.into_iter().flatten().take(FILES_PER_JOB)
        {
            let description = format!("From {}, {:.0}", job.tool, job.created_at);
            resources.push(
                Resource::new(file.uri, file.name)
                    .with_description(description)
                    .with_size(file.bytes),
            );
        }
    }
    Ok(ListResourcesResult::with_all_items(resources).with_cache_scope(CacheScope::Private))
}

pub async fn read(
    service: &Arc<Service>,
    user: &User,
    address: &str,
) -> Result<ResourceContents, Refusal> {
    let (name, offset) = match address.split_once("?offset=") {
        Some((name, offset)) => (
            name,
            Some(offset.parse().map_err(|_| Refusal::invalid("The offset is not a number."))?),
        ),
        None => (address, None),
    };
    let uri: TaskUri = name.parse().map_err(Refusal::not_found)?;
    if uri.file.is_empty() {
        let files = json!(service.task_files(user, &uri.job).await?);
        return Ok(
            ResourceContents::text(files.to_string(), address).with_mime_type("application/json")
        );
    }
    let Chunk { file, bytes } =
        service.read_task_file(user, uri, offset.unwrap_or(0), MOST_BYTES).await?;
    if offset.is_none() && file.bytes > MOST_BYTES {
        let size = text::size(file.bytes);
        return Err(Refusal::invalid(format!(
            "The file is {size}. Read it in parts, from {address}?offset=0."
        )));
    }
    // Whatever a job wrote is served as plain text or plain bytes, so no client renders it.
    let blob = |bytes: &[u8]| {
        ResourceContents::blob(BASE64_STANDARD.encode(bytes), address)
            .with_mime_type("application/octet-stream")
    };
    Ok(match std::str::from_utf8(&bytes) {
        Ok(text) if !text.contains('\0') => {
            ResourceContents::text(text, address).with_mime_type("text/plain")
        }
        _ => blob(&bytes),
    })
}
