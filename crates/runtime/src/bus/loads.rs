//! Reads every node's load, dropping what a shard's earlier owner writes late.

use std::future::ready;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use plimsoll_load::NodeLoad;
use plimsoll_protos::{Invalid, timestamp, v1};
use prost::Message;

use super::fence::Fence;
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
                if fence.admits(
                    &update.message.node,
                    update.message.epoch,
                    update.load.sampled_at,
                    stored_at,
                ) =>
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
