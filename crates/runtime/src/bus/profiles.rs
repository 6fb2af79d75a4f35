//! Reads every workload's profile, dropping what a shard's earlier owner writes late.

use std::future::ready;

use futures::StreamExt;
use futures::stream::BoxStream;
use plimsoll_load::Time;
use plimsoll_protos::{Invalid, v1};
use prost::Message;

use super::fence::Fence;
use super::{Bus, Delivery, Followed, PROFILES, Position};
use crate::Clock;
use crate::metrics::{Counter, Labelled, Registry, register};

/// Every workload's last profile, and then each change, with their times on our own clock.
pub fn follow_profiles(bus: &Bus, registry: &mut Registry) -> BoxStream<'static, Followed<v1::Profile>> {
    let dropped: Labelled<Counter> =
        register(registry, "plimsoll_profile_messages_dropped", "Stored profiles that were not used");
    let (mut fence, clock) = (Fence::default(), bus.clock().clone());
    let mut accept = move |delivery: Delivery| {
        let reason = match decode(&delivery, &clock) {
            // One owner's writes come in order, and it may have had to set the profile's times back.
            Ok(profile)
                if fence.admits(&delivery.subject, profile.epoch, Time::default(), delivery.stored_at) =>
            {
                return Some(profile);
            }
            Ok(_) => "superseded",
            Err(_) => "malformed",
        };
        dropped.get_or_create(&[("reason", reason)]).inc();
        None
    };
    bus.follow(PROFILES, PROFILES.all(), Position::default())
        .filter_map(move |event| ready(event.filter_map(&mut accept)))
        .boxed()
}

fn decode(delivery: &Delivery, broker: &Clock) -> Result<v1::Profile, Invalid> {
    let message = v1::Profile::decode(&delivery.payload[..])?;
    let (workload, mut profile) = message.restore()?;
    if broker.millis_ahead() == 0 {
        return Ok(message);
    }
    profile.map_times(|time| broker.to_ours(time));
    Ok(v1::Profile::new(&workload, &profile, message.epoch))
}
