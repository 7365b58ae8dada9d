//! `fumehood doctor`.

use std::process::ExitCode;

use serde_json::json;

use super::{admin::ask, show::Output};
use crate::{
    mcp::local,
    model::{
        Home, Socket,
        admin::{Finding, Health, Request},
    },
};

pub async fn run(home: &Home, request: Request, output: Output) -> anyhow::Result<ExitCode> {
    let findings: Vec<Finding> = match local::connect(home, Socket::Admin) {
        Ok(_) => ask(home, &request)?,
        Err(error) => without_server(home, error).await,
    };
    let healthy = findings.iter().all(|finding| finding.health != Health::Fault);
    let line = |Finding { check, health, message }: &Finding| {
        let health = match health {
            Health::Ok => "ok",
            Health::Warning => "warning",
            Health::Fault => "FAULT",
        };
        format!("{health:8} {check:9} {}\n", message.replace('\n', &format!("\n{:19}", "")))
    };
    output.report(&json!({"healthy": healthy, "findings": findings}), || {
        findings.iter().map(line).collect()
    })?;
    Ok(if healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn without_server(home: &Home, error: anyhow::Error) -> Vec<Finding> {
    #[cfg(server)]
    let mut findings = crate::service::examine_without_server(home).await;
    #[cfg(not(server))]
    let mut findings: Vec<Finding> = Vec::new();
    let message = match home.shared_sockets {
        _ if findings.iter().any(|finding| finding.health == Health::Fault) => "It isn't running. Mend the faults above first.".into(),
        Some(_) => "It isn't running. Run `sudo systemctl restart fumehood`. `journalctl -u fumehood` has its log.".into(),
        None => format!("{error:#}"),
    };
    findings.push(Health::Fault.of("server", message));
    findings
}
