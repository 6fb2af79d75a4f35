//! Dynamic resource allocation: a node must reach the devices that a pod's claims have, and have those that they lack.

mod allocator;
mod needs;
mod offer;
mod reservation;
mod search;
#[cfg(test)]
mod tests;
mod wording;

use std::collections::BTreeMap;

pub(super) use allocator::Allocator;
use needs::Needs;
pub(crate) use reservation::forget_allocations;

use crate::cache::{Cache, ClusterEvent, DeviceEvent, EventKind, NodeId, NodeSet, Verdict};
use crate::framework::{Blockers, Diagnosis, EventContext, Filter, Plugin, Reason};
use crate::model::Pod;

#[derive(Debug)]
pub(crate) struct DynamicResources;

impl Plugin for DynamicResources {
    fn name(&self) -> &'static str {
        "DynamicResources"
    }

    fn events(&self) -> &'static [EventKind] {
        &[EventKind::Devices, EventKind::Node, EventKind::PodRelease]
    }

    fn queueing_hint(&self, context: EventContext) -> bool {
        let EventContext { cache, pod, event, admits } = context;
        let has_devices_on = |name: &str| {
            let node = cache.nodes.existing(name).filter(|_| context.admits_named(name));
            node.is_some_and(|node| Allocator::new(cache, pod).is_none_or(|it| it.fits(node)))
        };
        match event {
            ClusterEvent::Devices(DeviceEvent::Claim(claim)) => needs::concerns(cache, pod, claim),
            ClusterEvent::Devices(DeviceEvent::Supply(extent)) => {
                extent.is_everywhere || extent.nodes.iter().any(|node| has_devices_on(node))
            }
            // It may have been a nominee, for which devices were kept.
            _ if let Some(left) = event.departure() => {
                left.pod.may_need_devices() && has_devices_on(&left.node)
            }
            _ => event.relabelled_node().is_some_and(admits),
        }
    }
}

impl Filter for DynamicResources {
    fn pre_filter(&self, cache: &Cache, pod: &Pod) -> Result<(), String> {
        Needs::of(cache, pod)?.map_or(Ok(()), |needs| needs.check(cache))
    }

    fn filter(&self, cache: &Cache, pod: &Pod, diagnosis: &mut Diagnosis) {
        let Some(allocator) = Allocator::new(cache, pod) else { return };
        let (mut unfit, mut unjudged) = (BTreeMap::<_, NodeSet>::new(), NodeSet::default());
        let judged = allocator.judge(diagnosis.remaining(), |node, verdict| match verdict {
            Some(Verdict::Fits { .. }) => {}
            Some(Verdict::Unfit { misfit, is_resolvable }) => {
                unfit.entry((misfit, is_resolvable)).or_default().insert(node)
            }
            None => unjudged.insert(node),
        });
        if let Err(error) = judged {
            return diagnosis.fail(format!("running {:?} filter plugin: {error}", self.name()));
        }
        for ((misfit, is_resolvable), nodes) in unfit {
            diagnosis.add_detail(wording::detail(&allocator.needs, misfit), nodes.len());
            diagnosis.reject(Reason { text: wording::reason(misfit).into(), is_resolvable }, nodes);
        }
        diagnosis.is_incomplete |= !unjudged.is_empty();
        diagnosis.reject(Reason::unresolvable(wording::TIMED_OUT), unjudged);
        for (_, allocation) in &allocator.needs.allocated {
            let reaching = cache.nodes.matching(diagnosis.remaining(), allocation.nodes.as_ref());
            diagnosis.keep_only(Reason::unresolvable(wording::OUT_OF_REACH), &reaching);
        }
    }

    fn blockers(&self, cache: &Cache, pod: &Pod, node: NodeId) -> Option<Blockers> {
        Allocator::new(cache, pod)?.blockers(node)
    }
}
