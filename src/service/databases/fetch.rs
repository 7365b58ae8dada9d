//! `db fetch`: known weights and public databases. A folder appears only once all of it is there.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::Arc,
};

use anyhow::{Context, ensure};
use serde::Deserialize;

use super::download::Download;
use crate::{
    formats::yaml::Document,
    model::{Name, admin::DatabaseRow, text},
    sandbox::tree::unless_gone,
    service::{Progress, Service},
    store::Database,
};

const CHECKSUMS: &str = "SHA256SUMS";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Known {
    description: String,
    files: Vec<String>,
    entry: Option<String>,
}

fn name_in(url: &str) -> &str {
    url.rsplit('/').next().unwrap_or_default()
}

impl Service {
    /// `sha256` is what the large file's checksum must be.
    pub(in crate::service) async fn fetch_database(
        self: &Arc<Self>,
        name: Name,
        sha256: Option<String>,
        progress: &Progress,
    ) -> anyhow::Result<DatabaseRow> {
        let mut all: BTreeMap<Name, Known> =
            Document::new("known.yaml", include_bytes!("known.yaml")).parse()?.unwrap_or_default();
        let known = all
            .remove(&name)
            .with_context(|| format!("{name} is not one of {}", text::list(all.keys())))?;
        let folder = self.home.downloads().join(name.as_str());
        let path = known.entry.as_ref().map_or(folder.clone(), |entry| folder.join(entry));
        let database = Database { name, path, description: Some(known.description.clone()) };

        let _fetching = self.fetching.lock().await;
        let (wanted, reporter) = (database.clone(), progress.clone());
        let sums = self.with(move |service| {
            service.check_name_is_free(&wanted)?;
            let sha256 = sha256.map(|given| given.to_lowercase());
            if folder.exists() {
                reporter.step(format!(
                    "It is here already. To fetch it anew, remove {}",
                    folder.display()
                ));
            } else {
                service.download_all(
                    &wanted.name,
                    &known,
                    sha256.as_deref(),
                    &folder,
                    &reporter,
                )?;
            }
            let sums = fs::read_to_string(folder.join(CHECKSUMS))
                .with_context(|| format!("{} has no {CHECKSUMS}", folder.display()))?;
            ensure!(
                sha256.is_none_or(|sum| sums
                    .lines()
                    .any(|line| line.starts_with(&format!("{sum} ")))),
                "what is here has another checksum:\n{sums}"
            );
            Ok(sums)
        });
        let sums = sums.await?;
        let mut row = self.add_database(database, progress).await?;
        row.notes.extend(sums.lines().map(|line| format!("SHA-256: {line}")));
        Ok(row)
    }

    fn download_all(
        &self,
        name: &Name,
        known: &Known,
        sha256: Option<&str>,
        folder: &Path,
        progress: &Progress,
    ) -> anyhow::Result<()> {
        let (parts, unpacked) =
            (folder.with_extension("parts"), folder.with_extension("unpacking"));
        unless_gone(fs::remove_dir_all(&unpacked))?;
        fs::create_dir_all(&parts)?;
        let mut sums = String::new();
        for url in &known.files {
            let file = name_in(url);
            let mirrored =
                self.settings.download_mirror.as_ref().map(|mirror| {
                    format!("{}/{name}/{file}", mirror.as_str().trim_end_matches('/'))
                });
            let download = Download {
                url: mirrored.unwrap_or(url.clone()),
                path: parts.join(file),
                sha256: sha256.filter(|_| known.files.last() == Some(url)).map(str::to_owned),
                progress,
                has_room: &|bytes| Ok(self.check_free_disk(bytes).map(drop)?),
            };
            progress.step(format!("Fetching {}", download.url));
            sums += &format!("{}  {file}\n", download.run()?);
        }

        fs::create_dir(&unpacked)?;
        for file in known.files.iter().map(|url| name_in(url)) {
            progress.detail(format!("unpacking {file}"));
            if let Err(error) = self.unpack(&parts.join(file), &unpacked) {
                if matches!(error.downcast_ref().map(io::Error::kind), Some(kind) if kind != io::ErrorKind::StorageFull)
                {
                    fs::remove_file(parts.join(file))?;
                }
                fs::remove_dir_all(&unpacked)?;
                return Err(error.context(format!("can't unpack {file}")));
            }
        }
        open_up(&unpacked)?;
        io::Write::write_all(&mut File::create_new(unpacked.join(CHECKSUMS))?, sums.as_bytes())?;
        rustix::fs::syncfs(File::open(&unpacked)?)?;
        fs::rename(&unpacked, folder)?;
        Ok(fs::remove_dir_all(parts)?)
    }

    /// A gzipped file is read to its end either way, where its own checksum is.
    fn unpack(&self, file: &Path, folder: &Path) -> anyhow::Result<()> {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let mut bytes: Box<dyn Read> = Box::new(io::BufReader::new(File::open(file)?));
        if name.ends_with(".gz") {
            bytes = Box::new(flate2::read::MultiGzDecoder::new(bytes));
        }
        if name.trim_end_matches(".gz").ends_with(".tar") {
            for entry in tar::Archive::new(&mut bytes).entries()? {
                let mut entry = entry?;
                self.check_free_disk(entry.size())?;
                entry.unpack_in(folder)?;
            }
        } else {
            fs::hard_link(file, folder.join(&*name))?;
        }
        if name.ends_with(".gz") {
            io::copy(&mut bytes, &mut io::sink())?;
        }
        Ok(())
    }
}

/// Lets sandboxes read all of it. A link that leads out of the download would be mounted too, so it is refused.
fn open_up(top: &Path) -> anyhow::Result<()> {
    let mut waiting = vec![top.to_owned()];
    while let Some(path) = waiting.pop() {
        if path.is_symlink() {
            ensure!(
                path.canonicalize().is_ok_and(|real| real.parent() == Some(top))
                    && fs::read_link(&path)?.is_relative(),
                "{} is a link that leads elsewhere",
                path.display()
            );
            continue;
        }
        fs::set_permissions(
            &path,
            PermissionsExt::from_mode(if path.is_dir() { 0o755 } else { 0o644 }),
        )?;
        waiting
            .extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()));
    }
    Ok(())
}
