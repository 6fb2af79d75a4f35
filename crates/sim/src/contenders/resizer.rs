//! What a contender that sets requests has to do.

use plimsoll_engine::model::Pod;
use plimsoll_load::Time;
use plimsoll_load::estimate::Usage;

use crate::world::{Past, World};

/// What becomes of a running pod.
pub(crate) enum Resized {
    /// It gets these requests where it is.
    InPlace(Usage),
    /// It is replaced, since its node has no room for what it should request.
    Evicted,
}

pub(crate) trait Resizer {
    fn observe(&mut self, past: &Past);

    /// What a new pod is to request.
    fn admit(&mut self, index: usize, pod: &Pod, now: Time) -> Usage;

    /// Looks at every pod, and returns the indexes of those that change.
    fn round(&mut self, world: &World, now: Time) -> Vec<(usize, Resized)>;
}
