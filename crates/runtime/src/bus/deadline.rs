use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::timeout;

/// How long a call may take.
pub const DEADLINE: Duration = Duration::from_secs(5);

/// Makes a call to NATS, with a deadline.
pub async fn within<T, E>(call: impl Future<Output = Result<T, E>>) -> Result<T>
where
    E: std::error::Error + Send + Sync + 'static,
{
    Ok(timeout(DEADLINE, call).await.context("NATS did not answer in time")??)
}
