//! Files into a job, and out of it.

use std::{fs, os::unix::fs::symlink};

use serde_json::json;

use crate::lab::{Client, Lab, Revision, assert_failure, assert_has, column, id, supplies};

fn add_copy_tool(lab: &Lab) {
    let properties = json!({"data": {"type": "string", "file": "any"}, "note": {"type": "string", "default": ""}});
    lab.add_tool(
        "copy",
        json!({
            "input_schema": {"properties": properties, "required": ["data"]},
            "command": ["sh", "-c", "cp \"$1\" copy; echo \"$1\" \"$2\"", "sh", "{{ data }}", "{{ note }}"],
            "outputs": {"copied": {"path": "copy"}},
        }),
    );
}

fn copied(client: &mut Client, data: &str) -> String {
    let job = client.run("copy", json!({"data": data}));
    client.read(id(&job), "copied")
}

#[test]
fn a_file_argument_is_text_a_path_or_an_earlier_tasks_file() {
    let lab = Lab::new();
    add_copy_tool(&lab);
    fs::create_dir(lab.work.join("my data")).unwrap();
    fs::write(lab.work.join("my data/$(id).csv"), "a;b\r\n").unwrap();
    let mut client = lab.client();
    assert_eq!(copied(&mut client, "some text"), "some text");
    let absolute = lab.work.join("my data/$(id).csv");
    assert_eq!(copied(&mut client, absolute.to_str().unwrap()), "a;b\r\n");

    // Only a declared file is read, and only its ending reaches the sandbox.
    let job = client.run("copy", json!({"data": "my data/$(id).csv", "note": "my data/$(id).csv"}));
    assert_eq!(job["log_tail"], "/in/data_file.csv my data/$(id).csv");
    assert_eq!(copied(&mut client, job["files"][0]["uri"].as_str().unwrap()), "a;b\r\n");
    assert_failure(
        &client.run("copy", json!({"data": "absent.csv"})),
        "invalid_input",
        "no such file",
    );
    assert_failure(
        &client.run("copy", json!({"data": format!("task://{}/nothing", id(&job))})),
        "not_found",
        "It has: copied",
    );
}

#[test]
fn the_bridge_reads_nothing_hidden_or_outside_its_folder() {
    let lab = Lab::new();
    add_copy_tool(&lab);
    let secret = lab.elsewhere("secret.txt");
    fs::write(&secret, "private").unwrap();
    fs::write(lab.work.join(".env"), "private").unwrap();
    symlink(&secret, lab.work.join("link.txt")).unwrap();
    let mut client = lab.client();
    for path in [".env", "../secret.txt", "link.txt", secret.to_str().unwrap()] {
        assert_failure(&client.run("copy", json!({"data": path})), "forbidden", "was not read");
    }
    let mut bridge = lab.command(&["stdio"]);
    bridge.current_dir("/");
    let refused = Client::stdio(bridge, Revision::Stateless { tasks: false })
        .run("copy", json!({"data": secret}));
    assert_failure(&refused, "forbidden", "working folder is /");
}

#[test]
fn the_server_reads_paths_only_under_the_callers_input_roots() {
    supplies::images(&["hmmer"]);
    let mut lab = Lab::bare("");
    let inbox = lab.elsewhere("inbox");
    for user in ["ada", "ben"] {
        fs::create_dir_all(inbox.join(user)).unwrap();
        fs::write(inbox.join(user).join("a.txt"), user).unwrap();
    }
    symlink("../ben/a.txt", inbox.join("ada/link.txt")).unwrap();
    symlink("ben", inbox.join("cal")).unwrap();
    lab.configure(&format!("input_roots: [{{path: '{}/{{user}}'}}]", inbox.display()));
    lab.start();
    add_copy_tool(&lab);
    let path = |rest: &str| format!("{}/{rest}", inbox.display());
    let client = |user| lab.http_client(user, Revision::Stateless { tasks: false });
    assert_eq!(copied(&mut client("ada"), &path("ada/a.txt")), "ada");
    for (user, rest) in [
        ("ada", "ben/a.txt"),
        ("ada", "ada/../ben/a.txt"),
        ("ada", "ada/link.txt"),
        ("cal", "cal/a.txt"),
    ] {
        assert_failure(
            &client(user).run("copy", json!({"data": path(rest)})),
            "invalid_input",
            rest,
        );
    }
}

