//! Another machine's clock, as far as its answers show it. No decision may rest on two clocks agreeing.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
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

/// Another machine's clock. It agrees with ours until it is seen not to.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    millis_ahead: Arc<AtomicI64>,
}

impl Clock {
    /// A difference up to this is not corrected, so that times do not jitter with the network.
    pub const TOLERANCE: Duration = Duration::from_secs(2);

    /// What it shows now.
    pub fn now(&self) -> Time {
        self.from_ours(now())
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
        self.millis_ahead.load(Ordering::Relaxed)
    }

    /// Notes that it showed `theirs` at some moment within `ours`, such as between a request and its answer.
    pub fn observe(&self, theirs: Time, ours: Range<Time>) {
        self.millis_ahead.store(self.estimate(theirs, ours), Ordering::Relaxed);
    }

    fn estimate(&self, theirs: Time, ours: Range<Time>) -> i64 {
        let [least, most] = [ours.end, ours.start].map(|ours| theirs.millis() - ours.millis());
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
        let mut trust = self.trust.lock();
        *trust = match *trust {
            _ if millis_ahead == self.clock.millis_ahead() => Trust::Confirmed,
            Trust::Confirmed => Trust::DoubtedSince(now),
            Trust::DoubtedSince(since) if now < since + PROOF => Trust::DoubtedSince(since),
            Trust::Untested | Trust::DoubtedSince(_) => {
                self.clock.millis_ahead.store(millis_ahead, Ordering::Relaxed);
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
