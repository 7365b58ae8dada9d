//! What has happened since the server started. No label names a user, a tool or a database.

use prometheus::{
    Counter, Histogram, HistogramOpts, IntCounter, IntCounterVec, Opts, Registry, core::Collector,
};

use crate::model::{FailureKind, JobState, Outcome, RefusalKind};

/// In seconds.
const BUCKETS: [f64; 11] =
    [0.01, 0.1, 1.0, 5.0, 30.0, 120.0, 600.0, 1800.0, 7200.0, 28800.0, 86400.0];

pub struct Metrics {
    pub registry: Registry,
    pub refusals: IntCounterVec,
    pub failed_sign_ins: IntCounter,
    pub(super) retries: IntCounter,
    pub(super) waits: Histogram,
    ended: IntCounterVec,
    failures: IntCounterVec,
    runs: Histogram,
    gpu_seconds: Counter,
}

fn register<M: Collector + Clone + 'static>(
    registry: &Registry,
    metric: M,
) -> prometheus::Result<M> {
    registry.register(Box::new(metric.clone())).map(|()| metric)
}

impl Metrics {
    pub(super) fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("fumehood".into()), None)?;
        // A series that first appears at 1 shows no increase, so each starts at 0.
        let counters = |name: &str, help: &str, label: &str, values: Vec<String>| {
            let counters = IntCounterVec::new(Opts::new(name, help), &[label])?;
            values.iter().for_each(|value| drop(counters.with_label_values(&[value])));
            register(&registry, counters)
        };
        let counter = |name: &str, help: &str| register(&registry, IntCounter::new(name, help)?);
        let histogram = |name: &str, help: &str| {
            register(
                &registry,
                Histogram::with_opts(HistogramOpts::new(name, help).buckets(BUCKETS.into()))?,
            )
        };
        let states = JobState::ALL.into_iter().filter(|state| state.is_finished());
        let failures = FailureKind::ALL.map(|kind| kind.to_string()).into();
        let refusals = RefusalKind::ALL.map(|kind| kind.to_string()).into();
        Ok(Self {
            ended: counters(
                "jobs_ended_total",
                "Jobs that ended.",
                "state",
                states.map(|state| state.to_string()).collect(),
            )?,
            failures: counters("job_failures_total", "Jobs that failed.", "kind", failures)?,
            refusals: counters("refusals_total", "Calls that were refused.", "kind", refusals)?,
            failed_sign_ins: counter("failed_sign_ins_total", "HTTP requests with a bad token.")?,
            retries: counter("job_retries_total", "Jobs queued again after a server's fault.")?,
            waits: histogram("job_wait_seconds", "From a job's acceptance to its first start.")?,
            runs: histogram("job_run_seconds", "How long tools ran.")?,
            gpu_seconds: register(
                &registry,
                Counter::new("gpu_seconds_total", "How long ended jobs ran on GPUs.")?,
            )?,
            registry,
        })
    }

    pub(super) fn count_end(&self, state: JobState, outcome: &Outcome, had_gpu: bool) {
        self.ended.with_label_values(&[state.to_string()]).inc();
        if let Some(failure) = &outcome.failure {
            self.failures.with_label_values(&[failure.kind.to_string()]).inc();
        }
        if let Some(usage) = outcome.usage {
            self.runs.observe(usage.seconds);
            self.gpu_seconds.inc_by(if had_gpu { usage.seconds } else { 0.0 });
        }
    }
}
