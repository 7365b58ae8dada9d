//! Building the shipped images.

use std::{collections::VecDeque, sync::Arc};

use anyhow::{Context, bail};
use base64::{Engine, prelude::BASE64_STANDARD};

use super::{bootstrap, mirror};
use crate::{
    catalog::{IMAGES, shipped_images},
    host::blocking,
    model::text,
    sandbox::docker::Build,
    service::{Progress, Service},
};

/// debian:bookworm-slim.
const BASE: &str = "debian@sha256:abd67ffcfa541b485a3dff59865ab629aa048a6c613e639d36e7456b0b229241";
const BOOTSTRAPPED_BASE: &str = "fumehood/base:bookworm";

impl Service {
    /// Where an image has a build without CUDA, a host without a GPU gets that unless `cuda` is set.
    pub(in crate::service) async fn build_images(
        self: &Arc<Self>,
        names: &[String],
        cuda: bool,
        base: Option<&str>,
        progress: &Progress,
    ) -> anyhow::Result<()> {
        let mut folders = names
            .iter()
            .map(|name| self.folder_of_image(name))
            .collect::<anyhow::Result<Vec<_>>>()?;
        folders.dedup();
        let _building = self.building.lock().await;
        for folder in folders {
            let for_cpu = format!("{folder}/cpu.Dockerfile");
            let is_for_cpu =
                !cuda && self.jobs.capacity.gpus.is_empty() && IMAGES.contains(&for_cpu);
            let dockerfile = if is_for_cpu { for_cpu } else { format!("{folder}/Dockerfile") };
            let base = match base {
                Some(base) => base,
                None => self.base_of(&dockerfile, progress).await?,
            };
            let tag = format!("fumehood/{folder}");
            progress.step(format!(
                "Building {tag}{}",
                if is_for_cpu { " for CPUs, since this host has no GPU" } else { "" }
            ));
            self.build(&tag, &dockerfile, base, progress).await?;
            let id = self.docker.image_id(&tag).await?.context("the image went away")?;
            progress.step(format!("Pinned {tag} as {}", id.short()));
            self.pin(tag, id).await?;
        }
        Ok(())
    }

    /// By its own name, or by that of a manifest that runs in it.
    fn folder_of_image(&self, name: &str) -> anyhow::Result<&'static str> {
        let catalog = self.catalog();
        let manifest = catalog.manifests().find(|manifest| manifest.name.as_str() == name);
        let of_manifest = manifest.and_then(|manifest| manifest.image.strip_prefix("fumehood/"));
        let folder =
            shipped_images().find(|folder| *folder == name || Some(*folder) == of_manifest);
        folder.with_context(|| {
            format!("{name} is not a shipped image. They are: {}", text::list(shipped_images()))
        })
    }

    async fn base_of(&self, dockerfile: &str, progress: &Progress) -> anyhow::Result<&'static str> {
        let lines = IMAGES
            .get_file(dockerfile)
            .and_then(|file| file.contents_utf8())
            .unwrap_or_default()
            .lines();
        let Some(own) = lines.filter_map(|line| line.strip_prefix("ARG BASE=")).next() else {
            return self.debian_base(progress).await;
        };
        if self.docker.image_id(own).await?.is_some() || self.pull(own, progress).await {
            return Ok(own);
        }
        if !own.starts_with("nvidia/cuda") {
            bail!(
                "this needs its makers' image, {own}. Bring it with `docker load`, or name a copy with --base"
            );
        }
        progress
            .step("Building on Debian instead. The locked packages bring their own CUDA libraries");
        self.debian_base(progress).await
    }

    /// Returns whether the engine has it now.
    async fn pull(&self, image: &str, progress: &Progress) -> bool {
        if !self.settings.images.pull {
            return false;
        }
        progress.step(format!("Pulling {image}"));
        let pulled = self.docker.pull(image, |line| progress.detail(line)).await;
        pulled
            .inspect_err(|error| {
                progress
                    .step(format!("It can't be pulled: {}", text::shorten(&error.to_string(), 160)))
            })
            .is_ok()
    }

    async fn debian_base(&self, progress: &Progress) -> anyhow::Result<&'static str> {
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
        if self.pull(BASE, progress).await {
            return Ok(BASE);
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
    let authorities = authorities();
    let files =
        IMAGES.dirs().flat_map(|folder| folder.files()).map(|file| (file.path(), file.contents()));
    for (path, bytes) in files.chain([("authorities.pem".as_ref(), authorities.as_bytes())]) {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(if bytes.starts_with(b"#!") { 0o755 } else { 0o644 });
        archive.append_data(&mut header, path, bytes)?;
    }
    archive.into_inner()
}

/// The certificates that the host trusts, so that a build can get through an institute's proxy.
fn authorities() -> String {
    let pem = |certificate| {
        format!(
            "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
            BASE64_STANDARD.encode(certificate)
        )
    };
    let all: std::collections::BTreeSet<String> =
        rustls_native_certs::load_native_certs().certs.into_iter().map(pem).collect();
    all.into_iter().collect()
}
