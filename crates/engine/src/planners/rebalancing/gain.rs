//! Moves a pod off a node that is overloaded, or will be, if that avoids more overload than it costs.

use std::time::Duration;

use super::candidates::{Candidate, Candidates};
use super::trial::{Source, Trial};
use super::{Move, Obstacle, Purpose};
use crate::cache::{Cache, Exposure, NodeId, Risk, Txn};
use crate::planners::Scheduling;

/// How many pods' replacements are tried out for one move.
const TRIED: usize = 6;

impl Trial<'_> {
    /// Adds the one move that gains most among the least harmful pods. It need not cure the node: if that stays
    /// strained once the move shows in its figures, it gets another.
    pub(super) fn ease(&mut self, txn: &mut Txn, node: NodeId, risk: &Risk) -> Result<(), Obstacle> {
        let Scheduling { now, .. } = self.scheduling;
        txn.refresh_load(self.scheduling.policy, now);
        let Candidates { leaving, by_harm } = Candidates::on(txn, node, now);
        let exposure = txn.load.exposure_of_source(node);
        let exposure =
            leaving.iter().fold(exposure, |exposure, (pod, usage)| exposure.without(pod, *usage, &txn.load));
        if !leaving.is_empty() && !exposure.is_overloaded_now() {
            return Ok(());
        }
        let source =
            Source { node, purpose: Purpose::Relief, cause: risk.cause, expected_at: risk.expected_at };
        let moved = self.with_least_harm(&by_harm, |trial, candidates| {
            trial.make_best(txn, source, &exposure, candidates)
        })?;
        self.moves.push(moved);
        Ok(())
    }

    fn make_best(
        &mut self,
        txn: &mut Txn,
        source: Source,
        exposure: &Exposure,
        candidates: Vec<Candidate>,
    ) -> Result<Move, Obstacle> {
        let cost = self.scheduling.policy.rebalancing.move_cost.div_duration_f64(Duration::from_hours(1));
        let mut obstacle = Obstacle::NothingToMove;
        let (before, load) = (exposure.hours(&txn.load), &txn.load);
        let worth = |(pod, usage): &Candidate| {
            before - exposure.clone().without(pod, *usage, load).hours(load) - cost
        };
        let mut worthy: Vec<_> =
            candidates.into_iter().map(|candidate| (worth(&candidate), candidate)).collect();
        worthy.retain(|(worth, _)| *worth > 0.0);
        worthy.sort_by(|(a, _), (b, _)| b.total_cmp(a));

        let (mut best, mut tried) = (None, 0);
        for (worth, candidate) in &worthy {
            if tried == TRIED || best.is_some_and(|(most, _, _)| most >= *worth) {
                break;
            }
            match self.try_for_gain(&mut txn.begin(), source, candidate, *worth) {
                Ok((_, gain)) if best.is_none_or(|(most, _, _)| gain > most) => {
                    best = Some((gain, *worth, candidate))
                }
                Ok(_) => {}
                Err(later @ (Obstacle::NoDestination | Obstacle::NotWorthIt)) => {
                    obstacle = obstacle.or(later)
                }
                // It was turned down before any node was looked at.
                Err(later) => {
                    obstacle = obstacle.or(later);
                    continue;
                }
            }
            tried += 1;
        }
        let (_, worth, candidate) = best.ok_or(obstacle)?;
        self.try_for_gain(txn, source, candidate, worth).map(|(moved, _)| moved)
    }

    /// `worth` is the hours of overload that the source is spared, less the move's cost. What the destination leaves
    /// of that is returned.
    fn try_for_gain(
        &mut self,
        txn: &mut Txn,
        source: Source,
        candidate: &Candidate,
        worth: f64,
    ) -> Result<(Move, f64), Obstacle> {
        self.try_move(txn, source, candidate, |Cache { load, .. }, node, usage| {
            let before = load.exposure_of_destination(node);
            let after = before.clone().with(&candidate.0, usage, load);
            if after.is_overloaded_now() {
                return Err(Obstacle::NoDestination);
            }
            Some(worth - (after.hours(load) - before.hours(load)))
                .filter(|gain| *gain > 0.0)
                .ok_or(Obstacle::NotWorthIt)
        })
    }
}
