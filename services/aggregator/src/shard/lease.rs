//! A shard's lease: a key in NATS that is only ever written by compare-and-set.

use anyhow::Result;
use async_nats::jetstream::kv;
use plimsoll_load::Shard;
use plimsoll_protos::{time, timestamp, v1};
use plimsoll_runtime::bus::{Bus, Position, within};
use plimsoll_runtime::now;
use prost::Message;

use crate::members::Roster;

pub(super) struct Lease {
    store: kv::Store,
    key: String,
    revision: u64,
    value: v1::ShardLease,
}

impl Lease {
    async fn read(bus: &Bus, shard: Shard) -> Result<Self> {
        let (store, key) = (bus.shard_leases().await?, shard.to_string());
        let entry = within(store.entry(&key)).await?;
        let revision = entry.as_ref().map_or(0, |entry| entry.revision);
        // An unreadable lease costs no more than a replay from the stream's start.
        let value = entry.and_then(|entry| v1::ShardLease::decode(entry.value).ok()).unwrap_or_default();
        Ok(Self { store, key, revision, value })
    }

    /// Takes the lease, unless another replica that is alive still holds it.
    pub(super) async fn acquire(
        bus: &Bus,
        shard: Shard,
        identity: &str,
        roster: &Roster,
    ) -> Result<Option<Self>> {
        let mut lease = Self::read(bus, shard).await?;
        if lease.value.holder != identity && roster.is_alive(&lease.value.holder) {
            return Ok(None);
        }
        // The clock keeps epochs rising even if the bucket is lost.
        lease.value.epoch = lease.value.epoch.saturating_add(1).max(now().millis() as u64);
        lease.value.holder = identity.into();
        lease.write().await?;
        Ok(Some(lease))
    }

    /// Releases the lease if it is still in our name, as after a handover that has failed. While we are alive, its next
    /// owner would wait for ever.
    pub(super) async fn disown(bus: &Bus, shard: Shard, identity: &str) -> Result<()> {
        let lease = Self::read(bus, shard).await?;
        if lease.value.holder == identity { lease.release().await } else { Ok(()) }
    }

    pub(super) fn epoch(&self) -> u64 {
        self.value.epoch
    }

    /// The last sample that is sure to be in the checkpoints.
    pub(super) fn position(&self) -> Position {
        let created = time(self.value.stream_created_at, "stream_created_at");
        Position { stream_created_at: created.unwrap_or_default(), sequence: self.value.sequence }
    }

    /// Records how far the checkpoints reach. This fails if the lease has passed to another.
    pub(super) async fn advance(&mut self, position: Position) -> Result<()> {
        self.value.sequence = position.sequence;
        self.value.stream_created_at = Some(timestamp(position.stream_created_at));
        self.write().await
    }

    pub(super) async fn release(mut self) -> Result<()> {
        self.value.holder.clear();
        self.write().await
    }

    async fn write(&mut self) -> Result<()> {
        self.revision =
            within(self.store.update(&self.key, self.value.encode_to_vec().into(), self.revision)).await?;
        Ok(())
    }
}
