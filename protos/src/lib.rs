//! Plimsoll's protobuf messages and gRPC services, and their conversions to and from checked types.

mod checkpoint;
mod load;
mod wire;

pub use wire::{Invalid, time, timestamp};

/// The package `plimsoll.v1`.
#[allow(missing_docs, clippy::pedantic, reason = "generated")]
pub mod v1 {
    tonic::include_proto!("plimsoll.v1");
}

/// The encoded descriptors of every file, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
