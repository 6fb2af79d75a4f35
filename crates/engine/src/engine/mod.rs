//! The facade: it owns the cache, the profiles and the queue, and passes between them.

mod consultation;
mod evictions;
mod review;
mod rules;
mod scheduling;
mod state;
mod updates;

pub use consultation::{Attempt, Consultation};
pub use review::{Review, Stacking, Verdict};
pub use rules::{RuleWatch, UnknownRule};
pub use state::Engine;
