//! Reading a job's files. Only those in its outcome can be named.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    sync::Arc,
};

use super::Service;
use crate::{
    host::files::open_regular,
    model::{FileView, JobFile, JobId, Refusal, TaskUri, User, text},
};

pub struct Chunk {
    pub file: JobFile,
    pub bytes: Vec<u8>,
}

impl Service {
    pub(super) fn open_task_file(
        &self,
        user: &User,
        uri: &TaskUri,
    ) -> Result<(File, JobFile), Refusal> {
        let job = self.own_job(user, &uri.job)?;
        if !job.state.is_finished() {
            let message = format!(
                "Task {} is still {}. Wait for it with get_task_result.",
                job.id, job.state
            );
            return Err(Refusal::unavailable(message));
        }
        let files = &job.outcome.files;
        let by_name = files.iter().find(|file| file.name == uri.file);
        let file = by_name.or_else(|| files.iter().find(|file| file.filename() == uri.file));
        let Some((file, sandbox)) =
            file.and_then(|file| Some((file, file.sandbox.clone().or(job.sandbox.clone())?)))
        else {
            let names = text::list(files.iter().take(10).map(|file| text::shorten(&file.name, 60)));
            let wanted = text::shorten(&uri.file, 100);
            return Err(Refusal::not_found(format!(
                "Task {} has no file {wanted:?}. It has: {names}.",
                job.id
            )));
        };
        let folder = self.jobs.sandboxes.folders.of(&sandbox).open();
        let opened =
            folder.and_then(|folder| open_regular(&folder, &file.path)).map_err(unreadable)?;
        Ok((opened, file.clone()))
    }

    pub async fn read_task_file(
        self: &Arc<Self>,
        user: &User,
        uri: TaskUri,
        offset: u64,
        most: u64,
    ) -> Result<Chunk, Refusal> {
        let user = user.clone();
        self.with(move |service| {
            let (mut opened, file) = service.open_task_file(&user, &uri)?;
            let mut bytes = Vec::new();
            opened.seek(SeekFrom::Start(offset.min(file.bytes))).map_err(unreadable)?;
            opened.take(most).read_to_end(&mut bytes).map_err(unreadable)?;
            Ok(Chunk { file, bytes })
        })
        .await
    }

    pub async fn task_files(
        self: &Arc<Self>,
        user: &User,
        id: &JobId,
    ) -> Result<Vec<FileView>, Refusal> {
        let (user, id) = (user.clone(), id.clone());
        let job = self.with(move |service| service.own_job(&user, &id)).await?;
        Ok(job.outcome.files.iter().map(|file| FileView::new(&job.id, file)).collect())
    }
}

fn unreadable(error: io::Error) -> Refusal {
    Refusal::unavailable(format!("The file can't be read: {error}. Tell an admin."))
}
