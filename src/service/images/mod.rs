//! Building the shipped images, and pinning every image to an ID.

mod bootstrap;
mod build;
pub mod mirror;

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, ensure};

use super::Service;
use crate::{
    model::{ImageId, Name, admin::ImageRow, text},
    store::Pin,
};

/// An image that sets this variable is never given a GPU that it could do without.
const CPU_ONLY: &str = "FUMEHOOD_CPU_ONLY";

impl Service {
    pub(super) fn pinned(&self, reference: &str) -> Option<ImageId> {
        self.pins.lock().unwrap().get(reference).map(|pin| pin.id.clone())
    }

    /// Every image that a manifest names, with the manifests that name it.
    async fn references(self: &Arc<Self>) -> BTreeMap<String, Vec<Name>> {
        let mut references = BTreeMap::<_, Vec<_>>::new();
        for manifest in self.with(Self::rules).await.catalog.manifests() {
            references.entry(manifest.image.clone()).or_default().push(manifest.name.clone());
        }
        references
    }

    /// Pins each image that the engine has and that has no pin yet. It never moves a pin.
    pub(super) async fn pin_new_images(self: &Arc<Self>) {
        for reference in self.references().await.into_keys() {
            if self.pinned(&reference).is_none()
                && let Ok(Some(id)) = self.docker.image_id(&reference).await
                && let Err(error) = self.pin(reference, id).await
            {
                tracing::error!("can't pin an image: {error}");
            }
        }
    }

    async fn pin(self: &Arc<Self>, reference: String, id: ImageId) -> anyhow::Result<()> {
        let pin = Pin { cpu_only: self.docker.image_variable(&id, CPU_ONLY).await?.is_some(), id };
        self.with(move |service| {
            service.store().pin(&reference, &pin)?;
            service.pins.lock().unwrap().insert(reference, pin);
            service.offers_changed.send_replace(());
            Ok(())
        })
        .await
    }

    /// Pins what the tag names now. Jobs that were accepted keep their image.
    pub(super) async fn move_pin(self: &Arc<Self>, reference: &str) -> anyhow::Result<ImageId> {
        let references = self.references().await;
        let known = text::list(references.keys());
        ensure!(
            references.contains_key(reference),
            "no manifest names {reference}. They name: {known}"
        );
        let id = self.docker.image_id(reference).await?;
        let id = id.with_context(|| {
            format!("the engine has no image {reference}. Build or pull it first")
        })?;
        self.pin(reference.to_owned(), id.clone()).await?;
        Ok(id)
    }

    pub(super) async fn list_images(self: &Arc<Self>) -> anyhow::Result<Vec<ImageRow>> {
        self.pin_new_images().await;
        let mut rows = Vec::new();
        for (image, tools) in self.references().await {
            let pinned = self.pinned(&image);
            let state = match &pinned {
                None => "not here",
                Some(id) if self.docker.image_id(id.as_str()).await?.is_none() => {
                    "pinned image was removed"
                }
                Some(_) if self.docker.image_id(&image).await? != pinned => {
                    "pinned; the tag has moved"
                }
                Some(_) => "pinned",
            };
            rows.push(ImageRow { image, pinned, state: state.into(), tools });
        }
        Ok(rows)
    }
}
