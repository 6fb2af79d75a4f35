//! One step of the state machine, and the moves that every kind of event may make.

use plimsoll_engine::model::Key;
use plimsoll_engine::{Engine, Eviction, Victim};
use plimsoll_load::Time;

use super::pending::{Cohort, Pending, PendingPods, Phase, Progress};
use super::{Effect, Notice, Report};

pub(super) struct Step<'a, R> {
    pub(super) pods: &'a mut PendingPods<R>,
    pub(super) engine: &'a mut Engine,
    pub(super) now: Time,
    pub(super) effects: Vec<Effect<R>>,
}

impl<R> Step<'_, R> {
    pub(super) fn notify(&mut self, notice: Notice<R>) {
        self.effects.push(Effect::Notice(notice));
    }

    /// Puts a pod in line, if a call is due for it.
    pub(super) fn list(&mut self, key: &Key) {
        let Some(pending) = self.pods.by_key.get(key) else { return };
        let is_prepared = |member: &Key| self.pods.by_key.get(member).is_none_or(Pending::is_prepared);
        match &pending.cohort {
            // Members are prepared roughly in order, so the last is the likeliest not to be.
            Some(Cohort::Preparing(members)) if members.iter().rev().all(is_prepared) => {
                let members = members.clone();
                for member in &*members {
                    let Some(pending) = self.pods.by_key.get_mut(member) else { continue };
                    pending.cohort = Some(Cohort::Prepared(members.clone()));
                    self.effects.extend(due(pending));
                }
            }
            _ => self.effects.extend(due(pending)),
        }
    }

    /// Takes a pod out of its cohort. If that was still preparing, the others give up their nodes or their victims.
    pub(super) fn leave_cohort(&mut self, key: &Key, why: &str) {
        let cohort = self.pods.by_key.get_mut(key).and_then(|pending| pending.cohort.take());
        let Some(Cohort::Preparing(members)) = cohort else { return };
        let message = format!("its gang cannot go on without {}: {why}", key.name);
        let others = || members.iter().filter(|member| *member != key);
        for member in others() {
            let Some(pending) = self.pods.by_key.get_mut(member) else { continue };
            pending.cohort =
                matches!(pending.phase, Phase::Assumed(..)).then(|| Cohort::Broken(message.clone()));
        }
        for member in others() {
            self.spare(member, |_| true);
            self.release_if_changed(member);
        }
    }

    pub(super) fn list_all(&mut self) {
        self.effects.extend(self.pods.by_key.values().filter_map(due));
    }

    /// A pod that fails again for the same reason gets no second write.
    pub(super) fn report(&mut self, key: &Key, report: Report) {
        let Some(pending) = self.pods.by_key.get_mut(key) else { return };
        let notice = Notice::Reported { pod: pending.observed.pod.clone(), message: report.message.clone() };
        pending.report = Some(report);
        self.notify(notice);
        self.list(key);
    }

    /// Gives up a placement that is known not to have happened.
    pub(super) fn release(&mut self, key: &Key, message: String) {
        self.leave_cohort(key, &message);
        let Some(pending) = self.pods.by_key.get_mut(key) else { return };
        self.engine.bind_failed(pending.observed.pod.clone(), self.now);
        if let Phase::Assumed(attempt, _) = std::mem::replace(&mut pending.phase, Phase::Queued) {
            self.notify(Notice::BindFailed { record: attempt.record, message: message.clone() });
        }
        self.report(key, Report::error(message));
    }

    /// Gives up a placement that was decided in an earlier term, for another pod than this has become, or for a gang
    /// that has failed, once no write is under way.
    pub(super) fn release_if_changed(&mut self, key: &Key) {
        let Some(pending) = self.pods.by_key.get(key).filter(|pending| pending.is_unsent()) else { return };
        match (&pending.cohort, &pending.phase) {
            _ if pending.is_outdated => {
                self.release(key, "the scheduler lost its lease before the pod was bound".into())
            }
            (Some(Cohort::Broken(message)), _) => self.release(key, message.clone()),
            (_, Phase::Assumed(attempt, _)) if attempt.pod.differs_from(&pending.observed.pod) => {
                self.release(key, "the pod changed before it was bound".into())
            }
            _ => {}
        }
    }

    /// A pod that is seen unbound at a later version than a bind was for is safe from that bind.
    pub(super) fn resolve_doubt(&mut self, key: &Key) {
        let Some(Pending { observed, phase: Phase::Assumed(attempt, progress), report, is_outdated, .. }) =
            self.pods.by_key.get_mut(key)
        else {
            return;
        };
        let Progress::Unsure { version, conflicts, message } = progress else { return };
        if *version == observed.version {
            return;
        }
        let is_as_decided = !*is_outdated && attempt.pod == observed.pod && observed.report != *report;
        if let Some(conflicts) = conflicts.filter(|_| is_as_decided) {
            *progress = Progress::Binding { conflicts };
        } else {
            let message = message.clone();
            self.release(key, message);
        }
    }

    /// Lets off those of a pod's victims that pass `test`, and have not been asked to go yet.
    pub(super) fn spare(&mut self, key: &Key, test: impl Fn(&Victim) -> bool) {
        let Some(pending) = self.pods.by_key.get_mut(key) else { return };
        pending.victims.retain(|(victim, _)| {
            let is_spared = test(victim);
            if is_spared {
                self.engine.eviction_ended(key, victim, Eviction::Cancelled, self.now);
            }
            !is_spared
        });
    }
}

fn due<R>(pending: &Pending<R>) -> Option<Effect<R>> {
    Some(Effect::Due(pending.due()?, pending.observed.pod.clone()))
}
