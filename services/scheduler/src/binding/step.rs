//! One step of the state machine, and the moves that every kind of event may make.

use plimsoll_engine::model::Key;
use plimsoll_engine::{Engine, Eviction, Victim};
use plimsoll_load::Time;

use super::pending::{Pending, PendingPods, Phase, Progress};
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
        self.effects.extend(self.pods.by_key.get(key).and_then(due));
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
        let Some(pending) = self.pods.by_key.get_mut(key) else { return };
        self.engine.bind_failed(pending.observed.pod.clone(), self.now);
        if let Phase::Assumed(attempt, _) = std::mem::replace(&mut pending.phase, Phase::Queued) {
            self.notify(Notice::BindFailed { record: attempt.record, message: message.clone() });
        }
        self.report(key, Report::error(message));
    }

    /// Gives up a placement that was decided for another pod than this has become, once no write is under way.
    pub(super) fn release_if_changed(&mut self, key: &Key) {
        if let Some(pending) = self.pods.by_key.get(key).filter(|pending| pending.is_unsent())
            && let Phase::Assumed(attempt, _) = &pending.phase
            && attempt.pod.differs_from(&pending.observed.pod)
        {
            self.release(key, "the pod changed before it was bound".into());
        }
    }

    /// A pod that is seen unbound at a later version than a bind was for is safe from that bind.
    pub(super) fn resolve_doubt(&mut self, key: &Key) {
        let Some(Pending { observed, phase: Phase::Assumed(attempt, progress), report, .. }) =
            self.pods.by_key.get_mut(key)
        else {
            return;
        };
        let Progress::Unsure { version, conflicts, message } = progress else { return };
        if *version == observed.version {
            return;
        }
        let is_as_decided = attempt.pod == observed.pod && observed.report != *report;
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
