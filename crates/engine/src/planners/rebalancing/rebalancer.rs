//! Follows the nodes that are strained, and says when each is due for a plan.

use std::collections::BTreeMap;

use plimsoll_load::outlook::Excess;
use plimsoll_load::{Policy, Time};

use super::trial::Trial;
use super::{Move, Obstacle, moves};
use crate::cache::{Cache, NodeId, Overload, Risk, Txn};
use crate::model::Name;
use crate::planners::Scheduling;

/// How many nodes get a plan in one round, so that a cluster which is hot all over holds up no pod.
const NODES_PER_ROUND: usize = 3;

#[derive(Debug, Default)]
pub(crate) struct Rebalancer {
    strained: BTreeMap<Name, Strained>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Strained {
    /// It counts as strained from the sample of this time.
    since: Time,
    planned_at: Time,
    /// A dry run has told its moves, and does not tell them again before this.
    quiet_until: Time,
    stuck: Option<(Excess, Obstacle)>,
}

#[derive(Clone, Copy)]
enum Strain {
    OverThreshold(Overload),
    AtRisk(Risk),
}

impl Strain {
    fn of(cache: &Cache, policy: &Policy, node: NodeId, now: Time) -> Option<Self> {
        let over = cache.load.overload(cache.view(), policy, node, now).map(Self::OverThreshold);
        over.or_else(|| cache.load.risk(node, cache.nodes.name(node), policy, now).map(Self::AtRisk))
    }

    fn sampled_at(self) -> Time {
        let (Self::OverThreshold(Overload { sampled_at, .. }) | Self::AtRisk(Risk { sampled_at, .. })) = self;
        sampled_at
    }

    /// The figure that is too high now. `None` if it is only forecast.
    fn present(self) -> Option<Excess> {
        match self {
            Self::OverThreshold(Overload { cause, .. })
            | Self::AtRisk(Risk { cause, expected_at: None, .. }) => Some(cause),
            Self::AtRisk(_) => None,
        }
    }
}

struct Due {
    node: NodeId,
    strain: Strain,
    planned_at: Time,
}

impl Rebalancer {
    /// The moves to make now. `txn` is left counting them, with their pods still where they are.
    pub(crate) fn plan(&mut self, txn: &mut Txn, scheduling: Scheduling) -> Vec<Move> {
        let Scheduling { policy, now, .. } = scheduling;
        if !policy.rebalancing.enabled {
            self.strained.clear();
            return Vec::new();
        }
        txn.refresh_load(policy, now);
        let due = self.survey(txn, policy, now);
        let (mut trial, mut moved) = (Trial::new(scheduling), txn.begin());
        for Due { node, strain, .. } in due.into_iter().take(NODES_PER_ROUND) {
            let result = match &strain {
                Strain::OverThreshold(overload) => trial.cure(&mut moved, node, overload),
                Strain::AtRisk(risk) => trial.ease(&mut moved, node, risk),
            };
            if let Some(state) = self.strained.get_mut(moved.nodes.name(node)) {
                state.planned_at = now;
                state.stuck = strain.present().zip(result.err());
                if result.is_ok() && policy.rebalancing.dry_run {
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

    /// Notes which nodes are strained. Returns those that have been for long enough, the most urgent first.
    fn survey(&mut self, cache: &Cache, policy: &Policy, now: Time) -> Vec<Due> {
        let (before, mut due) = (std::mem::take(&mut self.strained), Vec::new());
        for node in cache.nodes.all.difference(&cache.nodes.leaving()).iter() {
            let Some(strain) = Strain::of(cache, policy, node, now) else { continue };
            let name = cache.nodes.name(node);
            let new = Strained { since: strain.sampled_at(), ..Strained::default() };
            let mut state = before.get(name).copied().unwrap_or(new);
            let moves = cache.moves.iter().filter(|moved| moved.from == *name);
            state.since = moves.map(|moved| moved.shows_until).fold(state.since, Time::max);
            state.stuck = state.stuck.filter(|_| strain.present().is_some());
            // A forecast changes slowly, so one plan for each `average` is enough.
            let is_quiet = (policy.rebalancing.dry_run && now < state.quiet_until)
                || (strain.present().is_none() && now < state.planned_at + policy.windows.average);
            if strain.sampled_at() >= state.since + policy.rebalancing.after && !is_quiet {
                due.push(Due { node, strain, planned_at: state.planned_at });
            }
            self.strained.insert(name.clone(), state);
        }
        let heat = |due: &Due| due.strain.present().map_or(0.0, |cause| cause.value);
        due.sort_by(|a, b| a.planned_at.cmp(&b.planned_at).then(heat(b).total_cmp(&heat(a))));
        due
    }

    pub(crate) fn stuck(&self) -> impl Iterator<Item = (&Name, Excess, Obstacle)> {
        self.strained.iter().filter_map(|(node, state)| state.stuck.map(|(cause, why)| (node, cause, why)))
    }
}
