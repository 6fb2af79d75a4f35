//! Another machine's clock, as far as its answers show it. No decision may rest on two clocks agreeing.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use futures::TryFutureExt;
use http::Response;
use kube::client::ClientBuilder;
use kube::{Client, Config};
use plimsoll_load::Time;
use tower::util::MapFutureLayer;

use crate::now;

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
        let [least, most] = [ours.end, ours.start].map(|ours| theirs.millis() - ours.millis());
        let slack = Self::TOLERANCE.as_millis() as i64;
        let is_possible = |ahead: &i64| (least - slack..=most + slack).contains(ahead);
        let ahead = [self.millis_ahead(), 0].into_iter().find(is_possible).unwrap_or(least.midpoint(most));
        self.millis_ahead.store(ahead, Ordering::Relaxed);
    }

    /// A client that keeps this in step with the API server, by the `Date` of each answer.
    pub fn client(&self, config: Config) -> kube::Result<Client> {
        let clock = self.clone();
        let layer = MapFutureLayer::new(move |answer| {
            let (clock, asked_at) = (clock.clone(), now());
            TryFutureExt::inspect_ok(answer, move |answer| clock.hear(answer, asked_at))
        });
        Ok(ClientBuilder::try_from(config)?.with_layer(&layer).build())
    }

    fn hear<B>(&self, answer: &Response<B>, asked_at: Time) {
        // An error may be a gateway's, which has a clock of its own.
        let date = answer.headers().get("date").filter(|_| answer.status().is_success());
        if let Some(date) = date.and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok()) {
            // It is cut to the second.
            self.observe(Time::from(date) + Duration::from_millis(500), asked_at..now());
        }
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
}
