//! The tools: shipped manifests and the admin's own, read, checked and grouped.

mod arguments;
mod database;
mod layout;
mod manifest;
mod steps;
mod suitability;
mod template;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    path::{Component, Path},
};

use include_dir::{Dir, include_dir};
use indexmap::IndexMap;

use crate::{
    formats::yaml::{Document, Fault, FileError},
    model::Name,
};
pub use arguments::{Arguments, FileKind, Schema, coerce};
pub use database::{Adoption, DATABASE, Recipe};
pub use layout::{Layout, WEIGHTS, Weights};
pub use manifest::Manifest;
use manifest::ManifestFile;
pub use steps::StepRule;
pub use suitability::Facts;
pub use template::CommandTemplate;

/// The shipped Dockerfiles and manifests.
pub static IMAGES: Dir = include_dir!("$CARGO_MANIFEST_DIR/images");

/// What a client calls: one manifest, or several behind one name.
pub struct Tool {
    pub name: Name,
    pub description: String,
    /// The argument that picks a manifest, if there can be several.
    pub choose_by: Option<String>,
    /// The field of a result that names the manifest that was picked.
    pub reported_as: String,
    /// Whether only other manifests can run it, as one of their steps.
    pub step_only: bool,
    /// The arguments that all of its manifests take.
    pub schema: Schema,
    pub manifests: Vec<Manifest>,
}

pub struct Catalog {
    tools: IndexMap<Name, Tool>,
}

impl Catalog {
    /// An admin's manifest replaces a shipped one of the same name. Every bad file is reported.
    pub fn read(own: &[Document]) -> Result<Self, Vec<FileError>> {
        let mut errors = Vec::new();
        let shipped = shipped_documents();
        let mut files = read_files(&shipped, &mut errors);
        files.extend(read_files(own, &mut errors));

        let mut catalog = Self { tools: IndexMap::new() };
        let mut files: Vec<_> = files.into_values().collect();
        // A tool must be there before the manifests that stand behind it.
        files.sort_by_key(|(file, _)| file.choose_by.is_none());
        let documents: BTreeMap<Name, &Document> =
            files.iter().map(|(file, document)| (file.name.clone(), *document)).collect();
        for (file, document) in files {
            errors.extend(catalog.add(file).err().map(|fault| document.error(fault)));
        }
        for manifest in catalog.manifests() {
            errors.extend(
                catalog
                    .check_steps(manifest)
                    .err()
                    .map(|fault| documents[&manifest.name].error(fault)),
            );
        }
        if errors.is_empty() { Ok(catalog) } else { Err(errors) }
    }

    fn add(&mut self, file: ManifestFile) -> Result<(), Fault> {
        file.check_name()?;
        if let Some(front) = &file.behind {
            let tool = self.tools.get_mut(front).filter(|tool| tool.choose_by.is_some());
            let expected = "expected the name of a manifest that has choose_by";
            let tool = tool.ok_or_else(|| Fault::new(&["behind"], expected))?;
            tool.manifests.push(Manifest::compile(file, &tool.schema)?);
            return Ok(());
        }
        let mut tool = Tool {
            name: file.name.clone(),
            description: file.description.trim().to_owned(),
            choose_by: file.choose_by.clone(),
            reported_as: file.reported_as.clone().unwrap_or_else(|| "engine".into()),
            step_only: file.step_only,
            schema: Schema::default(),
            manifests: Vec::new(),
        };
        if tool.choose_by.is_some() {
            tool.schema = file.into_shared_schema()?;
        } else {
            tool.manifests.push(Manifest::compile(file, &tool.schema)?);
        }
        self.tools.insert(tool.name.clone(), tool);
        Ok(())
    }

    fn check_steps(&self, manifest: &Manifest) -> Result<(), Fault> {
        let mut seen = vec![crate::model::Step::MAIN];
        for (key, rules) in [("before", &manifest.before), ("after", &manifest.after)] {
            for StepRule { tool, .. } in rules {
                let is_plain = |step: &Tool| {
                    step.manifests.iter().all(|own| own.before.is_empty() && own.after.is_empty())
                };
                if seen.contains(&tool.as_str()) || !self.step(tool).is_some_and(is_plain) {
                    let expected = "expected a manifest with `step_only: true` and no steps of its own, named once";
                    return Err(Fault::new(&[key], format!("{tool}: {expected}")));
                }
                seen.push(tool.as_str());
            }
        }
        Ok(())
    }

    /// Those that a client can call.
    pub fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.tools.values().filter(|tool| !tool.step_only)
    }

    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.get(&name.parse::<Name>().ok()?).filter(|tool| !tool.step_only)
    }

    pub fn step(&self, name: &Name) -> Option<&Tool> {
        self.tools.get(name).filter(|tool| tool.step_only)
    }

    pub fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.tools.values().flat_map(|tool| &tool.manifests)
    }
}

fn is_plain_path(path: &str) -> bool {
    let parts = Path::new(path).components();
    parts.clone().all(|part| matches!(part, Component::Normal(_)))
        && parts.count() == path.split('/').count()
}

fn read_files<'a>(
    documents: &'a [Document],
    errors: &mut Vec<FileError>,
) -> BTreeMap<Name, (ManifestFile, &'a Document)> {
    let mut files = BTreeMap::new();
    for document in documents {
        match document.parse::<ManifestFile>() {
            Ok(Some(file)) => {
                if let Some((_, other)) = files.insert(file.name.clone(), (file, document)) {
                    let clash = format!("{} has this name too", other.file);
                    errors.push(document.error(Fault::new(&["name"], clash)));
                }
            }
            Ok(None) => {}
            Err(error) => errors.push(error),
        }
    }
    files
}

fn shipped_documents() -> Vec<Document> {
    let files = IMAGES.files().chain(IMAGES.dirs().flat_map(Dir::files));
    files
        .filter(|file| file.path().extension().is_some_and(|ending| ending == "yaml"))
        .map(|file| Document::new(format!("images/{}", file.path().display()), file.contents()))
        .collect()
}

/// The names that `image build` takes.
pub fn shipped_images() -> impl Iterator<Item = &'static str> {
    let folders = IMAGES.dirs().filter(|folder| folder.contains(folder.path().join("Dockerfile")));
    folders.filter_map(|folder| folder.path().to_str())
}
