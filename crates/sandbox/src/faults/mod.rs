//! Plimsoll on 50 nodes under a steady flow of pods, with an independent checker looking on: through a series of
//! faults, with bugs that are planted for the checker to find, and for long enough to see its memory.

mod audit;
mod checker;
mod evidence;
mod fault;
mod flow;
pub mod planted;
mod round;
mod run;
mod series;
mod site;
pub mod soak;
mod system;

pub use audit::Tally;
pub use fault::Fault;
pub use series::{Report, Series};
