//! How long a Lease lasts, and how often it is renewed.

use std::time::Duration;

use anyhow::{Result, ensure};

/// The times of an election. The default is client-go's.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub(super) duration: Duration,
    /// A leader that has not renewed for this long stops, before another can start.
    pub(super) renew_deadline: Duration,
    pub(super) retry: Duration,
    /// How long nobody works when the Lease is handed on.
    pub(super) handover: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        let [duration, renew_deadline, retry] = [15, 10, 2].map(Duration::from_secs);
        Self { duration, renew_deadline, retry, handover: Duration::ZERO }
    }
}

impl Timing {
    /// Refuses what client-go refuses.
    pub fn new(duration: Duration, renew_deadline: Duration, retry: Duration) -> Result<Self> {
        ensure!(retry >= Duration::from_millis(1), "the retry period must be at least 1ms, and is {retry:?}");
        ensure!(
            renew_deadline.as_secs_f64() > 1.2 * retry.as_secs_f64(),
            "the renew deadline ({renew_deadline:?}) must be more than 1.2 times the retry period ({retry:?})"
        );
        ensure!(
            duration > renew_deadline,
            "the lease duration ({duration:?}) must be longer than the renew deadline ({renew_deadline:?})"
        );
        ensure!(duration.as_secs() < i32::MAX as u64, "the lease duration ({duration:?}) is too long");
        Ok(Self { duration, renew_deadline, retry, ..Self::default() })
    }

    /// For a Lease that one of Kubernetes's own programs may hold too. Those hand it on while their last writes
    /// are under way, and start to work without waiting for their watches. A pause either way covers both.
    pub fn shared_with_client_go(self) -> Self {
        Self { handover: Duration::from_secs(1).min(self.renew_deadline / 4), ..self }
    }

    /// Rounded up, so that no other replica starts before the renew deadline.
    pub(super) fn seconds(&self) -> i32 {
        self.duration.as_secs_f64().ceil() as i32
    }

    /// Short enough that one lost request does not cost the Lease.
    pub(super) fn attempt_deadline(&self) -> Duration {
        self.renew_deadline / 2
    }

    /// How often a standby looks, which is about how long a handover takes.
    pub(super) fn standby_poll(&self) -> Duration {
        self.retry / 4
    }

    /// A leader that has not been seen to renew for this long may be dead.
    pub(super) fn pulse(&self) -> Duration {
        self.retry * 5 / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_time_must_leave_room_for_the_next_and_the_duration_is_never_understated() {
        let timing = |millis: [u64; 3]| {
            let [duration, renew_deadline, retry] = millis.map(Duration::from_millis);
            Timing::new(duration, renew_deadline, retry).map_err(|error| error.to_string())
        };
        assert_eq!(timing([2500, 2400, 1000]).unwrap().seconds(), 3);
        assert!(timing([9000, 9000, 1000]).unwrap_err().starts_with("the lease duration"));
        assert!(timing([9000, 1200, 1000]).unwrap_err().starts_with("the renew deadline"));
        assert!(timing([9000, 5000, 0]).unwrap_err().starts_with("the retry period"));
    }
}
