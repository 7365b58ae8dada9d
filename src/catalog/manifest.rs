//! One manifest: as it is written, and as it is used once it has been checked.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    Adoption, CommandTemplate, DATABASE, FileKind, Layout, Recipe, Schema, StepRule, WEIGHTS,
    Weights,
    database::DatabaseSection,
    is_plain_path,
    suitability::{Check, Suitability},
    template,
};
use crate::{
    formats::{resources::ResourceRequest, yaml::Fault},
    model::{ASSESS_TOOL, BUILT_IN_TOOLS, FailurePattern, Name, Output, ProgressPattern, Stages},
};

/// Taken by every tool that starts a job, or by its command's template.
const RESERVED_ARGUMENTS: [&str; 4] = ["wait_seconds", "priority", "rerun", "resources"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ManifestFile {
    pub name: Name,
    pub description: String,
    image: Option<String>,
    #[serde(default)]
    command: Vec<String>,
    #[serde(default)]
    input_schema: Map<String, Value>,
    #[serde(default)]
    outputs: IndexMap<Name, Output>,
    #[serde(default)]
    resources: ResourceRequest,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    failure_patterns: Vec<FailurePattern>,
    database: Option<DatabaseSection>,
    pub choose_by: Option<String>,
    pub reported_as: Option<String>,
    pub behind: Option<Name>,
    #[serde(default)]
    pub step_only: bool,
    preference: Option<String>,
    #[serde(default)]
    checks: Vec<Check>,
    vram_gib: Option<String>,
    weights: Option<Weights>,
    #[serde(default)]
    preload: bool,
    stage: Option<String>,
    #[serde(default)]
    progress: Vec<ProgressPattern>,
    #[serde(default)]
    before: Vec<StepRule>,
    #[serde(default)]
    after: Vec<StepRule>,
}

impl ManifestFile {
    pub fn check_name(&self) -> Result<(), Fault> {
        let name = self.name.as_str();
        if BUILT_IN_TOOLS.contains(&name) || name == ASSESS_TOOL {
            return Err(Fault::new(&["name"], "one of the server's own tools has this name"));
        }
        if name.len() > 48 || name.contains('.') {
            return Err(Fault::new(&["name"], "clients take at most 48 characters, and no '.'"));
        }
        Ok(())
    }

    pub fn into_shared_schema(self) -> Result<Schema, Fault> {
        if self.image.is_some() || !self.command.is_empty() {
            let message =
                "a manifest with choose_by runs nothing itself, so it has no image or command";
            return Err(Fault::new(&["choose_by"], message));
        }
        Schema::default().extended(self.input_schema)
    }
}

pub struct Manifest {
    pub name: Name,
    /// The tool that it stands behind, or its own name.
    pub tool: Name,
    pub description: String,
    /// A tag or a digest. The store pins it to an image ID.
    pub image: String,
    pub schema: Schema,
    pub command: CommandTemplate,
    pub env: BTreeMap<String, String>,
    pub outputs: IndexMap<Name, Output>,
    pub resources: ResourceRequest,
    pub failure_patterns: Vec<FailurePattern>,
    /// The format of database that it needs, if it needs one.
    pub reads: Option<Name>,
    pub adoption: Option<Adoption>,
    pub layouts: Vec<Layout>,
    /// An argument that takes the database's place.
    pub instead_of_database: Option<String>,
    pub recipes: Vec<Recipe>,
    pub weights: Option<Weights>,
    pub preload: bool,
    pub stages: Stages,
    pub before: Vec<StepRule>,
    pub after: Vec<StepRule>,
    pub suits: Suitability,
}

impl Manifest {
    pub(super) fn compile(mut file: ManifestFile, shared: &Schema) -> Result<Self, Fault> {
        let image = file.image.filter(|image| is_image_reference(image));
        let image = image
            .ok_or_else(|| Fault::new(&["image"], "expected an image, such as fumehood/hmmer"))?;
        file.resources.check(&["resources"])?;

        let mut schema = shared.extended(file.input_schema)?;
        if file.database.is_some() && !schema.properties.contains_key(DATABASE) {
            let database = json!({"type": "string", "description": "A name from list_databases."});
            let properties = ("properties".to_owned(), json!({DATABASE: database}));
            schema = schema.extended(Map::from_iter([properties]))?;
        }
        let (layouts, instead_of_database) = file
            .database
            .as_mut()
            .map(|section| (std::mem::take(&mut section.layouts), section.unless.take()))
            .unwrap_or_default();
        let (reads, adoption, recipes) = match file.database {
            Some(section) => section.compile()?,
            None => (None, None, Vec::new()),
        };
        let mut free_text = schema.free_text();
        free_text.retain(|name| reads.is_none() || name != DATABASE);
        let weights = file.weights.as_ref().map(|_| WEIGHTS);
        let names: Vec<&str> =
            schema.properties.keys().map(String::as_str).chain(weights).collect();
        let command = CommandTemplate::compile(file.command, &names, &free_text)
            .map_err(|message| Fault::new(&["command"], message))?;

        let manifest = Self {
            tool: file.behind.unwrap_or_else(|| file.name.clone()),
            name: file.name,
            description: file.description.trim().to_owned(),
            image,
            schema,
            command,
            env: file.env,
            outputs: file.outputs,
            resources: file.resources,
            failure_patterns: file.failure_patterns,
            reads,
            adoption,
            recipes,
            layouts,
            instead_of_database,
            weights: file.weights,
            preload: file.preload,
            stages: Stages { name: file.stage, progress: file.progress },
            before: file.before,
            after: file.after,
            suits: Suitability {
                checks: file.checks,
                preference: file.preference,
                vram_gib: file.vram_gib,
            },
        };
        manifest.check()?;
        Ok(manifest)
    }

    fn check(&self) -> Result<(), Fault> {
        if let Some(name) = RESERVED_ARGUMENTS
            .into_iter()
            .chain(self.weights.as_ref().map(|_| WEIGHTS))
            .find(|name| self.schema.properties.contains_key(*name))
        {
            return Err(Fault::new(&["input_schema", name], "the server uses this name itself"));
        }
        for (name, output) in &self.outputs {
            self.check_output(output)
                .map_err(|message| Fault::new(&["outputs", name.as_str()], message))?;
        }
        for (name, value) in &self.env {
            if !template::is_identifier(name) || value.contains('\0') || value.contains("{{") {
                return Err(Fault::new(
                    &["env", name],
                    "expected a variable's name, and plain text",
                ));
            }
        }
        let failures =
            self.failure_patterns.iter().map(|known| ("failure_patterns", &known.pattern));
        for (key, pattern) in
            failures.chain(self.stages.progress.iter().map(|known| ("progress", &known.pattern)))
        {
            regex::Regex::new(pattern).map_err(|error| Fault::new(&[key], error.to_string()))?;
        }
        for (key, steps) in [("before", &self.before), ("after", &self.after)] {
            steps
                .iter()
                .try_for_each(|step| step.check(&self.schema))
                .map_err(|message| Fault::new(&[key], message))?;
        }
        self.known_layouts()
            .try_for_each(|(_, layout)| layout.check())
            .map_err(|message| Fault::new(&["layouts"], message))?;
        if let Some(name) = self
            .command
            .arguments()
            .find(|name| self.preload && *name != WEIGHTS && *name != DATABASE)
        {
            let message = format!(
                "the command starts before its job, so it can't use {name}. Read the arguments from standard input"
            );
            return Err(Fault::new(&["preload"], message));
        }
        self.suits.check()
    }

    /// With the format that each is of.
    pub fn known_layouts(&self) -> impl Iterator<Item = (&Name, &Layout)> {
        let weights = self
            .weights
            .iter()
            .flat_map(|weights| std::iter::repeat(&weights.format).zip(&weights.layouts));
        self.reads
            .iter()
            .flat_map(|format| std::iter::repeat(format).zip(&self.layouts))
            .chain(weights)
    }

    pub fn needs_database(&self, arguments: &super::Arguments) -> bool {
        self.reads.is_some()
            && self.instead_of_database.as_ref().is_none_or(|name| !arguments.contains_key(name))
    }

    fn check_output(&self, output: &Output) -> Result<(), &'static str> {
        if !output.confidence.iter().all(|name| self.outputs.contains_key(name)) {
            return Err("`confidence` must name other outputs");
        }
        if !is_plain_path(&output.path) || !output.alignments.as_deref().is_none_or(is_plain_path) {
            return Err("expected a path relative to /out, such as results/table.tsv");
        }
        let queries = output.queries.as_ref().and_then(|name| self.schema.file_kind(name));
        if output.parse.is_some_and(|parser| parser.reads_hits())
            && queries != Some(FileKind::ProteinQueries)
        {
            return Err(
                "a table of hits needs `queries`: an argument with `file: protein_queries`",
            );
        }
        Ok(())
    }
}

fn is_image_reference(image: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
    image.starts_with(|c: char| c.is_ascii_alphanumeric())
        && image.chars().all(allowed)
        && !image.contains("..")
}
