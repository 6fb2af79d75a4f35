//! Says what a pod should request now.

use std::collections::BTreeMap;
use std::time::Duration;

use super::bounds::Bounds;
use super::case::{Case, Pace, Trust};
use super::demand::Demand;
use super::known::Known;
use super::pool::Pool;
use super::record::Entry;
use super::{Cause, Change, Cluster, Pod, Record, Request, Resize, Resource, Rules, State};
use crate::Time;
use crate::profile::Workload;

/// How long a kubelet may defer a resize before that is taken back.
const PATIENCE: Duration = Duration::from_mins(2);

/// Tell it of the [cluster](Self::cluster), let it [survey](Self::survey) that now and then, and ask it about pods.
#[derive(Debug, Default)]
pub struct Sizer {
    /// Namespaces count as soon as they change, and all else from the next survey on.
    pub cluster: Cluster,
    pub(super) pace: Pace,
    pub(super) rules: Rules,
    pub(super) surveyed_at: Time,
    pub(super) known: BTreeMap<Workload, Known>,
    /// As in the rules.
    pub(super) pools: Vec<Pool>,
    /// The index of each node's.
    pub(super) pool_of: BTreeMap<String, usize>,
}

impl Sizer {
    /// One that goes at once to where the others arrive in a week: it lowers by more than half, and lowers memory
    /// after as little history as the CPU.
    pub fn settled() -> Self {
        Self { pace: Pace::Settled, ..Self::default() }
    }

    /// The same for [advice](Self::advise), which is taken to be followed whole.
    pub fn advising() -> Self {
        Self { pace: Pace::Advice, ..Self::default() }
    }

    /// The requests of a new pod, or the change that a running one is due. `None` if it is to be left as it is.
    pub fn size(&self, pod: &Pod, now: Time) -> Option<Resize> {
        self.size_within(pod, Trust::Lower, now)
    }

    /// The next resize of each workload that is due one, those that only raise first. No workload has two pods
    /// resized at a time. `may_lower` is `None` for a pod that is to be passed over.
    pub fn plan(&self, may_lower: impl Fn(&Pod) -> Option<bool>, now: Time) -> Vec<(&Pod, Resize)> {
        let next = self.known.keys().filter_map(|workload| {
            let pods = || self.cluster.pods_of(workload);
            let is_unsettled =
                |pod: &&Pod| matches!(pod.state, State::Resizing | State::Deferred(_) | State::Infeasible);
            let waits =
                pods().any(|pod| is_unsettled(&pod) && pod.record.as_ref().is_some_and(|it| !it.was_refused));
            let due = pods().filter(|pod| is_unsettled(pod) || (!waits && pod.state == State::Running));
            let due = due.filter_map(|pod| {
                let trust = if may_lower(pod)? { Trust::Lower } else { Trust::Raise };
                Some((pod, self.size_within(pod, trust, now)?))
            });
            due.min_by_key(|(_, resize)| resize.lowerings().next().is_some())
        });
        let mut plan: Vec<_> = next.collect();
        plan.sort_by_key(|(_, resize)| resize.lowerings().next().is_some());
        plan
    }

    fn size_within(&self, pod: &Pod, trust: Trust, now: Time) -> Option<Resize> {
        let namespace = self.cluster.namespaces.get(&pod.workload.namespace)?;
        let (scope, known) = (namespace.scope?, self.known.get(&pod.workload)?);
        let mut room = match pod.state {
            State::New => {
                Resource::ALL.map(|it| namespace.room(it).map(|room| room as f64 - it.of(pod.total)))
            }
            State::Running => {
                let was_refused = pod.record.as_ref().is_some_and(|record| record.was_refused);
                let room =
                    pod.node.as_ref().and_then(|node| self.cluster.room_on(node)).filter(|_| !was_refused);
                Resource::ALL.map(|it| Some(it.of(room.unwrap_or_default())))
            }
            State::Deferred(since) if now < since + PATIENCE.min(self.rules.min_history) => return None,
            State::Deferred(_) | State::Infeasible => return take_back(pod),
            State::Resizing | State::Fixed | State::Ended => return None,
        };
        let mut record = pod.record.clone().unwrap_or_else(|| Record::new(now));
        (record.written_at, record.out_of_memory_at) = (now, known.out_of_memory_at);
        let mut changes = Vec::new();
        for request in pod.requests.iter().filter(|request| scope.covers(request.resource)) {
            let Some(mut case) = self.case(pod, request, now) else { continue };
            if case.bounds.exemption.is_some() && record.of(request).is_none() {
                continue;
            }
            (case.bounds, case.trust) = (case.bounds.applied(case.entry.declared), case.trust.min(trust));
            case.step(self.pace, now);
            if let Some(mut change) = case.change(pod, request) {
                if let Some(room) =
                    room[request.resource as usize].as_mut().filter(|_| change.to > change.from)
                {
                    change.fit_into(room, pod.state);
                }
                changes.extend((change.to != change.from).then_some(change));
            }
            record.requests.retain(|entry| !entry.is_for(request));
            record.requests.push(case.entry);
        }
        let is_worth_it = !changes.is_empty() || (pod.state == State::New && !record.requests.is_empty());
        is_worth_it.then_some(Resize { changes, record })
    }

