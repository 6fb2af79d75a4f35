//! Evicts a nominee's victims: once the plan is on the pod, and never twice.

use std::collections::VecDeque;
use std::sync::Arc;

use plimsoll_engine::model::{Key, Pod};
use plimsoll_engine::{Eviction, Nomination, Refusal, Victim};

use super::pending::Cohort;
use super::step::Step;
use super::{ApiCall, Effect, EvictionError, Notice, Removal};

impl<R: Clone> Step<'_, R> {
    /// Takes on a new plan. Victims of the last one that it has no need of are let off.
    pub(super) fn replan(&mut self, key: &Key, plan: Option<Nomination>, stranded: Vec<Victim>, record: &R) {
        let is_awaited =
            |victim: &Victim| plan.as_ref().is_some_and(|plan| plan.awaited.contains(&victim.pod.key));
        self.spare(key, |victim| !victim.is_stranded && !is_awaited(victim));
        if let Some(pending) = self.pods.by_key.get_mut(key) {
            let victims = plan.into_iter().flat_map(|plan| plan.victims).chain(stranded);
            let standing = pending.victims.len();
            pending.victims.extend(victims.map(|victim| (victim, record.clone())));
            pending.evictions.may_overlap &= pending.victims.len() == standing;
        }
    }

    pub(super) fn evict_next(&mut self, key: &Key) {
        let Some(pending) = self.pods.by_key.get_mut(key) else { return };
        let Some((victim, record)) = pending.victims.pop_front() else { return };
        let gang = self.engine.gang_of(&victim.pod.key);
        let is_companion =
            |(other, _): &(Victim, R)| gang.is_some() && self.engine.gang_of(&other.pod.key) == gang;
        let (companions, others) = pending.victims.drain(..).partition(is_companion);
        pending.victims = others;
        pending.evictions.under_way += 1;
        pending.evictions.may_overlap &= victim.budget.is_none();
        let preemptor = pending.observed.pod.clone();
        self.evict(preemptor, (victim, record), companions);
        self.list(key);
    }

    fn evict(
        &mut self,
        preemptor: Arc<Pod>,
        (victim, record): (Victim, R),
        companions: VecDeque<(Victim, R)>,
    ) {
        if !companions.is_empty() {
            self.pods.companions.insert(victim.pod.key.clone(), companions);
        }
        self.notify(Notice::Evicting { preemptor: preemptor.clone(), victim: victim.clone() });
        self.effects.push(Effect::Call(ApiCall::Evict { preemptor, victim, record }));
    }

    /// Evicts the next of a victim's companions, or lets them off if it has stayed. Returns whether one is being evicted.
    fn follow_victim(&mut self, preemptor: &Arc<Pod>, victim: &Key, has_gone: bool) -> bool {
        let mut companions = self.pods.companions.remove(victim).unwrap_or_default();
        if let Some(next) = companions.pop_front_if(|_| has_gone) {
            self.evict(preemptor.clone(), next, companions);
            return true;
        }
        for (companion, _) in companions {
            self.engine.eviction_ended(&preemptor.key, &companion, Eviction::Cancelled, self.now);
        }
        false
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
        let has_gone = matches!(result, Ok(_) | Err(EvictionError::Gone));
        let goes_on = self.follow_victim(&preemptor, &victim.pod.key, has_gone);
        if let Some(pending) =
            self.pods.by_key.get_mut(key).filter(|pending| pending.observed.pod.uid == preemptor.uid)
        {
            let evictions = &mut pending.evictions;
            evictions.under_way = evictions.under_way.saturating_sub((!goes_on).into());
            evictions.may_overlap |= result.is_ok() && evictions.under_way == 0;
            if !has_gone {
                // Room for the other members is of no use without this one's.
                let members = match &pending.cohort {
                    Some(Cohort::Preparing(members) | Cohort::Prepared(members)) => members.clone(),
                    _ => [key.clone()].into(),
                };
                members.iter().for_each(|member| self.spare(member, |_| true));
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
