//! Keeps newer pods off the nodes that are held for a gang. Gangs themselves are [planned](crate::planners) elsewhere.

use crate::cache::{Cache, EventKind};
use crate::framework::{Diagnosis, EventContext, Filter, Plugin, Reason};
use crate::model::{Membership, OwnerKind, Pod};

#[derive(Debug)]
pub(crate) struct Gang;

impl Plugin for Gang {
    fn name(&self) -> &'static str {
        "Gang"
    }

    fn events(&self) -> &'static [EventKind] {
        &[EventKind::HoldEnded, EventKind::PodRelease]
    }

    /// Room for any member may be what lets in the one that did not fit.
    fn queueing_hint(&self, context: EventContext) -> bool {
        let EventContext { cache, pod, event, .. } = context;
        event
            .old_placement()
            .is_none_or(|old| cache.extras(pod).gang.is_some() && context.admits_named(&old.node))
    }
}

impl Filter for Gang {
    fn filter(&self, cache: &Cache, pod: &Pod, diagnosis: &mut Diagnosis) {
        let Some(held) = &cache.gangs.held else { return };
        // Were a gang that is partly bound kept off, each of the two could wait for the other.
        let is_exempt = |Membership { gang, .. }: &Membership| {
            *gang == held.gang || cache.running_members(gang).next().is_some()
        };
        if pod.priority > held.priority
            || pod.life.waiting_since < held.created_at
            || pod.is_owned_by(OwnerKind::DaemonSet)
            || cache.extras(pod).gang.as_ref().is_some_and(is_exempt)
        {
            return;
        }
        let reason =
            Reason { text: format!("node(s) were held for gang {}", held.gang).into(), is_resolvable: false };
        diagnosis.reject(reason, held.nodes.iter().filter_map(|name| cache.nodes.id(name)).collect());
    }
}

/// What a member waits on while its gang is not ready. The engine itself wakes it.
#[derive(Debug)]
pub(crate) struct GangMembers;

impl Plugin for GangMembers {
    fn name(&self) -> &'static str {
        "GangMembers"
    }
}
