//! Sends the store's alerts to the admin's webhook, until it has taken each.

use std::{sync::Arc, time::Duration};

use anyhow::{anyhow, ensure};
use serde_json::{Value, json};

use super::Service;
use crate::{
    host::http::agent_for,
    model::text,
    policy::{AlertFormat, Alerts},
    store::Alert,
};

/// WeCom takes 20 messages a minute.
const SHORTEST_PAUSE: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
const MOST_AT_ONCE: u32 = 1000;
/// WeCom takes 2,048 bytes of text.
const SHOWN_LINES: usize = 6;
const LINE_CHARACTERS: usize = 280;

impl Service {
    pub(super) async fn send_alerts(self: Arc<Self>) {
        let mut pause = SHORTEST_PAUSE;
        loop {
            match self.with(Self::send_unsent).await {
                Ok(0) => {
                    self.jobs.alerted.notified().await;
                    continue;
                }
                Ok(_) => pause = SHORTEST_PAUSE,
                Err(error) => {
                    tracing::warn!("can't send an alert yet: {error}");
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
            }
            tokio::time::sleep(pause).await;
        }
    }

    /// With no webhook, the server's log is all that is told.
    fn send_unsent(&self) -> anyhow::Result<usize> {
        let (numbers, alerts): (Vec<_>, Vec<_>) =
            self.store().unsent_alerts(MOST_AT_ONCE)?.into_iter().unzip();
        if let Some(last) = numbers.last() {
            self.settings.alerts.iter().try_for_each(|to| post(to, &alerts))?;
            self.store().forget_alerts(*last)?;
        }
        Ok(alerts.len())
    }
}

/// Blocks. A webhook's address is its secret, so no error quotes it.
pub(super) fn post(to: &Alerts, alerts: &[Alert]) -> anyhow::Result<()> {
    let unquoted =
        |error: ureq::Error| anyhow!(error.to_string().replace(to.webhook.as_str(), "the webhook"));
    let request = agent_for(&to.webhook, Some(Duration::from_secs(20))).post(to.webhook.as_str());
    let body = body(to.format, alerts).to_string();
    let mut answer = request.content_type("application/json").send(body).map_err(unquoted)?;
    ensure!(answer.status().is_success(), "the webhook answers {}", answer.status());
    // These two refuse with status 200.
    let key = match to.format {
        AlertFormat::Wecom => "errcode",
        AlertFormat::Feishu => "code",
        AlertFormat::Json | AlertFormat::Slack => return Ok(()),
    };
    let answer: Value =
        serde_json::from_reader(answer.body_mut().with_config().limit(64 << 10).reader())?;
    ensure!(answer[key] == 0, "the webhook answers {key} {}", answer[key]);
    Ok(())
}

fn body(format: AlertFormat, alerts: &[Alert]) -> Value {
    let server = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let shown =
        alerts.iter().take(SHOWN_LINES).map(|alert| text::shorten(&alert.message, LINE_CHARACTERS));
    let more = alerts
        .get(SHOWN_LINES..)
        .filter(|rest| !rest.is_empty())
        .map(|rest| format!("And {} more.", rest.len()));
    let text = format!("fumehood on {server}: {}", Vec::from_iter(shown.chain(more)).join("\n"));
    // Slack and Feishu read mentions and links between angle brackets.
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    match format {
        AlertFormat::Json => json!({"server": server, "text": text, "alerts": alerts}),
        AlertFormat::Slack => json!({"text": escaped}),
        AlertFormat::Wecom => json!({"msgtype": "text", "text": {"content": text}}),
        AlertFormat::Feishu => json!({"msg_type": "text", "content": {"text": escaped}}),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::AlertEvent;

    #[test]
    fn many_alerts_make_one_short_message_that_mentions_nobody() {
        let alerts =
            vec![Alert::new(AlertEvent::Test, format!("<!channel>{}", "x".repeat(900))); 50];
        let text = body(AlertFormat::Wecom, &alerts)["text"]["content"].to_string();
        assert!(text.len() < 2048 && text.contains("And 44 more."), "{text}");
        for format in [AlertFormat::Slack, AlertFormat::Feishu] {
            assert!(!body(format, &alerts).to_string().contains('<'));
        }
        assert_eq!(body(AlertFormat::Json, &alerts)["alerts"].as_array().unwrap().len(), 50);
    }
}
