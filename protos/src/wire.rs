//! Single values on the wire.

use std::time::Duration;

use plimsoll_load::{Fraction, NotAFraction, Signal, Source, Time, is_node_name};
use prost_types::Timestamp;

use crate::v1;

/// Why a message was refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Invalid {
    /// The bytes are not this message.
    #[error(transparent)]
    Encoding(#[from] prost::DecodeError),
    /// A field is absent or out of range.
    #[error("`{0}` is absent or out of range")]
    Field(&'static str),
    /// A figure is out of range.
    #[error(transparent)]
    Figure(#[from] NotAFraction),
    /// A stored message is of a format that this release does not know.
    #[error("format version {0} is not known")]
    Version(u32),
}

/// A time, for a message.
pub fn timestamp(time: Time) -> Timestamp {
    Timestamp { seconds: time.millis() / 1000, nanos: (time.millis() % 1000) as i32 * 1_000_000 }
}

/// The time in a required field.
pub fn time(timestamp: Option<Timestamp>, field: &'static str) -> Result<Time, Invalid> {
    let millis =
        |time: Timestamp| time.seconds.checked_mul(1000)?.checked_add((time.nanos / 1_000_000).into());
    let millis = timestamp.and_then(millis).filter(|millis| (0..=Time::MAX.millis()).contains(millis));
    millis.map(Time::from_millis).ok_or(Invalid::Field(field))
}

pub(crate) fn duration(
    duration: Option<prost_types::Duration>,
    field: &'static str,
) -> Result<Duration, Invalid> {
    duration.and_then(|duration| duration.try_into().ok()).ok_or(Invalid::Field(field))
}

pub(crate) fn fraction(value: Option<f64>, field: &'static str) -> Result<Fraction, Invalid> {
    Ok(Fraction::new(value.ok_or(Invalid::Field(field))?)?)
}

pub(crate) fn node(name: &str) -> Result<&str, Invalid> {
    is_node_name(name).then_some(name).ok_or(Invalid::Field("node"))
}

impl From<Signal> for v1::Signal {
    fn from(signal: Signal) -> Self {
        match signal {
            Signal::Cpu => Self::Cpu,
            Signal::Memory => Self::Memory,
            Signal::Disk => Self::Disk,
            Signal::DiskIo => Self::DiskIo,
            Signal::Network => Self::Network,
            Signal::CpuPressure => Self::CpuPressure,
            Signal::MemoryPressure => Self::MemoryPressure,
            Signal::IoPressure => Self::IoPressure,
        }
    }
}

/// `None` for a signal of a later release, which readers pass over.
pub(crate) fn signal(number: i32) -> Option<Signal> {
    Signal::ALL.into_iter().find(|&signal| v1::Signal::from(signal) as i32 == number)
}

const SOURCES: [(Source, v1::Source); 4] = [
    (Source::Host, v1::Source::Host),
    (Source::Kubelet, v1::Source::Kubelet),
    (Source::NodeExporter, v1::Source::NodeExporter),
    (Source::Prometheus, v1::Source::Prometheus),
];

pub(crate) fn source_number(source: Source) -> i32 {
    SOURCES
        .iter()
        .find(|(known, _)| *known == source)
        .map_or(v1::Source::Unspecified, |(_, wire)| *wire)
        .into()
}

pub(crate) fn source(number: i32) -> Result<Source, Invalid> {
    SOURCES
        .iter()
        .find(|(_, wire)| *wire as i32 == number)
        .map(|(source, _)| *source)
        .ok_or(Invalid::Field("source"))
}
