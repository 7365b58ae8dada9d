//! Building the shipped images, and pinning every image to an ID.

mod bootstrap;
pub mod mirror;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use anyhow::{Context, bail, ensure};

use super::{Progress, Service};
use crate::{
    catalog::{IMAGES, shipped_images},
    host::blocking,
    model::{ImageId, Name, Refusal, admin::ImageRow, text},
    sandbox::docker::Build,
};

/// debian:bookworm-slim.
const BASE: &str = "debian@sha256:abd67ffcfa541b485a3dff59865ab629aa048a6c613e639d36e7456b0b229241";
const BOOTSTRAPPED_BASE: &str = "fumehood/base:bookworm";

impl Service {
    pub(super) fn pinned(&self, reference: &str) -> Option<ImageId> {
        self.pins.lock().unwrap().get(reference).cloned()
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
            {
                // If the store fails, that is logged and the tool stays unavailable.
                let _ = self.pin(reference, id).await;
            }
        }
    }

    async fn pin(self: &Arc<Self>, reference: String, id: ImageId) -> Result<(), Refusal> {
        self.with(move |service| {
            service.store().pin(&reference, &id)?;
            service.pins.lock().unwrap().insert(reference, id);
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

    pub(super) async fn build_images(
        self: &Arc<Self>,
        names: &[String],
        progress: &Progress,
    ) -> anyhow::Result<()> {
        if let Some(unknown) =
            names.iter().find(|name| shipped_images().all(|shipped| shipped != *name))
        {
            bail!("{unknown} is not a shipped image. They are: {}", text::list(shipped_images()));
        }
        let _building = self.building.lock().await;
        let base = self.base_image(progress).await?;
        for name in names {
            let tag = format!("fumehood/{name}");
            progress.step(format!("Building {tag}"));
            self.build(&tag, &format!("{name}/Dockerfile"), base, progress).await?;
            let id = self.docker.image_id(&tag).await?.context("the image went away")?;
            progress.step(format!("Pinned {tag} as {}", id.short()));
            self.pin(tag, id).await?;
        }
        Ok(())
    }

    async fn base_image(&self, progress: &Progress) -> anyhow::Result<&'static str> {
        let mirror = self.settings.images.debian_mirror.clone();
        if self.docker.image_id(BASE).await?.is_some() {
            return Ok(BASE);
        }
        if self.docker.image_id(BOOTSTRAPPED_BASE).await?.is_some() {
            progress.step(format!(
                "Using {BOOTSTRAPPED_BASE}, which was bootstrapped from a Debian mirror"
            ));
            return Ok(BOOTSTRAPPED_BASE);
        }
        if self.settings.images.pull {
            progress.step("Pulling the pinned Debian base");
            match self.docker.pull(BASE, |line| progress.detail(line)).await {
                Ok(()) => return Ok(BASE),
                Err(error) => progress.step(format!(
                    "It can't be pulled: {}",
                    text::shorten(&error.to_string(), 160)
                )),
            }
        }
        progress.step(format!(
            "Bootstrapping a Debian base from {mirror} instead. Nothing is installed on this host"
        ));
        let (scratch, reporter) = (self.home.run(), progress.clone());
        let seed =
            blocking(move || bootstrap::seed(&mirror::Mirror::new(&mirror), &scratch, &reporter))
                .await?;
        let seed_tag = format!("fumehood/seed:{}", uuid::Uuid::new_v4().simple());
        progress.detail("importing the packages' files");
        self.docker.import(&seed_tag, seed).await?;
        let built =
            self.build(BOOTSTRAPPED_BASE, "base/bootstrap.Dockerfile", &seed_tag, progress).await;
        self.docker.untag(&seed_tag).await?;
        built.map(|()| BOOTSTRAPPED_BASE)
    }

    async fn build(
        &self,
        tag: &str,
        dockerfile: &str,
        base: &str,
        progress: &Progress,
    ) -> anyhow::Result<()> {
        let arguments = [("BASE", base), ("DEBIAN_MIRROR", &self.settings.images.debian_mirror)];
        let build = Build { tag, context: build_context()?, dockerfile, arguments: &arguments };
        let mut recent = VecDeque::new();
        let built = self.docker.build(build, |line| {
            progress.detail(line);
            recent.push_back(line.to_owned());
            recent.drain(..recent.len().saturating_sub(15));
        });
        built.await.with_context(|| {
            format!("can't build {tag}. Its last lines:\n{}\n", Vec::from(recent).join("\n"))
        })
    }
}

/// The same bytes each time, so that the engine's cache serves a repeated build.
fn build_context() -> std::io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for file in IMAGES.dirs().flat_map(|folder| folder.files()) {
        let mut header = tar::Header::new_gnu();
        header.set_size(file.contents().len() as u64);
        header.set_mode(if file.contents().starts_with(b"#!") { 0o755 } else { 0o644 });
        archive.append_data(&mut header, file.path(), file.contents())?;
    }
    archive.into_inner()
}
