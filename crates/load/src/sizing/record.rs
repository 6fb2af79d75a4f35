//! What sizing notes on a pod. It is all the state there is, so any replica can go on from the pods alone.

use serde::{Deserialize, Serialize};

use super::{Request, Resource};
use crate::Time;

const VERSION: u32 = 1;

/// The value of the annotation [`Record::KEY`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    version: u32,
    /// Of a workload's records, the latest has the say.
    #[serde(with = "millis")]
    pub(super) written_at: Time,
    pub(super) requests: Vec<Entry>,
    /// When a pod of the workload last ran out of memory.
    #[serde(default, with = "millis", skip_serializing_if = "is_never")]
    pub(super) out_of_memory_at: Time,
    /// Whether the pod's kubelet has refused a resize, so that none is tried again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) was_refused: bool,
}

/// The course of one of a workload's requests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    pub(super) container: String,
    pub(super) resource: Resource,
    pub(super) declared: i64,
    /// The workload's size. A pod keeps a request that is near it.
    pub(super) size: i64,
    /// When its owner changed it to `declared`. Use from before then does not count.
    #[serde(default, with = "millis", skip_serializing_if = "is_never")]
    pub(super) declared_at: Time,
    #[serde(default, with = "millis", skip_serializing_if = "is_never")]
    pub(super) lowered_at: Time,
}

impl Record {
    /// The annotation's key.
    pub const KEY: &str = "plimsoll.dev/sizes";

    pub(super) fn new(written_at: Time) -> Self {
        let (requests, out_of_memory_at) = Default::default();
        Self { version: VERSION, written_at, requests, out_of_memory_at, was_refused: false }
    }

    /// `None` if it is damaged, or of a later version.
    pub fn read(text: &str) -> Option<Self> {
        let is_sound = |entry: &Entry| entry.declared > 0 && entry.size > 0;
        let record: Self = serde_json::from_str(text).ok()?;
        (record.version == VERSION && record.requests.iter().all(is_sound)).then_some(record)
    }

    /// The annotation's value.
    pub fn write(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Forgets each request that has been changed since, as when the record was copied to a new pod.
    pub fn keep_if_given(&mut self, requests: &[Request]) {
        self.requests.retain(|entry| requests.iter().any(|it| entry.is_for(it) && it.current == entry.size));
    }

    pub(super) fn of(&self, request: &Request) -> Option<&Entry> {
        self.requests.iter().find(|entry| entry.is_for(request))
    }
}

impl Entry {
    pub(super) fn new(request: &Request, declared: i64, declared_at: Time) -> Self {
        let Request { container, resource, .. } = request.clone();
        Self { container, resource, declared, size: declared, declared_at, lowered_at: Time::default() }
    }

    pub(super) fn is_for(&self, request: &Request) -> bool {
        self.resource == request.resource && self.container == request.container
    }
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde calls it so")]
fn is_never(time: &Time) -> bool {
    *time == Time::default()
}

/// RFC 3339, to the millisecond.
mod millis {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::Time;

    #[expect(clippy::trivially_copy_pass_by_ref, reason = "serde calls it so")]
    pub(super) fn serialize<S: Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&jiff::Timestamp::from(*time))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Time, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}
