//! Evicts a nominee's victims: one at a time, once the plan is on the pod, and never twice.

use std::sync::Arc;

use plimsoll_engine::model::{Key, Pod};
use plimsoll_engine::{Eviction, Nomination, Refusal, Victim};

use super::step::Step;
use super::{ApiCall, Effect, EvictionError, Notice, Removal};

impl<R: Clone> Step<'_, R> {
    /// Takes on a new plan. Victims of the last one that it has no need of are let off.
    pub(super) fn replan(&mut self, key: &Key, plan: Option<Nomination>, record: &R) {
        self.spare(key, |victim| plan.as_ref().is_none_or(|plan| !plan.awaited.contains(&victim.pod.key)));
        if let Some((pending, plan)) = self.pods.by_key.get_mut(key).zip(plan) {
            pending.victims.extend(plan.victims.into_iter().map(|victim| (victim, record.clone())));
        }
    }

    pub(super) fn evict_next(&mut self, key: &Key) {
        let Some(pending) = self.pods.by_key.get_mut(key) else { return };
        let Some((victim, record)) = pending.victims.pop_front() else { return };
        pending.is_evicting = true;
        self.effects.push(Effect::Call(ApiCall::Evict {
            preemptor: pending.observed.pod.clone(),
            victim,
            record,
        }));
    }

    pub(super) fn take_eviction(
        &mut self,
        preemptor: Arc<Pod>,
        victim: Victim,
        result: Result<Removal, EvictionError>,
    ) {
        let key = &preemptor.key;
        match &result {
            Err(EvictionError::Denied(words)) => {
                self.engine.eviction_refused(&victim, &Refusal::Denied(words.into()), self.now)
            }
            Err(EvictionError::Failed(words)) => {
                self.engine.eviction_refused(&victim, &Refusal::Failed(words.into()), self.now)
            }
            _ => self.engine.eviction_ended(key, &victim, ending(&result), self.now),
        }
        if let Some(pending) =
            self.pods.by_key.get_mut(key).filter(|pending| pending.observed.pod.uid == preemptor.uid)
        {
            pending.is_evicting = false;
            if !matches!(result, Ok(_) | Err(EvictionError::Gone)) {
                self.spare(key, |_| true);
            }
            self.list(key);
        }
        self.notify(Notice::Evicted { preemptor, victim, result });
    }
}

/// What an answer means to the engine.
pub(crate) fn ending(result: &Result<Removal, EvictionError>) -> Eviction {
    match result {
        Ok(_) => Eviction::Accepted,
        Err(EvictionError::NotLeader) => Eviction::Cancelled,
        Err(EvictionError::Gone | EvictionError::Unanswered(_)) => Eviction::Unknown,
        Err(EvictionError::Budget(_)) => Eviction::Refused { by_budget: true },
        Err(EvictionError::Denied(_) | EvictionError::Failed(_)) => Eviction::Refused { by_budget: false },
    }
}
