use super::*;
use crate::model::Priority;

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

fn read(text: &str) -> Result<Policy, String> {
    let names = ["hmmer", "blast", "search"].map(name);
    let known = Known { manifests: vec![&names[0], &names[1]], tools: vec![&names[2]] };
    Policy::read(&Document::new("policy.yaml", text.as_bytes()), &known)
        .map_err(|error| error.to_string())
}

fn rights(policy: &str, user: &str) -> Rights {
    read(policy).unwrap().rights(&user.parse().unwrap(), &[])
}

fn card(index: u32) -> Card {
    Card { index, id: "GPU-a".parse().unwrap(), name: String::new(), memory: 0 }
}

fn engines(rights: &Rights) -> Vec<&'static str> {
    ["hmmer", "blast"]
        .into_iter()
        .filter(|engine| rights.may_run(&name("search"), &name(engine)))
        .collect()
}

#[test]
fn a_policy_overrides_only_what_it_names() {
    let asked = ResourceRequest { cpus: Some(4.0), ..Default::default() };
    let policy = read("tools:\n  hmmer: {memory: 32GiB}").unwrap();
    let resources = policy.resources(&name("hmmer"), asked).resolve(8000, None);
    assert_eq!((resources.memory, resources.millicpus), (32 << 30, 4000));
}

#[test]
fn a_misspelt_tool_or_a_missing_cap_is_an_error() {
    assert_eq!(
        read("tools:\n  hmer: {}").unwrap_err(),
        "policy.yaml:2: tools.hmer: expected one of hmmer, blast"
    );
    for limit in ["memory: 0", "memory: 32", "cpus: 0", "processes: 0", "disk: 0", "timeout: 0s"] {
        let error = read(&format!("tools:\n  hmmer:\n    {limit}")).unwrap_err();
        assert!(error.starts_with("policy.yaml:3: "), "{error}");
    }
    for line in [
        "tools: ['*', '!blats']",
        "tools: ['*', !blast]",
        "max_running: 0",
        "gpu_hours_per_month: -1",
    ] {
        let error = read(&format!("groups:\n  lab:\n    members: [ada]\n    {line}")).unwrap_err();
        assert!(error.starts_with("policy.yaml:4: "), "{error}");
    }
}

#[test]
fn with_groups_anyone_in_none_gets_nothing() {
    assert_eq!(engines(&rights("", "ada")), ["hmmer", "blast"]);
    for policy in ["groups:", "groups: {}", "groups: {lab: {members: [ben]}}"] {
        let rights = rights(policy, "ada");
        assert!(engines(&rights).is_empty() && !rights.may_read(&name("demo")), "{policy}");
    }
}

#[test]
fn a_denial_wins_within_its_group() {
    for tools in ["['*', '!blast']", "['!bl*', search]", "[hmmer]"] {
        let policy = format!("groups: {{lab: {{members: ['*'], tools: {tools}}}}}");
        assert_eq!(engines(&rights(&policy, "ada")), ["hmmer"], "{tools}");
    }
}

#[test]
fn a_member_of_two_groups_gets_the_more_generous() {
    let policy = "groups:
  all: {members: ['*'], tools: [hmmer], gpus: [], max_running: 1, max_queued: 5}
  lab: {members: [ada], tools: [blast], gpus: [1], max_running: 4, gpu_hours_per_month: 9, max_priority: high}";
    let (ada, ben) = (rights(policy, "ada"), rights(policy, "ben"));
    let gpus = |rights: &Rights| [0, 1].map(|index| rights.may_use_gpu(&card(index)));
    assert_eq!((engines(&ada), gpus(&ada)), (vec!["hmmer", "blast"], [false, true]));
    assert_eq!(
        (ada.max_running(), ada.max_queued(), ada.gpu_hours_per_month()),
        (Some(4), None, Some(9.0))
    );
    assert_eq!((gpus(&ben), ben.max_running(), ben.max_queued()), ([false; 2], Some(1), Some(5)));
    assert!(ada.may_ask_for(Priority::High) && !ben.may_ask_for(Priority::High));
}

#[test]
fn one_groups_tool_never_reads_another_groups_database() {
    let policy = "groups:
  a: {members: [ada], tools: [hmmer], databases: [private]}
  b: {members: [ada], databases: [public]}";
    let ada = rights(policy, "ada");
    let may = |engine, database| ada.may_run_on(&name("search"), &name(engine), &name(database));
    assert!(may("hmmer", "private") && may("blast", "public") && !may("blast", "private"));
}

#[test]
fn a_database_or_a_card_that_is_not_here_is_named() {
    let policy = read("groups: {lab: {members: [], databases: ['*', '!privte-*'], gpus: [0, 7]}}");
    assert_eq!(
        policy.unwrap().unmatched(&[name("private-a")], &[card(0).into()]),
        ["groups.lab.databases: !privte-*", "groups.lab.gpus: 7"]
    );
}
