//! The tools that can really be run now, down to their enum values.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::{Service, assess, rules::Rules, steps::database_names};
use crate::{
    catalog::{DATABASE, Manifest, Schema, Tool, shipped_images},
    model::{ImageId, Name, Refusal, User, text},
    schedule::Shortage,
};

pub struct Offer {
    pub name: Name,
    pub description: String,
    pub properties: Map<String, Value>,
    pub required: Vec<String>,
    /// The arguments that are files.
    pub files: Vec<String>,
}

impl Service {
    pub async fn offers(self: &Arc<Self>, user: &User) -> Result<Vec<Offer>, Refusal> {
        self.pin_new_images().await;
        let user = user.clone();
        self.with(move |service| {
            let rules = service.rules_for(&user);
            let offers = rules.catalog.tools().map(|tool| service.offer(&rules, tool));
            offers.filter_map(Result::transpose).chain(assess::offer(&rules).map(Ok)).collect()
        })
        .await
    }

    /// The manifest's image, if whoever asks may run it.
    pub(super) fn runnable(&self, rules: &Rules, manifest: &Manifest) -> Result<ImageId, Refusal> {
        let name = &manifest.name;
        if !rules.rights.may_run(&manifest.tool, name) {
            return Err(rules.forbid(name));
        }
        let image = self.installed(rules, manifest)?;
        let resources = self.resources(rules, manifest);
        if resources.gpu && self.best_vram(rules) < Some(resources.vram) {
            return Err(Refusal::forbidden(format!(
                "{name} needs {}, and the policy gives you none.",
                a_gpu(resources.vram)
            )));
        }
        Ok(image)
    }

    /// The manifest's image, or what keeps it from running here and how to put that right.
    pub(super) fn installed(&self, rules: &Rules, manifest: &Manifest) -> Result<ImageId, Refusal> {
        let name = &manifest.name;
        let demand = self.resources(rules, manifest).demand();
        let problem = match (self.pinned(&manifest.image), self.jobs.capacity.lacks(demand)) {
            (Some(image), None) => match self.lack_of_weights(rules, manifest)? {
                Some(fix) => format!(
                    "{name} needs its weights, which aren't here until an admin runs {fix}."
                ),
                None => return Ok(image),
            },
            (_, Some(Shortage::Gpu)) => {
                format!("{name} needs {}, and this server has none.", a_gpu(demand.vram))
            }
            (_, Some(_)) => format!(
                "{name} asks for {} of memory, and this server has {} for jobs. An admin can lower \
                 `tools.{name}.memory` in policy.yaml.",
                text::size(demand.memory),
                text::size(self.jobs.capacity.memory)
            ),
            (None, None) => {
                let shipped = shipped_images()
                    .find(|shipped| manifest.image == format!("fumehood/{shipped}"));
                let fix = shipped.map_or_else(
                    || "builds or pulls it with docker".to_owned(),
                    |shipped| format!("runs `fumehood image build {shipped}`"),
                );
                let then = self
                    .lack_of_weights(rules, manifest)?
                    .map(|fix| format!(" For its weights, they run {fix}."))
                    .unwrap_or_default();
                format!(
                    "{name} needs the image {}, which isn't here until an admin {fix}.{then}",
                    manifest.image
                )
            }
        };
        Err(Refusal::unavailable(problem))
    }

