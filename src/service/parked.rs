//! Running parked jobs again, once an admin has mended what failed them.

use anyhow::ensure;

use super::Service;
use crate::{
    model::{JobId, Plan},
    store::NewJob,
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
            // Mending may have meant building an image again, so it gets the one that is pinned now.
            let mended = |plan: Plan| {
                let manifest = catalog.manifests().find(|manifest| manifest.name == plan.manifest);
                let pinned = manifest.and_then(|manifest| self.pinned(&manifest.image));
                Plan { image: plan.image.map(|old| pinned.unwrap_or(old)), ..plan }
            };
            let copy = NewJob {
                priority: job.priority,
                steps: self
                    .store()
                    .steps(&job.id)?
                    .into_iter()
                    .map(|step| mended(step.plan))
                    .collect(),
                inputs: self.store().inputs(&job.id)?,
                ..NewJob::new(job.owner, job.tool, mended(job.plan))
            };
            retried.extend(self.jobs.retry(&job.id, &copy)?.map(|copy| (job.id, copy)));
        }
        Ok(retried)
    }
}
