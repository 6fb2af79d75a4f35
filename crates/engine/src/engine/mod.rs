//! The facade: it owns the cache, the profiles and the queue, and passes between them.

mod consultation;
mod devices;
mod evictions;
mod foreign_gangs;
mod gangs;
mod inspection;
mod rehearsal;
mod review;
mod rules;
mod scheduling;
mod state;
mod trial;
mod updates;

pub use consultation::{Attempt, Consultation};
pub use inspection::Resident;
pub use rehearsal::{Copies, Rehearsal, Rehearsed};
pub use review::{Review, Stacking, Verdict};
pub use rules::{RuleWatch, UnknownRule};
pub use state::Engine;
pub use trial::Trial;
