//! Gives each of today's pods a track over the whole period, though most have not lived that long.
//!
//! A pod's track is its own series, after those of the earlier pods of its workload whose place it has taken.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;
use std::time::Duration;

use plimsoll_load::profile::Workload;
use rustc_hash::FxHashMap;

use super::period::Period;
use super::tenant::{Origin, Role, Tenant, Tie};
use super::track::Track;
use super::typical::Typical;
use crate::snapshot::{History, PodUse};

/// More replicas for a shorter time are a rollout's surge.
const SURGE: Duration = Duration::from_mins(30);
/// A figure covers a little more than its step, so a pod and its successor may both have one in so many.
const SHARED_STEPS: usize = 2;
/// Room is kept for the most replicas that a workload has had within this time.
const RECENT: Duration = Duration::from_hours(7 * 24);
/// A pod that has run for longer, and has no successor, was of a workload that is gone.
const SHORT_LIVED: Duration = Duration::from_hours(24);

pub(super) type Records<'a> = BTreeMap<Option<Workload>, Vec<&'a PodUse>>;

pub(super) fn records(history: &History) -> Records<'_> {
    let mut records = Records::new();
    for pod in history.pods.iter().filter(|pod| !pod.span().is_empty()) {
        records.entry(pod.workload()).or_default().push(pod);
    }
    records
}

/// Some steps of the timeline in the life of an earlier pod.
pub(super) type Stint<'a> = (&'a PodUse, Range<usize>);

/// The use that no track accounts for.
#[derive(Default)]
pub(super) struct Unaccounted<'a> {
    /// The like of this will come again.
    pub(super) passing: Vec<Stint<'a>>,
    pub(super) gone: Vec<&'a PodUse>,
}

/// Fills in the tracks, and adds spare replicas.
pub(super) fn trace<'a>(
    tenants: &mut Vec<Tenant>,
    records: &Records<'a>,
    period: &Period,
) -> Unaccounted<'a> {
    let (mut members, mut unaccounted) = (BTreeMap::<_, Vec<_>>::new(), Unaccounted::default());
    for (index, tenant) in tenants.iter().enumerate() {
        members.entry(Some(tenant.workload().clone())).or_default().push(index);
    }
    for pod in
        records.iter().filter(|(workload, _)| !members.contains_key(*workload)).flat_map(|(_, pods)| pods)
    {
        if pod.span().len() < period.steps_in(SHORT_LIVED) {
            unaccounted.passing.push((pod, pod.span()));
        } else {
            unaccounted.gone.push(pod);
        }
    }
    let recent = period.timeline.steps().saturating_sub(period.steps_in(RECENT));
    for (workload, mut members) in members {
        let (records, first) = (records.get(&workload).map_or(&[][..], Vec::as_slice), &tenants[members[0]]);
        let (role, runs_to_an_end) =
            (first.role, matches!(first.workload().kind.as_str(), "Job" | "CronJob"));
        if matches!(role, Role::Moves | Role::Stays(Tie::Asked)) && !runs_to_an_end {
            let spare = |number| Tenant { role: Role::Moves, ..first.spare(number) };
            let spares: Vec<_> = (members.len()..most_replicas(records, period)).map(spare).collect();
            members.extend(tenants.len()..tenants.len() + spares.len());
            tenants.extend(spares);
        }
        // A daemon's earlier pods were of nodes that are gone, and replicas from before the last week will not be back.
        let left_over = inherit(tenants, &members, records, period).into_iter();
        let left_over = left_over.map(|(pod, Range { start, end })| {
            (pod, if runs_to_an_end { start } else { start.max(recent) }..end)
        });
        unaccounted.passing.extend(left_over.filter(|(_, steps)| role != Role::Daemon && !steps.is_empty()));
        let typical = Typical::of(records.iter().flat_map(|pod| amounts(pod, period)), period);
        for index in members {
            fill_gaps(&mut tenants[index], &typical, period);
        }
    }
    unaccounted
}

pub(super) fn amounts<'a>(
    pod: &'a PodUse,
    period: &'a Period,
) -> impl Iterator<Item = (usize, [f32; 2])> + 'a {
    period.within(pod.span()).filter_map(|step| Some((step, pod.amounts(period.steps[step])?)))
}

fn most_replicas(records: &[&PodUse], period: &Period) -> usize {
    let mut counts = vec![0; period.len()];
    for pod in records {
        counts[period.within(pod.span())].iter_mut().for_each(|count| *count += 1);
    }
    let recent = &counts[counts.len().saturating_sub(period.steps_in(RECENT))..];
    recent
        .windows(period.steps_in(SURGE) + SHARED_STEPS)
        .filter_map(|counts| counts.iter().copied().min())
        .max()
        .unwrap_or(0)
}

/// Puts each record into a track, which is no number in the other steps. Returns what finds no room.
fn inherit<'a>(
    tenants: &mut [Tenant],
    members: &[usize],
    records: &[&'a PodUse],
    period: &Period,
) -> Vec<Stint<'a>> {
    let mut earlier: FxHashMap<_, _> = records.iter().map(|pod| (pod.name.as_str(), *pod)).collect();
    let write = |tenant: &mut Tenant, pod| {
        for (step, amounts) in amounts(pod, period) {
            if tenant.track.at(step)[0].is_nan() {
                tenant.track.set(step, amounts);
            }
        }
    };
    // Pods that exist, and spares, each with the step until which its track is empty.
    let mut vacancies = [BinaryHeap::new(), BinaryHeap::new()];
    for &index in members {
        let tenant = &mut tenants[index];
        tenant.track = Track::filled(period.len(), f32::NAN);
        let own = earlier.remove(tenant.pod.key.name.as_str());
        own.inspect(|pod| write(tenant, pod));
        let until = own.map_or(usize::MAX, |pod| pod.span().start);
        vacancies[usize::from(tenant.origin == Origin::Spare)].push((until, Reverse(index)));
    }
    let mut earlier: Vec<_> = earlier.into_values().collect();
    earlier.sort_by_cached_key(|pod| (Reverse(pod.span().end), &pod.name));
    let left_over = earlier.into_iter().map(|pod| {
        let Range { start, end } = pod.span();
        let room = |heap: &BinaryHeap<(usize, _)>| heap.peek().map_or(0, |(until, _)| *until);
        let fits = room(&vacancies[0]).saturating_add(period.steps_in(SURGE)) >= end;
        let heap =
            usize::from(!(fits && room(&vacancies[0]) > start) && room(&vacancies[1]) > room(&vacancies[0]));
        let Some(mut vacancy) = vacancies[heap].peek_mut().filter(|vacancy| vacancy.0 > start) else {
            return (pod, start..end);
        };
        write(&mut tenants[vacancy.1.0], pod);
        (pod, std::mem::replace(&mut vacancy.0, start)..end.saturating_sub(SHARED_STEPS))
    });
    left_over.collect()
}

fn fill_gaps(tenant: &mut Tenant, typical: &Typical, period: &Period) {
    let requested = [tenant.pod.requests.nonzero_cpu as f32, tenant.pod.requests.nonzero_memory as f32];
    for step in 0..period.len() {
        if tenant.track.at(step)[0].is_nan() {
            let is_spare = tenant.origin == Origin::Spare;
            tenant.track.set(step, if is_spare { [0.0; 2] } else { typical.at(step, requested, period) });
        }
    }
    (tenant.is_measured, tenant.mean) = (typical.is_known(), tenant.track.mean(period.earlier()));
}
