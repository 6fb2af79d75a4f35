//! A pod that is to go, and how its eviction can end.

use std::sync::Arc;

use crate::model::{Key, Name, Pod};

/// A pod that is to be evicted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Victim {
    /// As it was when it was chosen.
    pub pod: Arc<Pod>,
    /// Its node, which need not be the nominated one.
    pub node: Name,
    /// The budget that its eviction counts against.
    pub budget: Option<Key>,
    /// Whether that budget does not allow it, so that it has to be deleted.
    pub breaks_budget: bool,
    /// Whether it is to be deleted if anything but a budget refuses its eviction.
    pub may_be_deleted: bool,
    /// Whether it goes because the rest of its gang has found no room, and not to make room itself.
    pub is_stranded: bool,
}

/// How an eviction has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Eviction {
    /// The pod is terminating.
    Accepted,
    /// The pod was gone already, or no answer came.
    Unknown,
    /// The API server said no.
    Refused {
        /// Whether it did so because of a budget.
        by_budget: bool,
    },
    /// It was never asked for.
    Cancelled,
}

/// Why something other than a budget has refused an eviction, in the server's words.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// Authorization or admission has said no, and will again.
    Denied(Name),
    /// The server, or a webhook that it calls, has failed for now.
    Failed(Name),
}
