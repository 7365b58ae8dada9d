//! Which folding models are here, and whether each folds a known protein as it should.

use std::{io::Read, sync::Arc};

use anyhow::Context;

use crate::{
    catalog::{Arguments, Facts, FileKind, Manifest, Tool},
    formats::{
        complex::TRASTUZUMAB,
        structure::{Structure, compare},
    },
    model::{
        Parser, Priority, TaskUri, User,
        admin::{Finding, Health},
    },
    service::{Call, Detail, Mirror, PinnedPackage, Progress, Service},
};

/// Debian's theseus-examples: structures from the Protein Data Bank, in the public domain.
pub const STRUCTURES: PinnedPackage = PinnedPackage {
    path: "pool/main/t/theseus/theseus-examples_3.3.0-14_all.deb",
    sha256: "28edee17ca89b2d75d34c022cb8dd8ed60d4b0597a2f26f3c655f497eb776978",
};
/// Salmon trypsin, 223 residues, with no gap.
const KNOWN: &str = "usr/share/doc/theseus/examples/trypsins/1A0J_A.pdb.gz";
/// A wrong fold scores about 0.3, and a good model of a well-known one over 0.85.
const LEAST_LDDT: f64 = 0.7;

fn prediction_of(manifest: &Manifest) -> Option<&str> {
    manifest
        .outputs
        .iter()
        .find(|(_, output)| output.parse == Some(Parser::Prediction))
        .map(|(name, _)| name.as_str())
}

impl Service {
    /// A model that this host could run, but that lacks its image or its weights, gets the command that adds it.
    pub(super) fn examine_models(&self) -> Vec<Finding> {
        let rules = self.rules();
        let models = rules.catalog.manifests().filter(|manifest| prediction_of(manifest).is_some());
        let describe = |manifest: &Manifest| match self.installed(&rules, manifest) {
            Ok(_) => Some(Health::Ok.of(
                "model",
                format!("{} is installed. `fumehood doctor --fold` tests it.", manifest.name),
            )),
            Err(problem) => self
                .jobs
                .capacity
                .lacks(self.resources(&rules, manifest).demand())
                .is_none()
                .then(|| Health::Warning.of("model", problem.message)),
        };
        models.filter_map(describe).collect()
    }

    pub(super) async fn try_models(
        self: &Arc<Self>,
        progress: &Progress,
    ) -> anyhow::Result<Vec<Finding>> {
        let rules = self.with(Self::rules).await;
        let (mut found, mut known) = (Vec::new(), None);
        for (tool, manifest) in
            rules.catalog.tools().flat_map(|tool| std::iter::repeat(tool).zip(&tool.manifests))
        {
            if prediction_of(manifest).is_none() || self.installed(&rules, manifest).is_err() {
                continue;
            }
            let takes_trypsin = manifest
                .suits
                .objection(&Facts { chains: 1, residues: 223, ..Facts::default() })
                .is_none();
            if takes_trypsin && known.is_none() {
                progress.step(
                    "Fetching trypsin's crystal structure, 1A0J, from Debian's theseus-examples",
                );
                let bytes = self
                    .with(|service| {
                        Mirror::new(&service.settings.images.debian_mirror)
                            .file_of(&STRUCTURES, KNOWN)
                    })
                    .await;
                match bytes {
                    Ok(bytes) => {
                        known = Some(Structure::from_bytes(&bytes).map_err(anyhow::Error::msg)?)
                    }
                    Err(error) => {
                        found.push(
                            Health::Fault
                                .of("fold", format!("{} wasn't tried: {error:#}", manifest.name)),
                        );
                        continue;
                    }
                }
            }
            let known = known.as_ref().filter(|_| takes_trypsin);
            let sequence =
                known.map_or(TRASTUZUMAB.to_owned(), |known| known.chains()[0].sequence());
            progress.step(format!(
                "Folding {} with {}",
                if takes_trypsin { "trypsin" } else { "trastuzumab's Fv" },
                manifest.name
            ));
            found.push(match self.fold(tool, manifest, sequence, progress).await {
                Ok((folded, caveat)) => judge(manifest, &folded, known, caveat),
                Err(error) => Health::Fault.of("fold", format!("{}: {error:#}", manifest.name)),
            });
        }
        if found.is_empty() {
            found.push(Health::Warning.of("fold", "No model is installed, so nothing was folded."));
        }
        Ok(found)
    }

    /// Also returns what was amiss with its MSA.
    async fn fold(
        self: &Arc<Self>,
        tool: &Tool,
        manifest: &Manifest,
        sequence: String,
        progress: &Progress,
    ) -> anyhow::Result<(Structure, Option<String>)> {
        let mut names = manifest.schema.properties.keys();
        let argument = names
            .find(|name| manifest.schema.file_kind(name) == Some(FileKind::ProteinComplex))
            .context("it takes no protein_complex")?;
        let mut arguments = Arguments::from_iter([(argument.clone(), sequence.into())]);
        arguments.extend(
            tool.choose_by.clone().map(|argument| (argument, manifest.name.as_str().into())),
        );
        let call = Call {
            tool: tool.name.to_string(),
            arguments,
            files: Default::default(),
            priority: Priority::Normal,
            rerun: true,
        };
        let server = User::server();
        let job = self.submit(&server, call).await?.context("its manifest went away")?;
        let mut news = self.watch(&server, &job).await?;
        while !news.borrow_and_update().finished {
            progress.detail(self.view(&server, &job, Detail::Status).await?.activity());
            news.changed().await?;
        }
        let view = self.view(&server, &job, Detail::Result).await?;
        let uri = TaskUri { job, file: prediction_of(manifest).unwrap_or_default().to_owned() };
        let bytes = self
            .with(move |service| {
                let mut bytes = Vec::new();
                let read = service
                    .open_task_file(&server, &uri)
                    .map_err(anyhow::Error::from)
                    .and_then(|(mut file, _)| Ok(file.read_to_end(&mut bytes)?));
                service.forget_probe(&uri.job).and(read).map(|_| bytes)
            })
            .await;
        if let Some(failure) = view.failure {
            anyhow::bail!("{}\n{}", failure.message, failure.log_tail);
        }
        let caveat = view
            .result
            .filter(|_| !manifest.before.is_empty())
            .and_then(|result| Some(result.get("msa")?["note"].as_str()?.to_owned()));
        Ok((Structure::from_bytes(&bytes?).map_err(anyhow::Error::msg)?, caveat))
    }
}

fn judge(
    manifest: &Manifest,
    folded: &Structure,
    known: Option<&Structure>,
    caveat: Option<String>,
) -> Finding {
    let name = &manifest.name;
    let Some(known) = known else {
        let sound = compare::sound_share(folded);
        let health = if sound >= 0.95 { Health::Ok } else { Health::Fault };
        return health.of("fold", format!("{name} folded trastuzumab's Fv, and {:.0}% of its steps from CA to CA have a sound length. It was not compared with a crystal structure.", sound * 100.0));
    };
    let Some(lddt) = compare::lddt(folded, known) else {
        return Health::Fault
            .of("fold", format!("{name} returned another sequence than it was given."));
    };
    let message = format!(
        "{name} folded trypsin to an lDDT of {lddt:.2} against its crystal structure. {LEAST_LDDT} is a pass."
    );
    match caveat {
        _ if lddt >= LEAST_LDDT => Health::Ok.of("fold", message),
        Some(caveat) => Health::Warning.of("fold", format!("{message} {caveat}")),
        None => Health::Fault
            .of("fold", format!("{message} Check that its weights are whole, and the right ones.")),
    }
}
