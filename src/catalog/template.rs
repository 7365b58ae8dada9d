//! Turns a manifest's `command` and a call's arguments into argv. One element is one argument,
//! no shell sees a caller's text, and that text can't become an option.

use std::{collections::BTreeSet, sync::LazyLock};

use minijinja::{Environment, UndefinedBehavior, value::Serde};
use serde_json::{Value, json};

use super::Arguments;
use crate::model::{Refusal, Resources, text};

static ENGINE: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut engine = Environment::new();
    engine.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    engine.set_formatter(|out, state, value| {
        if value.kind() == minijinja::value::ValueKind::Bool {
            return Ok(write!(out, "{}", value.is_true())?);
        }
        minijinja::escape_formatter(out, state, value)
    });
    engine
});

const SHELLS: [&str; 6] = ["sh", "bash", "dash", "ash", "zsh", "ksh"];

pub struct CommandTemplate(Vec<Element>);

struct Element {
    source: String,
    /// The arguments that it uses.
    uses: BTreeSet<String>,
    /// Those of them that would be read as an option here if they started with '-'.
    guarded: Vec<String>,
}

pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub fn evaluate(expression: &str, context: &Arguments) -> Result<minijinja::Value, String> {
    let engine: &Environment = &ENGINE;
    let value =
        engine.compile_expression(expression).and_then(|compiled| compiled.eval(Serde(context)));
    value.map_err(|error| error.to_string())
}

pub fn fill_in(text: &str, context: &Arguments) -> Result<String, String> {
    ENGINE.render_str(text, Serde(context)).map_err(|error| error.to_string())
}

/// The first name in an expression that is not one of `known`.
pub fn unknown_name(
    expression: &str,
    known: impl Fn(&str) -> bool,
) -> Result<Option<String>, String> {
    let engine: &Environment = &ENGINE;
    let compiled = engine.compile_expression(expression).map_err(|error| error.to_string())?;
    Ok(compiled.undeclared_variables(false).into_iter().find(|name| !known(name)))
}

/// Where the script is, if the command hands one to a shell with `-c`.
fn script_position(command: &[String]) -> Option<usize> {
    let is_shell =
        |word: &String| word.rsplit('/').next().is_some_and(|name| SHELLS.contains(&name));
    let takes_script =
        |word: &String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    let shell = command.iter().position(is_shell)?;
    Some(shell + command[shell..].iter().position(takes_script)? + 1)
}

impl CommandTemplate {
    pub fn compile(
        command: Vec<String>,
        arguments: &[&str],
        free_text: &[String],
    ) -> Result<Self, String> {
        if command.first().is_none_or(|program| {
            program.is_empty()
                || !is_template(program) && !program.contains('/') && program.contains(' ')
        }) {
            return Err(
                "expected a list: the program, then each argument apart, as in [echo, hi]".into()
            );
        }
        let script = script_position(&command);
        let options_end = script.or_else(|| command.iter().position(|word| word == "--"));
        let mut elements = Vec::new();
        for (index, source) in command.into_iter().enumerate() {
            let mut uses = BTreeSet::new();
            if is_template(&source) {
                let template = ENGINE.template_from_str(&source);
                let template = template.map_err(|error| format!("{source:?}: {error}"))?;
                uses.extend(template.undeclared_variables(false));
                let known = ["resources.cpus", "resources.memory_mib", "resources.gpu"];
                let mut fields = template.undeclared_variables(true).into_iter();
                if let Some(field) = fields
                    .find(|name| name.starts_with("resources.") && !known.contains(&name.as_str()))
                {
                    return Err(format!("{field} is not one of {}", text::list(known)));
                }
            }
            uses.retain(|name| {
                name != "resources" && ENGINE.globals().all(|(global, _)| global != name)
            });
            if let Some(unknown) = uses.iter().find(|name| !arguments.contains(&name.as_str())) {
                let known = text::list(arguments);
                return Err(format!("{unknown} is not an argument. The arguments are: {known}"));
            }
            let mut guarded: Vec<String> =
                free_text.iter().filter(|name| uses.contains(*name)).cloned().collect();
            if let Some(name) = guarded.first().filter(|_| index == 0 || Some(index) == script) {
                return Err(format!(
                    "{name} is a caller's text, and here it would be run as code. Pass it as an \
                     argument: [sh, -c, 'program -- \"$1\"', sh, \"{{{{ {name} }}}}\"]"
                ));
            }
            if source.contains('\0') {
                return Err("an argument can't hold NUL".into());
            }
            if options_end.is_some_and(|end| index > end) {
                guarded.clear();
            }
            elements.push(Element { source, uses, guarded });
        }
        Ok(Self(elements))
    }

    pub fn arguments(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flat_map(|element| &element.uses)
    }

    pub fn render(
        &self,
        arguments: &Arguments,
        resources: &Resources,
    ) -> Result<Vec<String>, Refusal> {
        let mut context = arguments.clone();
        let limits = json!({"cpus": resources.threads(), "memory_mib": resources.memory >> 20, "gpu": resources.gpu});
        context.insert("resources".into(), limits);
        let mut command = Vec::new();
        for element in &self.0 {
            let words = element.render(&context)?;
            element.check_dashes(&words, &context)?;
            command.extend(words);
        }
        Ok(command)
    }
}

fn is_template(source: &str) -> bool {
    source.contains("{{") || source.contains("{%")
}

fn without_dashes(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_dashes).collect(),
        Value::String(text) => text.replace('-', "_").into(),
        other => other.clone(),
    }
}

impl Element {
    /// A leading dash is the caller's if it goes when the caller's dashes do.
    fn check_dashes(&self, words: &[String], context: &Arguments) -> Result<(), Refusal> {
        let options = |words: &[String]| words.iter().filter(|word| word.starts_with('-')).count();
        if self.guarded.is_empty() || options(words) == 0 {
            return Ok(());
        }
        let mut defused = context.clone();
        for name in &self.guarded {
            defused.entry(name).and_modify(|value| *value = without_dashes(value));
        }
        if options(&self.render(&defused)?) == options(words) {
            return Ok(());
        }
        let name = self.guarded.iter().find(|name| defused.get(*name) != context.get(*name));
        let name = name.unwrap_or(&self.guarded[0]);
        Err(Refusal::invalid(format!(
            "`{name}` can't start with '-': the program would take it for an option."
        )))
    }

    /// A list that stands alone gives an argument for each item. A condition that gives nothing
    /// gives no argument.
    fn render(&self, arguments: &Arguments) -> Result<Vec<String>, Refusal> {
        if !is_template(&self.source) {
            return Ok(vec![self.source.clone()]);
        }
        let alone = self.source.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
        if let Some(Value::Array(items)) = alone.and_then(|name| arguments.get(name.trim())) {
            let word = |item: &Value| item.as_str().map_or_else(|| item.to_string(), str::to_owned);
            return Ok(items.iter().map(word).collect());
        }
        match ENGINE.render_str(&self.source, Serde(arguments)) {
            Ok(word) if word.is_empty() && self.source.contains("{%") => Ok(Vec::new()),
            Ok(word) => Ok(vec![word]),
            Err(error) => Err(match self.uses.iter().find(|name| !arguments.contains_key(*name)) {
                Some(name) => Refusal::invalid(format!("`{name}` is required.")),
                None => Refusal::invalid(format!(
                    "The tool's command can't take these arguments: {error}."
                )),
            }),
        }
    }
}
