//! Replays workloads through Plimsoll's engine, and through models of its peers, in virtual time.
//!
//! ```text
//! Trace ─▶ Scenario ─▶ World ──the last 30 s──▶ Contender ──placements──▶ World ─▶ Run ─▶ Report
//! ```
//!
//! Only the world holds a pod's future use. Nothing here does I/O or reads a clock, and a seed fixes every draw.
//!
//! ```
//! use std::time::Duration;
//!
//! use plimsoll_sim::scenario::Scenario;
//! use plimsoll_sim::{Contender, Report, Run};
//!
//! let scenario = Scenario::four_node(1, Duration::from_mins(1));
//! let run = Run::of(&Contender::requests_only(), &scenario);
//! let report = Report::new("Four nodes".into(), [("requests only".to_owned(), vec![run])]);
//! assert!(report.html().contains("<td>kube-scheduler</td>"));
//! ```

pub mod autoscaler;
mod contenders;
mod dice;
mod fleet;
pub mod gpus;
mod html;
mod objects;
mod report;
mod run;
pub mod scenario;
mod simulation;
mod stacking;
#[cfg(test)]
mod tests;
pub mod trace;
mod world;

pub use contenders::Contender;
pub use html::STYLE;
pub use report::{ContenderResult, ContenderResult as Standing, Report};
pub use run::{Batch, Figures, Run};