    fn offer(&self, rules: &Rules, tool: &Tool) -> Result<Option<Offer>, Refusal> {
        let mut manifests = Vec::new();
        let mut databases = Vec::new();
        for manifest in
            tool.manifests.iter().filter(|manifest| self.runnable(rules, manifest).is_ok())
        {
            let readable = self.databases_for(rules, manifest)?;
            if manifest.reads.is_none()
                || manifest.instead_of_database.is_some()
                || !readable.is_empty()
            {
                manifests.push(manifest);
                databases.extend(readable.into_iter().map(|found| found.name));
            }
        }
        databases.sort();
        databases.dedup();
        if manifests.is_empty() {
            return Ok(None);
        }

        let schemas =
            Vec::from_iter(manifests.iter().map(|manifest| (&manifest.name, &manifest.schema)));
        let mut offer = Offer::of(tool.name.clone(), &tool.description, &schemas);
        if !databases.is_empty() {
            let property = &mut offer.properties[DATABASE];
            property["enum"] = json!(databases);
            let can_do_without =
                manifests.iter().any(|manifest| manifest.instead_of_database.is_some());
            if databases.len() > 1 && property.get("default").is_none() && !can_do_without {
                offer.required.push(DATABASE.into());
            }
        }
        for manifest in &manifests {
            for rule in manifest.before.iter().chain(&manifest.after) {
                if let Some(argument) = &rule.database {
                    offer.properties[argument]["enum"] =
                        json!(database_names(&self.ways(rules, manifest, rule)?));
                }
            }
        }
        if let Some(argument) = &tool.choose_by {
            let lines = manifests
                .iter()
                .map(|manifest| format!("\n{}: {}", manifest.name, manifest.description));
            let names: Vec<&Name> = manifests.iter().map(|manifest| &manifest.name).collect();
            let description = format!(
                "Leave it out to get the best one for this input.{}",
                lines.collect::<String>()
            );
            let property = json!({"type": "string", "enum": names, "description": description});
            offer.properties.insert(argument.clone(), property);
        }
        offer.required.sort();
        offer.required.dedup();
        Ok(Some(offer))
    }
}

fn a_gpu(vram: u64) -> String {
    match vram {
        0 => "a GPU".to_owned(),
        _ => format!("a GPU with {} of memory", text::size(vram)),
    }
}

impl Offer {
    /// Of all that any of these schemas takes. There is at least one.
    pub(super) fn of(name: Name, description: &str, schemas: &[(&Name, &Schema)]) -> Self {
        let required = schemas[0].1.required.clone();
        let mut offer = Self {
            name,
            description: description.trim().to_owned(),
            properties: Map::new(),
            required,
            files: Vec::new(),
        };
        for (_, schema) in schemas {
            offer.required.retain(|name| {
                schema.required.contains(name) && schema.aliases().all(|(_, first)| first != name)
            });
            schema.properties.keys().for_each(|name| offer.add_property(name, schemas));
        }
        offer
    }

    /// Some clients strip defaults and bounds from a schema, so the description repeats them.
    fn add_property(&mut self, name: &str, manifests: &[(&Name, &Schema)]) {
        if self.properties.contains_key(name) {
            return;
        }
        let takers = Vec::from_iter(
            manifests.iter().filter(|(_, schema)| schema.properties.contains_key(name)),
        );
        let schema = takers[0].1;
        let mut property = schema.properties[name].as_object().cloned().unwrap_or_default();
        if let Some(Value::String(first)) = property.shift_remove("same_as")
            && schema.file_kind(&first).is_some()
        {
            self.files.push(name.to_owned());
        }
        let mut notes: Vec<String> = Vec::from_iter(
            property.get("description").and_then(Value::as_str).map(|text| text.trim().to_owned()),
        );
        if property.shift_remove("file").is_some() {
            notes.push("Give the text itself, a file's path, or task://TASK_ID/FILE for an earlier task's file.".into());
            self.files.push(name.to_owned());
        }
        if takers.len() < manifests.len() {
            notes.push(format!("Only for {}.", text::list(takers.iter().map(|(name, _)| name))));
        }
        let keywords = [
            ("default", "Default"),
            ("minimum", "At least"),
            ("exclusiveMinimum", "Above"),
            ("maximum", "At most"),
            ("exclusiveMaximum", "Below"),
            ("pattern", "Must match"),
        ];
        for (keyword, words) in keywords {
            notes.extend(property.get(keyword).map(|value| format!("{words} {value}.")));
        }
        if takers.len() < manifests.len() {
            // A client that fills in defaults would send it to the others too.
            property.shift_remove("default");
        }
        property.insert("description".into(), notes.join(" ").into());
        self.properties.insert(name.to_owned(), property.into());
    }
}
