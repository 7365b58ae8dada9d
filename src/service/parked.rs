//! Running parked jobs again, once an admin has mended what failed them.

use anyhow::ensure;

use super::Service;
use crate::{
    model::JobId,
    store::{NewJob, Room},
};

impl Service {
    /// Returns each parked job with its copy. A finished job never changes its state, so the
    /// copy has an id of its own.
    pub(super) fn retry(&self, only: Option<JobId>) -> anyhow::Result<Vec<(JobId, JobId)>> {
        let mut parked = self.store().parked()?;
        if let Some(id) = &only {
            parked.retain(|job| job.task_id == *id);
            ensure!(!parked.is_empty(), "{id} is not parked. `fumehood parked` shows what is");
        }
        let (catalog, mut retried) = (self.rules().catalog, Vec::new());
        for row in parked {
            let Some(job) = self.store().job(&row.task_id)? else { continue };
            let mut plan = job.plan;
            // Mending may have meant building its image again, so it gets the one that is pinned now.
            let manifest = catalog.manifests().find(|manifest| manifest.name == plan.manifest);
            plan.image =
                manifest.and_then(|manifest| self.pinned(&manifest.image)).unwrap_or(plan.image);
            let copy = NewJob {
                owner: job.owner,
                tool: job.tool,
                priority: job.priority,
                plan,
                inputs: self.store().inputs(job.number)?,
                join: false,
                room: Room::default(),
            };
            retried.extend(self.jobs.retry(&job.id, &copy)?.map(|copy| (job.id, copy)));
        }
        Ok(retried)
    }
}
