//! The pods of other schedulers: what they take, and in shadow what we would have done with them.

use plimsoll_engine::Update;
use plimsoll_engine::model::{Key, Placement};

use super::Scheduler;
use crate::record;

impl Scheduler {
    pub(super) fn see_foreign(&mut self, key: Key, update: Update) {
        if self.pending.contains_key(&key) {
            self.engine.apply(Update::PodGone(key.clone()));
        }
        self.forget(&key, None);
        self.engine.apply(update);
        self.foreign.insert(key);
    }

    /// Another scheduler has placed a pod that was seen waiting for it.
    pub(super) fn see_foreign_bound(&mut self, placement: &Placement, is_synced: bool) {
        let now = self.writer.clock.now();
        if let Some(shadow) = self.shadow.as_mut().filter(|_| is_synced)
            && let Some(review) = self.engine.review(placement, now)
        {
            shadow.count(&placement.pod.key, &review);
            let mut record = record::propose(&placement.pod, &review.decision, now);
            record.actual_node = placement.node.to_string();
            if self.writer.mandate.holds() {
                self.audience.decisions.record(&record, &[], None);
            }
        }
        self.forget(&placement.pod.key, None);
        self.engine.apply(Update::Placed(placement.clone()));
        // Ours count from the moment of decision, so it is always the other's pod that shows a collision.
        if self.writer.mandate.holds() && self.engine.is_overcommitted(placement) {
            tracing::warn!(pod = %placement.pod.key, node = %placement.node, "another scheduler has taken room that is not there");
            self.audience.metrics.collisions.inc();
        }
    }
}
