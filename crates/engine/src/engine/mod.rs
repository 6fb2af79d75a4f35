//! The facade: it owns the cache, the profile and the queue, and passes between them.

mod evictions;
mod review;
mod scheduling;
mod state;
mod updates;

pub use review::{Review, Stacking, Verdict};
pub use state::Engine;
