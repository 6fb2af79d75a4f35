//! What a pod takes of its node. During a resize that is the largest of three totals: what its spec asks for, what
//! the kubelet has allocated, and what is in force.

use k8s_openapi::api::core::v1 as api;
use plimsoll_engine::model::{Container, Requests, Resources};
use rustc_hash::FxHashMap;

use super::common::{ResourceList, wanted};
use super::parts::{condition, containers, statuses};
use crate::slim::Newer;

pub(crate) fn requests(spec: &api::PodSpec, status: &api::PodStatus, newer: &Newer) -> Requests {
    let is_bound = spec.node_name.is_some();
    // The kubelet has refused the resize, so the spec will not come true.
    let is_infeasible = condition(status, "PodResizePending")
        .is_some_and(|pending| pending.reason.as_deref() == Some("Infeasible"));
    let totals: Vec<_> = newer.held.iter().filter(|_| is_bound).map(|total| wanted(Some(total))).collect();
    let has_both_totals = totals.len() == 2;

    let statuses: FxHashMap<_, _> =
        statuses(status).filter(|_| is_bound && !has_both_totals).map(|it| (&it.name, it)).collect();
    let container = |(kind, container): (_, &api::Container)| {
        let status = statuses.get(&container.name);
        let allocated = status.and_then(|status| status.allocated_resources.as_ref());
        let in_force = status.and_then(|status| requested(status.resources.as_ref())).or(allocated);
        let asked = requested(container.resources.as_ref()).filter(|_| !is_infeasible || in_force.is_none());
        let granted = in_force.map(|_| vec![wanted(in_force), wanted(allocated.or(asked))]);
        Container { kind, requests: wanted(asked), granted: granted.unwrap_or_default() }
    };
    let (mut pod_level, overhead) =
        (wanted(requested(spec.resources.as_ref())), wanted(spec.overhead.as_ref()));
    pod_level.retain(|resource, _| {
        matches!(resource.as_str(), "cpu" | "memory") || resource.starts_with("hugepages-")
    });
    let mut requests =
        Requests::new(&containers(spec).map(container).collect::<Vec<_>>(), &pod_level, &overhead);

    // Only these two can be resized.
    let Requests { cpu, nonzero_cpu, memory, nonzero_memory, .. } = &mut requests;
    for (resource, amounts) in [("cpu", [cpu, nonzero_cpu]), ("memory", [memory, nonzero_memory])] {
        let held = totals.iter().filter_map(|total| total.get(resource)).max();
        let Some(held) = held.filter(|_| has_both_totals || pod_level.contains_key(resource)) else {
            continue;
        };
        let held = held.saturating_add(overhead.get(resource).copied().unwrap_or(0));
        for amount in amounts {
            *amount = if is_infeasible { held } else { held.max(*amount) };
        }
    }
    requests
}

/// The totals of the requests and of the limits in a pod's spec, without those that are zero.
pub fn requests_and_limits(pod: &api::Pod) -> [Resources; 2] {
    let Some(spec) = &pod.spec else { return Default::default() };
    let total = |side: fn(Option<&api::ResourceRequirements>) -> Option<&ResourceList>,
                 overhead: &Resources| {
        let container = |(kind, container): (_, &api::Container)| Container {
            kind,
            requests: wanted(side(container.resources.as_ref())),
            granted: Vec::new(),
        };
        let containers: Vec<_> = containers(spec).map(container).collect();
        let Requests { cpu, memory, other, .. } =
            Requests::new(&containers, &wanted(side(spec.resources.as_ref())), overhead);
        let all = other.into_iter().chain([("cpu".into(), cpu), ("memory".into(), memory)]);
        all.filter(|(_, amount)| *amount > 0).collect::<Resources>()
    };
    let mut overhead = wanted(spec.overhead.as_ref());
    let requests = total(requested, &overhead);
    // The overhead gives no limit to a pod that has none.
    let limited = total(|resources| resources?.limits.as_ref(), &Resources::new());
    overhead.retain(|resource, _| limited.contains_key(resource));
    [requests, total(|resources| resources?.limits.as_ref(), &overhead)]
}

pub(super) fn requested(resources: Option<&api::ResourceRequirements>) -> Option<&ResourceList> {
    resources?.requests.as_ref()
}
