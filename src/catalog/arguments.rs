//! A tool's flat schema, and checking a call's arguments against it.

use jsonschema::Validator;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::template::is_identifier;
use crate::{
    formats::yaml::Fault,
    model::{Refusal, text},
};

pub type Arguments = Map<String, Value>;

/// JSON Schema ignores a keyword that it doesn't know, and with it a misspelt limit.
const KEYWORDS: [&str; 22] = [
    "type",
    "description",
    "title",
    "examples",
    "default",
    "file",
    "same_as",
    "enum",
    "const",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "pattern",
    "format",
    "items",
    "minItems",
    "maxItems",
    "uniqueItems",
];
/// The kernel takes 128 KiB in one argument. Longer text belongs in a file.
const MAX_VALUE_BYTES: usize = 100_000;

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileKind {
    Any,
    ProteinFasta,
    /// As `ProteinFasta` or `Structure`, with records renamed for a search engine.
    ProteinQueries,
    /// Chains to be folded together.
    ProteinComplex,
    A3m,
    /// A folder with a PDB file of each protein chain.
    Structure,
}

#[derive(Default, Deserialize)]
#[serde(try_from = "Map<String, Value>")]
pub struct Schema {
    pub properties: Map<String, Value>,
    pub required: Vec<String>,
    validators: Vec<(String, Validator)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(default)]
    properties: Map<String, Value>,
    #[serde(default)]
    required: Vec<String>,
    #[serde(rename = "additionalProperties")]
    additional: Option<bool>,
}

impl TryFrom<Map<String, Value>> for Schema {
    type Error = String;

    fn try_from(written: Map<String, Value>) -> Result<Self, String> {
        Self::default().extended(written).map_err(|fault| fault.message)
    }
}

impl Schema {
    /// This schema, with the properties of `written` as well.
    pub fn extended(&self, written: Map<String, Value>) -> Result<Self, Fault> {
        let fault = |message: String| Fault::new(&["input_schema"], message);
        let written: Written =
            serde_json::from_value(written.into()).map_err(|error| fault(error.to_string()))?;
        if written.kind.is_some_and(|kind| kind != "object") || written.additional == Some(true) {
            return Err(fault(
                "expected `type: object`, with every argument under properties".into(),
            ));
        }
        let mut schema = Self {
            properties: self.properties.clone(),
            required: [&self.required[..], &written.required].concat(),
            validators: Vec::new(),
        };
        schema.properties.extend(written.properties);
        for (name, property) in &schema.properties {
            let validator = compile_property(name, property)
                .map_err(|message| Fault::new(&["input_schema", name], message))?;
            schema.validators.push((name.clone(), validator));
        }
        for (alias, name) in schema.aliases() {
            if !schema.properties.contains_key(name) {
                return Err(Fault::new(
                    &["input_schema", alias],
                    format!("same_as: {name} is not a property"),
                ));
            }
        }
        match schema.required.iter().find(|name| !schema.properties.contains_key(*name)) {
            Some(name) => {
                Err(Fault::new(&["input_schema", "required"], format!("{name} is not a property")))
            }
            None => Ok(schema),
        }
    }

    /// Each argument that is only a second name, with the one that it stands for.
    pub fn aliases(&self) -> impl Iterator<Item = (&str, &str)> {
        self.properties.iter().filter_map(|(alias, property)| {
            Some((alias.as_str(), property.get("same_as")?.as_str()?))
        })
    }

    pub fn file_kind(&self, argument: &str) -> Option<FileKind> {
        FileKind::deserialize(self.properties.get(argument)?.get("file")?).ok()
    }

    /// The arguments in which a caller can put any text at all.
    pub fn free_text(&self) -> Vec<String> {
        let free = |property: &Value| {
            let item = property.get("items").unwrap_or(property);
            item["type"] == "string" && item.get("enum").is_none() && item.get("file").is_none()
        };
        let properties = self.properties.iter();
        properties.filter(|(_, property)| free(property)).map(|(name, _)| name.clone()).collect()
    }

