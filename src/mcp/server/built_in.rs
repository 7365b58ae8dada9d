//! The tools that look after tasks and describe the server.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};

use super::{Context, job_result, tasks::job_id, text_argument, wait};
use crate::{
    catalog::Arguments,
    model::{JobId, Refusal, TaskUri, User},
    service::{Chunk, Detail, LogQuery, Service},
    store::JobFilter,
};

const PAGE_BYTES: u64 = 8000;
/// Models take an image of up to 5 MB, in base64.
const IMAGE_BYTES: u64 = 3 << 20;
const PNG_SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";

/// `arguments` have passed the tool's schema.
pub async fn call(
    service: &Arc<Service>,
    user: &User,
    tool: &str,
    arguments: Arguments,
    context: &Context,
) -> Result<CallToolResult, Refusal> {
    let text = |name| text_argument(&arguments, name);
    let number = |name| arguments.get(name).and_then(Value::as_u64);
    let job = || job_id(text("task_id").unwrap_or_default());
    let answer = match tool {
        "get_task_status" => {
            return Ok(job_result(&service.view(user, &job()?, Detail::Status).await?));
        }
        "get_task_result" => {
            wait::for_job(service, user, &job()?, &arguments, context).await?;
            return Ok(job_result(&service.view(user, &job()?, Detail::Result).await?));
        }
        "cancel_task" => return Ok(job_result(&service.cancel(user, &job()?).await?)),
        "delete_task" => {
            json!({"deleted": job()?, "freed_bytes": service.delete(user, &job()?).await?})
        }
        "list_tasks" => {
            let filter = JobFilter {
                state: arguments
                    .get("state")
                    .and_then(|state| serde_json::from_value(state.clone()).ok()),
                tool: text("tool").map(str::to_owned),
                after: text("cursor").map(job_id).transpose()?,
                limit: number("limit").unwrap_or_default() as usize,
            };
            json!(service.list_jobs(user, filter).await?)
        }
        "get_task_log" => {
            let query = LogQuery {
                keyword: text("keyword").map(str::to_owned),
                tail: number("tail").unwrap_or(u64::MAX) as usize,
                offset: number("offset"),
            };
            json!(service.log(user, &job()?, query).await?)
        }
        "read_task_file" => {
            let offset = number("offset").unwrap_or(u64::MAX);
            match text("path") {
                Some(path) => return read_page(service, user, job()?, path, offset).await,
                None => list_page(service, user, job()?, offset).await?,
            }
        }
        "list_databases" => json!({"databases": service.list_databases(Some(user.clone())).await?}),
        "check_gpu_status" => json!(service.status(user).await?),
        other => unreachable!("{other} is listed but not answered"),
    };
    Ok(CallToolResult::structured(answer))
}

async fn read_page(
    service: &Arc<Service>,
    user: &User,
    job: JobId,
    path: &str,
    offset: u64,
) -> Result<CallToolResult, Refusal> {
    // Models pass the whole task:// name as often as the file's own.
    let uri = path.parse().unwrap_or(TaskUri { job, file: path.to_owned() });
    let task_id = uri.job.clone();
    let Chunk { file, mut bytes } =
        service.read_task_file(user, uri.clone(), offset, PAGE_BYTES).await?;
    if bytes.starts_with(PNG_SIGNATURE) && offset == 0 && file.bytes <= IMAGE_BYTES {
        let whole = service.read_task_file(user, uri, 0, IMAGE_BYTES).await?.bytes;
        // With no structured part, since some clients would show the model only that.
        let about = json!({"task_id": task_id, "path": file.name, "bytes": file.bytes});
        return Ok(CallToolResult::success(vec![
            ContentBlock::text(about.to_string()),
            ContentBlock::image(BASE64_STANDARD.encode(whole), "image/png"),
        ]));
    }
    if bytes.contains(&0) {
        return Err(Refusal::invalid(format!(
            "{} is not text. Pass its task:// name to another tool, or have the user run `fumehood get {task_id}`.",
            file.name
        )));
    }
    let more = offset.saturating_add(bytes.len() as u64) < file.bytes;
    if more {
        // A page ends with a whole line, or at least a whole character.
        let line_end = bytes.iter().rposition(|&byte| byte == b'\n').map(|index| index + 1);
        let character_start =
            bytes.iter().rposition(|&byte| byte & 0xc0 != 0x80).filter(|&index| index > 0);
        bytes.truncate(line_end.or(character_start).unwrap_or(bytes.len()));
    }
    let mut page = json!({"task_id": task_id, "path": file.name, "bytes": file.bytes, "text": String::from_utf8_lossy(&bytes)});
    if more {
        page["next_offset"] = json!(offset + bytes.len() as u64);
    }
    Ok(CallToolResult::structured(page))
}

async fn list_page(
    service: &Arc<Service>,
    user: &User,
    job: JobId,
    offset: u64,
) -> Result<Value, Refusal> {
    let files = service.task_files(user, &job).await?;
    let mut spent = 0;
    let listed = files.iter().skip(offset as usize).map(|file| json!(file)).take_while(|file| {
        spent += file.to_string().len() as u64;
        spent <= PAGE_BYTES
    });
    let listed: Vec<Value> = listed.collect();
    let next = (offset as usize).saturating_add(listed.len());
    let mut page = json!({"task_id": job, "files": listed});
    if next < files.len() {
        page["next_offset"] = json!(next);
    }
    Ok(page)
}
