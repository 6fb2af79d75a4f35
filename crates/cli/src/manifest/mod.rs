//! The pods that a manifest would make.
//!
//! ```text
//! bytes ─▶ stream ─▶ kinds, fields ─▶ Contents ─┬─▶ Draft ─▶ Admitted    for `explain`, with the API server
//!                                               └─▶ every pod            for `plan`, without it
//! ```

mod admission;
mod companions;
mod contents;
mod defaults;
mod expansion;
mod fields;
mod kinds;
mod quantities;
mod server;
mod spelling;
pub(crate) mod stream;
#[cfg(test)]
mod tests;
mod workload;

pub(crate) use admission::{Admitted, Draft, parse};
pub(crate) use expansion::expand;
pub(crate) use workload::Replicas;
