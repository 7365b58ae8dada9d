//! Looking up, pulling, importing and building images. No job does any of this.

use std::time::Duration;

use bollard::{
    body_full, body_try_stream,
    query_parameters::{
        BuildImageOptions, CreateImageOptions, InspectImageOptions, RemoveImageOptions,
    },
};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::io::AsyncReadExt;

use super::{BackendError, Docker, container::text_map, unless_status};
use crate::model::ImageId;

/// A firewall that drops packets would otherwise keep a pull waiting for minutes.
const REGISTRY_PATIENCE: Duration = Duration::from_secs(20);

pub struct Build<'a> {
    pub tag: &'a str,
    /// A tar archive.
    pub context: Vec<u8>,
    pub dockerfile: &'a str,
    pub arguments: &'a [(&'a str, &'a str)],
}

impl Docker {
    pub async fn image_id(&self, reference: &str) -> Result<Option<ImageId>, BackendError> {
        match self.api.inspect_image(reference, None::<InspectImageOptions>).await {
            Ok(image) => Ok(image.id.and_then(|id| id.parse().ok())),
            Err(error) => unless_status(error, &[404]).map(|()| None),
        }
    }

    pub async fn image_variable(
        &self,
        image: &ImageId,
        name: &str,
    ) -> Result<Option<String>, BackendError> {
        let config =
            self.api.inspect_image(image.as_str(), None::<InspectImageOptions>).await?.config;
        let mut variables = config.and_then(|config| config.env).into_iter().flatten();
        Ok(variables
            .find_map(|variable| Some(variable.strip_prefix(name)?.strip_prefix('=')?.to_owned())))
    }

    pub async fn pull(&self, reference: &str, say: impl Fn(&str)) -> Result<(), BackendError> {
        let options =
            CreateImageOptions { from_image: Some(reference.into()), ..Default::default() };
        let mut steps = self.api.create_image(Some(options), None, None);
        let first = tokio::time::timeout(REGISTRY_PATIENCE, steps.try_next()).await;
        let mut step = first.map_err(|_| BackendError("the registry doesn't answer".into()))??;
        while let Some(current) = step {
            say(&current.status.unwrap_or_default());
            step = steps.try_next().await?;
        }
        Ok(())
    }

    /// Makes an image from a tar archive of a root file system.
    pub async fn import(&self, tag: &str, archive: std::fs::File) -> Result<(), BackendError> {
        let chunks = stream::try_unfold(tokio::fs::File::from(archive), async |mut file| {
            let mut chunk = Vec::with_capacity(1 << 20);
            let count = file.read_buf(&mut chunk).await?;
            Ok((count > 0).then(|| (chunk.into(), file)))
        });
        let options = CreateImageOptions {
            from_src: Some("-".into()),
            repo: Some(tag.into()),
            ..Default::default()
        };
        let steps = self.api.create_image(Some(options), Some(body_try_stream(chunks)), None);
        Ok(steps.try_for_each(async |_| Ok(())).await?)
    }

    pub async fn untag(&self, tag: &str) -> Result<(), BackendError> {
        self.api.remove_image(tag, None::<RemoveImageOptions>, None).await?;
        Ok(())
    }

    /// Builds on the host's network, as a proxy or a local mirror needs.
    pub async fn build(
        &self,
        build: Build<'_>,
        mut say: impl FnMut(&str),
    ) -> Result<(), BackendError> {
        let mut arguments = text_map(build.arguments.iter().copied());
        for name in ["http_proxy", "https_proxy", "no_proxy"] {
            let value = std::env::var(name).or_else(|_| std::env::var(name.to_uppercase()));
            arguments.extend(value.ok().map(|value| (name.to_owned(), value)));
        }
        let options = BuildImageOptions {
            t: Some(build.tag.into()),
            dockerfile: build.dockerfile.into(),
            buildargs: Some(arguments),
            networkmode: Some("host".into()),
            rm: true,
            forcerm: true,
            ..Default::default()
        };
        let mut steps = self.api.build_image(options, None, Some(body_full(build.context.into())));
        while let Some(step) = steps.next().await {
            // The engine colours what a step writes to standard error.
            let output =
                step?.stream.unwrap_or_default().replace("\x1b[91m", "").replace("\x1b[0m", "");
            output.lines().map(str::trim).filter(|line| !line.is_empty()).for_each(&mut say);
        }
        Ok(())
    }
}
