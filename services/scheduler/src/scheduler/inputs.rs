//! Takes in what the watches report.

use plimsoll_engine::model::{Key, Placement};
use plimsoll_engine::{StorageUpdate, Update};
use plimsoll_runtime::Check;
use prost::Message;

use super::Scheduler;
use crate::binding::Event;
use crate::recorders::record;
use crate::watches::{Freshness, Input};

impl Scheduler {
    pub(super) fn take_inputs(&mut self, inputs: &mut Vec<Input>, freshness: &mut Freshness) {
        let mut has_storage_changed = false;
        for input in inputs.drain(..) {
            match input {
                Input::Update(Update::Placed(placement)) => {
                    self.gated.remove(&placement.pod.key);
                    if self.foreign.remove(&placement.pod.key) {
                        self.see_foreign_bound(&placement, freshness.has_synced());
                    } else {
                        if self.binder.follows(&placement.pod.key) {
                            self.rule_watch.disturbed();
                        }
                        self.step(Event::Placed(placement));
                    }
                }
                Input::Update(Update::PodGone(key)) => self.remove(key),
                Input::Update(update) => {
                    has_storage_changed |= matches!(
                        update,
                        Update::Storage(StorageUpdate::Claim(..) | StorageUpdate::Volume(..))
                    );
                    self.engine.apply(update);
                }
                Input::Pending(observed) => {
                    self.gated.remove(&observed.pod.key);
                    if self.foreign.remove(&observed.pod.key) {
                        self.rule_watch.left(&observed.pod.key);
                    }
                    self.step(Event::Pending(*observed));
                }
                Input::Foreign(key, scheduler, update) => {
                    if self.binder.follows(&key) || self.gated.contains(&key) {
                        self.remove(key.clone());
                    }
                    let is_untried = matches!(update, Update::Rival(_)) && freshness.has_synced();
                    if is_untried && self.rules.profiles().any(|profile| profile.name == scheduler) {
                        self.rule_watch.arrived(&key);
                    } else {
                        self.rule_watch.left(&key);
                    }
                    self.engine.apply(update);
                    self.foreign.insert(key);
                }
                Input::Gated(key) => {
                    self.remove(key.clone());
                    self.gated.insert(key);
                }
                Input::Behind(source) => freshness.fall_behind(source),
                Input::Synced(source, as_of) => freshness.sync(&source, as_of),
            }
        }
        if has_storage_changed {
            self.step(Event::StorageChanged);
        }
    }

    fn remove(&mut self, pod: Key) {
        self.gated.remove(&pod);
        if self.foreign.remove(&pod) {
            self.rule_watch.left(&pod);
        } else {
            self.rule_watch.disturbed();
        }
        self.step(Event::Gone(pod));
    }

    pub(super) fn report_rules(&self, check: &Check) {
        let found = self.rule_watch.unknown_rules().into_iter().map(|rule| rule.to_string());
        let compared = self.rule_watch.compared();
        check.list(
            "kube-scheduler follows rules that Plimsoll has not been given",
            found,
            format_args!("no unknown rule shows in the last {compared} of kube-scheduler's placements"),
        );
    }

    /// Another scheduler has placed a pod that was seen waiting for it.
    fn see_foreign_bound(&mut self, placement: &Placement, is_synced: bool) {
        let now = self.clock.now();
        if is_synced
            && let Some(shadow) = &mut self.shadow
            && let Some(review) = self.engine.review(placement, now)
        {
            shadow.count(&placement.pod.key, &review);
            let mut proposal = record::propose(&placement.pod, &review.decision, now);
            proposal.actual_node = placement.node.to_string();
            if self.leader.holds() {
                self.recorders.decisions.record(
                    &proposal,
                    &record::ranking(&review.decision).encode_to_vec(),
                    None,
                );
            }
        }
        self.rule_watch.bound(&mut self.engine, placement);
        self.step(Event::Placed(placement.clone()));
        // Ours count from the moment of decision, so it is always the other's pod that shows a collision.
        if self.leader.holds() && self.engine.is_overcommitted(placement) {
            tracing::warn!(pod = %placement.pod.key, node = %placement.node, "another scheduler has taken room that is not there");
            self.recorders.metrics.collisions.inc();
        }
    }
}
