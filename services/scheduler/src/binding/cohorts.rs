//! Keeps the members of a gang in step. Binds are not atomic, so all that can fail beforehand is done for all first.

use std::sync::Arc;

use plimsoll_engine::Outcome;
use plimsoll_engine::model::Key;
use rustc_hash::FxHashSet;

use super::Decided;
use super::pending::Cohort;
use super::step::Step;

impl<R: Clone> Step<'_, R> {
    pub(super) fn follow_together(&mut self, mut members: Vec<Decided<R>>) {
        // A victim that was chosen for one member may now be awaited by another, and must still go.
        let mut plans: Vec<_> = members
            .iter_mut()
            .filter_map(|member| match &mut member.outcome {
                Outcome::Wait(wait) => Some((&member.pod.key, wait.nomination.as_mut()?)),
                Outcome::Place(_) => None,
            })
            .collect();
        let awaited: FxHashSet<Key> =
            plans.iter().flat_map(|(_, plan)| plan.awaited.iter().cloned()).collect();
        for (key, plan) in &mut plans {
            let own = self.pods.by_key.get(key).into_iter().flat_map(|pending| &pending.victims);
            plan.awaited
                .extend(own.map(|(victim, _)| &victim.pod.key).filter(|it| awaited.contains(it)).cloned());
        }
        let keys: Arc<[Key]> = members.iter().map(|member| member.pod.key.clone()).collect();
        for member in members {
            self.follow(member);
        }
        for key in &*keys {
            self.pods
                .by_key
                .entry(key.clone())
                .and_modify(|it| it.cohort = Some(Cohort::Preparing(keys.clone())));
        }
        keys.first().into_iter().for_each(|first| self.list(first));
    }
}
