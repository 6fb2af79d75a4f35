//! Tells a replica that has run away from those that use what their workload does.
//!
//! A burst is the workload's own once a second replica has come near it. Until then it is kept apart.

use std::time::Duration;

use crate::Time;
use crate::forecast::Band;

/// A replica has run away if its peak is more than so many times that of every other.
const FAR: f64 = 2.0;
/// The time in which a peak fades by a factor of e.
const FADES: Duration = Duration::from_hours(72);
/// For how long after its last reading another replica counts as running.
const COMPANY_LASTS: Duration = Duration::from_hours(1);

/// The sums over some readings of one resource.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Tally {
    /// The time that they cover.
    pub seconds: f64,
    /// Of each reading times its seconds.
    pub sum: f64,
    /// Likewise of its square.
    pub squares: f64,
    /// The highest.
    pub most: f64,
}

impl Tally {
    fn merge(&mut self, other: Self) {
        self.seconds += other.seconds;
        self.sum += other.sum;
        self.squares += other.squares;
        self.most = self.most.max(other.most);
    }

    pub(super) fn band(self) -> Option<Band> {
        let mean = self.sum / self.seconds;
        (self.seconds > 0.0)
            .then(|| Band::new(mean as f32, (self.squares / self.seconds - mean * mean).sqrt() as f32))
    }
}

/// One resource of one container, with the replica that has had the highest reading apart from the others.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Replicas {
    /// The hash of that replica's UID.
    pub busiest: u32,
    /// Its highest reading, as it has faded.
    pub highest: f64,
    /// The same of any other replica.
    pub second: f64,
    /// When another was last read.
    pub company_at: Time,
    /// Its readings in the present hour.
    pub own: Tally,
    /// Those of the others.
    pub others: Tally,
}

impl Replicas {
    pub(super) fn add(&mut self, pod: u32, used: f64, seconds: f64, at: Time) {
        if pod != self.busiest && used >= self.highest {
            self.others.merge(std::mem::take(&mut self.own));
            (self.busiest, self.second) = (pod, self.highest);
            if self.others.seconds > 0.0 {
                self.company_at = self.company_at.max(at);
            }
        }
        let reading = Tally { seconds, sum: used * seconds, squares: used * used * seconds, most: used };
        if pod == self.busiest {
            self.highest = self.highest.max(used);
            self.own.merge(reading);
        } else {
            (self.second, self.company_at) = (self.second.max(used), self.company_at.max(at));
            self.others.merge(reading);
        }
    }

    /// The replica that has run away, and its highest reading. `now` is the time of the latest reading.
    pub(super) fn runaway(&self, now: Time) -> Option<(u32, f64)> {
        let has_company = self.company_at > Time::default() && now.since(self.company_at) <= COMPANY_LASTS;
        (has_company && self.highest > FAR * self.second).then_some((self.busiest, self.highest))
    }

    /// The readings of the present hour, without a runaway's.
    pub(super) fn hour(&self, now: Time) -> Tally {
        let mut all = self.others;
        if self.runaway(now).is_none() {
            all.merge(self.own);
        }
        all
    }

    pub(super) fn begin_hour(&mut self, passed: Duration) {
        let kept = (-passed.div_duration_f64(FADES)).exp();
        (self.highest, self.second) = (self.highest * kept, self.second * kept);
        (self.own, self.others) = Default::default();
    }
}
