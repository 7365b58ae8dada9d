//! Waits for a job while its log streams to the client as progress.
//!
//! A client's time-out arrives as a cancelled request, so that ends the wait and not the job.

use std::{sync::Arc, time::Duration};

use futures_util::FutureExt;
use rmcp::model::{ProgressNotificationParam, ProgressToken};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::Context;
use crate::{
    catalog::Arguments,
    jobs::Live,
    model::{JobId, Refusal, User, text},
    service::{Detail, Service},
};

/// A quick job is answered without any notification.
const FIRST_BEAT: Duration = Duration::from_millis(400);
const HEARTBEAT: Duration = Duration::from_secs(10);
const SHORTEST_GAP: Duration = Duration::from_millis(100);

pub async fn for_job(
    service: &Arc<Service>,
    user: &User,
    job: &JobId,
    options: &Arguments,
    context: &Context,
) -> Result<(), Refusal> {
    let limit = Duration::from_secs_f64(options["wait_seconds"].as_f64().unwrap_or_default());
    if limit.is_zero() {
        return Ok(());
    }
    let mut news = service.watch(user, job).await?;
    let waiting = async {
        match context.meta.get_progress_token() {
            Some(token) => report(service, user, job, &mut news, token, context).await,
            None => finished(&mut news).await,
        }
    };
    tokio::select! {
        () = waiting => {}
        () = sleep(limit) => {}
        () = context.ct.cancelled() => {}
    }
    Ok(())
}

async fn finished(news: &mut watch::Receiver<Live>) {
    news.wait_for(|live| live.finished).map(drop).await;
}

async fn report(
    service: &Arc<Service>,
    user: &User,
    job: &JobId,
    news: &mut watch::Receiver<Live>,
    token: ProgressToken,
    context: &Context,
) {
    let (mut seen, mut sent, mut activity) = (0, 0.0, None);
    let mut next_beat = Instant::now() + FIRST_BEAT;
    loop {
        let (lines, done) = {
            let live = news.borrow_and_update();
            let mut lines: Vec<String> =
                live.lines_after(seen).map(|line| text::shorten(line, 300)).collect();
            seen = live.lines;
            if live.activity != activity {
                activity = live.activity.clone();
                lines.extend(activity.iter().map(|activity| format!("[{activity}]")));
            }
            (lines, live.finished)
        };
        let message =
            if !lines.is_empty() {
                Some(lines.join("\n"))
            } else if !done && Instant::now() >= next_beat {
                let view = service.view(user, job, Detail::Status).await;
                Some(view.map_or_else(
                    |refusal| refusal.message,
                    |view| format!("[{}]", view.activity()),
                ))
            } else {
                None
            };
        if let Some(message) = message {
            sent += 1.0;
            next_beat = Instant::now() + HEARTBEAT;
            let progress =
                ProgressNotificationParam::new(token.clone(), sent).with_message(message);
            if context.peer.notify_progress(progress).await.is_err() || done {
                return;
            }
            let _ = timeout(SHORTEST_GAP, finished(news)).await;
        } else if done {
            return;
        } else {
            let _ = timeout_at(next_beat, news.changed()).await;
        }
    }
}
