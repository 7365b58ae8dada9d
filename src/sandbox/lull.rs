//! An ended container holds nothing that a job needs, so its removal gives way to starts.

use std::time::Duration;

use tokio::sync::watch;

/// Under a load that never lets up, removals follow this far behind.
const LONGEST_WAIT: Duration = Duration::from_secs(15);

/// Each start that is under way holds a receiver.
#[derive(Default)]
pub struct Lull(watch::Sender<()>);

impl Lull {
    /// There is no lull until this is dropped.
    pub fn interrupt(&self) -> impl Send + use<> {
        self.0.subscribe()
    }

    pub async fn wait(&self) {
        let _ = tokio::time::timeout(LONGEST_WAIT, self.0.closed()).await;
    }
}
