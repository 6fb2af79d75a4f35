//! The plans that each pod has carried out without getting a node, so that it cannot go on evicting for ever.

use std::time::Duration;

use plimsoll_load::Time;
use rustc_hash::FxHashMap;

use super::Victim;
use crate::model::Key;

/// How many plans a pod may carry out in a row. Each further one waits twice as long as the last.
const FREE_ROUNDS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_mins(1);

/// A time in which a pod may evict nobody.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pause {
    pub(crate) until: Time,
    /// How many plans it has carried out.
    pub(crate) rounds: u32,
}

#[derive(Debug, Default)]
struct History {
    pause: Pause,
    /// Whether the latest plan has yet to evict anyone.
    is_open: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Preemptors(FxHashMap<Key, History>);

impl Preemptors {
    /// Notes a plan with new victims. It counts once the first of them is evicted.
    pub(crate) fn open_round(&mut self, preemptor: &Key) {
        self.0.entry(preemptor.clone()).or_default().is_open = true;
    }

    pub(crate) fn count_eviction(&mut self, preemptor: &Key, victim: &Victim, now: Time) {
        let Some(History { pause, is_open: is_open @ true }) = self.0.get_mut(preemptor) else { return };
        *is_open = false;
        pause.rounds += 1;
        if let Some(excess) = pause.rounds.checked_sub(FREE_ROUNDS) {
            pause.until = now + victim.pod.life.grace_period + FIRST_PAUSE * (1 << excess.min(12));
        }
    }

    pub(crate) fn pause(&self, preemptor: &Key, now: Time) -> Option<Pause> {
        Some(self.0.get(preemptor)?.pause).filter(|pause| now < pause.until)
    }

    pub(crate) fn forget(&mut self, preemptor: &Key) {
        self.0.remove(preemptor);
    }
}
