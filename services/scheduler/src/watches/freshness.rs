//! Whether what the scheduler knows of the cluster is recent enough to decide by.

use std::collections::BTreeSet;
use std::time::Instant;

use plimsoll_engine::model::Name;

use super::objects::{CLAIMS, PODS};

pub(crate) struct Freshness {
    /// The sources that have yet to report all that they had at their start.
    unsynced: BTreeSet<Name>,
    /// The watches that are broken, or in the middle of a list.
    behind: BTreeSet<Name>,
    /// Of each of these, a list is awaited that began no earlier than this.
    awaited_lists: Vec<(&'static str, Instant)>,
}

impl Freshness {
    pub(crate) fn new(sources: impl IntoIterator<Item = Name>) -> Self {
        Self { unsynced: sources.into_iter().collect(), behind: BTreeSet::new(), awaited_lists: Vec::new() }
    }

    /// Whether the cluster has been read once. That is enough to answer questions.
    pub(crate) fn has_synced(&self) -> bool {
        self.unsynced.is_empty()
    }

    pub(crate) fn is_current(&self) -> bool {
        self.has_synced() && self.behind.is_empty() && self.awaited_lists.is_empty()
    }

    /// Our watches may not yet show the last leader's last bindings and allocations.
    pub(crate) fn take_over(&mut self, now: Instant) {
        self.awaited_lists = vec![(PODS, now), (CLAIMS, now)];
    }

    pub(crate) fn fall_behind(&mut self, source: Name) {
        self.behind.insert(source);
    }

    pub(crate) fn sync(&mut self, source: &Name, as_of: Instant) {
        self.unsynced.remove(source);
        self.behind.remove(source);
        self.awaited_lists.retain(|(awaited, since)| source != awaited || as_of < *since);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_takeover_waits_for_a_list_that_began_after_it_whatever_else_is_awaited() {
        let (pods, aggregator, start) = (Name::from(PODS), Name::from("aggregator"), Instant::now());
        let later = start + Duration::from_secs(1);
        let mut freshness = Freshness::new([pods.clone(), aggregator.clone()]);
        freshness.take_over(later);
        freshness.sync(&pods, start);
        freshness.sync(&aggregator, later);
        assert!(freshness.has_synced() && !freshness.is_current());
        freshness.sync(&pods, later);
        assert!(!freshness.is_current());
        freshness.sync(&Name::from(CLAIMS), later);
        assert!(freshness.is_current());
        freshness.fall_behind(pods);
        assert!(freshness.has_synced() && !freshness.is_current());
    }
}
