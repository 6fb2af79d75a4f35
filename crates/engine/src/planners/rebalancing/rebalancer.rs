//! Follows the nodes that are over a threshold, and says when each is due for a plan.

use std::collections::BTreeMap;

use plimsoll_load::outlook::Excess;
use plimsoll_load::{Policy, Time};

use super::trial::{Scheduling, Trial};
use super::{Move, Obstacle, moves};
use crate::cache::{Cache, NodeId, Overload, Txn};
use crate::model::Name;

/// How many nodes get a plan in one round, so that a cluster which is hot all over holds up no pod.
const NODES_PER_ROUND: usize = 3;

#[derive(Debug, Default)]
pub(crate) struct Rebalancer {
    overloaded: BTreeMap<Name, Overloaded>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Overloaded {
    /// It counts as over its threshold from the sample of this time.
    since: Time,
    planned_at: Time,
    /// A dry run has told its moves, and does not tell them again before this.
    quiet_until: Time,
    stuck: Option<(Excess, Obstacle)>,
}

struct Due {
    node: NodeId,
    overload: Overload,
    planned_at: Time,
}

impl Rebalancer {
    /// The moves to make now. `txn` is left counting them, with their pods still where they are.
    pub(crate) fn plan(&mut self, txn: &mut Txn, scheduling: Scheduling) -> Vec<Move> {
        let Scheduling { policy, now, .. } = scheduling;
        let due = self.survey(txn, policy, now);
        let (mut trial, mut moved) = (Trial::new(scheduling), txn.begin());
        for Due { node, overload, .. } in due.into_iter().take(NODES_PER_ROUND) {
            let stuck = trial.relieve(&mut moved, node, &overload).err();
            if let Some(state) = self.overloaded.get_mut(moved.nodes.name(node)) {
                state.planned_at = now;
                state.stuck = stuck.map(|obstacle| (overload.cause, obstacle));
                if stuck.is_none() && policy.rebalancing.dry_run {
                    state.quiet_until = now + policy.rebalancing.period;
                }
            }
        }
        drop(moved);
        for Move { victim, .. } in &trial.moves {
            moves::enter(txn, victim, policy, now);
        }
        trial.moves
    }

    /// Notes which nodes are overloaded. Returns those that have been for long enough, the most urgent first.
    fn survey(&mut self, cache: &Cache, policy: &Policy, now: Time) -> Vec<Due> {
        let (before, mut due) = (std::mem::take(&mut self.overloaded), Vec::new());
        if !policy.rebalancing.enabled {
            return due;
        }
        for node in cache.nodes.all.iter() {
            let Some(overload) = cache.load.overload(cache.view(), policy, node, now) else { continue };
            let name = cache.nodes.name(node);
            let new = Overloaded { since: overload.sampled_at, ..Overloaded::default() };
            let mut state = before.get(name).copied().unwrap_or(new);
            let moves = cache.moves.iter().filter(|moved| moved.from == *name);
            state.since = moves.map(|moved| moved.shows_until).fold(state.since, Time::max);
            let is_quiet = policy.rebalancing.dry_run && now < state.quiet_until;
            if overload.sampled_at >= state.since + policy.rebalancing.after && !is_quiet {
                due.push(Due { node, overload, planned_at: state.planned_at });
            }
            self.overloaded.insert(name.clone(), state);
        }
        let hottest_first = |a: &Due, b: &Due| b.overload.cause.value.total_cmp(&a.overload.cause.value);
        due.sort_by(|a, b| a.planned_at.cmp(&b.planned_at).then(hottest_first(a, b)));
        due
    }

    pub(crate) fn stuck(&self) -> impl Iterator<Item = (&Name, Excess, Obstacle)> {
        self.overloaded.iter().filter_map(|(node, state)| state.stuck.map(|(cause, why)| (node, cause, why)))
    }
}
