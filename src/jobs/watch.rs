//! Follows a running job's frames, and stops it when it is cancelled or passes a limit.
//!
//! The shim enforces the time limit, but the container is the boundary and the shim is not. So
//! the server keeps a deadline of its own.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, StreamExt};
use jiff::Timestamp;
use tokio::{sync::watch, time::sleep};

use super::{Jobs, Live, log, progress::Progress, verdict::Ending};
use crate::{
    host::blocking,
    model::{Resources, StopReason, User},
    sandbox::{Event, Folder, Sandbox},
    shim::frame::Frame,
    store::Attempt,
};

/// How long after the time limit the shim's report may come.
const GRACE: Duration = Duration::from_secs(5);
const DISK_CHECK: Duration = Duration::from_millis(200);

pub struct Watcher<'a> {
    pub jobs: &'a Arc<Jobs>,
    pub owner: &'a User,
    pub resources: Resources,
    pub progress: Progress,
    pub cancelled: watch::Receiver<bool>,
    pub feed: &'a watch::Sender<Live>,
}

impl Watcher<'_> {
    pub async fn watch(
        self,
        sandbox: &mut Sandbox,
        attempt: &Attempt,
        mut log: log::Writer,
    ) -> (Ending, Option<StopReason>, log::Writer) {
        let mut stop_reason = attempt.stop_reason;
        let folder = sandbox.folder.clone();
        let mut must_stop = std::pin::pin!(self.must_stop(attempt, folder).fuse());
        let mut started = false;
        loop {
            let first = tokio::select! {
                biased;
                reason = &mut must_stop => {
                    if let Some(reason) = reason {
                        let id = sandbox.id.clone();
                        // A full disk mustn't keep the job that fills it alive.
                        let _ = self.jobs.with(move |jobs| jobs.store.record_stop(&id, reason)).await;
                    }
                    stop_reason = reason;
                    sandbox.kill().await;
                    continue;
                }
                event = sandbox.events.next() => event,
            };
            let ready = std::iter::from_fn(|| sandbox.events.next().now_or_never().flatten());
            let (mut lines, mut ending) = (Vec::new(), None);
            for event in first.into_iter().chain(ready.take(4096)) {
                match event {
                    Event::Frame(Frame::Ready { .. }) => {}
                    Event::Frame(Frame::Started) => started = true,
                    Event::Frame(Frame::Log { line, text }) => lines.push((line, text)),
                    Event::Frame(Frame::Report(report)) => ending = Some(Ending::Reported(report)),
                    Event::Ended { exit, .. } => ending = Some(Ending::Silent { exit, started }),
                }
                if ending.is_some() {
                    break;
                }
            }
            if !lines.is_empty() {
                log = self.record(log, lines).await;
            }
            if let Some(ending) = ending {
                return (ending, stop_reason, log);
            }
        }
    }

    async fn record(&self, mut log: log::Writer, lines: Vec<(u64, String)>) -> log::Writer {
        let (feed, progress) = (self.feed.clone(), self.progress.clone());
        blocking(move || {
            if let Err(error) = log.append(&lines) {
                tracing::warn!("can't write a job's log: {error}");
            }
            let activity = lines.iter().rev().find_map(|(_, text)| progress.after(text));
            feed.send_modify(|live| {
                lines.iter().for_each(|(_, text)| live.push(text));
                live.activity = activity.or(live.activity.take());
            });
            log
        })
        .await
    }

    /// Returns when the job must be killed. A cancelled job's reason is in the store already.
    async fn must_stop(&self, attempt: &Attempt, folder: Folder) -> Option<StopReason> {
        if attempt.stop_reason.is_some() {
            return attempt.stop_reason;
        }
        let ran = Timestamp::now().duration_since(attempt.started_at);
        // After a restart there is time to read a report that was written meanwhile.
        let left =
            self.resources.timeout.saturating_sub(ran.try_into().unwrap_or_default()) + GRACE;
        let mut cancelled = self.cancelled.clone();
        tokio::select! {
            true = cancelled.wait_for(|cancelled| *cancelled).map(|seen| seen.is_ok()) => None,
            () = sleep(left) => Some(StopReason::Deadline),
            () = self.jobs.until_hours_are_spent(self.owner), if self.resources.gpu => Some(StopReason::GpuHours),
            reason = self.watch_disk(folder) => Some(reason),
        }
    }

    async fn watch_disk(&self, folder: Folder) -> StopReason {
        let floor = self.jobs.min_free_disk;
        let (mut pause, mut used_before, mut free_before) = (DISK_CHECK, None, None);
        loop {
            sleep(pause).await;
            let (folder, began) = (folder.clone(), std::time::Instant::now());
            let look = self.jobs.with(move |jobs| {
                let used = folder.written_bytes();
                (used, jobs.sandboxes.folders.free_disk().unwrap_or(u64::MAX))
            });
            let (used, free) = look.await;
            if used > self.resources.disk {
                return StopReason::DiskCap;
            }
            // Under the floor, the jobs that are seen to grow go first. If space still falls,
            // the writer is hidden, and any job may be it.
            let grew = used_before.replace(used).is_some_and(|before| used > before);
            let fell = free_before.replace(free).is_some_and(|before| free < before);
            if free < floor && grew || free < floor / 4 && fell {
                return StopReason::DiskFull;
            }
            pause = DISK_CHECK.max(began.elapsed() * 5);
        }
    }
}
