//! Registering, adopting and preparing databases.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    process::Command,
};

use serde_json::{Value, json};

use crate::{
    lab::{Lab, assert_failure, assert_has, column, succeed, supplies},
    search::{ENGINES, GLOBINS, SEARCH, targets},
};

fn search(lab: &Lab, database: &str, engine: Option<&str>) -> Value {
    lab.client().run(
        SEARCH,
        json!({"query": supplies::haemoglobin(), "database": database, "tool": engine}),
    )
}

/// Runs an engine's own commands in the working folder, as a lab did long ago.
fn build_with(lab: &Lab, image: &str, script: &str) {
    let (mount, image) = (format!("{}:/work", lab.work.display()), format!("fumehood/{image}"));
    let user =
        format!("{}:{}", rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
    lab.docker(&[
        "run",
        "--rm",
        "--network",
        "none",
        "--user",
        &user,
        "-v",
        &mount,
        "-w",
        "/work",
        &image,
        "sh",
        "-ec",
        script,
    ]);
}

fn listing(folder: &Path) -> String {
    succeed(Command::new("ls").arg("-lRA").arg("--full-time").arg(folder))
}

fn disk_used(lab: &Lab) -> u64 {
    let used = succeed(Command::new("du").arg("-sb").arg(lab.home.join("sandboxes")));
    used.split('\t').next().unwrap().parse().unwrap()
}

#[test]
fn existing_databases_are_searched_where_they_lie_and_never_touched() {
    supplies::images(&ENGINES);
    let lab = Lab::new();
    fs::write(lab.work.join("source.fa"), supplies::few_proteins()).unwrap();
    fs::copy(supplies::profiles(), lab.work.join("pfam.hmm")).unwrap();
    build_with(
        &lab,
        "blast",
        "mkdir b; makeblastdb -in source.fa -dbtype prot -parse_seqids -max_file_sz 40KB -out b/nr; test -e b/nr.01.pin",
    );
    build_with(&lab, "diamond", "mkdir d far; diamond makedb --in source.fa -d far/real");
    build_with(&lab, "mmseqs2", "mkdir m; mmseqs createdb source.fa m/uniref");
    build_with(&lab, "hmmer", "hmmpress pfam.hmm");
    symlink("../far/real.dmnd", lab.work.join("d/ref.dmnd")).unwrap();
    let before = listing(&lab.work);

    for (index, (path, engine)) in [
        ("b/nr", "blast"),
        ("b/nr.pal", "blast"),
        ("b", "blast"),
        ("d/ref.dmnd", "diamond"),
        ("m/uniref", "mmseqs2"),
    ]
    .into_iter()
    .enumerate()
    {
        let name = format!("db{index}");
        assert_eq!(lab.add_database(&name, path.as_ref())["formats"][0], engine, "{path}");
        let job = search(&lab, &name, None);
        assert_eq!(
            (targets(&job), &job["result"]["engine"]),
            (GLOBINS.map(String::from).into(), &json!(engine)),
            "{path}"
        );
        assert_has(job["result"]["hits"][1]["description"].as_str().unwrap(), "Myoglobin");
    }
    assert_eq!(
        lab.add_database("pfam", "pfam.hmm".as_ref())["formats"],
        json!(["hmm", "hmm_pressed"])
    );
    assert_eq!(targets(&search(&lab, "pfam", None)), ["globins4"]);
    assert_eq!(
        lab.json(&["audit", "--user", "(server)"])["audit"],
        json!([]),
        "something was prepared"
    );

    // Through FASTA, in one or two steps.
    for (database, engine) in [("db0", "diamond"), ("db3", "hmmer"), ("db4", "blast")] {
        assert_eq!(
            targets(&search(&lab, database, Some(engine))),
            GLOBINS,
            "{database} on {engine}"
        );
    }
    assert_failure(
        &search(&lab, "pfam", Some("blast")),
        "invalid_input",
        "Engines that can: hmmscan",
    );
    assert_eq!(listing(&lab.work), before);
}

#[test]
fn a_gzipped_or_untidy_database_gives_the_hits_of_a_clean_one() {
    supplies::images(&ENGINES);
    let lab = Lab::new();
    let clean = supplies::few_proteins();
    let gzip = |name: &str, bytes: &[u8]| {
        let mut file = flate2::write::GzEncoder::new(
            File::create(lab.work.join(name)).unwrap(),
            Default::default(),
        );
        file.write_all(bytes).unwrap();
    };
    gzip("zipped.fa.gz", clean.as_bytes());
    gzip("profiles.hmm.gz", &fs::read(supplies::profiles()).unwrap());
    let aligned = |line: &str| {
        if line.starts_with('>') { line.to_owned() } else { format!("--{}", line.to_lowercase()) }
    };
    fs::write(
        lab.work.join("mac.fa"),
        format!("\u{feff}{}", clean.lines().map(aligned).collect::<Vec<_>>().join("\r")),
    )
    .unwrap();
    fs::write(lab.work.join("clean.fa"), clean).unwrap();
    for file in ["clean.fa", "zipped.fa.gz", "mac.fa", "profiles.hmm.gz"] {
        lab.add_database(file, file.as_ref());
    }
    for engine in ["hmmer", "blast"] {
        let hits = ["clean.fa", "zipped.fa.gz", "mac.fa"]
            .map(|database| search(&lab, database, Some(engine))["result"]["hits"].clone());
        assert_eq!(column(&hits[0], "target"), GLOBINS);
        assert_eq!([&hits[1], &hits[2]], [&hits[0]; 2], "{engine}");
    }
    assert_eq!(targets(&search(&lab, "profiles.hmm.gz", None)), ["globins4"]);
}

#[test]
fn a_large_database_is_prepared_only_when_asked_and_if_it_fits() {
    supplies::images(&ENGINES);
    let lab = Lab::with("auto_prepare: 1MiB");
    lab.hide_structure_tools();
    let added = lab.add_database("big", &supplies::proteins());
    assert_eq!(added["engines"], json!(["hmmer", "jackhmmer"]));
    assert_eq!(added["engines_needing_preparation"], json!(["blast", "diamond", "mmseqs2"]));
    let offered = || lab.client().tools()[0]["inputSchema"]["properties"]["tool"]["enum"].clone();
    assert_eq!(offered(), json!(["hmmer", "jackhmmer"]));
    assert_failure(
        &search(&lab, "big", Some("blast")),
        "unavailable",
        "fumehood db prepare big blast",
    );
    let asked = lab.fails(&["db", "prepare", "big", "blast"]);
    assert!(asked.contains("takes about 14.2 MiB") && asked.contains("--yes"), "{asked}");
    assert!(disk_used(&lab) < 100_000);

    lab.ok(&["db", "prepare", "big", "blast", "--yes"]);
    assert_eq!(offered(), json!(["blast", "hmmer", "jackhmmer"]));
    assert_eq!(targets(&search(&lab, "big", Some("blast"))), GLOBINS);
    lab.ok(&["db", "remove", "big"]);
    assert!(disk_used(&lab) < 200_000);

    // A sparse file, which would take minutes to read whole.
    let mut huge = File::create(lab.work.join("huge.fa")).unwrap();
    huge.write_all(&fs::read(supplies::proteins()).unwrap()[..2 << 20]).unwrap();
    huge.set_len(8 << 40).unwrap();
    lab.add_database("huge", "huge.fa".as_ref());
    assert_has(
        &lab.fails(&["db", "prepare", "huge", "mmseqs2", "--yes"]),
        "This needs about 64 TiB",
    );
}

#[test]
fn a_changed_database_is_never_searched_through_its_old_index_or_an_old_spare() {
    supplies::images(&ENGINES);
    let lab = Lab::new();
    fs::write(lab.work.join("db.fa"), supplies::few_proteins()).unwrap();
    build_with(&lab, "blast", "makeblastdb -in db.fa -dbtype prot");
    assert_eq!(lab.add_database("db", "db.fa".as_ref())["formats"], json!(["fasta", "blast"]));
    let engines = ["hmmer", "blast", "diamond"];
    for engine in engines {
        assert_eq!(targets(&search(&lab, "db", Some(engine))), GLOBINS);
    }
    fs::write(lab.work.join("new.fa"), supplies::few_proteins().replace("P02135", "RENAMED"))
        .unwrap();
    fs::rename(lab.work.join("new.fa"), lab.work.join("db.fa")).unwrap();
    for engine in engines {
        assert_eq!(targets(&search(&lab, "db", Some(engine))), ["RENAMED", "K4G713"], "{engine}");
    }
    fs::remove_file(lab.work.join("db.fa")).unwrap();
    assert_eq!(lab.json(&["db", "list"])["databases"][0]["formats"], json!(["blast"]));
}

#[test]
fn searches_share_one_preparation_and_fail_with_its_cause() {
    let lab = Lab::new();
    fs::write(lab.work.join("db.fa"), supplies::haemoglobin()).unwrap();
    lab.add_database("db", "db.fa".as_ref());
    let reader = |format: &str, script: &str| {
        let recipe = json!({"from": ["fasta"], "command": ["bash", "-c", script], "size_ratio": 1});
        lab.script_tool(
            "cat /db/db/db",
            json!({"database": {"reads": format, "prepare": [recipe]}}),
        )
    };
    let mut client = lab.client();
    let tool =
        reader("stamped", &format!("{}; cat /proc/sys/kernel/random/uuid > db", crate::lab::WAIT));
    let jobs = [(); 2].map(|()| client.submit(&tool, json!({"rerun": true})));
    assert_has(client.status(&jobs[0])["waiting_for"].as_str().unwrap(), "prepared");
    assert_has(&lab.fails(&["db", "remove", "db"]), "unfinished jobs of");
    lab.busy_container();
    lab.release();
    let [first, second] = jobs.map(|job| client.result(&job)["log_tail"].clone());
    assert!(first.is_string() && first == second);

    let job = client.run(&reader("broken", "echo no good; exit 4"), json!({}));
    assert_failure(&job, "infrastructure", "could not be prepared");
    assert_eq!(job["failure"]["log_tail"], "no good");
    assert_failure(
        &client.run(&reader("empty", "true"), json!({})),
        "infrastructure",
        "without writing db*",
    );

    // Removing the database is how an admin ends a preparation that nobody waits for.
    let abandoned = client.submit(&reader("endless", "sleep 1000"), json!({}));
    client.call("cancel_task", json!({"task_id": abandoned}));
    lab.ok(&["db", "remove", "db"]);
    lab.ok(&["stop"]);
    assert_eq!(lab.containers(), [""; 0]);
}

#[test]
fn what_cannot_be_a_database_is_refused_with_its_cause() {
    let lab = Lab::new();
    fs::write(lab.work.join("dna.fa"), include_str!("../fixtures/fasta/coding_dna.fa")).unwrap();
    fs::write(lab.work.join("table.csv"), "a,b\n").unwrap();
    fs::write(lab.work.join("fake.dmnd"), "not really").unwrap();
    fs::write(lab.work.join("good.fa"), supplies::haemoglobin()).unwrap();
    fs::write(lab.work.join("alias.pal"), "DBLIST /elsewhere/nr\n").unwrap();
    fs::create_dir(lab.work.join("mixed")).unwrap();
    for marker in ["mixed/pdb.pin", "mixed/swissprot.h3m"] {
        fs::write(lab.work.join(marker), "").unwrap();
    }
    for (path, cause) in [
        ("dna.fa", "holds DNA"),
        ("table.csv", "neither protein FASTA"),
        ("fake.dmnd", "neither protein FASTA"),
        ("absent.fa", "no such file"),
        ("mixed", "several databases: pdb, swissprot"),
        ("alias", "includes /elsewhere/nr"),
        ("..", "overlaps fumehood's own state"),
    ] {
        assert_has(&lab.fails(&["db", "add", "x", path]), cause);
    }
    assert_failure(&search(&lab, "x", None), "not_found", "fumehood db add");
    lab.add_database("x", "good.fa".as_ref());
    assert_has(&lab.fails(&["db", "add", "x", "."]), "db remove x");

    fs::set_permissions(lab.work.join("good.fa"), PermissionsExt::from_mode(0o000)).unwrap();
    assert_has(&lab.fails(&["db", "add", "y", "good.fa"]), "can't read");
    fs::remove_file(lab.work.join("good.fa")).unwrap();
    let listed = lab.client().call("list_databases", json!({})).to_string();
    assert!(listed.contains("can't be read") && !listed.contains("good.fa"), "{listed}");
}

#[test]
fn a_database_whose_link_is_turned_to_the_home_is_no_longer_mounted() {
    let lab = Lab::new();
    let link = lab.work.join("weights");
    fs::create_dir(lab.work.join("real")).unwrap();
    symlink("real", &link).unwrap();
    lab.add_database("weights", &link);
    fs::remove_file(&link).unwrap();
    symlink(lab.home.join("sandboxes"), &link).unwrap();
    let tool = lab.script_tool("ls /db/weights", json!({"database": {"reads": "folder"}}));
    assert_failure(
        &lab.client().run(&tool, json!({"database": "weights"})),
        "unavailable",
        "can't be read",
    );
}

#[test]
fn an_engine_whose_preparation_failed_is_no_longer_the_default() {
    supplies::images(&ENGINES);
    let lab = Lab::new();
    // DIAMOND takes this database for DNA.
    fs::write(lab.work.join("db.fa"), format!(">linker\nGTGGAG\n{}", supplies::haemoglobin()))
        .unwrap();
    lab.add_database("db", "db.fa".as_ref());
    fs::write(lab.home.join("policy.yaml"), "tools: {mmseqs2: {gpu: required}}").unwrap();
    let many = || lab.client().run(SEARCH, json!({"query": supplies::haemoglobin().repeat(21)}));
    assert_failure(&many(), "infrastructure", "Try another engine");
    assert_eq!(many()["result"]["engine"], "blast");
}
