//! Plimsoll's protobuf messages and gRPC services, and their conversions to and from checked types.
//!
//! ```
//! use plimsoll_load::Sample;
//! use plimsoll_protos::v1;
//!
//! // What comes off the wire is checked once, at the edge.
//! let message = v1::Sample { node: "not a name".into(), ..Default::default() };
//! let error: plimsoll_protos::Invalid = Sample::try_from(&message).unwrap_err();
//! println!("dropped: {error}");
//! ```

mod checkpoint;
mod comparison;
mod container;
mod forecast;
mod gpu;
mod load;
mod past_day;
mod profile;
mod source;
mod trial;
mod wire;

pub use comparison::{Comparison, Loss, TIERS};
pub use wire::{Invalid, time, timestamp};

/// The package `plimsoll.v1`.
#[allow(missing_docs, clippy::pedantic, reason = "generated")]
pub mod v1 {
    tonic::include_proto!("plimsoll.v1");
}

/// The encoded descriptors of every file, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The most moves that `ListMoves` answers with.
pub const MAX_MOVES: usize = 1000;

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::v1;

    #[test]
    fn a_stored_version_1_decision_opens_whole() {
        let stored = &include_bytes!("../fixtures/decision-v1.bin")[..];
        let decision = v1::Decision::decode(stored).unwrap();
        assert_eq!(
            (decision.version, decision.pod.as_str(), decision.outcome()),
            (1, "web", v1::Outcome::Bound)
        );
        assert_eq!(
            (decision.candidates[0].terms[0].name.as_str(), decision.victims[0].priority),
            ("Load", 10)
        );
        // A field that is no longer known would be dropped.
        assert_eq!(decision.encode_to_vec(), stored);
    }

    #[test]
    fn a_stored_version_1_move_opens_whole() {
        let stored = &include_bytes!("../fixtures/move-v1.bin")[..];
        let moved = v1::Move::decode(stored).unwrap();
        assert_eq!(
            (moved.version, moved.pod.as_str(), moved.node.as_str(), moved.consolidates),
            (1, "web-0", "c", true)
        );
        assert_eq!(moved.replacement.as_ref().map(|it| it.node.as_str()), Some("d"));
        assert_eq!(moved.encode_to_vec(), stored);
    }
}
