use std::time::Duration;

const FIRST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(3);

/// The growing pauses between attempts to reach something. It never gives up.
#[derive(Debug, Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    /// Pauses after a failure.
    pub async fn wait(&mut self) {
        tokio::time::sleep(pause(self.failures)).await;
        self.failures = self.failures.saturating_add(1);
    }

    /// Starts again from the shortest pause.
    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

/// Jittered, so that a fleet does not come back all at once.
pub(crate) fn pause(failures: u32) -> Duration {
    (FIRST * (1 << failures.min(10))).min(LONGEST).mul_f64(0.5 + fastrand::f64() / 2.0)
}
