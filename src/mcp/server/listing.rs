//! The list of tools.

use std::sync::LazyLock;

use indexmap::IndexMap;
use rmcp::model::{MetaObject, Tool, ToolAnnotations};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{catalog::Schema, formats::yaml::Document, model::FILES_KEY, service::Offer};

pub static TEXTS: LazyLock<Texts> = LazyLock::new(|| {
    let document = Document::new("built_in.yaml", include_bytes!("built_in.yaml"));
    document.parse().expect("the embedded file is valid").expect("it isn't empty")
});

#[derive(Deserialize)]
pub struct Texts {
    pub instructions: String,
    pub job_options: Schema,
    pub tools: IndexMap<String, BuiltIn>,
}

#[derive(Deserialize)]
pub struct BuiltIn {
    description: String,
    #[serde(default)]
    effect: Effect,
    #[serde(rename = "input_schema")]
    pub schema: Schema,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Effect {
    #[default]
    Reads,
    StartsJob,
    Destroys,
}

pub fn tools(offers: Vec<Offer>) -> Vec<Tool> {
    let offered = offers.into_iter().map(|mut offer| {
        offer.properties.extend(TEXTS.job_options.properties.clone());
        let files = Map::from_iter([(FILES_KEY.to_owned(), json!(offer.files))]);
        let tool = describe(
            offer.name.as_str(),
            &offer.description,
            &offer.properties,
            &offer.required,
            Effect::StartsJob,
        );
        tool.with_meta(MetaObject(files))
    });
    let built_in = TEXTS.tools.iter().map(|(name, tool)| {
        describe(
            name,
            &tool.description,
            &tool.schema.properties,
            &tool.schema.required,
            tool.effect,
        )
    });
    offered.chain(built_in).collect()
}

fn describe(
    name: &str,
    description: &str,
    properties: &Map<String, Value>,
    required: &[String],
    effect: Effect,
) -> Tool {
    let schema = [
        ("type", json!("object")),
        ("properties", json!(properties)),
        ("required", json!(required)),
        ("additionalProperties", json!(false)),
    ];
    let annotations = ToolAnnotations::new()
        .read_only(effect == Effect::Reads)
        .destructive(effect == Effect::Destroys)
        .idempotent(effect != Effect::StartsJob)
        .open_world(false);
    let schema = Map::from_iter(schema.map(|(key, value)| (key.to_owned(), value)));
    Tool::new(name.to_owned(), description.to_owned(), schema).with_annotations(annotations)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn no_manifest_can_take_a_built_in_tools_name() {
        let listed: BTreeSet<&str> = TEXTS.tools.keys().map(String::as_str).collect();
        assert_eq!(listed, crate::model::BUILT_IN_TOOLS.into());
    }
}
