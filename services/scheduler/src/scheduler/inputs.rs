//! Takes in what the watches report.

use plimsoll_engine::model::{Key, Placement};
use plimsoll_engine::{StorageUpdate, Update};
use plimsoll_runtime::Check;

use super::Scheduler;
use crate::binding::Event;
use crate::watches::{Freshness, Input};

impl Scheduler {
    pub(super) fn take_inputs(&mut self, inputs: &mut Vec<Input>, freshness: &mut Freshness) {
        let mut has_storage_changed = false;
        for input in inputs.drain(..) {
            match input {
                Input::Own(placement) => self.see_bound(placement, true, freshness.has_synced()),
                Input::Update(Update::Placed(placement)) => {
                    self.see_bound(placement, false, freshness.has_synced())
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

    fn see_bound(&mut self, placement: Placement, is_own: bool, is_synced: bool) {
        let pod = &placement.pod.key;
        self.set_own(pod, is_own);
        self.gated.remove(pod);
        if self.foreign.remove(pod) {
            return self.see_foreign_bound(&placement, is_synced);
        }
        if self.binder.follows(pod) {
            self.rule_watch.disturbed();
        }
        self.step(Event::Placed(placement));
    }

    fn set_own(&mut self, pod: &Key, is_own: bool) {
        if let Some(reviewer) = &mut self.reviewer {
            reviewer.trial.set_own(pod, is_own);
        }
    }

    fn remove(&mut self, pod: Key) {
        self.set_own(&pod, false);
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

    pub(super) fn report_devices(&self, check: &Check) {
        let name = |(device, claims): (_, &[Key])| {
            format!("{device} to {}", claims.iter().map(Key::to_string).collect::<Vec<_>>().join(" and "))
        };
        let mut duplicates: Vec<_> = self.engine.duplicate_devices().map(name).collect();
        duplicates.sort_unstable();
        check.list("two schedulers may have given", duplicates, "no device is in two claims");
    }

    /// Another scheduler has placed a pod that was seen waiting for it.
    fn see_foreign_bound(&mut self, placement: &Placement, is_synced: bool) {
        if let Some(reviewer) = self.reviewer.as_mut().filter(|_| is_synced) {
            reviewer.trial.bound(placement, self.clock.now());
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
