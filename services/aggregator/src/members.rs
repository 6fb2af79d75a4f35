//! Which replicas are alive, and so which shards are whose.
//!
//! Each replica stores a heartbeat every second. One is alive if its last was stored within a few
//! seconds of our own, so only the broker's clock is ever compared with itself.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use plimsoll_load::{Shard, Time};
use plimsoll_runtime::bus::{Bus, Delivery, Followed, MEMBERS, Position};
use plimsoll_runtime::{Check, Service, ticker};
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

const HEARTBEAT: Duration = Duration::from_secs(1);
const LIFETIME: Duration = Duration::from_secs(5);

/// The live replicas, in the order that all of them agree on. Empty while we cannot tell.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Roster(Vec<String>);

impl Roster {
    /// Who should own `shard`.
    pub(crate) fn owner(&self, shard: Shard) -> Option<&str> {
        Some(&self.0[shard.index().checked_rem(self.0.len())?])
    }

    pub(crate) fn is_alive(&self, identity: &str) -> bool {
        self.0.iter().any(|member| member == identity)
    }
}

pub(crate) struct Membership {
    bus: Bus,
    identity: String,
    roster: watch::Sender<Roster>,
    check: Check,
}

impl Membership {
    pub(crate) fn new(bus: Bus, service: &Service) -> (Self, watch::Receiver<Roster>) {
        let (roster, receiver) = watch::channel(Roster::default());
        (
            Self {
                bus,
                identity: service.identity.clone(),
                roster,
                check: service.status.required("replicas"),
            },
            receiver,
        )
    }

    pub(crate) async fn run(&self) {
        let beat = async {
            let mut ticker = ticker(HEARTBEAT);
            loop {
                ticker.tick().await;
                self.bus.connected().await;
                self.store(self.identity.clone().into()).await;
            }
        };
        tokio::join!(beat, self.listen());
    }

    /// Tells the others not to wait for our heartbeat to lapse.
    pub(crate) async fn leave(&self) {
        self.store(Bytes::new()).await;
    }

    /// A failure shows as a heartbeat that does not come back.
    async fn store(&self, payload: Bytes) {
        let store = async {
            self.bus.publish(MEMBERS, MEMBERS.subject(&[&self.identity]), payload, None).await?.stored().await
        };
        let _ = timeout(HEARTBEAT, store).await;
    }

    async fn listen(&self) {
        let mut messages = self.bus.follow(MEMBERS, MEMBERS.all(), Position::default());
        let (mut heartbeats, mut lapses_at) = (Heartbeats::default(), Instant::now() + LIFETIME);
        loop {
            let roster = match timeout_at(lapses_at, messages.next()).await {
                Ok(Some(Followed::Message(delivery))) => heartbeats.hear(&delivery, &self.identity),
                Ok(Some(Followed::CaughtUp)) => None,
                Ok(None) | Err(_) => Some(Roster::default()),
            };
            let Some(roster) = roster else { continue };
            lapses_at = Instant::now() + LIFETIME;
            match roster.0.len() {
                0 => self.check.fail("our heartbeats do not come back from NATS, so we own no shard"),
                count => self.check.pass(format!("{count} alive")),
            }
            self.roster.send_if_modified(|old| std::mem::replace(old, roster) != *old);
        }
    }
}

/// Each subject's replica, and when its last heartbeat was stored.
#[derive(Default)]
struct Heartbeats(HashMap<String, (String, Time)>);

impl Heartbeats {
    /// The roster, if this heartbeat is our own. Everything stored before it has been heard by then.
    fn hear(&mut self, delivery: &Delivery, me: &str) -> Option<Roster> {
        let (identity, at) = (String::from_utf8_lossy(&delivery.payload), delivery.stored_at);
        let previous = self.0.insert(delivery.subject.to_string(), (identity.to_string(), at));
        if identity != me {
            return None;
        }
        // The broker's clock may have been set back, and a heartbeat from before that must not last for ever.
        let is_recent = |last: Time| at.since(last).max(last.since(at)) < LIFETIME;
        self.0.retain(|_, (identity, last)| !identity.is_empty() && is_recent(*last));
        // After a gap the others may have taken our shards, or may be about to come back themselves.
        if previous.is_some_and(|(_, last)| !is_recent(last)) {
            return Some(Roster::default());
        }
        let mut alive: Vec<_> = self.0.values().map(|(identity, _)| identity.clone()).collect();
        alive.sort_unstable();
        Some(Roster(alive))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replicas_lapse_leave_and_doubt_themselves_after_a_gap() {
        let mut heartbeats = Heartbeats::default();
        let mut hear = |from: &'static str, payload: &'static str, second: i64| {
            let delivery = Delivery {
                subject: from.into(),
                payload: payload.into(),
                stored_at: Time::from_millis(second * 1000),
                position: Position::default(),
                trace: None,
            };
            heartbeats.hear(&delivery, "me").map(|roster| roster.0.join(","))
        };
        assert_eq!([hear("a", "a", 0), hear("z", "z", 3)], [None, None]);
        assert_eq!(hear("me", "me", 4).unwrap(), "a,me,z");
        assert_eq!(hear("me", "me", 5).unwrap(), "me,z");
        hear("z", "", 6);
        assert_eq!(
            [hear("me", "me", 6), hear("me", "me", 11), hear("me", "me", 12)].map(Option::unwrap),
            ["me", "", "me"]
        );
        hear("dead", "dead", 3600);
        assert_eq!(hear("me", "me", 13).unwrap(), "me");
    }
}
