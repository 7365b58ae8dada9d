//! The machine itself: its files, CPUs, memory, disk and GPUs, and its way to other servers.

pub mod files;
#[cfg(server)]
pub mod gpus;
pub mod http;
#[cfg(server)]
pub mod machine;

/// Runs blocking work off the async threads. It runs to its end even if the caller goes away.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and will drop the caller too.
        Err(_) => std::future::pending().await,
    }
}
