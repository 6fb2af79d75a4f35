//! What the watch, the engine, the Lease and the clock do to a pending pod.

use std::sync::Arc;

use plimsoll_engine::model::{Key, Placement};
use plimsoll_engine::{Outcome, Update};
use plimsoll_kube::config::GoDuration;

use super::pending::{Pending, Phase, Progress};
use super::step::Step;
use super::{Attempt, Decided, Notice, ObservedPod, Report};

impl<R: Clone> Step<'_, R> {
    pub(super) fn observe(&mut self, mut observed: ObservedPod) {
        let key = observed.pod.key.clone();
        let Some(pending) =
            self.pods.by_key.get_mut(&key).filter(|old| old.observed.pod.uid == observed.pod.uid)
        else {
            self.forget(&key, None);
            let pod = observed.pod.clone();
            self.engine.apply(Update::Pending(pod.clone()));
            self.pods.by_key.insert(key.clone(), Pending::new(observed));
            self.adopt_nomination(&key);
            return self.notify(Notice::Queued(pod));
        };
        Arc::make_mut(&mut observed.pod).life.waiting_since = pending.observed.pod.life.waiting_since;
        let old = std::mem::replace(&mut pending.observed, observed);
        if matches!(pending.phase, Phase::Queued) {
            self.engine.apply(Update::Pending(pending.observed.pod.clone()));
            // Our own writes change the report.
            if old.version != pending.observed.version && old.report == pending.observed.report {
                self.engine.reconsult(&key);
            }
            self.adopt_nomination(&key);
        } else {
            self.release_if_changed(&key);
            self.resolve_doubt(&key);
        }
        self.list(&key);
    }

    /// Until we have judged a pod ourselves, what an earlier leader, or anyone else, wrote on it stands.
    fn adopt_nomination(&mut self, key: &Key) {
        let Some(Pending { observed, report: None, .. }) = self.pods.by_key.get(key) else { return };
        self.engine.apply(match observed.nominated.clone() {
            Some(node) => {
                Update::Nominated(Placement { pod: observed.pod.clone(), node }, observed.victims.clone())
            }
            None => Update::Unnominated(key.clone()),
        });
    }

    pub(super) fn observe_placed(&mut self, placement: Placement) {
        self.forget(&placement.pod.key, Some(&placement));
        self.engine.apply(Update::Placed(placement));
    }

    pub(super) fn observe_gone(&mut self, key: Key) {
        self.forget(&key, None);
        self.engine.apply(Update::PodGone(key));
    }

    /// Stops following a pod, which now has this placement or is no longer ours.
    fn forget(&mut self, key: &Key, placement: Option<&Placement>) {
        self.leave_cohort(key, "it no longer waits");
        self.spare(key, |_| true);
        self.pods.awaiting_claims.remove(key);
        let Some(pending) = self.pods.by_key.remove(key) else { return };
        if let Phase::Assumed(attempt, Progress::Unsure { .. }) = pending.phase
            && placement
                .is_some_and(|placed| placed.pod.uid == attempt.pod.uid && placed.node == attempt.node)
        {
            self.notify(Notice::Bound(attempt));
        }
        self.notify(Notice::Forgotten(key.clone()));
    }

    pub(super) fn follow(&mut self, Decided { pod, outcome, record }: Decided<R>) {
        let key = pod.key.clone();
        let Some(pending) = self.pods.by_key.get_mut(&key) else { return };
        (pending.cohort, pending.is_outdated) = (None, false);
        match outcome {
            Outcome::Place(place) => {
                let progress = if place.devices.is_empty() {
                    Progress::with_volumes(place.claims)
                } else {
                    Progress::Reserving { devices: place.devices, volumes: place.claims, tries: 0 }
                };
                pending.releases.clear();
                pending.phase = Phase::Assumed(Attempt { pod, node: place.node, record }, progress);
                self.spare(&key, |_| true);
                self.list(&key);
            }
            Outcome::Wait(wait) if wait.is_error => {
                self.spare(&key, |_| true);
                self.notify(Notice::Undecided(record));
                self.report(&key, Report::error(wait.message));
            }
            Outcome::Wait(wait) => {
                if !wait.releases.is_empty() {
                    pending.releases = wait.releases;
                }
                let report = if wait.awaits_gang {
                    Report::awaiting_gang(wait.message)
                } else {
                    Report::unschedulable(wait.message, wait.nomination.as_ref())
                };
                let victims = wait.nomination.as_ref().map_or(0, |plan| plan.victims.len());
                self.replan(&key, wait.nomination, wait.stranded, &record);
                self.notify(Notice::Unschedulable { record, victims });
                self.report(&key, report);
            }
        }
    }

    /// Moves on the pods whose volumes are ready, or never will be.
    pub(super) fn check_claims(&mut self) {
        for key in std::mem::take(&mut self.pods.awaiting_claims) {
            let Some(Pending { phase: Phase::Assumed(attempt, progress), .. }) =
                self.pods.by_key.get_mut(&key)
            else {
                continue;
            };
            let Progress::AwaitingClaims { since } = progress else { continue };
            // The clock may have been set back.
            *since = self.now.min(*since);
            let (waited, timeout) = (self.now.since(*since), self.engine.bind_timeout(&attempt.pod));
            let result = match self.engine.claims_are_bound(&key) {
                Ok(false) if waited < timeout => {
                    self.pods.awaiting_claims.insert(key);
                    continue;
                }
                Ok(false) => Err(format!("they were not ready in {}", GoDuration::from(timeout))),
                result => result,
            };
            let (record, are_bound) = (attempt.record.clone(), result.is_ok());
            match result {
                Ok(_) => *progress = Progress::Binding { conflicts: 0 },
                Err(cause) => self.release(&key, format!("binding volumes failed: {cause}")),
            }
            self.notify(Notice::ClaimsEnded { record, are_bound, waited });
            self.list(&key);
        }
    }

    /// Takes back the plans and placements that have not been sent: the next leader does not know of them. Those that
    /// have been sent are not sent again. Every pod that waits is then judged anew.
    pub(super) fn release_unsent(&mut self) {
        for key in self.pods.by_key.keys().cloned().collect::<Vec<_>>() {
            self.spare(&key, |_| true);
            match self.pods.by_key.get_mut(&key) {
                Some(Pending { phase: Phase::Queued, report, .. }) => *report = None,
                Some(pending) => {
                    pending.is_outdated = true;
                    self.release_if_changed(&key);
                }
                None => {}
            }
        }
        // The next leader may be about to bind with them, and otherwise finds them left over.
        self.pods
            .by_key
            .values_mut()
            .filter(|it| matches!(it.phase, Phase::Queued))
            .for_each(|it| it.releases.clear());
        self.engine.leader_changed();
        self.list_all();
    }

    pub(super) fn tick(&mut self) {
        self.check_claims();
        if self.pods.by_key.capacity() > 1024 + 8 * self.pods.by_key.len() {
            self.pods.by_key.shrink_to_fit();
        }
        for key in std::mem::take(&mut self.pods.awaiting_tick) {
            self.list(&key);
        }
    }
}
