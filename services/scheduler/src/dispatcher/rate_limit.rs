//! client-go's limit on requests: a bucket of `burst` tokens that fills at `qps` a second.

use std::time::Duration;

use tokio::time::Instant;

/// No call waits longer than this, however low the rate.
const LONGEST_WAIT: Duration = Duration::from_hours(1);

#[derive(Clone, Debug)]
pub(crate) struct RateLimit {
    qps: f64,
    burst: f64,
    /// Below zero while calls wait for their turns.
    tokens: f64,
    counted_at: Instant,
}

impl RateLimit {
    pub(crate) fn new(qps: f64, burst: u32) -> Self {
        let burst = burst.max(1).into();
        Self { qps, burst, tokens: burst, counted_at: Instant::now() }
    }

    fn tokens(&self, now: Instant) -> f64 {
        (self.tokens + (now - self.counted_at).as_secs_f64() * self.qps).min(self.burst)
    }

    /// How long the next call would wait, after so many others.
    pub(super) fn wait_after(&self, others: usize) -> Option<Duration> {
        let missing = others as f64 + 1.0 - self.tokens(Instant::now());
        let wait = Duration::try_from_secs_f64(missing / self.qps).unwrap_or(LONGEST_WAIT);
        (missing > 0.0).then_some(wait.min(LONGEST_WAIT))
    }

    /// Takes a turn, and says how long it is until then.
    pub(super) fn reserve(&mut self) -> Option<Duration> {
        let (wait, now) = (self.wait_after(0), Instant::now());
        (self.tokens, self.counted_at) = (self.tokens(now) - 1.0, now);
        wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_passes_at_once_the_rest_in_turn_and_idleness_saves_up_only_one_burst() {
        let mut limit = RateLimit::new(4.0, 2);
        for _ in 0..2 {
            let waits = [0; 4].map(|_| limit.reserve().map(|wait| wait.as_millis()));
            assert_eq!(waits, [None, None, Some(250), Some(500)]);
            tokio::time::advance(Duration::from_mins(1)).await;
        }
    }
}
