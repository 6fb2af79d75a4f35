//! The streams, their limits, and their subjects.

use std::fmt::Write;
use std::time::Duration;

use async_nats::jetstream::stream::{Config, DiscardPolicy};
use plimsoll_load::Shard;

const KIB: i32 = 1 << 10;
const MIB: i64 = 1 << 20;

/// A JetStream stream. Whoever finds it missing makes it; one that exists is left as its operator set it,
/// but for too few replicas.
#[derive(Clone, Copy, Debug)]
pub struct Stream {
    /// Its name in JetStream.
    pub name: &'static str,
    prefix: &'static str,
    max_age: Duration,
    max_bytes: i64,
    max_message: i32,
    /// How many messages each subject keeps; -1 for all.
    history: i64,
}

/// The readings of nodes and of their GPUs.
pub const SAMPLES: Stream = Stream {
    name: "PLIMSOLL_SAMPLES",
    prefix: "plimsoll.v1.samples",
    max_age: Duration::from_mins(10),
    max_bytes: 256 * MIB,
    max_message: 4 * KIB,
    history: -1,
};

/// Each node's latest load.
pub const LOAD: Stream = Stream {
    name: "PLIMSOLL_LOAD",
    prefix: "plimsoll.v1.load",
    max_age: Duration::from_hours(1),
    max_bytes: 64 * MIB,
    max_message: 4 * KIB,
    history: 1,
};

/// Each node's windows. Two are kept, so that a late write by an earlier owner does not replace the newest.
pub const CHECKPOINTS: Stream = Stream {
    name: "PLIMSOLL_CHECKPOINTS",
    prefix: "plimsoll.v1.checkpoints",
    max_age: Duration::from_hours(168),
    max_bytes: 256 * MIB,
    max_message: 32 * KIB,
    history: 2,
};

/// The scheduler's decisions.
pub const DECISIONS: Stream = Stream {
    name: "PLIMSOLL_DECISIONS",
    prefix: "plimsoll.v1.decisions",
    max_age: Duration::from_hours(24),
    max_bytes: 256 * MIB,
    max_message: 64 * KIB,
    history: 10,
};

/// Pods' readings.
pub const USAGE: Stream = Stream {
    name: "PLIMSOLL_USAGE",
    prefix: "plimsoll.v1.usage",
    max_age: Duration::from_mins(3),
    max_bytes: 64 * MIB,
    max_message: 32 * KIB,
    history: -1,
};

/// Each workload's profile.
pub const PROFILES: Stream = Stream {
    name: "PLIMSOLL_PROFILES",
    prefix: "plimsoll.v1.profiles",
    max_age: Duration::from_hours(168),
    max_bytes: 96 * MIB,
    max_message: 64 * KIB,
    history: 1,
};

/// Each workload's week. With it, all streams together still fit a store of 1 GiB.
pub const HISTORIES: Stream = Stream {
    name: "PLIMSOLL_HISTORIES",
    prefix: "plimsoll.v1.histories",
    max_age: Duration::from_hours(168),
    max_bytes: 28 * MIB,
    max_message: 8 * KIB,
    history: 1,
};

/// The pods that have been moved.
pub const MOVES: Stream = Stream {
    name: "PLIMSOLL_MOVES",
    prefix: "plimsoll.v1.moves",
    max_age: Duration::from_hours(168),
    max_bytes: MIB / 2,
    max_message: 4 * KIB,
    history: 1,
};

/// Each scheduler's trial beside the others.
pub const TRIALS: Stream = Stream {
    name: "PLIMSOLL_TRIALS",
    prefix: "plimsoll.v1.trials",
    max_age: Duration::from_hours(720),
    max_bytes: MIB,
    max_message: 512 * KIB,
    history: 1,
};

/// The aggregators' heartbeats.
pub const MEMBERS: Stream = Stream {
    name: "PLIMSOLL_MEMBERS",
    prefix: "plimsoll.v1.members",
    max_age: Duration::from_mins(1),
    max_bytes: MIB,
    max_message: KIB,
    history: 1,
};

/// The key-value bucket of shard leases. It is made as a stream, because the client's own call for
/// making a bucket does not work with NATS 2.9.
pub(super) const SHARDS: Stream = Stream {
    name: "KV_plimsoll-shards",
    prefix: "$KV.plimsoll-shards",
    max_age: Duration::from_hours(168),
    max_bytes: MIB,
    max_message: KIB,
    history: 1,
};

impl Stream {
    /// The subject made of these names.
    pub fn subject(&self, names: &[&str]) -> String {
        names.iter().fold(self.prefix.to_owned(), |subject, name| subject + "." + &token(name))
    }

    /// The subject of a node or a workload, in a stream that is divided into shards.
    pub fn sharded_subject(&self, node: &str) -> String {
        self.subject(&[&Shard::of(node).to_string(), node])
    }

    /// The filter for one shard.
    pub fn shard(&self, shard: Shard) -> String {
        format!("{}.{shard}.*", self.prefix)
    }

    /// The subject of a node's GPUs, which are in no shard, or with `None` the filter for those of all nodes.
    pub fn gpus(&self, node: Option<&str>) -> String {
        format!("{}.gpus.{}", self.prefix, node.map_or_else(|| "*".into(), token))
    }

    /// The filter for everything.
    pub fn all(&self) -> String {
        format!("{}.>", self.prefix)
    }

    /// Whether its services work without it. A NATS of the operator's own may not allow it.
    pub(super) fn is_optional(&self) -> bool {
        [USAGE.name, PROFILES.name, HISTORIES.name, MOVES.name, TRIALS.name].contains(&self.name)
    }

    /// Whether it holds what nobody would send again, so that a reader who starts must find all of it.
    pub(super) fn is_memory(&self) -> bool {
        [CHECKPOINTS.name, PROFILES.name, HISTORIES.name, MOVES.name].contains(&self.name)
    }

    pub(super) fn config(&self, replicas: usize) -> Config {
        let is_bucket = self.name.starts_with("KV_");
        Config {
            name: self.name.into(),
            subjects: vec![self.all()],
            max_age: self.max_age,
            max_bytes: self.max_bytes,
            max_message_size: self.max_message,
            max_messages_per_subject: self.history,
            discard: if is_bucket { DiscardPolicy::New } else { DiscardPolicy::Old },
            num_replicas: replicas,
            allow_rollup: is_bucket,
            deny_delete: is_bucket,
            ..Config::default()
        }
    }
}

/// A name as one token of a subject: every byte but letters, digits and `-` becomes `%XX`.
fn token(name: &str) -> String {
    let mut token = String::with_capacity(name.len());
    for byte in name.bytes() {
        if byte.is_ascii_alphanumeric() || byte == b'-' {
            token.push(byte.into());
        } else {
            let _ = write!(token, "%{byte:02X}");
        }
    }
    token
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_one_token_whatever_it_holds() {
        assert_eq!(LOAD.subject(&["ip-10.ec2"]), "plimsoll.v1.load.ip-10%2Eec2");
        assert_eq!(DECISIONS.subject(&["*", "a >%\r\n"]), "plimsoll.v1.decisions.%2A.a%20%3E%25%0D%0A");
        assert_eq!(SAMPLES.sharded_subject("a"), "plimsoll.v1.samples.44.a");
    }
}
