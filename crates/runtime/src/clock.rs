//! Another machine's clock, as far as its answers show it. No decision may rest on two clocks agreeing.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::TryFutureExt;
use http::Response;
use kube::client::ClientBuilder;
use kube::{Client, Config};
use parking_lot::Mutex;
use plimsoll_load::Time;
use tower::util::MapFutureLayer;

use crate::metrics::Meter;
use crate::now;

/// How long every answer must show that an API server's clock has jumped. Several servers may answer in turn.
const PROOF: Duration = Duration::from_secs(5);

/// Another machine's clock. It agrees with ours until it is seen not to, and once seen it does not jump with ours.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    last: Arc<Mutex<Option<Sighting>>>,
}

/// How far the other clock was ahead at a moment, which is given by both of our own clocks.
#[derive(Clone, Copy, Debug)]
struct Sighting {
    millis_ahead: i64,
    at: (Time, Instant),
}

impl Sighting {
    fn millis_ahead_at(self, (time, instant): (Time, Instant)) -> i64 {
        let is_notable = |millis: &i64| millis.abs() > Clock::TOLERANCE.as_millis() as i64;
        let our_jump = time.millis() - (self.at.0 + instant.duration_since(self.at.1)).millis();
        if !is_notable(&our_jump) {
            return self.millis_ahead;
        }
        Some(self.millis_ahead - our_jump).filter(is_notable).unwrap_or(0)
    }
}

impl Clock {
    /// A difference up to this is not corrected, so that times do not jitter with the network.
    pub const TOLERANCE: Duration = Duration::from_secs(2);

    /// What it shows now.
    pub fn now(&self) -> Time {
        let ours = now();
        Time::from_millis(ours.millis() + self.millis_ahead_at(ours))
    }

    /// What it shows at a time of ours.
    pub fn from_ours(&self, time: Time) -> Time {
        Time::from_millis(time.millis() + self.millis_ahead())
    }

    /// What ours shows at a time of its own.
    pub fn to_ours(&self, time: Time) -> Time {
        Time::from_millis(time.millis() - self.millis_ahead())
    }

    /// How far it is ahead of ours. That is exactly 0 while the two agree.
    pub fn millis_ahead(&self) -> i64 {
        self.millis_ahead_at(now())
    }

    fn millis_ahead_at(&self, ours: Time) -> i64 {
        let at = (ours, Instant::now());
        self.last.lock().map_or(0, |last| last.millis_ahead_at(at))
    }

    fn set(&self, millis_ahead: i64) {
        let at = (now(), Instant::now());
        *self.last.lock() = Some(Sighting { millis_ahead, at });
    }

    /// Notes that it showed `theirs` at some moment within `ours`, such as between a request and its answer.
    pub fn observe(&self, theirs: Time, ours: Range<Time>) {
        self.set(self.estimate(theirs, ours));
    }

    fn estimate(&self, theirs: Time, ours: Range<Time>) -> i64 {
        // Our clock may have been set back in between.
        let [least, most] =
            [ours.end.max(ours.start), ours.end.min(ours.start)].map(|ours| theirs.millis() - ours.millis());
        let slack = Self::TOLERANCE.as_millis() as i64;
        let is_possible = |ahead: &i64| (least - slack..=most + slack).contains(ahead);
        [self.millis_ahead(), 0].into_iter().find(is_possible).unwrap_or(least.midpoint(most))
    }

    /// A client that keeps this in step with the API server, by the `Date` of each answer.
    pub fn client(&self, config: Config) -> kube::Result<Client> {
        let listener = Arc::new(Listener { clock: self.clone(), trust: Mutex::new(Trust::Untested) });
        let layer = MapFutureLayer::new(move |answer| {
            let (listener, asked_at) = (listener.clone(), now());
            TryFutureExt::inspect_ok(answer, move |answer| listener.hear(answer, asked_at))
        });
        let meter = Meter::of(&config);
        Ok(ClientBuilder::try_from(config)?.with_layer(&meter).with_layer(&layer).build())
    }
}

/// Sets a clock by a client's answers.
struct Listener {
    clock: Clock,
    trust: Mutex<Trust>,
}

/// How far the answers bear the clock out.
#[derive(Clone, Copy)]
enum Trust {
    Untested,
    Confirmed,
    DoubtedSince(Instant),
}

impl Listener {
    fn hear<B>(&self, answer: &Response<B>, asked_at: Time) {
        // An error may be a gateway's, which has a clock of its own.
        let date = answer.headers().get("date").filter(|_| answer.status().is_success());
        if let Some(date) = date.and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok()) {
            // It is cut to the second.
            let theirs = Time::from(date) + Duration::from_millis(500);
            self.weigh(self.clock.estimate(theirs, asked_at..now()), Instant::now());
        }
    }

    fn weigh(&self, millis_ahead: i64, now: Instant) {
        let (mut trust, differs) = (self.trust.lock(), millis_ahead != self.clock.millis_ahead());
        *trust = match *trust {
            Trust::Confirmed if differs => Trust::DoubtedSince(now),
            Trust::DoubtedSince(since) if differs && now < since + PROOF => Trust::DoubtedSince(since),
            _ => {
                self.clock.set(millis_ahead);
                Trust::Confirmed
            }
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_a_jump_and_back_but_neither_jitter_nor_a_slow_answer() {
        let (clock, at) = (Clock::default(), |second: i64| Time::from_millis((1_000_000 + second) * 1000));
        let ahead = |theirs, ours: Range<i64>| {
            clock.observe(at(theirs), at(ours.start)..at(ours.end));
            clock.millis_ahead() / 1000
        };
        assert_eq!(
            [ahead(1, 0..0), ahead(0, 0..14), ahead(3600, 0..0), ahead(3601, 0..0)],
            [0, 0, 3600, 3600]
        );
        assert_eq!((clock.from_ours(at(0)), clock.to_ours(at(0))), (at(3600), at(-3600)));
        assert_eq!([ahead(-10, 0..0), ahead(0, 0..14), ahead(1, 0..0)], [-10, -10, 0]);
    }

    #[test]
    fn a_jump_of_our_own_clock_does_not_move_it() {
        let (at, then) = (|second: i64| Time::from_millis((1_000_000 + second) * 1000), Instant::now());
        let a_minute_later = |ahead: i64, ours: i64| {
            let sighting = Sighting { millis_ahead: ahead * 1000, at: (at(0), then) };
            sighting.millis_ahead_at((at(ours), then + Duration::from_mins(1))) / 1000
        };
        assert_eq!([60, 61, 3660, -40].map(|ours| a_minute_later(0, ours)), [0, 0, -3600, 100]);
        assert_eq!([60, 59, -39, 160].map(|ours| a_minute_later(-100, ours)), [-100, -100, 0, -200]);
        let clock = Clock::default();
        clock.observe(at(0), at(3600)..at(0));
        assert_eq!(clock.millis_ahead(), 0, "ours was set back during the request");
    }

    #[test]
    fn api_servers_that_disagree_do_not_throw_it_back_and_forth() {
        let listener = Listener { clock: Clock::default(), trust: Mutex::new(Trust::Untested) };
        let start = Instant::now();
        let heard = [(0, 9), (1, 70), (4, 9), (7, 70), (11, 70), (12, 70)].map(|(second, ahead)| {
            listener.weigh(ahead * 1000, start + Duration::from_secs(second));
            listener.clock.millis_ahead() / 1000
        });
        assert_eq!(heard, [9, 9, 9, 9, 9, 70]);
    }
}