    /// Returns the arguments in the schema's order, with their defaults.
    pub fn check(&self, mut given: Arguments) -> Result<Arguments, Refusal> {
        given.retain(|_, value| !value.is_null());
        if let Some(name) = given.keys().find(|name| !self.properties.contains_key(*name)) {
            let (name, known) = (text::shorten(name, 60), text::list(self.properties.keys()));
            return Err(Refusal::invalid(format!(
                "There is no argument {name:?}. The arguments are: {known}."
            )));
        }
        let mut checked = Arguments::new();
        for (name, validator) in &self.validators {
            let property = &self.properties[name];
            let value = given.remove(name).or_else(|| property.get("default").cloned());
            let Some(value) = value.map(|value| coerce(value, property)) else {
                if self.required.contains(name) {
                    return Err(Refusal::invalid(format!("`{name}` is required.")));
                }
                continue;
            };
            check_value(&value, validator)
                .map_err(|problem| Refusal::invalid(format!("`{name}`: {problem}.")))?;
            checked.insert(name.clone(), value);
        }
        Ok(checked)
    }
}

fn check_value(value: &Value, validator: &Validator) -> Result<(), String> {
    if value.to_string().len() > MAX_VALUE_BYTES {
        return Err(format!("it is over {MAX_VALUE_BYTES} bytes long"));
    }
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    if items.iter().filter_map(Value::as_str).any(|text| text.contains('\0')) {
        return Err("it holds a NUL character".into());
    }
    validator.validate(value).map_err(|error| text::shorten(&error.to_string(), 300))
}

/// Some clients send numbers, booleans and lists as strings, and the command line sends all so.
pub fn coerce(value: Value, property: &Value) -> Value {
    let kind = property["type"].as_str().unwrap_or_default();
    match value {
        Value::String(text) if kind != "string" => match serde_json::from_str(&text) {
            Ok(Value::String(_)) | Err(_) => Value::String(text),
            Ok(parsed) => coerce(parsed, property),
        },
        Value::Array(items) => {
            items.into_iter().map(|item| coerce(item, &property["items"])).collect()
        }
        // JSON Schema counts 3.0 as an integer, but a program's option wouldn't.
        Value::Number(number) if kind == "integer" && number.is_f64() => {
            let whole = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 9e15);
            whole.map_or(Value::Number(number), |float| json!(float as i64))
        }
        other => other,
    }
}

fn compile_property(name: &str, property: &Value) -> Result<Validator, String> {
    if !is_identifier(name) {
        return Err("expected a name of letters, digits and '_'".into());
    }
    let item = if property["type"] == "array" { &property["items"] } else { property };
    if !matches!(item["type"].as_str(), Some("string" | "integer" | "number" | "boolean")) {
        return Err("expected type string, integer, number or boolean, or array with `items` of one of them".into());
    }
    let keywords = [property, item].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
    if let Some(unknown) =
        keywords.into_iter().find(|keyword| !KEYWORDS.contains(&keyword.as_str()))
    {
        return Err(format!("unknown keyword {unknown}, expected one of {}", text::list(KEYWORDS)));
    }
    if let Some(kind) = item.get("file") {
        FileKind::deserialize(kind).map_err(|error| format!("file: {error}"))?;
        if property["type"] != "string" {
            return Err("only an argument of type string can be a file".into());
        }
        // By the time that it is checked, the argument is the file's path.
        return jsonschema::validator_for(&json!({"type": "string"}))
            .map_err(|error| error.to_string());
    }
    let validator = jsonschema::validator_for(property).map_err(|error| error.to_string())?;
    if let Some(default) = property.get("default") {
        check_value(&coerce(default.clone(), property), &validator)
            .map_err(|problem| format!("default: {problem}"))?;
    }
    Ok(validator)
}
