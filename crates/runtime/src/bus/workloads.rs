//! Reads every workload's profile and history, dropping what a shard's earlier owner writes late.

use std::future::ready;

use futures::StreamExt;
use futures::stream::BoxStream;
use plimsoll_load::Time;
use plimsoll_protos::{Invalid, v1};
use prost::Message;

use super::fence::Fence;
use super::{Bus, Delivery, Followed, HISTORIES, PROFILES, Position, Stream};
use crate::Clock;
use crate::metrics::{Counter, Labelled, Registry, register};

/// Every workload's last profile, and then each change, with their times on our own clock.
pub fn follow_profiles(bus: &Bus, registry: &mut Registry) -> BoxStream<'static, Followed<v1::Profile>> {
    let alone =
        |followed: Followed<(v1::Profile, _)>| ready(followed.filter_map(|(profile, _)| Some(profile)));
    follow_profiles_with_containers(bus, registry).filter_map(alone).boxed()
}

/// The same, each with the histories of its containers. Those that cannot be read are left out.
pub fn follow_profiles_with_containers(
    bus: &Bus,
    registry: &mut Registry,
) -> BoxStream<'static, Followed<(v1::Profile, v1::ContainerProfiles)>> {
    let (dropped, clock) = (
        register(registry, "plimsoll_profile_messages_dropped", "Stored profiles that were not used"),
        bus.clock().clone(),
    );
    follow(bus, PROFILES, dropped, move |delivery| {
        decode(delivery, &clock).map(|profile| (profile.epoch, (profile, containers(delivery, &clock))))
    })
}

/// Every workload's last history, and then each change. Its hours are those of the server's clock.
pub fn follow_histories(bus: &Bus, registry: &mut Registry) -> BoxStream<'static, Followed<v1::History>> {
    let dropped =
        register(registry, "plimsoll_history_messages_dropped", "Stored histories that were not used");
    follow(bus, HISTORIES, dropped, |delivery| {
        let message = v1::History::decode(&delivery.payload[..])?;
        message.restore().map(|_| (message.epoch, message))
    })
}

/// `decode` also gives a message's epoch.
fn follow<T: Send + 'static>(
    bus: &Bus,
    stream: Stream,
    dropped: Labelled<Counter>,
    decode: impl Fn(&Delivery) -> Result<(u64, T), Invalid> + Send + 'static,
) -> BoxStream<'static, Followed<T>> {
    let mut fence = Fence::default();
    let mut accept = move |delivery: Delivery| {
        let reason = match decode(&delivery) {
            // One owner's writes come in order, and it may have had to set their times back.
            Ok((epoch, message))
                if fence.admits(&delivery.subject, epoch, Time::default(), delivery.stored_at) =>
            {
                return Some(message);
            }
            Ok(_) => "superseded",
            Err(_) => "malformed",
        };
        dropped.get_or_create(&[("reason", reason)]).inc();
        None
    };
    bus.follow(stream, stream.all(), Position::default())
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

fn containers(delivery: &Delivery, broker: &Clock) -> v1::ContainerProfiles {
    let stored = v1::ContainerProfiles::decode(&delivery.payload[..]).unwrap_or_default();
    let mut histories = stored.restore().unwrap_or_default();
    for history in histories.values_mut() {
        history.map_times(|time| broker.to_ours(time));
    }
    v1::ContainerProfiles::new(&histories)
}
