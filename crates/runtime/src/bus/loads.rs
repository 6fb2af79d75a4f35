//! Reads every node's load, dropping what a shard's earlier owner writes late.

use std::collections::HashMap;
use std::future::ready;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use plimsoll_load::{NodeLoad, Time};
use plimsoll_protos::{Invalid, timestamp, v1};
use prost::Message;

use super::{Bus, Delivery, Followed, LOAD, Position};
use crate::Clock;
use crate::metrics::{Counter, Labelled, Registry, register};
use crate::telemetry::TraceParent;

/// A node's new load.
#[derive(Debug)]
pub struct LoadUpdate {
    /// The message, which holds the node's name.
    pub message: v1::NodeLoad,
    /// Its checked content.
    pub load: NodeLoad,
    /// The span that made it.
    pub trace: Option<TraceParent>,
}

impl LoadUpdate {
    fn on_our_clock(mut self, theirs: &Clock) -> Self {
        let Self { message, load, .. } = &mut self;
        (load.sampled_at, load.expires_at) =
            (theirs.to_ours(load.sampled_at), theirs.to_ours(load.expires_at));
        (message.sampled_at, message.expires_at) =
            (Some(timestamp(load.sampled_at)), Some(timestamp(load.expires_at)));
        self
    }
}

/// Every node's last load, and then each change, with their times on our own clock.
pub fn follow_loads(bus: &Bus, registry: &mut Registry) -> BoxStream<'static, Followed<LoadUpdate>> {
    let dropped: Labelled<Counter> =
        register(registry, "plimsoll_load_messages_dropped", "Load messages that were not used");
    let (mut fence, clock) = (Fence::default(), bus.clock().clone());
    let mut accept = move |delivery: Delivery| {
        let stored_at = delivery.stored_at;
        let reason = match decode(delivery) {
            Ok(update) if update.load.sampled_at > clock.now() + Clock::TOLERANCE * 2 => "future",
            Ok(update)
                if fence.admits(&update.message.node, update.message.epoch, &update.load, stored_at) =>
            {
                return Some(update.on_our_clock(&clock));
            }
            Ok(_) => "superseded",
            Err(_) => "malformed",
        };
        dropped.get_or_create(&[("reason", reason)]).inc();
        None
    };
    bus.follow(LOAD, LOAD.all(), Position::default())
        .filter_map(move |event| ready(event.filter_map(&mut accept)))
        .boxed()
}

fn decode(delivery: Delivery) -> Result<LoadUpdate, Invalid> {
    let message = v1::NodeLoad::decode(delivery.payload)?;
    let load = NodeLoad::try_from(&message)?;
    if load.sampled_at > delivery.stored_at + Fence::MEMORY
        || load.expires_at > load.sampled_at + Duration::from_hours(1)
    {
        return Err(Invalid::Field("sampled_at"));
    }
    Ok(LoadUpdate { message, load, trace: delivery.trace })
}

/// Each node's newest epoch and sample, and when they were stored.
#[derive(Default)]
struct Fence {
    newest: HashMap<String, ((u64, Time), Time)>,
    swept_at: Time,
    /// Of the last message.
    stored_at: Time,
}

impl Fence {
    /// A deposed owner stops within seconds. Forgetting after this bounds memory, and lets a lower epoch
    /// in again should the leases be lost and made anew under a slower clock.
    const MEMORY: Duration = Duration::from_mins(1);

    fn admits(&mut self, node: &str, epoch: u64, load: &NodeLoad, stored_at: Time) -> bool {
        if stored_at + Clock::TOLERANCE < std::mem::replace(&mut self.stored_at, stored_at) {
            // The server's clock has been set back, and what came before would pass for newer.
            *self = Self { stored_at, ..Self::default() };
        }
        if stored_at.since(self.swept_at) >= Self::MEMORY {
            self.newest.retain(|_, (_, at)| stored_at.since(*at) < Self::MEMORY);
            self.swept_at = stored_at;
        }
        let entry = ((epoch, load.sampled_at), stored_at);
        match self.newest.get_mut(node) {
            Some((newest, _)) if entry.0 < *newest => return false,
            Some(newest) => *newest = entry,
            None => drop(self.newest.insert(node.to_owned(), entry)),
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_load::PerSignal;

    use super::*;

    #[test]
    fn an_older_epoch_is_dropped_while_the_newer_one_writes() {
        let mut fence = Fence::default();
        let mut admits = |epoch, second: i64| {
            let at = Time::from_millis(1_800_000_000_000 + second * 1000);
            fence.admits(
                "a",
                epoch,
                &NodeLoad { sampled_at: at, expires_at: at, signals: PerSignal::default() },
                at,
            )
        };
        assert_eq!([admits(1, 0), admits(2, 1), admits(1, 2), admits(2, 3)], [true, true, false, true]);
        assert!(admits(1, 200));
        assert_eq!([admits(1, 3800), admits(1, 205)], [true, true], "the clock has been ahead for a moment");
    }
}
