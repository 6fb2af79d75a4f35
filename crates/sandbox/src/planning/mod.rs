//! Generated clusters with a history, to be planned: for the example snapshot, the tests and the benchmark.

mod apps;
mod estate;
mod past;

pub use estate::{Estate, Resident};
pub use past::Scrapes;