#[test]
fn a_fasta_argument_arrives_cleaned_with_its_own_names() {
    let lab = Lab::new();
    let schema = json!({"properties": {"sequences": {"type": "string", "file": "protein_fasta"}}});
    let tool = lab.script_tool(
        "cat /in/arguments.json; echo; cat /in/sequences.fasta",
        json!({"input_schema": schema}),
    );
    let job = lab.client().run(&tool, json!({"sequences": "> a first\r\nmkv le*\r\n"}));
    assert_eq!(job["log_tail"], "{\"sequences\":\"/in/sequences.fasta\"}\n>a first\nMKVLE");
    assert_eq!(job["warnings"], json!(["Removed a stop symbol (*) from the end of a."]));
}

#[test]
fn a_binary_file_goes_in_and_comes_out_byte_for_byte_and_overwrites_nothing() {
    let lab = Lab::new();
    add_copy_tool(&lab);
    let bytes: Vec<u8> =
        (0..9_000_000u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 13) as u8).collect();
    fs::write(lab.elsewhere("in.bin"), &bytes).unwrap();
    let job = lab.json(&["run", "copy", "data=@../in.bin"]);
    assert_eq!(lab.ok(&["get", id(&job), "saved"]), "saved/copy\n");
    assert!(fs::read(lab.work.join("saved/copy")).unwrap() == bytes);
    assert_has(&lab.fails(&["get", id(&job), "saved"]), "exists");
    assert_failure(
        &lab.client().call("read_task_file", json!({"task_id": id(&job), "path": "copied"})),
        "invalid_input",
        "not text",
    );

    fs::File::create(lab.work.join("huge.bin")).unwrap().set_len(33 << 20).unwrap();
    assert_has(&lab.fails(&["run", "copy", "data=@huge.bin"]), "over the limit of 32 MiB");
    assert_failure(
        &lab.client().run("copy", json!({"data": "huge.bin"})),
        "forbidden",
        "over the limit of 32 MiB",
    );
}

#[test]
fn long_files_logs_and_listings_come_in_pages_that_add_up() {
    let lab = Lab::new();
    let job = lab.run_script(
        "seq 5000 | tee a.txt; printf 'β%.0s' $(seq 9000) >> a.txt; touch f{1..300}",
        json!({}),
    );
    assert_has(job["warnings"][0].as_str().unwrap(), "There are 301 files");
    let mut client = lab.client();
    let mut pages = |path: Option<&str>| {
        let mut offset = Some(json!(0));
        let next = || {
            let page = client.call(
                "read_task_file",
                json!({"task_id": id(&job), "path": path, "offset": offset.take()?}),
            );
            offset = page.get("next_offset").cloned();
            Some(page)
        };
        std::iter::from_fn(next).collect::<Vec<_>>()
    };
    let numbers: String = (1..=5000).map(|number| format!("{number}\n")).collect();
    assert_eq!(
        column(&pages(Some("a.txt")).into(), "text").concat(),
        numbers.clone() + &"β".repeat(9000)
    );
    assert_eq!(pages(None).iter().flat_map(|page| column(&page["files"], "name")).count(), 301);
    assert_eq!(lab.ok(&["logs", id(&job)]), numbers);
    let found =
        client.call("get_task_log", json!({"task_id": id(&job), "keyword": "499", "tail": 2}));
    assert_eq!((&found["log"], &found["earlier_lines"]), (&json!("4998\n4999\n"), &json!(13)));
}
