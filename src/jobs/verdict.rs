//! What a sandbox's end means for its job. Status 0 alone is not success, and 137 alone says nothing.

use crate::{
    model::{Failure, FailureKind, Plan, StopReason, text},
    sandbox::{Exit, tree},
    shim::frame::{End, Report},
};

const SIGXFSZ: i32 = 25;
/// As a shell reports it of its child.
const STATUS_OF_SIGXFSZ: i32 = 128 + SIGXFSZ;

#[derive(Debug, Clone, Copy)]
pub enum Ending {
    Reported(Report),
    /// The sandbox ended without a report.
    Silent {
        exit: Exit,
        started: bool,
    },
}

impl Ending {
    /// Whether the engine or the machine took the sandbox away, which no tool can bring about.
    pub fn is_loss(&self) -> bool {
        matches!(
            self,
            Self::Silent { exit: Exit::Lost, .. }
                | Self::Reported(Report { end: End::Interrupted, .. })
        )
    }
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// It has succeeded if its outputs are there and can be read.
    RanToEnd,
    Failed(Failure),
    Cancelled,
    /// Its tool never started.
    Unused,
}

pub struct Evidence {
    pub ending: Ending,
    pub stop_reason: Option<StopReason>,
    pub cancelled: bool,
    pub disk_used: u64,
}

pub fn judge(plan: &Plan, evidence: &Evidence) -> Verdict {
    let over_disk = evidence.disk_used > plan.resources.disk;
    let failure = match (evidence.ending, evidence.stop_reason) {
        (
            Ending::Reported(Report { end: End::Exited(0), oom_kills: 0, .. }),
            None | Some(StopReason::Deadline | StopReason::GpuHours),
        ) if !over_disk => {
            return Verdict::RanToEnd;
        }
        _ if evidence.cancelled => return Verdict::Cancelled,
        (_, Some(StopReason::Deadline)) => timed_out(plan),
        (_, Some(StopReason::GpuHours)) => Failure::new(
            FailureKind::QuotaExceeded,
            "It was stopped when your GPU hours for this month ran out. check_gpu_status shows when they reset, and an admin can grant more.",
        ),
        (_, Some(StopReason::DiskCap)) => disk_limit(plan),
        (_, Some(StopReason::DiskFull)) => Failure::new(
            FailureKind::DiskLimit,
            "The server's disk ran low while the job wrote to it. Ask an admin to free some, then run it again.",
        ),
        (Ending::Reported(report), None) => match report.end {
            _ if report.oom_kills > 0 => out_of_memory(plan),
            _ if over_disk => disk_limit(plan),
            End::DiskLimit | End::Signalled(SIGXFSZ) | End::Exited(STATUS_OF_SIGXFSZ) => {
                disk_limit(plan)
            }
            End::Interrupted => lost("was stopped from outside"),
            End::TimedOut => note_forks(timed_out(plan), plan, &report),
            End::Exited(status) => {
                note_forks(tool_error(plan, format!("exited with status {status}")), plan, &report)
            }
            End::Signalled(signal) => {
                note_forks(tool_error(plan, format!("was ended by signal {signal}")), plan, &report)
            }
        },
        (Ending::Silent { started: false, .. }, None) => return Verdict::Unused,
        (Ending::Silent { exit, .. }, None) => match exit {
            Exit::Lost => lost("was lost"),
            Exit::Status { out_of_memory: true, .. } => out_of_memory(plan),
            Exit::Status { code, .. } => lost(&format!("was killed (status {code})")),
        },
    };
    Verdict::Failed(failure)
}

fn lost(how: &str) -> Failure {
    Failure::new(FailureKind::Infrastructure, format!("The job's sandbox {how}."))
}

fn over_limit(kind: FailureKind, plan: &Plan, what: String, key: &str) -> Failure {
    let name = &plan.manifest;
    let advice = format!(
        "Give it less to do at once, or ask an admin to raise `tools.{name}.{key}` in policy.yaml."
    );
    Failure::new(kind, format!("{name} {what}. {advice}"))
}

fn out_of_memory(plan: &Plan) -> Failure {
    let what = format!("used more than its {} of memory", text::size(plan.resources.memory));
    over_limit(FailureKind::OutOfMemory, plan, what, "memory")
}

fn timed_out(plan: &Plan) -> Failure {
    let what = format!("ran past its time limit of {}", text::duration(plan.resources.timeout));
    over_limit(FailureKind::TimedOut, plan, what, "timeout")
}

fn disk_limit(plan: &Plan) -> Failure {
    let what = format!(
        "wrote more than its {} of disk (or over {} files, or folders over {} deep)",
        text::size(plan.resources.disk),
        tree::MAX_ENTRIES,
        tree::MAX_DEPTH
    );
    over_limit(FailureKind::DiskLimit, plan, what, "disk")
}

fn tool_error(plan: &Plan, what: String) -> Failure {
    let advice = "The end of its log may say why. get_task_log, or `fumehood logs`, has the rest.";
    Failure::new(FailureKind::ToolError, format!("{} {what}. {advice}", plan.manifest))
}

fn note_forks(mut failure: Failure, plan: &Plan, report: &Report) -> Failure {
    if report.refused_forks > 0 {
        let (most, name) = (plan.resources.processes, &plan.manifest);
        failure.message +=
            &format!(" It also reached its cap of {most} processes (`tools.{name}.processes`).");
    }
    failure
}
