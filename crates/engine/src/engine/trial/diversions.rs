//! The cluster as Plimsoll would have made it, kept as the pods that would be elsewhere.

use std::collections::VecDeque;
use std::sync::Arc;

use plimsoll_load::trial::Diversion;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::cache::{Cache, NodeId, Txn};
use crate::engine::foreign_gangs::ForeignGangs;
use crate::model::{Key, Life, Placement, Pod};
use crate::planners::Scheduling;

/// Beyond so many, the oldest count as being where they are.
const MOST: usize = 5000;
/// How many of the latest are in their other places while the next choice is made.
const IN_VIEW: usize = 128;

/// The oldest first.
#[derive(Debug, Default)]
pub(super) struct Diversions(VecDeque<(Key, Arc<Diversion>)>);

impl Diversions {
    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = &(Key, Arc<Diversion>)> {
        self.0.iter()
    }

    /// Chooses for each pod in turn, after the earlier choices. `txn` has none of the pods. Returns how many gave way.
    pub(super) fn choose(
        &mut self,
        txn: &mut Txn,
        scheduling: &mut Scheduling,
        gangs: &mut ForeignGangs,
        batch: &[Placement],
    ) -> u64 {
        for (key, diversion) in self.iter().rev().take(IN_VIEW) {
            if let Some(((pod, _), node)) =
                running(txn, key, diversion).zip(txn.nodes.existing(&diversion.node))
            {
                txn.assume(newcomer(pod), node);
            }
        }
        for Placement { pod, node } in batch {
            let (pod, Some(theirs)) = (newcomer(pod), txn.nodes.existing(node)) else { continue };
            let candidates = gangs.decide(txn, scheduling, &pod).candidates;
            // A pod that would have waited, or could as well have gone where it did, stays.
            let is_better = |best: &&_| !candidates.iter().any(|it| it.node == *node && it.ties_with(best));
            let ours = candidates.first().filter(is_better).and_then(|best| txn.nodes.existing(&best.node));
            let before = txn.load.in_use(node, scheduling.policy, scheduling.now);
            let mut place = theirs;
            if let Some((ours, before)) = ours.zip(before) {
                self.0.push_back((
                    pod.key.clone(),
                    Diversion::new(&pod.uid, txn.nodes.name(ours), before).into(),
                ));
                place = ours;
            }
            txn.assume(pod, place);
        }
        self.shorten()
    }

    pub(super) fn forget(&mut self, uids: &FxHashSet<String>) {
        self.0.retain(|(_, diversion)| !uids.contains(&diversion.uid));
    }

    /// Puts earlier ones before ours. Returns how many gave way.
    pub(super) fn inherit(&mut self, cache: &Cache, earlier: &[Arc<Diversion>]) -> u64 {
        let mut turns: FxHashMap<_, _> =
            earlier.iter().enumerate().map(|(turn, it)| (it.uid.as_str(), turn)).collect();
        for (_, own) in &self.0 {
            turns.remove(own.uid.as_str());
        }
        if turns.is_empty() {
            return 0;
        }
        let pods = cache.nodes.all.iter().flat_map(|node| cache.pods.on(node));
        let mut found: Vec<_> =
            pods.filter_map(|pod| Some((*turns.get(pod.uid.as_str())?, &pod.key))).collect();
        found.sort_unstable_by_key(|(turn, _)| *turn);
        found
            .into_iter()
            .rev()
            .for_each(|(turn, key)| self.0.push_front((key.clone(), earlier[turn].clone())));
        self.shorten()
    }

    fn shorten(&mut self) -> u64 {
        self.0.drain(..self.0.len().saturating_sub(MOST)).count() as u64
    }
}

/// The pod and its node, unless it is gone or another has its name.
pub(super) fn running<'a>(
    cache: &'a Cache,
    key: &Key,
    diversion: &Diversion,
) -> Option<(&'a Arc<Pod>, NodeId)> {
    cache.pods.get(key).filter(|(pod, _)| pod.uid == diversion.uid)
}

/// The pod as one whose use no node's figures show, and for which no search for victims is made.
fn newcomer(pod: &Pod) -> Arc<Pod> {
    let life = Life { bound_at: None, started_at: None, ..pod.life };
    Pod { life, never_preempts: true, ..pod.clone() }.into()
}
