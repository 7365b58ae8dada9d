//! `assess_structure`. It runs no program, so the server answers it with a task that has already finished.

use std::{sync::LazyLock, time::Instant};

use jiff::Timestamp;
use serde::Deserialize;

use super::{Call, Offer, Service, cleaning::name_of, rules::Rules};
use crate::{
    catalog::{Arguments, FileKind, Schema},
    formats::{
        confidence::{self, Assessment, Confidence},
        resources::ResourceRequest,
        structure::{Origin, Structure},
        yaml::Document,
    },
    jobs::add_assessment,
    model::{ASSESS_TOOL, JobId, Name, Outcome, Plan, Refusal, TaskUri, Usage, User},
    store::{Attempt, NewJob, Room},
};

#[derive(Deserialize)]
struct Described {
    description: String,
    input_schema: Schema,
}

static TOOL: LazyLock<Described> = LazyLock::new(|| {
    let document = Document::new("assess.yaml", include_bytes!("assess.yaml"));
    document.parse().expect("the embedded file is valid").expect("it isn't empty")
});
pub static NAME: LazyLock<Name> = LazyLock::new(|| ASSESS_TOOL.parse().expect("it is a name"));
const CONFIDENCE_FILES: [&str; 2] = ["confidence", "pae"];

pub fn offer(rules: &Rules) -> Option<Offer> {
    rules
        .rights
        .may_run(&NAME, &NAME)
        .then(|| Offer::of(NAME.clone(), &TOOL.description, &[(&NAME, &TOOL.input_schema)]))
}

impl Service {
    pub(super) fn assess(&self, user: &User, call: Call) -> Result<JobId, Refusal> {
        let rules = self.rules_for(user);
        if !rules.rights.may_run(&NAME, &NAME) {
            return Err(rules.forbid(&NAME));
        }
        self.check_free_disk(0)?;
        let room = Room { max_queued: None, max_storage: rules.rights.max_storage() };
        self.check_room(user, room, 1)?;
        // It uses the server's own memory, which no cap bounds.
        let _alone = self.assessing.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let (started_at, began) = (Timestamp::now(), Instant::now());
        let (assessment, subject) = self.judge_structure(&rules, user, call)?;

        let plan = Plan {
            subject,
            ..Plan::new(NAME.clone(), ResourceRequest::default().resolve(1000, None))
        };
        let job = NewJob::new(user.clone(), NAME.clone(), plan);
        let stored = self.jobs.sandboxes.in_new_folder(|sandbox, folder| {
            let seconds = began.elapsed().as_millis() as f64 / 1000.0;
            let mut outcome = Outcome {
                usage: Some(Usage { seconds, cpu_seconds: seconds, peak_memory_bytes: None }),
                ..Outcome::default()
            };
            add_assessment(&folder.open()?, assessment, 0, &mut outcome)?;
            outcome.bytes = folder.kept_bytes();
            let attempt = Attempt {
                sandbox: sandbox.clone(),
                gpu: None,
                boot: self.jobs.boot.clone(),
                started_at,
                stop_reason: None,
            };
            Ok(self.store().submit_finished(&job, &attempt, &outcome)?)
        });
        stored.map_err(|error| {
            Refusal::unavailable(format!("The result can't be saved: {error}. Tell an admin."))
        })
    }

    fn judge_structure(
        &self,
        rules: &Rules,
        user: &User,
        Call { mut arguments, mut files, .. }: Call,
    ) -> Result<(Assessment, Option<String>), Refusal> {
        arguments.retain(|_, value| !value.is_null());
        self.add_own_confidence(user, &mut arguments);
        // A file's text is longer than any other argument may be, so it is taken out to be checked.
        let names = ["structure"].into_iter().chain(CONFIDENCE_FILES);
        let texts = Vec::from_iter(names.filter_map(|name| match arguments.get_mut(name)? {
            serde_json::Value::String(text) => Some((name, std::mem::take(text))),
            _ => None,
        }));
        let arguments = TOOL.input_schema.check(arguments)?;

        let (mut structure, mut scores, mut subject) =
            (Structure::default(), Confidence::default(), None);
        for (name, text) in texts {
            let read = self.fetch(rules, user, &text, FileKind::Any, files.remove(name)).and_then(
                |(bytes, origin)| {
                    if name != "structure" {
                        return scores.read(&bytes).map_err(Refusal::invalid);
                    }
                    subject = origin.as_deref().map(name_of);
                    Structure::from_bytes(&bytes)
                        .map(|read| structure = read)
                        .map_err(Refusal::invalid)
                },
            );
            read.map_err(|refusal| Refusal::new(refusal.kind, format!("`{name}`: {refusal}")))?;
        }
        if structure.origin == Origin::Unstated
            && arguments.get("predicted").is_some_and(|given| given == true)
        {
            structure.origin = Origin::Predicted;
        }
        Ok((confidence::assess(&structure, scores).map_err(Refusal::invalid)?, subject))
    }

    /// A prediction of an earlier task's is judged with that task's scores.
    fn add_own_confidence(&self, user: &User, arguments: &mut Arguments) -> Option<()> {
        let uri: TaskUri = arguments.get("structure")?.as_str()?.parse().ok()?;
        let plan = self.own_job(user, &uri.job).ok()?.plan;
        let output = plan.outputs.get(&uri.file.parse::<Name>().ok()?)?;
        for (argument, file) in CONFIDENCE_FILES.into_iter().zip(&output.confidence) {
            arguments
                .entry(argument)
                .or_insert(TaskUri { file: file.to_string(), ..uri.clone() }.to_string().into());
        }
        Some(())
    }
}
