//! `fumehood connect`: each assistant's configuration, and where it goes.

use std::{
    env, fs,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use toml_edit::{DocumentMut, InlineTable, Item, Table, value};

use super::{
    arguments::{Assistant, Connect},
    show::{self, remark},
};
use crate::{
    mcp::TOKEN_VARIABLE as TOKEN,
    model::{Home, Url},
};

const NAME: &str = "fumehood";

enum Way {
    /// Desktop clients don't inherit a shell's PATH or variables, so both are spelled out.
    Stdio {
        program: String,
        env: Vec<(&'static str, String)>,
    },
    Http {
        url: String,
    },
}

pub fn run(home: &Home, url: Option<Url>, request: &Connect) -> anyhow::Result<()> {
    let way = match &url {
        Some(url) => {
            ensure!(
                request.client != Assistant::ClaudeDesktop,
                "Claude Desktop reaches a private server only over stdio. Have it run `fumehood stdio --url {url}`, with {TOKEN} in its `env`"
            );
            ensure!(
                url.is_private(),
                "plain HTTP would show your token and sequences to the network. Use https://"
            );
            Way::Http { url: url.of_mcp() }
        }
        None => {
            let text = |path: &Path| {
                path.to_str().map(str::to_owned).with_context(|| format!("{path:?} is not UTF-8"))
            };
            let env = match &home.shared_sockets {
                Some(sockets) => vec![(Home::SOCKETS_VARIABLE, text(sockets)?)],
                None => {
                    let engine = env::var("DOCKER_HOST").ok().map(|host| ("DOCKER_HOST", host));
                    [(Home::VARIABLE, text(home.path())?)].into_iter().chain(engine).collect()
                }
            };
            Way::Stdio { program: text(&env::current_exe()?)?, env }
        }
    };
    let path = file_of(request.client)?;
    if request.write {
        write(&path, request.client, &way)
            .with_context(|| format!("{} is unchanged", path.display()))?;
        remark(&format!("Added {NAME} to {}. Restart the assistant.", path.display()));
    } else {
        show::print(&merge("", request.client, &way)?)?;
        remark(&format!("This goes in {}. --write merges it in.", path.display()));
    }
    if url.is_some() {
        remark(&format!(
            "Start the assistant with {TOKEN} set to a token from `fumehood token create USER`."
        ));
    }
    Ok(())
}

fn file_of(client: Assistant) -> anyhow::Result<PathBuf> {
    let home = || env::home_dir().context("HOME is not set");
    Ok(match client {
        Assistant::ClaudeCode => ".mcp.json".into(),
        Assistant::Cursor => ".cursor/mcp.json".into(),
        Assistant::Vscode => ".vscode/mcp.json".into(),
        Assistant::Codex => match env::var_os("CODEX_HOME") {
            Some(folder) => Path::new(&folder).join("config.toml"),
            None => home()?.join(".codex/config.toml"),
        },
        Assistant::ClaudeDesktop => {
            let settings =
                if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
            home()?.join(settings).join("Claude/claude_desktop_config.json")
        }
    })
}

/// The file is replaced in one step, where its link leads and with the permissions that it had.
fn write(path: &Path, client: Assistant, way: &Way) -> anyhow::Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let existing = match fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        read => read?,
    };
    let merged = merge(existing.trim_start_matches('\u{feff}'), client, way)?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(merged.as_bytes())?;
    if let Ok(metadata) = path.metadata() {
        file.as_file().set_permissions(metadata.permissions())?;
    }
    file.as_file().sync_all()?;
    file.persist(&path)?;
    Ok(())
}

fn merge(existing: &str, client: Assistant, way: &Way) -> anyhow::Result<String> {
    if client == Assistant::Codex {
        return merge_toml(existing, way);
    }
    let existing = if existing.trim().is_empty() { "{}" } else { existing };
    let advice =
        "it isn't plain JSON, and may have comments. Leave out --write, and paste the entry in";
    let mut document: Value = serde_json::from_str(existing).context(advice)?;
    let key = if client == Assistant::Vscode { "servers" } else { "mcpServers" };
    let servers = document.as_object_mut().context(advice)?.entry(key).or_insert(json!({}));
    let entry = match way {
        Way::Stdio { program, env } => {
            let env: Value = env.iter().map(|(name, text)| (*name, text.as_str())).collect();
            json!({"type": "stdio", "command": program, "args": ["stdio"], "env": env})
        }
        Way::Http { url } => {
            let prefix = if client == Assistant::ClaudeCode { "" } else { "env:" };
            json!({"type": "http", "url": url, "headers": {"Authorization": format!("Bearer ${{{prefix}{TOKEN}}}")}})
        }
    };
    servers
        .as_object_mut()
        .with_context(|| format!("its {key} is not an object"))?
        .insert(NAME.into(), entry);
    Ok(format!("{document:#}\n"))
}

fn merge_toml(existing: &str, way: &Way) -> anyhow::Result<String> {
    let mut document: DocumentMut = existing.parse()?;
    let mut entry = Table::new();
    match way {
        Way::Stdio { program, env } => {
            entry["command"] = value(program);
            entry["args"] = value(toml_edit::Array::from_iter(["stdio"]));
            entry["env"] = value(InlineTable::from_iter(env.iter().cloned()));
        }
        Way::Http { url } => {
            entry["url"] = value(url);
            entry["bearer_token_env_var"] = value(TOKEN);
        }
    }
    let mut none_yet = Table::new();
    none_yet.set_implicit(true);
    let servers = document.entry("mcp_servers").or_insert(Item::Table(none_yet));
    servers
        .as_table_like_mut()
        .context("its mcp_servers is not a table")?
        .insert(NAME, Item::Table(entry));
    Ok(document.to_string())
}
