//! What the demo search needs: the HMMER image, and a small real database.

use std::{io, sync::Arc};

use anyhow::ensure;

use super::{Mirror, PinnedPackage, Progress, Service};
use crate::{model::Name, store::Database};

/// Debian's mmseqs2-examples: 20,000 UniProt proteins (CC BY 4.0), and 500 queries.
pub const EXAMPLES: PinnedPackage = PinnedPackage {
    path: "pool/main/m/mmseqs2/mmseqs2-examples_14-7e284+ds-1_all.deb",
    sha256: "ad2a14a4ca48735eff75de49b702ba969187c4e3b7814b8ae4ec0073f17cd4d2",
};
const PROTEINS: &str = "usr/share/doc/mmseqs2/example-data/DB.fasta.gz";

impl Service {
    pub(super) async fn set_up_demo(self: &Arc<Self>, progress: &Progress) -> anyhow::Result<()> {
        self.pin_new_images().await;
        let present = match self.pinned("fumehood/hmmer") {
            Some(image) => self.docker.image_id(image.as_str()).await?.is_some(),
            None => false,
        };
        if !present {
            self.build_images(&["hmmer".to_owned()], false, None, progress).await?;
        }
        let reporter = progress.clone();
        if let Some(database) =
            self.with(move |service| service.fetch_demo_database(&reporter)).await?
        {
            self.add_database(database, progress).await?;
        }
        Ok(())
    }

    /// `None` if it is registered already.
    fn fetch_demo_database(&self, progress: &Progress) -> anyhow::Result<Option<Database>> {
        let name: Name = "demo".parse().map_err(anyhow::Error::msg)?;
        let path = self.home.downloads().join("demo.fasta");
        let registered =
            self.store().databases()?.into_iter().find(|database| database.name == name);
        if let Some(other) = &registered {
            ensure!(
                other.path == path,
                "the name demo is taken by {}. `fumehood db remove demo` frees it",
                other.path.display()
            );
        }
        if !path.exists() {
            progress.step(
                "Fetching 20,000 UniProt proteins (CC BY 4.0) from Debian's mmseqs2-examples",
            );
            let gzipped =
                Mirror::new(&self.settings.images.debian_mirror).file_of(&EXAMPLES, PROTEINS)?;
            std::fs::create_dir_all(self.home.downloads())?;
            let mut file = tempfile::NamedTempFile::new_in(self.home.downloads())?;
            io::copy(&mut flate2::read::GzDecoder::new(&gzipped[..]), &mut file)?;
            file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
        }

        let description = "A random 20,000 proteins from UniProt (CC BY 4.0). For trying things out: most families are missing.";
        Ok(registered.is_none().then(|| Database {
            name,
            path,
            description: Some(description.into()),
        }))
    }
}
