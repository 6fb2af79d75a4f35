//! The load limits, and the cases in which they give way.

use std::time::Duration;

use crate::cache::{EventKind, NodeSet};
use crate::framework::{Diagnosis, NarrowContext, Plugin, Reason, Relaxed, SoftFilter};
use crate::model::OwnerKind;

const NAME: &str = "Load";
/// It names no figure, so that a waiting pod's message stays the same from one attempt to the next.
const OVER_LIMIT: Reason = Reason::unresolvable("node(s) were over a load limit");

/// Rejects the nodes that are over a limit, as far as the pod has somewhere better to go or can wait.
#[derive(Debug)]
pub(crate) struct AdaptiveLimits {
    /// How long a pod waits when every node that fits is over a limit.
    pub(crate) relax_after: Duration,
}

impl Plugin for AdaptiveLimits {
    fn name(&self) -> &'static str {
        NAME
    }

    fn events(&self) -> &'static [EventKind] {
        &[EventKind::NodeLoad]
    }
}

impl SoftFilter for AdaptiveLimits {
    fn narrow(&self, context: NarrowContext, diagnosis: &mut Diagnosis) {
        let NarrowContext { cache, pod, now, .. } = context;
        let mut over = over_limit(context, diagnosis);
        if over.is_empty() {
            return;
        }
        let within = diagnosis.remaining().difference(&over);
        let is_in_danger = |node| cache.load.states.get(node).is_in_danger;
        if !within.is_empty() && within.iter().all(is_in_danger) {
            let sound = over.filter(|node| !is_in_danger(node));
            over -= &sound;
            diagnosis.give_way(Relaxed::OthersInDanger, sound);
            return diagnosis.reject(OVER_LIMIT, over);
        }
        // A silent node that was last seen hot is not rejected, but is no reason to reject the others.
        if within.iter().any(|node| !cache.load.states.get(node).seems_over) {
            let further = further_apart(context, diagnosis.remaining(), &within);
            over -= &further;
            diagnosis.give_way(Relaxed::KeptApart, further);
            return diagnosis.reject(OVER_LIMIT, over);
        }
        let held_until = pod.life.waiting_since + self.relax_after;
        if pod.is_system_critical() || pod.is_pinned() {
            diagnosis.give_way(Relaxed::NeverHeld, over);
        } else if self.relax_after.is_zero() || now >= held_until {
            diagnosis.give_way(Relaxed::NoOtherNode, over);
        } else {
            diagnosis.held_until = Some(held_until);
            diagnosis.reject(OVER_LIMIT, over);
        }
    }
}

/// Rejects the nodes that are over a limit, for any pod but a DaemonSet's.
#[derive(Debug)]
pub(crate) struct ClassicLimits;

impl Plugin for ClassicLimits {
    fn name(&self) -> &'static str {
        NAME
    }

    fn events(&self) -> &'static [EventKind] {
        &[EventKind::NodeLoad]
    }
}

impl SoftFilter for ClassicLimits {
    fn narrow(&self, context: NarrowContext, diagnosis: &mut Diagnosis) {
        let over = over_limit(context, diagnosis);
        if context.pod.is_owned_by(OwnerKind::DaemonSet) {
            diagnosis.give_way(Relaxed::NeverHeld, over);
        } else {
            diagnosis.reject(OVER_LIMIT, over);
        }
    }
}

/// The remaining nodes that are over a limit, but for the one on which pods have been evicted for this one.
fn over_limit(context: NarrowContext, diagnosis: &mut Diagnosis) -> NodeSet {
    let mut over = diagnosis.remaining().intersection(&context.cache.load.over);
    if let Some(node) = context.nominated.filter(|node| over.contains(*node)) {
        over.remove(node);
        diagnosis.give_way(Relaxed::Nominated, NodeSet::only(node));
    }
    over
}

/// Those of `nodes` that keep the pod further from its kind than any of `within` does.
fn further_apart(context: NarrowContext, nodes: &NodeSet, within: &NodeSet) -> NodeSet {
    let mut further = NodeSet::default();
    for crowding in context.scores.crowdings(context.cache, context.pod, nodes) {
        let least = within.iter().map(|node| crowding.get(node)).fold(f64::INFINITY, f64::min);
        further |= &nodes.filter(|node| crowding.get(node) < least);
    }
    further
}
