//! One manifest: as it is written, and as it is used once it has been checked.

use std::{
    collections::BTreeMap,
    path::{Component, Path},
};

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    Adoption, CommandTemplate, DATABASE, FileKind, Recipe, Schema, database::DatabaseSection,
    template,
};
use crate::{
    formats::{resources::ResourceRequest, yaml::Fault},
    model::{BUILT_IN_TOOLS, FailurePattern, Name, Output},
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
    pub behind: Option<Name>,
    preference: Option<String>,
}

impl ManifestFile {
    pub fn check_name(&self) -> Result<(), Fault> {
        let name = self.name.as_str();
        if BUILT_IN_TOOLS.contains(&name) {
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
    pub recipes: Vec<Recipe>,
    preference: Option<String>,
}

impl Manifest {
    pub(super) fn compile(file: ManifestFile, shared: &Schema) -> Result<Self, Fault> {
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
        let (reads, adoption, recipes) = match file.database {
            Some(section) => section.compile()?,
            None => (None, None, Vec::new()),
        };
        let mut free_text = schema.free_text();
        free_text.retain(|name| reads.is_none() || name != DATABASE);
        let names: Vec<&str> = schema.properties.keys().map(String::as_str).collect();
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
            preference: file.preference,
        };
        manifest.check()?;
        Ok(manifest)
    }

    fn check(&self) -> Result<(), Fault> {
        if let Some(name) =
            RESERVED_ARGUMENTS.iter().find(|name| self.schema.properties.contains_key(**name))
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
        for failure in &self.failure_patterns {
            regex::Regex::new(&failure.pattern)
                .map_err(|error| Fault::new(&["failure_patterns"], error.to_string()))?;
        }
        self.try_preference(1, 1).map(drop).map_err(|message| Fault::new(&["preference"], message))
    }

    fn check_output(&self, output: &Output) -> Result<(), &'static str> {
        let plain = |path: &String| {
            let parts = Path::new(path).components();
            let normal = parts.clone().all(|part| matches!(part, Component::Normal(_)));
            normal && parts.count() == path.split('/').count()
        };
        if !plain(&output.path) || !output.alignments.iter().all(plain) {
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

    /// How well it suits a call that doesn't pick a manifest. The highest is chosen.
    pub fn preference(&self, sequences: usize, database_bytes: u64) -> i64 {
        self.try_preference(sequences, database_bytes).unwrap_or(0)
    }

    fn try_preference(&self, sequences: usize, database_bytes: u64) -> Result<i64, String> {
        let Some(expression) = &self.preference else {
            return Ok(0);
        };
        let context = json!({"sequences": sequences, "database_mib": database_bytes >> 20});
        template::evaluate_number(expression, &context)
    }
}

fn is_image_reference(image: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
    image.starts_with(|c: char| c.is_ascii_alphanumeric())
        && image.chars().all(allowed)
        && !image.contains("..")
}
