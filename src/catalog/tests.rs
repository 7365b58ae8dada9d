use serde_json::{Value, json};

use super::*;
use crate::formats::resources::ResourceRequest;

const PROPERTIES: &str = "
input_schema:
  properties:
    text: {type: string}
    count: {type: integer, default: 2, maximum: 9}
    loud: {type: boolean}
    tags: {type: array, items: {type: string}}
    answer: {type: string, enum: [yes, no, -v]}
";

fn read(rest: &str) -> Result<Catalog, String> {
    let text = format!("name: t\ndescription: d\nimage: i\n{rest}");
    Catalog::read(&[Document::new("t.yaml", text.as_bytes())])
        .map_err(|errors| errors[0].to_string())
}

fn argv(command: &str, arguments: Value) -> Result<Vec<String>, String> {
    let catalog = read(&format!("command: {command}{PROPERTIES}"))?;
    let manifest = &catalog.tool("t").unwrap().manifests[0];
    let resources = ResourceRequest::default().resolve(1000, None);
    let arguments = manifest.schema.check(arguments.as_object().unwrap().clone());
    let command = arguments.and_then(|arguments| manifest.command.render(&arguments, &resources));
    command.map_err(|refusal| refusal.message)
}

#[test]
fn the_shipped_manifests_are_valid() {
    let catalog = Catalog::read(&[]).unwrap_or_else(|errors| panic!("{errors:#?}"));
    assert_eq!(catalog.tool("run_homology_search").unwrap().manifests.len(), 8);
    assert_eq!(catalog.tool("run_structure_prediction").unwrap().manifests.len(), 5);
    assert!(catalog.tool("find_msa").is_none());
    for manifest in catalog.manifests() {
        assert!(shipped_images().any(|name| manifest.image == format!("fumehood/{name}")));
    }
}

#[test]
fn text_stays_one_argument_and_is_never_a_template() {
    let text = "a b; $(id) {{ 7 * 7 }} \"'\n";
    assert_eq!(argv("[p, '{{ text }}']", json!({"text": text})).unwrap(), ["p", text]);
    assert_eq!(argv("[p, '{{ text }}']", json!({"text": ""})).unwrap(), ["p", ""]);
}

#[test]
fn text_never_becomes_an_option() {
    let help = || json!({"text": "--help", "tags": ["a", "--help"]});
    for command in ["[p, '{{ text }}']", "[p, -v, '{{ text }}.txt']", "[p, '{{ tags }}']"] {
        assert!(argv(command, help()).unwrap_err().contains("can't start with '-'"), "{command}");
    }
    let conditional = "[p, '{% if text %}--name={{ text }}{% endif %}']";
    assert_eq!(argv(conditional, json!({"text": "my-gene"})).unwrap(), ["p", "--name=my-gene"]);
    assert_eq!(argv("[p, --, '{{ text }}']", help()).unwrap(), ["p", "--", "--help"]);
    assert_eq!(argv("[p, '--name={{ text }}']", help()).unwrap(), ["p", "--name=--help"]);
    assert_eq!(argv("[p, '{{ answer }}']", json!({"answer": "-v"})).unwrap(), ["p", "-v"]);
}

#[test]
fn a_manifest_that_would_run_a_callers_text_is_refused() {
    for command in
        ["['{{ text }}']", "[sh, -c, 'echo {{ text }}']", "[env, /bin/bash, -ec, '{{ tags[0] }}']"]
    {
        assert!(argv(command, json!({})).unwrap_err().contains("run as code"), "{command}");
    }
    assert!(argv("[sh, -c, 'sleep {{ count }}']", json!({})).is_ok());
}

#[test]
fn values_sent_as_strings_get_their_types() {
    let command =
        "[p, 1.50, '{{ count }}', '{{ loud }}', '{% if loud %}-v{% endif %}', '{{ tags }}']";
    let sent = json!({"count": "3.0", "loud": "false", "tags": "[\"1\", \"b\"]", "text": null});
    assert_eq!(argv(command, sent).unwrap(), ["p", "1.50", "3", "false", "1", "b"]);
}

#[test]
fn a_bad_argument_is_named() {
    for (arguments, expected) in [
        (json!({"count": 10}), "`count`: 10 is greater than the maximum of 9."),
        (json!({"txt": "a"}), "There is no argument \"txt\""),
        (json!({"text": "a\u{0}"}), "`text`: it holds a NUL"),
        (json!({}), "`text` is required."),
    ] {
        let message = argv("[p, '{{ text }}']", arguments).unwrap_err();
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn a_bad_manifest_is_reported_with_its_line() {
    for (rest, expected) in [
        ("command: [p]\nresource: {}", "t.yaml:5: unknown field"),
        ("command: [p, '{{ typo }}']", "t.yaml:4: command: typo is not an argument"),
        ("command: [p]\noutputs:\n  x: {path: ../x}", "t.yaml:6: outputs.x: expected a path"),
        (
            "command: [p]\ninput_schema:\n  properties:\n    rerun: {type: boolean}",
            "t.yaml:7: input_schema.rerun",
        ),
        ("command: [p, '{{ resources.cpu }}']", "t.yaml:4: command: resources.cpu is not"),
        ("command: [echo hi]", "t.yaml:4: command: expected a list"),
        ("command: echo hi", "t.yaml:4: expected a list"),
        ("command:\n- p\n- {{ x }}", "t.yaml:6: expected text"),
        (
            "command: [p]\ninput_schema:\n  properties:\n    n: {type: integer, minimun: 1}",
            "t.yaml:7: input_schema.n: unknown keyword minimun",
        ),
        ("command: [p]\nbehind: nothing", "t.yaml:5: behind: expected"),
        ("command: [p]\nafter: [{tool: hmmer}]", "t.yaml:5: after: hmmer: expected"),
        (
            "command: [p]\nafter: [{tool: openmm, when: relax}]",
            "t.yaml:5: after: relax is not an argument",
        ),
        (
            "command: [p]\nchecks: [{holds: residue < 9, message: m}]",
            "t.yaml:5: checks: residue is not one of",
        ),
        (
            "command: [p, '{{ n }}']\npreload: true\ninput_schema: {properties: {n: {type: integer}}}",
            "t.yaml:5: preload: the command starts",
        ),
    ] {
        let message = read(rest).err().unwrap();
        assert!(message.starts_with(expected), "{message}");
    }
}
