//! Carries out rebalancing and consolidation: one round at a time, and one eviction at a time.

use plimsoll_engine::{Eviction, Move, Purpose};
use plimsoll_load::outlook::Excess;
use plimsoll_load::policy::Mode;
use plimsoll_load::{Policy, Time};
use plimsoll_runtime::Check;

use super::Scheduler;
use crate::binding::{EvictionError, Removal, ending};
use crate::recorders::eviction_label;

impl Scheduler {
    /// Relief goes first, since the two share `maxMoves`.
    pub(super) fn make_moves(&mut self, policy: &Policy) {
        if self.is_moving || self.dispatcher.pause().is_some() {
            return;
        }
        let relief = self.engine.rebalance(self.clock.now());
        let (moves, is_dry_run) = if relief.is_empty() {
            (self.engine.consolidate(self.clock.now()), policy.consolidation.mode == Mode::DryRun)
        } else {
            (relief, policy.rebalancing.dry_run)
        };
        if is_dry_run {
            for moved in &moves {
                self.tell(moved, ["WouldRebalance", "WouldConsolidate"], "Would be evicted", "dry_run");
            }
        } else if !moves.is_empty() {
            self.is_moving = true;
            for moved in &moves {
                self.recorders.successions.planned(moved, why(moved), self.clock.now());
            }
            self.dispatcher.send_moves(moves);
        }
    }

    pub(super) fn take_moves(&mut self, results: Vec<(Move, Result<Removal, EvictionError>)>) {
        self.is_moving = false;
        for (moved, result) in results {
            // A pod that had gone by itself was no move of ours.
            let eviction = if matches!(result, Err(EvictionError::Gone)) {
                Eviction::Cancelled
            } else {
                ending(&result)
            };
            self.engine.move_ended(&moved, eviction, self.clock.now());
            self.recorders.successions.ended(&moved, result.is_ok());
            let label = eviction_label(&result);
            match result {
                Ok(_) => self.tell(&moved, ["Rebalanced", "Consolidated"], "Evicted", label),
                Err(error) => {
                    tracing::warn!(pod = %moved.victim.pod.key, %error, "a pod was not moved");
                    self.recorders.metrics.moved(label);
                    self.recorders.events.not_moved(
                        self.scheduler_of(&moved.victim.pod),
                        &moved.victim,
                        &error.to_string(),
                    );
                }
            }
        }
    }

    fn tell(
        &self,
        moved @ Move { victim, destination, purpose, .. }: &Move,
        [of_relief, of_consolidation]: [&'static str; 2],
        verb: &str,
        label: &'static str,
    ) {
        let reason = if *purpose == Purpose::Consolidation { of_consolidation } else { of_relief };
        let text =
            format!("{verb} from {}, whose {}; {destination} has room for it", victim.node, why(moved));
        tracing::info!(pod = %victim.pod.key, "{text}");
        self.recorders.events.rebalanced(self.scheduler_of(&victim.pod), &victim.pod, reason, text);
        self.recorders.metrics.moved(label);
    }

    pub(super) fn report_incurable(&self, check: &Check) {
        let nodes: Vec<_> = self
            .engine
            .incurable()
            .map(|(node, cause, why)| format!("{node} ({}, and {why})", spell(&cause)))
            .collect();
        self.recorders.metrics.incurable.set(nodes.len() as i64);
        check.list("no move would cure", nodes, "no node is beyond cure");
    }

    /// Says why this replica plans no moves.
    pub(super) fn report_idle(&self, check: &Check, why: &str) {
        self.recorders.metrics.incurable.set(0);
        check.pass(why);
    }
}

/// What is true of the move's node.
fn why(Move { purpose, cause, expected_at, .. }: &Move) -> String {
    match (purpose, expected_at) {
        (Purpose::Consolidation, _) => {
            format!("pods request only {:.0}% of it, and all fit elsewhere", 100.0 * cause.value)
        }
        (_, Some(at)) => spell_forecast(cause, *at),
        (_, None) => spell(cause),
    }
}

fn spell(Excess { signal, value, limit, .. }: &Excess) -> String {
    format!("{signal} stays at {:.0}%, above {:.0}%", 100.0 * value, 100.0 * limit)
}

fn spell_forecast(Excess { signal, value, .. }: &Excess, at: Time) -> String {
    format!("{signal} is forecast to peak at {:.0}% in the hour from {at}", 100.0 * value)
}
