//! Turns an ended sandbox's folder into an outcome. All of it is on disk when this returns.

use std::{
    io,
    panic::{self, AssertUnwindSafe},
};

use super::{
    log, outputs,
    verdict::{Ending, Evidence, Verdict, judge},
};
use crate::{
    model::{Failure, FailureKind, JobState, Outcome, Plan, StopReason, Usage},
    sandbox::{Folder, tree},
};

/// How much of the log's end is searched for a manifest's failure patterns.
const PATTERN_BYTES: u64 = 64 << 10;

/// A tree that is too large to measure must still fit in the store's sums.
const MOST_COUNTED_BYTES: u64 = 1 << 44;
/// `systemctl daemon-reload` takes a card from the containers that NVIDIA's hook gave it to.
const CARD_WAS_TAKEN: &str = "Failed to initialize NVML";

pub enum Conclusion {
    Ended(JobState, Box<Outcome>),
    /// It failed by the server's fault, and may do better another time.
    Fault(Box<Outcome>),
    /// Its tool never started.
    Unused,
}

impl Conclusion {
    pub fn failed(failure: Failure) -> Self {
        Self::Ended(JobState::Failed, Box::new(failure.into()))
    }

    pub fn cancelled() -> Self {
        Self::Ended(JobState::Cancelled, Box::default())
    }

    pub fn fault(message: String) -> Self {
        Self::Fault(Box::new(Failure::new(FailureKind::Infrastructure, message).into()))
    }
}

pub fn collect(
    folder: &Folder,
    plan: &Plan,
    log: &log::Writer,
    ending: Ending,
    stop_reason: Option<StopReason>,
    cancelled: bool,
) -> Conclusion {
    let disk_used = folder.written_bytes();
    let evidence = Evidence { ending, stop_reason, cancelled, disk_used };
    let verdict = judge(plan, &evidence);
    if verdict == Verdict::Unused {
        return Conclusion::Unused;
    }
    let was_cancelled = verdict == Verdict::Cancelled;
    let keep_files = disk_used <= plan.resources.disk && stop_reason != Some(StopReason::DiskFull);
    // A parser's bug on a hostile file must cost that job alone, and not hold its resources.
    let gathered = panic::catch_unwind(AssertUnwindSafe(|| {
        log.sync().and_then(|()| gather(folder, plan, verdict, keep_files))
    }));
    let gathered = gathered.unwrap_or_else(|_| Err(io::Error::other("fumehood met a bug")));
    let mut outcome = gathered.unwrap_or_else(|error| {
        let message = format!("The job's files could not be saved: {error}.");
        Failure::new(FailureKind::Infrastructure, message).into()
    });
    if let Some(failure) = &mut outcome.failure {
        explain(failure, plan, folder);
    }
    if let Ending::Reported(report) = ending {
        outcome.usage = Some(Usage {
            seconds: report.wall_millis as f64 / 1000.0,
            cpu_seconds: report.cpu_millis as f64 / 1000.0,
            peak_memory_bytes: Some(report.peak_memory).filter(|&bytes| bytes > 0),
        });
    }
    outcome.bytes = folder.kept_bytes().min(MOST_COUNTED_BYTES);
    let state = match outcome.failure {
        Some(Failure { kind: FailureKind::Infrastructure, .. }) => {
            return Conclusion::Fault(Box::new(outcome));
        }
        Some(_) => JobState::Failed,
        None if was_cancelled => JobState::Cancelled,
        None => JobState::Succeeded,
    };
    Conclusion::Ended(state, Box::new(outcome))
}

fn gather(folder: &Folder, plan: &Plan, verdict: Verdict, keep_files: bool) -> io::Result<Outcome> {
    let sandbox = folder.open()?;
    if !keep_files {
        tree::remove(&sandbox, "out")?;
    }
    let mut outcome = outputs::list(&sandbox, plan)?;
    outcome.failure = match verdict {
        Verdict::RanToEnd => outputs::parse(&sandbox, plan, &mut outcome).err(),
        Verdict::Failed(failure) => Some(failure),
        Verdict::Cancelled | Verdict::Unused => None,
    };
    Ok(outcome)
}

fn explain(failure: &mut Failure, plan: &Plan, folder: &Folder) {
    failure.log_tail = log::tail(folder, log::TAIL_BYTES);
    // Some tools log their failure and exit with status 0.
    if !matches!(failure.kind, FailureKind::ToolError | FailureKind::MissingOutput) {
        return;
    }
    let end = log::tail(folder, PATTERN_BYTES);
    let appears =
        |pattern: &str| regex::Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(&end));
    if let Some(known) = plan.failure_patterns.iter().find(|known| appears(&known.pattern)) {
        failure.kind = known.kind;
        failure.message = known.message.clone();
    } else if plan.resources.gpu && end.contains(CARD_WAS_TAKEN) {
        failure.kind = FailureKind::Infrastructure;
        failure.message = "The job lost its GPU as it ran.".into();
    }
}
