//! `fumehood demo`: from nothing to a real search result.

use std::process::ExitCode;

use super::{
    admin,
    arguments::Run,
    run,
    show::{self, Output, remark},
};
use crate::{
    mcp::Endpoint,
    model::{Home, admin::Request},
};

/// UniProt P68871, without its first methionine.
const HAEMOGLOBIN_BETA: &str = ">HBB_HUMAN
VHLTPEEKSAVTALWGKVNVDEVGGEALGRLLVVYPWTQRFFESFGDLSTPDAVMGNPKV
KAHGKKVLGAFSDGLAHLDNLKGTFATLSELHCDKLHVDPENFRLLGNVLVCVLAHHFGK
EFTPPVQAAYQKVVAGVANALAHKYH";

pub async fn run(home: Home, output: Output) -> anyhow::Result<ExitCode> {
    admin::ask::<()>(&home, &Request::SetUpDemo)?;
    remark(
        "Searching 20,000 proteins for homologues of human haemoglobin beta, with HMMER in a sandbox\n",
    );
    let arguments = [("query", HAEMOGLOBIN_BETA), ("database", "demo"), ("tool", "hmmer")];
    let search = Run {
        tool: "run_homology_search".into(),
        arguments: arguments.map(|(key, value)| (key.into(), value.into())).into(),
        detach: false,
        quiet: false,
    };
    let is_personal = home.shared_sockets.is_none();
    let status = run::run(&Endpoint::Local(home), search, output).await?;
    if status == ExitCode::SUCCESS && !output.json {
        let program = std::env::current_exe()?;
        let program = program.display();
        show::print(&format!(
            "
To connect an assistant, run this in your project's folder:

    {program} connect claude-code --write

or the same with codex, cursor, vscode or claude-desktop. Then ask it:

    Find the homologues of MVLSPADKTNVKAAWGKVGAHAGEYGAEALERMFLSFPTTKTYFPHF in the demo database."
        ))?;
        if is_personal {
            show::print(&format!(
                "\nThe server goes on in the background until `{program} stop`."
            ))?;
        }
    }
    Ok(status)
}
