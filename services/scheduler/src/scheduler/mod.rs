//! The one task that owns the engine. It never waits on a call: those run beside it.

mod consulting;
mod deciding;
mod inputs;
mod moving;
mod run;
mod state;
mod stopwatch;

pub(crate) use run::Sources;
pub(crate) use state::Scheduler;
