//! The commands that look after jobs.

use std::{
    collections::HashSet,
    fs,
    io::Write,
    path::{Component, Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::{
    arguments::JobCommand,
    run,
    show::{self, Output, plain, remark},
};
use crate::{
    mcp::{Endpoint, client::Client},
    model::{FileView, JobId, JobState, JobView, SentFiles, TaskUri, text},
};

/// The server answers as soon as the job ends, so this only paces new lines.
const FOLLOW_SECONDS: f64 = 0.2;

struct Session {
    client: Client,
    output: Output,
}

pub async fn run(
    endpoint: &Endpoint,
    command: JobCommand,
    output: Output,
) -> anyhow::Result<ExitCode> {
    let shows_progress = matches!(command, JobCommand::Result { .. });
    let client = Client::connect(endpoint, move |message| {
        if shows_progress {
            remark(message)
        }
    })
    .await?;
    let session = Session { client, output };
    match command {
        JobCommand::Jobs { state, tool, limit } => session.list(state, tool, limit).await?,
        JobCommand::Status { id } => {
            return output.job(&session.view("get_task_status", &id).await?);
        }
        JobCommand::Result { id } => {
            return output.job(&run::wait(&session.client, &id, output).await?);
        }
        JobCommand::Cancel { id } => drop(output.job(&session.view("cancel_task", &id).await?)?),
        JobCommand::Delete { id } => {
            let answer = session.call("delete_task", json!({"task_id": id})).await?;
            let freed = text::size(answer["freed_bytes"].as_u64().unwrap_or_default());
            output.report(&answer, || format!("Deleted {id}, which took {freed}."))?
        }
        JobCommand::Logs { id, follow } => session.logs(&id, follow).await?,
        JobCommand::Get { id, dir } => {
            session.get(&id, &dir.unwrap_or_else(|| id.as_str().into())).await?
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Session {
    async fn call(&self, tool: &str, arguments: Value) -> anyhow::Result<Value> {
        self.output.accepted(self.client.call(tool, arguments, SentFiles::new()).await?)
    }

    async fn view(&self, tool: &str, id: &JobId) -> anyhow::Result<JobView> {
        Ok(serde_json::from_value(self.call(tool, json!({"task_id": id})).await?)?)
    }

    async fn list(
        &self,
        state: Option<String>,
        tool: Option<String>,
        limit: usize,
    ) -> anyhow::Result<()> {
        let (mut jobs, mut cursor) = (Vec::<Value>::new(), Value::Null);
        while jobs.len() < limit {
            let wanted = (limit - jobs.len()).min(25);
            let mut page = self
                .call(
                    "list_tasks",
                    json!({"state": state, "tool": tool, "limit": wanted, "cursor": cursor}),
                )
                .await?;
            jobs.extend(serde_json::from_value::<Vec<Value>>(page["tasks"].take())?);
            cursor = page["next_cursor"].take();
            if cursor.is_null() {
                break;
            }
        }
        self.output.report(&json!({"tasks": jobs}), || {
            let row = |job: &Value| {
                let created = plain(&job["created_at"]).parse().map(show::local_time);
                [
                    plain(&job["task_id"]),
                    plain(&job["tool"]),
                    match job["results"].as_str() {
                        Some(removal) => format!("{} ({removal})", plain(&job["state"])),
                        None => plain(&job["state"]),
                    },
                    created.unwrap_or_default(),
                    plain(&job["about"]),
                ]
            };
            show::table(["ID", "TOOL", "STATE", "CREATED", "ABOUT"], jobs.iter().map(row))
        })
    }

    async fn logs(&self, id: &JobId, follow: bool) -> anyhow::Result<()> {
        let (mut offset, mut whole) = (json!(0), String::new());
        loop {
            let mut page =
                self.call("get_task_log", json!({"task_id": id, "offset": offset})).await?;
            offset = page["next_offset"].take();
            let state: JobState = serde_json::from_value(page["state"].take())?;
            match page["log"].as_str().unwrap_or_default() {
                "" if follow && !state.is_finished() => {
                    self.call(
                        "get_task_result",
                        json!({"task_id": id, "wait_seconds": FOLLOW_SECONDS}),
                    )
                    .await?;
                }
                "" if self.output.json => {
                    return self.output.report(
                        &json!({"task_id": id, "state": state, "log": whole}),
                        String::new,
                    );
                }
                "" => return Ok(()),
                lines if self.output.json => whole += lines,
                lines => show::print(lines)?,
            }
        }
    }

    async fn get(&self, id: &JobId, folder: &Path) -> anyhow::Result<()> {
        let state = self.view("get_task_status", id).await?.state;
        ensure!(
            state.is_finished(),
            "the job is still {state}. `fumehood result {id}` waits for it"
        );
        let listing = TaskUri { job: id.clone(), file: String::new() };
        let mut files: Vec<FileView> =
            serde_json::from_slice(&self.client.read(&listing.to_string()).await?)?;
        // Two outputs may name one file.
        let mut seen = HashSet::new();
        files
            .retain(|file| seen.insert(file.filename.clone().unwrap_or_else(|| file.name.clone())));
        let mut paths: Vec<PathBuf> = Vec::new();
        for file in &files {
            let name = Path::new(file.filename.as_ref().unwrap_or(&file.name));
            ensure!(
                name.components().all(|part| matches!(part, Component::Normal(_))),
                "the server named a file {name:?}"
            );
            let path = folder.join(name);
            ensure!(
                path.symlink_metadata().is_err(),
                "{} exists, and nothing was saved. Name another folder",
                path.display()
            );
            paths.push(path);
        }
        for (file, path) in files.iter().zip(&paths) {
            self.save(file, path)
                .await
                .with_context(|| format!("can't save {}", path.display()))?;
        }
        self.output.report(&json!({"files": paths}), || match paths.is_empty() {
            true => "The job left no files.".into(),
            false => paths.iter().map(|path| format!("{}\n", path.display())).collect(),
        })
    }

    /// A file appears under its name only when it is whole.
    async fn save(&self, file: &FileView, path: &Path) -> anyhow::Result<()> {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let ordinary = std::os::unix::fs::PermissionsExt::from_mode(0o666);
        let mut partial = tempfile::Builder::new().permissions(ordinary).tempfile_in(folder)?;
        let mut offset = 0;
        while offset < file.bytes {
            let bytes = self.client.read(&format!("{}?offset={offset}", file.uri)).await?;
            ensure!(!bytes.is_empty(), "the server's copy ends early");
            partial.write_all(&bytes)?;
            offset += bytes.len() as u64;
        }
        partial.persist_noclobber(path)?;
        Ok(())
    }
}
