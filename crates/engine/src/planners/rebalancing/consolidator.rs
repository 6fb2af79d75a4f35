//! Moves the pods off a nearly empty node that is packed, if all of them fit elsewhere for the coming day.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_load::estimate::Usage;
use plimsoll_load::outlook::Excess;
use plimsoll_load::policy::Mode;
use plimsoll_load::{Policy, Signal, Time, Window};

use super::candidates::{Candidate, Candidates, victim};
use super::trial::{Source, Trial};
use super::{Move, Obstacle, Purpose, moves};
use crate::cache::{Cache, NodeId, Txn};
use crate::model::{Name, OwnerKind, Pod};
use crate::planners::Scheduling;

/// How long a node that cannot be emptied waits for another plan, at the most.
const RETRY: Duration = Duration::from_mins(5);
/// How often nodes are looked at. In that time a replacement has been placed.
const ROUND: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(crate) struct Consolidator {
    /// When each nearly empty node is due for a plan.
    due_at: BTreeMap<Name, Time>,
    looked_at: Time,
}

impl Consolidator {
    /// The moves to make now, which are all off one node. `txn` is left counting them.
    pub(crate) fn plan(&mut self, txn: &mut Txn, scheduling: Scheduling) -> Vec<Move> {
        let Scheduling { policy, now, .. } = scheduling;
        if policy.consolidation.mode == Mode::None {
            self.due_at.clear();
            return Vec::new();
        } else if (self.looked_at..self.looked_at + ROUND.min(policy.consolidation.after)).contains(&now) {
            return Vec::new();
        }
        self.looked_at = now;
        txn.refresh_load(policy, now);
        let Some(source) = self.emptiest(txn, policy, now) else { return Vec::new() };
        let mut trial = Trial::new(scheduling);
        let wait = match trial.empty(&mut txn.begin(), source) {
            Err(_) => RETRY.min(policy.consolidation.after),
            Ok(()) if policy.consolidation.mode == Mode::DryRun => policy.rebalancing.period,
            // It stays the emptiest, so no other node counts on the room that its pods are to have.
            Ok(()) => Duration::ZERO,
        };
        self.due_at.insert(txn.nodes.name(source.node).clone(), now + wait);
        for Move { victim, .. } in &trial.moves {
            moves::enter(txn, victim, policy, now);
        }
        trial.moves
    }

    /// Notes which nodes are nearly empty, and returns the emptiest that is due.
    fn emptiest(&mut self, cache: &Cache, policy: &Policy, now: Time) -> Option<Source> {
        let (before, limit) = (std::mem::take(&mut self.due_at), policy.consolidation.below.get());
        let packed = cache.nodes.all.intersection(&cache.load.columns.packing);
        let mut due = Vec::new();
        for node in packed.difference(&cache.nodes.leaving()).difference(&cache.nodes.cordoned).iter() {
            let (signal, value) = requested(cache, node);
            if value < limit && cache.pods.on(node).iter().any(|pod| must_go(pod)) {
                let name = cache.nodes.name(node);
                let due_at = before.get(name).copied().unwrap_or(now + policy.consolidation.after);
                let cause = Excess { signal, window: Window::Now, value, limit };
                due.extend((due_at <= now).then_some(Source {
                    node,
                    purpose: Purpose::Consolidation,
                    cause,
                    expected_at: None,
                }));
                self.due_at.insert(name.clone(), due_at);
            }
        }
        due.into_iter().min_by(|a, b| a.cause.value.total_cmp(&b.cause.value))
    }
}

impl Trial<'_> {
    /// Adds as many of the node's moves as may be made now, unless some pod could not follow.
    fn empty(&mut self, txn: &mut Txn, source: Source) -> Result<(), Obstacle> {
        let now = self.scheduling.now;
        let mut pods: Vec<Candidate> = Candidates::on(txn, source.node, now).by_harm.concat();
        let stays =
            |pod: &&std::sync::Arc<Pod>| must_go(pod) && txn.disruptions.leaves_at(pod, now).is_none();
        if txn.pods.on(source.node).iter().filter(stays).count() != pods.len() {
            return Err(Obstacle::NothingToMove);
        }
        // The largest are the hardest to place.
        let allocatable = txn.nodes.allocatable.usage(source.node);
        let size = |(pod, _): &Candidate| larger(pod.requests.usage().of(allocatable)).1;
        pods.sort_by(|a, b| size(b).total_cmp(&size(a)));
        let victims = pods.iter().map(|(pod, _)| victim(txn, pod.clone(), source.node, now));
        let victims: Vec<_> = victims.collect::<Result<_, _>>()?;

        // A pool that packs has asked for stacking.
        self.may_stack = true;
        let mut rehearsal = txn.begin();
        for (victim, (pod, usage)) in victims.into_iter().zip(&pods) {
            self.relocate(&mut rehearsal, source, victim, *usage, fits(source, pod))?;
        }
        drop(rehearsal);
        for candidate in &pods {
            if let Ok((moved, ())) = self.try_move(txn, source, candidate, fits(source, &candidate.0)) {
                self.moves.push(moved);
            }
        }
        Ok(())
    }
}

/// Accepts a destination that is no emptier than the source, and stays within its limits and under its load line.
fn fits(source: Source, pod: &Pod) -> impl FnOnce(&Cache, NodeId, Usage) -> Result<(), Obstacle> {
    move |cache, node, usage| {
        let fits = requested(cache, node).1 >= source.cause.value
            && cache.load.columns.stays_within_limits(usage, node)
            && cache.load.forecast(pod).is_none_or(|forecast| cache.load.stays_under_line(node, &forecast));
        fits.then_some(()).ok_or(Obstacle::NoDestination)
    }
}

/// Whether an autoscaler would have to find it another node.
fn must_go(pod: &Pod) -> bool {
    !pod.is_owned_by(OwnerKind::DaemonSet) && !pod.is_owned_by(OwnerKind::Node)
}

fn requested(cache: &Cache, node: NodeId) -> (Signal, f64) {
    larger(cache.pods.requested.usage(node).of(cache.nodes.allocatable.usage(node)))
}

fn larger(Usage { cpu, memory }: Usage) -> (Signal, f64) {
    if cpu >= memory { (Signal::Cpu, cpu) } else { (Signal::Memory, memory) }
}
