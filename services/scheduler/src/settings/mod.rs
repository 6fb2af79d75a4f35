//! The command line, and what it makes of this scheduler: one beside kube-scheduler, or one in its place.

mod duties;
mod election;
mod flags;
mod kube_flags;

pub(crate) use duties::{Duties, SchedulerNames};
pub(crate) use flags::Routed;
pub use flags::Settings;
