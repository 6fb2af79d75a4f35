//! Brings a node that is over a threshold back under it, whatever that gains, or else moves nothing.

use plimsoll_load::estimate::Usage;

use super::candidates::{Candidate, Candidates};
use super::trial::{Source, Trial};
use super::{Obstacle, Purpose};
use crate::cache::{Cache, NodeId, Overload, Txn};
use crate::planners::Scheduling;

impl Trial<'_> {
    /// Adds moves that cure the node, or none. The least harm goes first, however many pods that takes.
    pub(super) fn cure(&mut self, txn: &mut Txn, node: NodeId, overload: &Overload) -> Result<(), Obstacle> {
        let Scheduling { now, .. } = self.scheduling;
        let Candidates { leaving, by_harm } = Candidates::on(txn, node, now);
        let to_shed = overload.to_shed.above(leaving.iter().map(|(_, usage)| *usage).sum());
        let source = Source { node, purpose: Purpose::Relief, cause: overload.cause, expected_at: None };
        self.with_least_harm(&by_harm, |trial, candidates| trial.shed(txn, source, to_shed, candidates))
    }

    fn shed(
        &mut self,
        txn: &mut Txn,
        source: Source,
        mut to_shed: Usage,
        mut candidates: Vec<Candidate>,
    ) -> Result<(), Obstacle> {
        let (mut txn, mut moves, mut obstacle) = (txn.begin(), Vec::new(), Obstacle::NothingToMove);
        let admits = |cache: &Cache, node, usage| {
            cache.load.columns.stays_within_limits(usage, node).then_some(()).ok_or(Obstacle::NoDestination)
        };
        while to_shed != Usage::default() {
            let candidate = take_next(&mut candidates, to_shed).ok_or(obstacle)?;
            match self.try_move(&mut txn, source, &candidate, admits) {
                Ok((moved, ())) => {
                    moves.push(moved);
                    to_shed = to_shed.above(candidate.1);
                }
                Err(later) => obstacle = obstacle.or(later),
            }
        }
        txn.commit();
        self.moves.extend(moves);
        Ok(())
    }
}

/// The smallest pod that sheds enough alone, or else the one that sheds most. `None` if all together do not.
fn take_next(candidates: &mut Vec<Candidate>, to_shed: Usage) -> Option<Candidate> {
    let all: Usage = candidates.iter().map(|(_, usage)| *usage).sum();
    if to_shed.above(all) != Usage::default() {
        return None;
    }
    let share = |usage: Usage| usage.of(to_shed).cpu + usage.of(to_shed).memory;
    let cost = |(pod, usage): &Candidate| {
        if to_shed.above(*usage) == Usage::default() {
            (false, pod.priority, share(*usage))
        } else {
            (true, 0, -share(usage.min(to_shed)))
        }
    };
    let costs = candidates.iter().map(cost).enumerate();
    let (index, _) = costs.min_by(|(_, a), (_, b)| (a.0, a.1).cmp(&(b.0, b.1)).then(a.2.total_cmp(&b.2)))?;
    Some(candidates.remove(index))
}
