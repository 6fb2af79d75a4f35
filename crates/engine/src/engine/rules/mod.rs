//! Notices when kube-scheduler follows rules that the engine has not been given.
//!
//! Without load, the engine's filters and scores are kube-scheduler's. So each of its placements can be
//! foretold, and those that keep going otherwise in one way show a rule.

mod evidence;
mod sighting;
mod watch;

pub use evidence::UnknownRule;
pub use watch::RuleWatch;
