use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};

/// Calls `check` until it succeeds. After a minute it gives up, with the last error.
pub async fn until<T>(check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    until_within(Duration::from_mins(1), check).await
}

/// The same, with another limit.
pub async fn until_within<T>(limit: Duration, mut check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    let mut pause = Duration::from_millis(5);
    // A check that itself waits for as long has the better error.
    let deadline = limit + Duration::from_secs(5);
    loop {
        match tokio::time::timeout(deadline, check()).await.unwrap_or_else(|_| Err(anyhow!("the check hung")))
        {
            Err(_) if started.elapsed() < limit => tokio::time::sleep(pause).await,
            result => return result.with_context(|| format!("still not so after {limit:?}")),
        }
        pause = (pause * 2).min(Duration::from_millis(200));
    }
}