    /// `None` for a request of which nothing is known.
    pub(super) fn case(&self, pod: &Pod, request: &Request, now: Time) -> Option<Case> {
        let (known, declared, resource) =
            (self.known.get(&pod.workload)?, pod.declared(request), request.resource);
        let (entry, demand) = match known.course(request, declared) {
            Some(course) => {
                let recent = self.cluster.recent.get(&pod.workload);
                (
                    recent.and_then(|it| course.later_entry(it, now)).unwrap_or(&course.entry).clone(),
                    course.demand,
                )
            }
            None if known.courses.iter().any(|it| it.entry.is_for(request)) => {
                (Entry::new(request, declared, now), None)
            }
            None => return None,
        };
        let wanted = demand.zip(self.pools.get(known.pool)).map_or(entry.size, |(demand, pool)| {
            // A start is no reason to raise a request, but must not be slowed by lowering one.
            let wanted = pool.wanted(&demand, resource).max(demand.start.min(declared as f64));
            resource
                .round_up(wanted + pool.withheld[resource as usize] * (entry.size as f64 - wanted).max(0.0))
        });
        let namespace = self.cluster.namespaces.get(&pod.workload.namespace);
        Some(Case {
            bounds: Bounds::of(pod, request, namespace, self.pools.get(known.pool), known, entry.size, now),
            trust: demand.map_or(Trust::None, |demand| self.trust(&entry, &demand)),
            entry,
            demand,
            wanted,
        })
    }

    fn trust(&self, entry: &Entry, demand: &Demand) -> Trust {
        let (day, is_memory) = (self.rules.min_history, entry.resource == Resource::Memory);
        let to_raise = if entry.declared_at > Time::default() { day } else { day / 24 };
        let to_lower =
            if self.pace == Pace::Gradual { self.rules.history_to_lower(entry.resource) } else { day };
        if self.is_stale(demand) || demand.span < to_raise {
            Trust::None
        } else if demand.span < to_lower {
            Trust::Raise
        } else if is_memory && self.is_unsettled(demand) {
            Trust::Keep
        } else {
            Trust::Lower
        }
    }

    pub(super) fn is_stale(&self, demand: &Demand) -> bool {
        self.surveyed_at.since(demand.sampled_at) > self.rules.stale_after
    }

    /// Whether memory is growing, or one replica holds far more of it, as the next to take its role may.
    pub(super) fn is_unsettled(&self, memory: &Demand) -> bool {
        let quiet = self.rules.min_history.saturating_mul(2).min(memory.span / 2);
        memory.runaway.is_some() || memory.sampled_at.since(memory.grew_at) < quiet
    }

    /// What a measured request can be counted on to come to.
    pub(super) fn expected(&self, pod: &Pod, request: &Request, now: Time) -> Option<i64> {
        let case = self.case(pod, request, now).filter(|case| case.demand.is_some())?;
        let scope =
            self.cluster.namespaces.get(&pod.workload.namespace).and_then(|namespace| namespace.scope);
        let size = case.bounds.applied(case.entry.declared).clamp(case.wanted);
        let changes =
            if size < request.current { case.trust == Trust::Lower } else { self.pace == Pace::Advice };
        Some(if changes && scope.is_some_and(|scope| scope.covers(request.resource)) {
            size
        } else {
            request.current
        })
    }
}

/// Goes back to what is in force, if it was we who asked for more.
fn take_back(pod: &Pod) -> Option<Resize> {
    let mut record = pod.record.clone()?;
    record.was_refused = true;
    let ours = pod.requests.iter().filter(|it| it.current != it.in_force && record.of(it).is_some());
    let change = |Request { container, resource, current, in_force, .. }: &Request| Change {
        container: container.clone(),
        resource: *resource,
        from: *current,
        to: *in_force,
        cause: Cause::Refused,
    };
    let changes: Vec<_> = ours.map(change).collect();
    (!changes.is_empty()).then_some(Resize { changes, record })
}
