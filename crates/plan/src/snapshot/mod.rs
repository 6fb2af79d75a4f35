//! A cluster's objects and their history, as they are recorded and stored.

mod fields;
mod history;
mod objects;
mod pseudonyms;
mod recorder;
mod series;
mod stored;
mod timeline;

pub(crate) use history::{History, PodUse};
pub use objects::Objects;
pub use recorder::Recorder;
pub use stored::Snapshot;
pub use timeline::Timeline;
