//! `fumehood run`.

use std::{fs::File, io, path::Path, process::ExitCode};

use anyhow::{Context, ensure};
use serde_json::{Map, Value, json};

use super::{
    arguments::Run,
    show::{Output, remark},
};
use crate::{
    host::files::{check_total, read_limited},
    mcp::{Endpoint, client::Client},
    model::{BUILT_IN_TOOLS, JobId, JobView, SentFile, SentFiles},
};

pub async fn run(endpoint: &Endpoint, call: Run, output: Output) -> anyhow::Result<ExitCode> {
    let quiet = call.quiet;
    let client = Client::connect(endpoint, move |message| {
        if !quiet {
            remark(message)
        }
    })
    .await?;
    let names_file = |value: &str| value.starts_with('@') || Path::new(value).is_file();
    let declared = match call.arguments.iter().any(|(_, value)| names_file(value)) {
        true => client.file_arguments(&call.tool).await?,
        false => Vec::new(),
    };
    let (mut arguments, mut files, mut total) = (Map::new(), SentFiles::new(), 0);
    for (key, mut value) in call.arguments {
        let is_file_argument = declared.contains(&key);
        if value.starts_with('@') || is_file_argument && names_file(&value) {
            let path = value.strip_prefix('@').unwrap_or(&value).to_owned();
            let bytes = read(&path).with_context(|| format!("can't read {path}"))?;
            total += bytes.len() as u64;
            check_total(total).map_err(anyhow::Error::msg)?;
            if is_file_argument {
                files.insert(key.clone(), SentFile::of(&bytes));
                value = path;
            } else {
                value = String::from_utf8_lossy(&bytes).into_owned();
            }
        }
        ensure!(arguments.insert(key.clone(), value.into()).is_none(), "{key} is given twice");
    }

    let mut arguments = Value::from(arguments);
    let starts_job = !BUILT_IN_TOOLS.contains(&call.tool.as_str());
    let waits = starts_job && !call.detach && arguments.get("wait_seconds").is_none();
    if starts_job && (waits || call.detach) {
        arguments["wait_seconds"] = json!(0);
    }
    let answer = output.accepted(client.call(&call.tool, arguments, files).await?)?;
    let Ok(view) = serde_json::from_value::<JobView>(answer.clone()) else {
        output.report(&answer, || format!("{answer:#}"))?;
        return Ok(ExitCode::SUCCESS);
    };
    if call.detach {
        output.report(&view, || view.task_id.to_string())?;
        return Ok(ExitCode::SUCCESS);
    }
    output.job(&if waits { wait(&client, &view.task_id, output).await? } else { view })
}

fn read(path: &str) -> io::Result<Vec<u8>> {
    if path == "-" { read_limited(io::stdin()) } else { read_limited(File::open(path)?) }
}

pub async fn wait(client: &Client, job: &JobId, output: Output) -> anyhow::Result<JobView> {
    let finished = async {
        loop {
            let arguments = json!({"task_id": job, "wait_seconds": 3600});
            let answer = client.call("get_task_result", arguments, SentFiles::new()).await?;
            let view: JobView = serde_json::from_value(output.accepted(answer)?)?;
            if view.state.is_finished() {
                return Ok(view);
            }
        }
    };
    tokio::select! {
        view = finished => view,
        _ = tokio::signal::ctrl_c() => {
            anyhow::bail!("the job goes on. `fumehood result {job}` waits for it, and `fumehood cancel {job}` ends it")
        }
    }
}
