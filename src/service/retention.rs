//! Removing finished jobs' inputs and results: by age, by size, by their owner, or by an admin.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{bail, ensure};
use jiff::Timestamp;

use super::{Service, UPKEEP};
use crate::{
    model::{JobId, Refusal, Removal, User, text},
    policy::Retention,
    sandbox::Folder,
    store::Kept,
};

impl Service {
    pub(super) async fn expire_results(self: Arc<Self>) {
        let Retention { max_age, max_size, .. } = &self.settings.retention;
        while max_age.is_some() || max_size.is_some() {
            match self.with(Self::expire_oldest).await {
                Ok(0) => {}
                Ok(_) => continue,
                Err(error) => tracing::warn!("can't remove expired results yet: {error}"),
            }
            tokio::time::sleep(UPKEEP).await;
        }
    }

    /// Returns how many it removed.
    fn expire_oldest(&self) -> anyhow::Result<usize> {
        let Retention { max_age, max_size, min_age } = &self.settings.retention;
        let mut excess = self
            .store()
            .all_stored_bytes()?
            .saturating_sub(max_size.map_or(u64::MAX, |size| size.0));
        let is_due = |job: &Kept| {
            let age = Timestamp::now()
                .duration_since(job.finished_at)
                .try_into()
                .unwrap_or(Duration::ZERO);
            let is_due =
                max_age.is_some_and(|most| age >= most.0) || excess > 0 && age >= min_age.0;
            excess = excess.saturating_sub(job.bytes);
            is_due
        };
        let due: Vec<Kept> = self.store().oldest_kept()?.into_iter().take_while(is_due).collect();
        self.remove_results(&due, Removal::Expired)?;
        Ok(due.len())
    }

    /// Returns how many bytes it freed.
    pub async fn delete(self: &Arc<Self>, user: &User, id: &JobId) -> Result<u64, Refusal> {
        let (user, id) = (user.clone(), id.clone());
        self.with(move |service| {
            let job = service.own_job(&user, &id)?;
            if !job.state.is_finished() {
                return Err(Refusal::invalid(format!(
                    "Task {id} is still {}. Cancel it first.",
                    job.state
                )));
            }
            let bytes = job.bytes;
            let removed = service.remove_results(&[job.into()], Removal::Deleted);
            removed.map_err(|error| {
                Refusal::unavailable(format!("It can't be deleted now: {error}. Tell an admin."))
            })?;
            Ok(bytes)
        })
        .await
    }

    /// Returns how many jobs had results.
    pub(super) fn purge(&self, user: &User) -> anyhow::Result<usize> {
        self.check_has_left(user)?;
        let batches = self.store().kept_of(user)?;
        batches.iter().try_for_each(|batch| self.remove_results(batch, Removal::Deleted))?;
        Ok(batches.iter().map(Vec::len).sum())
    }

    /// Returns how many jobs moved.
    pub(super) fn transfer(&self, from: &User, to: &User) -> anyhow::Result<usize> {
        self.check_has_left(from)?;
        ensure!(to.is_person() && to != from, "expected another user to take them");
        let total = self.store().stored_bytes(from)? + self.store().stored_bytes(to)?;
        if let Some(most) = self.rules_for(to).rights.max_storage().filter(|most| total > *most) {
            let (total, most) = (text::size(total), text::size(most));
            bail!(
                "{to} would then have {total}, and may have {most}. Raise their `max_storage` first"
            );
        }
        Ok(self.store().transfer(from, to)?)
    }

    fn check_has_left(&self, user: &User) -> anyhow::Result<()> {
        ensure!(user.is_person(), "that name is the server's own");
        ensure!(
            !self.store().has_unfinished(user)?,
            "{user} has unfinished jobs. `fumehood user disable {user}` cancels them"
        );
        Ok(())
    }

    pub(super) fn remove_results(&self, jobs: &[Kept], removal: Removal) -> anyhow::Result<()> {
        if jobs.is_empty() {
            return Ok(());
        }
        let mut folders = Vec::new();
        for job in jobs {
            folders.extend(self.folders_of(job.number)?);
        }
        // A job that has only just ended is still tidying its folder.
        let deadline = Instant::now() + Duration::from_secs(5);
        while !folders.iter().all(Folder::is_settled) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        // Marked first: if the server dies after the commit, a sweep finishes this.
        folders.iter().try_for_each(Folder::mark_unsettled)?;
        self.store().remove_results(&Vec::from_iter(jobs.iter().map(|job| job.number)), removal)?;
        folders.iter().try_for_each(|folder| folder.settle(false))?;
        Ok(self.store().flush()?)
    }
}
