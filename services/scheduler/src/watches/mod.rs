//! Where the scheduler's knowledge comes from: the API server's watches and the aggregator's streams.

mod devices;
mod freshness;
mod gangs;
mod input;
mod objects;
mod stream;
mod version;

pub(crate) use devices::DeviceResources;
pub(crate) use freshness::Freshness;
pub(crate) use input::Input;
pub(crate) use objects::{ATTACHMENTS, Watches, rights};
pub(crate) use stream::{Address, Feed, Follower, SampleTraces};
