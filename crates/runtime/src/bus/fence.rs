//! Drops what a shard's earlier owner writes late.

use std::collections::HashMap;
use std::time::Duration;

use plimsoll_load::Time;

use crate::Clock;

/// The newest epoch and sample of each node or workload, and when they were stored.
#[derive(Default)]
pub(super) struct Fence {
    newest: HashMap<String, ((u64, Time), Time)>,
    swept_at: Time,
    /// Of the last message.
    stored_at: Time,
}

impl Fence {
    /// A deposed owner stops within seconds. Forgetting after this bounds memory, and lets a lower epoch
    /// in again should the leases be lost and made anew under a slower clock.
    pub(super) const MEMORY: Duration = Duration::from_mins(1);

    pub(super) fn admits(&mut self, key: &str, epoch: u64, sampled_at: Time, stored_at: Time) -> bool {
        if stored_at + Clock::TOLERANCE < std::mem::replace(&mut self.stored_at, stored_at) {
            // The server's clock has been set back, and what came before would pass for newer.
            *self = Self { stored_at, ..Self::default() };
        }
        if stored_at.since(self.swept_at) >= Self::MEMORY {
            self.newest.retain(|_, (_, at)| stored_at.since(*at) < Self::MEMORY);
            self.swept_at = stored_at;
        }
        let entry = ((epoch, sampled_at), stored_at);
        match self.newest.get_mut(key) {
            Some((newest, _)) if entry.0 < *newest => return false,
            Some(newest) => *newest = entry,
            None => drop(self.newest.insert(key.to_owned(), entry)),
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_epoch_is_dropped_while_the_newer_one_writes() {
        let mut fence = Fence::default();
        let mut admits = |epoch, second: i64| {
            let at = Time::from_millis(1_800_000_000_000 + second * 1000);
            fence.admits("a", epoch, at, at)
        };
        assert_eq!([admits(1, 0), admits(2, 1), admits(1, 2), admits(2, 3)], [true, true, false, true]);
        assert!(admits(1, 200));
        assert_eq!([admits(1, 3800), admits(1, 205)], [true, true], "the clock has been ahead for a moment");
    }
}
