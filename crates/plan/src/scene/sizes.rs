//! Gives the sizer the earlier history, and each pod the requests that it would settle at.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_engine::model::Pod;
use plimsoll_load::Policy;
use plimsoll_load::profile::Reading;
use plimsoll_load::sizing::{self, ContainerHistory, Histories, Rules, Scope, Sizer, State};

use super::period::Period;
use super::succession::Records;
use super::tenant::{Origin, Role, Tenant, Tie};
use super::track::usage;
use crate::snapshot::PodUse;

/// The sizer remembers no more.
const REMEMBERED: Duration = Duration::from_hours(24 * ContainerHistory::DAYS as u64);

pub(super) fn size(
    mut sizer: Sizer,
    tenants: &mut [Tenant],
    records: &Records,
    period: &Period,
    policy: &Policy,
) {
    let mut workloads = BTreeMap::new();
    for tenant in tenants.iter().filter(|tenant| tenant.origin == Origin::Running) {
        sizer.cluster.set_pod(tenant.containers.clone());
        sizer.cluster.namespace(&tenant.workload().namespace).scope = Some(Scope::CpuAndMemory);
        workloads.extend(records.get_key_value(&Some(tenant.workload().clone())));
    }
    for (workload, pods) in
        workloads.into_iter().filter_map(|(workload, pods)| Some((workload.clone()?, pods)))
    {
        sizer.cluster.set_histories(workload, histories(pods, period));
    }
    let (mut rules, now) = (Rules::of(policy), period.now());
    // A workload that is scaled to nothing at night is not one whose collector has failed.
    rules.stale_after = rules.stale_after.max(Duration::from_hours(24));
    sizer.survey(rules, now);

    for tenant in
        tenants.iter_mut().filter(|it| it.origin != Origin::New && it.role != Role::Stays(Tie::NodeLeftOut))
    {
        tenant.unsized_for = obstacle(&sizer, &tenant.containers, period);
        let mut containers = tenant.containers.clone();
        containers.state = State::New;
        let Some(resize) = sizer.size(&containers, now).filter(|it| !it.changes.is_empty()) else { continue };
        resize.apply_to(&mut containers);
        let (mut requests, total) = (tenant.pod.requests.clone(), containers.total);
        requests.nonzero_cpu =
            requests.nonzero_cpu.saturating_sub(requests.cpu).saturating_add(total.cpu as i64);
        requests.nonzero_memory =
            requests.nonzero_memory.saturating_sub(requests.memory).saturating_add(total.memory as i64);
        (requests.cpu, requests.memory) = (total.cpu as i64, total.memory as i64);
        tenant.sized = Arc::new(Pod { requests, ..(*tenant.pod).clone() });
    }
}

fn obstacle(sizer: &Sizer, pod: &sizing::Pod, period: &Period) -> Option<String> {
    let of_request = |request| match sizer.advise(pod, request, period.now()) {
        Some(advice) if advice.exemption.is_some() => advice.exemption.map(|why| why.to_string()),
        Some(advice) if advice.history >= sizer.min_history() => {
            advice.is_kept.then(|| "its memory is growing, or one replica holds far more".into())
        }
        _ => Some("it has too little history".into()),
    };
    pod.exemption.map(|why| why.to_string()).or_else(|| pod.requests.iter().find_map(of_request))
}

/// A history takes its readings in the order of their times, whichever pods they are of.
fn histories(pods: &[&PodUse], period: &Period) -> Histories {
    let (mut by_name, learnt) = (BTreeMap::<_, Vec<_>>::new(), period.earlier().end);
    for (pod, container) in pods.iter().flat_map(|pod| pod.containers.iter().map(move |it| (pod, it))) {
        let reading = Reading { uid: pod.name.clone(), period: period.timeline.step(), ..Reading::default() };
        by_name.entry(&container.name).or_default().push((
            period.within(container.span()),
            container,
            reading,
        ));
    }
    let histories = by_name.into_iter().filter_map(|(name, mut containers)| {
        containers.sort_by_key(|(span, ..)| span.start);
        let (mut history, mut coming, mut live) =
            (None::<ContainerHistory>, containers.into_iter().peekable(), Vec::new());
        for step in learnt.saturating_sub(period.steps_in(REMEMBERED))..learnt {
            live.extend(std::iter::from_fn(|| coming.next_if(|(span, ..)| span.start <= step)));
            live.retain(|(span, ..)| span.end > step);
            let at = period.start_of(step);
            for (_, container, reading) in &mut live {
                if let Some(amounts) = container.amounts(period.steps[step]) {
                    (reading.at, reading.usage) = (at, usage(amounts));
                    history.get_or_insert_default().add(reading);
                }
            }
        }
        Some((name.clone(), history?))
    });
    histories.collect()
}
