//! Puts samples on the broker's clock, and reports the clocks that are wrong.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use plimsoll_load::{Sample, Time};
use plimsoll_runtime::bus::Delivery;
use plimsoll_runtime::metrics::{Gauge, register};
use plimsoll_runtime::{Check, Clock, Service, ticker};

/// A difference up to this may be the way through the network.
const TOLERANCE_MILLIS: i64 = 2000;
const REMEMBERED_FOR: Duration = Duration::from_mins(2);
const REMEMBERED_NODES: usize = 10_000;

pub(crate) struct Clocks {
    /// How many seconds ahead each node's collector was, and when that was seen.
    skewed: Mutex<HashMap<String, (i64, Instant)>>,
    broker: Clock,
    /// When something from the future was last dropped, and by how many seconds it was ahead.
    dropped: Mutex<Option<(Instant, u64)>>,
    check: Check,
    gauge: Gauge,
}

/// By how many milliseconds a sender's clock is ahead of the broker's, if that is more than a delay explains.
pub(crate) fn error(sent_at: Time, stored_at: Time) -> Option<i64> {
    Some(sent_at.millis() - stored_at.millis()).filter(|ahead| ahead.abs() > TOLERANCE_MILLIS)
}

impl Clocks {
    pub(crate) fn new(broker: Clock, service: &mut Service) -> Self {
        Self {
            skewed: Mutex::default(),
            broker,
            dropped: Mutex::default(),
            check: service.status.optional("clocks"),
            gauge: register(
                &mut service.registry,
                "plimsoll_aggregator_skewed_nodes",
                "Nodes whose collector's clock differs from that of NATS",
            ),
        }
    }

    /// The broker's time, which windows and profiles are on.
    pub(crate) fn now(&self) -> Time {
        self.broker.now()
    }

    /// Whether something that ends at `time` has to be dropped, because the broker's clock has been set back since.
    /// It would hide everything that comes after it.
    pub(crate) fn rejects(&self, time: Time) -> bool {
        let ahead = time.since(self.now());
        let is_future = ahead > Clock::TOLERANCE * 2;
        if is_future {
            *self.dropped.lock() = Some((Instant::now(), ahead.as_secs()));
        }
        is_future
    }

    /// When a message was stored, which cannot have been later than now.
    pub(crate) fn stored_at(&self, delivery: &Delivery) -> Time {
        if self.rejects(delivery.stored_at) { self.now() } else { delivery.stored_at }
    }

    /// Moves a sample by its sender's error. It is never left later than the moment it was stored.
    pub(crate) fn correct(&self, sample: &mut Sample, sent_at: Option<Time>, stored_at: Time) {
        if let Some(ahead) = error(sent_at.unwrap_or(sample.at.max(stored_at)), stored_at) {
            sample.at = Time::from_millis(sample.at.millis() - ahead);
            let mut skewed = self.skewed.lock();
            if skewed.len() < REMEMBERED_NODES {
                skewed.insert(sample.node.clone(), ((ahead as f64 / 1e3).round() as i64, Instant::now()));
            }
        }
        sample.at = sample.at.min(stored_at);
    }

    pub(crate) async fn report(&self) {
        let mut ticker = ticker(Duration::from_secs(1));
        loop {
            ticker.tick().await;
            let mut skewed = self.skewed.lock();
            skewed.retain(|_, (_, seen)| seen.elapsed() < REMEMBERED_FOR);
            self.gauge.set(skewed.len() as i64);
            if let Some((_, seconds)) = self.dropped.lock().filter(|(at, _)| at.elapsed() < REMEMBERED_FOR) {
                self.check.fail(format!(
                    "the clock of NATS has been set back: figures that ended {seconds}s in the future were dropped"
                ));
                continue;
            }
            let problems = skewed.iter().map(|(node, (seconds, _))| format!("{node} ({seconds:+}s)"));
            self.check.list("these collectors' clocks differ from that of NATS", problems, "all agree");
        }
    }
}
