//! Carries out rebalancing: one round at a time, and one eviction at a time.

use plimsoll_engine::{Eviction, Move};
use plimsoll_load::outlook::Excess;
use plimsoll_runtime::Check;
use tracing::Instrument;

use super::Scheduler;
use super::evicting::judge;
use super::pending::Lane;
use super::requests::Answer;
use super::slots::Flow;
use crate::api::{Failure, Removal};

/// A move, and how its eviction went.
pub(super) type Moved = (Move, Result<Removal, Failure>);

impl Scheduler {
    pub(super) fn rebalance(&mut self, is_dry_run: bool) {
        if self.is_moving || self.writer.binds.throttle.left().is_some() {
            return;
        }
        let (moves, writer) = (self.engine.rebalance(self.writer.clock.now()), self.writer.clone());
        if is_dry_run {
            for it in &moves {
                self.tell(it, "WouldRebalance", "Would be evicted", "dry_run");
            }
        } else if !moves.is_empty() {
            self.is_moving = true;
            self.requests.start(Lane::Evict, Flow::default(), async move {
                let mut results = Vec::new();
                for it in moves {
                    let span =
                        tracing::info_span!("rebalance", pod = %it.victim.pod.key, node = %it.victim.node);
                    let result =
                        writer.evict(&it.victim, None).instrument(span).await.map(|()| Removal::Evicted);
                    results.push((it, result));
                }
                Answer::Moved(results)
            });
        }
    }

    pub(super) fn take_moves(&mut self, results: Vec<Moved>) {
        self.is_moving = false;
        for (it, result) in results {
            let (eviction, label) = judge(&result);
            // A pod that had gone by itself was no move of ours.
            let eviction = if matches!(result, Err(Failure::Gone)) { Eviction::Cancelled } else { eviction };
            self.engine.move_ended(&it, eviction, self.writer.clock.now());
            match result {
                Ok(_) => self.tell(&it, "Rebalanced", "Evicted", label),
                Err(error) => {
                    tracing::warn!(pod = %it.victim.pod.key, %error, "a pod was not moved");
                    self.audience.metrics.moved(label);
                    self.audience.events.not_moved(&it.victim, &error.to_string());
                }
            }
        }
    }

    fn tell(
        &self,
        Move { victim, destination, cause, .. }: &Move,
        reason: &'static str,
        verb: &str,
        label: &'static str,
    ) {
        let text =
            format!("{verb} from {}, whose {}; {destination} has room for it", victim.node, spell(cause));
        tracing::info!(pod = %victim.pod.key, "{text}");
        self.audience.events.rebalanced(&victim.pod, reason, text);
        self.audience.metrics.moved(label);
    }

    /// `idle` says why this replica plans no moves, if it does not.
    pub(super) fn report_incurable(&self, check: &Check, idle: Option<&str>) {
        let nodes = self.engine.incurable().take_while(|_| idle.is_none());
        let nodes: Vec<_> =
            nodes.map(|(node, cause, why)| format!("{node} ({}, and {why})", spell(&cause))).collect();
        self.audience.metrics.incurable.set(nodes.len() as i64);
        check.list("no move would cure", nodes, idle.unwrap_or("no node is beyond cure"));
    }
}

fn spell(Excess { signal, value, limit, .. }: &Excess) -> String {
    format!("{signal} stays at {:.0}%, above {:.0}%", 100.0 * value, 100.0 * limit)
}
