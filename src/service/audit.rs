//! Putting calls and refusals in the audit log. A job's own entries go with its commits.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
};

use jiff::Timestamp;

use super::Service;
use crate::{
    model::{JobId, Refusal, User},
    store::Entry,
};

/// Entries that change nothing, and that a client may repeat without end.
#[derive(Default)]
pub struct Notes(Mutex<Noted>);

#[derive(Default)]
struct Noted {
    unwritten: Vec<(Timestamp, Entry)>,
    minute: i64,
    this_minute: HashSet<Entry>,
}

impl Service {
    /// `action` is a tool's name, a method's or a command's, and never free text.
    pub fn entry(
        &self,
        user: &User,
        action: &str,
        job: Option<JobId>,
        refusal: Option<&Refusal>,
    ) -> Entry {
        let detail = refusal.map(|refusal| refusal.kind.to_string());
        detail.iter().for_each(|kind| self.jobs.metrics.refusals.with_label_values(&[kind]).inc());
        let event = if refusal.is_some() { "refused" } else { "called" };
        Entry { user: user.clone(), event, action: action.to_owned(), job, detail }
    }

    /// Returns when it is on disk. A store that fails is logged, and doesn't undo what was done.
    pub async fn record(self: &Arc<Self>, entry: Entry) {
        self.notes.0.lock().unwrap().unwritten.push((Timestamp::now(), entry));
        self.write_notes().await;
    }

    /// It is written within seconds, unless the same was noted in this minute.
    pub fn note(&self, entry: Entry) {
        let (now, mut noted) = (Timestamp::now(), self.notes.0.lock().unwrap());
        let minute = now.as_second() / 60;
        if std::mem::replace(&mut noted.minute, minute) != minute {
            noted.this_minute = HashSet::new();
        }
        if noted.this_minute.insert(entry.clone()) {
            noted.unwritten.push((now, entry));
        }
    }

    /// For a request that is turned away before it is read.
    pub(super) fn refuse_request(&self, user: &User, refusal: Refusal) -> Refusal {
        self.note(self.entry(user, "request", None, Some(&refusal)));
        refusal
    }

    pub(super) async fn write_notes(self: &Arc<Self>) {
        let entries = std::mem::take(&mut self.notes.0.lock().unwrap().unwritten);
        if !entries.is_empty()
            && let Err(error) = self.with(move |service| service.store().record(&entries)).await
        {
            tracing::error!("can't write to the audit log: {error}");
        }
    }
}
