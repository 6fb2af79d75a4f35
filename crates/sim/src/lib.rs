//! Replays workloads through Plimsoll's engine, and through models of its peers, in virtual time.
//!
//! ```text
//! Trace ─▶ Scenario ─▶ World ──the last 30 s──▶ Contender ──placements──▶ World ─▶ Run ─▶ Report
//! ```
//!
//! Only the world holds a pod's future use. Nothing here does I/O or reads a clock, and a seed fixes every draw.

mod contenders;
mod dice;
mod html;
mod report;
mod run;
pub mod scenario;
mod stacking;
#[cfg(test)]
mod tests;
pub mod trace;
mod world;

pub use contenders::Contender;
pub use report::{Report, Standing};
pub use run::{Batch, Figures, Run};
