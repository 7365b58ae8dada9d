//! A task of several steps: handing files on, and making one outcome of theirs.

use std::{io, path::Path};

use super::{Jobs, collect::Conclusion, conclude::has_no_attempts_left};
use crate::{
    model::{FailureKind, JobFile, JobState, Outcome, Step, Usage},
    sandbox::Folder,
    store::Job,
};

fn step_of(job: &Job) -> &Step {
    job.plan.step.as_ref().expect("a step's plan says which it is")
}

impl Jobs {
    /// Blocks.
    pub(super) fn hand_on(&self, earlier: &[Job], folder: &Folder) -> io::Result<()> {
        for job in earlier {
            let Some(sandbox) = &job.sandbox else { continue };
            let (from, to) =
                (self.sandboxes.folders.of(sandbox), Path::new("steps").join(&step_of(job).name));
            for file in job.outcome.files.iter().filter(|file| file.path.starts_with("out/")) {
                folder.link_input(&to.join(file.filename()), &from, &file.path)?;
            }
        }
        Ok(())
    }
}

/// All of the steps have ended.
pub fn gather(mut steps: Vec<Job>) -> Conclusion {
    let mut whole = Outcome::default();
    let mut conclude: fn(Box<Outcome>) -> Conclusion =
        |outcome| Conclusion::Ended(JobState::Succeeded, outcome);
    // The first step that doesn't succeed has the rest cancelled.
    let failed = steps.iter().find_map(|job| Some((job, job.outcome.failure.clone()?)));
    match failed {
        Some((job, failure))
            if steps
                .iter()
                .all(|job| step_of(job).optional || job.state == JobState::Succeeded) =>
        {
            whole.warnings.push(format!(
                "This is the result without {}, which failed: {}",
                job.plan.manifest, failure.message
            ));
        }
        Some((job, failure)) => {
            conclude =
                match failure.kind == FailureKind::Infrastructure && has_no_attempts_left(job) {
                    true => Conclusion::Fault,
                    false => |outcome| Conclusion::Ended(JobState::Failed, outcome),
                };
            whole.failure = Some(failure);
        }
        None if steps.iter().any(|job| job.state == JobState::Cancelled) => {
            conclude = |outcome| Conclusion::Ended(JobState::Cancelled, outcome)
        }
        None => {}
    }

    steps.sort_by_key(|job| step_of(job).name != Step::MAIN);
    for job in steps {
        let (step, Outcome { result, files, warnings, usage, .. }) =
            (step_of(&job).clone(), job.outcome);
        let succeeded = job.state == JobState::Succeeded;
        for (name, value) in result.into_iter().filter(|_| succeeded) {
            whole.result.entry(name).or_insert(value);
        }
        for file in files {
            add_file(
                &mut whole.files,
                JobFile { sandbox: job.sandbox.clone(), ..file },
                &step,
                step.optional && succeeded,
            );
        }
        whole.warnings.extend(warnings);
        whole.usage = whole.usage.into_iter().chain(usage).reduce(|a, b| Usage {
            seconds: ((a.seconds + b.seconds) * 1000.0).round() / 1000.0,
            cpu_seconds: ((a.cpu_seconds + b.cpu_seconds) * 1000.0).round() / 1000.0,
            peak_memory_bytes: a.peak_memory_bytes.max(b.peak_memory_bytes),
        });
    }
    conclude(Box::new(whole))
}

/// An output that `refines` an earlier one takes its name, and that one goes by its path.
fn add_file(files: &mut Vec<JobFile>, mut file: JobFile, step: &Step, refines: bool) {
    if files.iter().any(|other| other.filename() == file.filename()) {
        let is_declared = file.name != file.filename();
        file.saved_as = Some(format!("{}/{}", step.name, file.filename()));
        if !is_declared {
            file.name = file.filename().to_owned();
        }
    }
    if let Some(earlier) = files.iter_mut().find(|other| other.name == file.name) {
        if refines {
            std::mem::swap(earlier, &mut file);
        }
        file.name = file.filename().to_owned();
    }
    files.push(file);
}
