//! Works out what each workload needs, from its own history and from that of its pool.

use std::time::Duration;

use super::demand::{Demand, Week};
use super::joint::{Joint, Mix};
use super::record::Entry;
use super::sizer::Pace;
use super::{Cluster, ContainerHistory, Pod, PoolRules, Request, Resource, Rules, Sizer, WHOLE_POD};
use crate::Time;
use crate::estimate::Usage;
use crate::profile::Workload;

/// How many times its peak a container's memory is sized at.
const MEMORY_MARGIN: f64 = 1.15;
/// How far under its limit a node is to be that is full by requests.
const UNDER_LIMIT: f64 = 0.05;
/// For how long requests are remembered that no pod has, and how many of one workload are.
const REMEMBERED: (Duration, usize) = (Duration::from_hours(168), 128);

/// What has been made of one workload.
#[derive(Debug, Default)]
pub(super) struct Known {
    pub(super) courses: Vec<Course>,
    pub(super) out_of_memory_at: Time,
    /// The index of the pool that most of its pods are in.
    pub(super) pool: usize,
    pub(super) replicas: usize,
    /// What they request together.
    pub(super) requested: Usage,
}

/// One request of a workload, for as long as its owner declares the same.
#[derive(Debug)]
pub(super) struct Course {
    pub(super) entry: Entry,
    /// The time of the record that `entry` is from.
    written_at: Time,
    seen_at: Time,
    pub(super) demand: Option<Demand>,
}

/// The nodes of one of the policy's pools, or those that are in none.
#[derive(Clone, Debug, Default)]
pub(super) struct Pool {
    pub(super) rules: PoolRules,
    pub(super) nodes: usize,
    /// What they have together.
    pub(super) allocatable: Usage,
    /// The most that any one has.
    pub(super) largest: Usage,
    /// How many times its [share](Demand::share) of the CPU a container requests.
    factor: f64,
    /// What its measured containers must request together, for it to be within its limits when it is full.
    needed: Usage,
    /// The share of each lowering that is withheld, because other pods request too little.
    pub(super) withheld: [f64; 2],
}

impl Pool {
    /// The request at which a pool of such containers would be within its limits.
    pub(super) fn wanted(&self, demand: &Demand, resource: Resource) -> f64 {
        match resource {
            Resource::Cpu => (self.factor * demand.share)
                .min(demand.peak / self.rules.peak)
                .max(demand.level / (self.rules.average - UNDER_LIMIT).max(UNDER_LIMIT)),
            Resource::Memory => MEMORY_MARGIN * demand.level,
        }
    }
}

impl Known {
    pub(super) fn course(&self, request: &Request, declared: i64) -> Option<&Course> {
        self.courses.iter().find(|course| course.entry.declared == declared && course.entry.is_for(request))
    }

    /// Takes in what a pod's record says, and begins a course for each request that is new.
    fn learn(
        &mut self,
        pod: &Pod,
        first_declared_at: impl Fn(&Request) -> Option<Time>,
        earlier: usize,
        now: Time,
    ) {
        let record = pod.record.as_ref();
        let out_of_memory_at = [record.map(|it| it.out_of_memory_at), pod.out_of_memory_at];
        self.out_of_memory_at =
            out_of_memory_at.into_iter().flatten().fold(self.out_of_memory_at, Time::max).min(now);
        for request in &pod.requests {
            let declared = pod.declared(request);
            let is_same = |course: &Course| course.entry.declared == declared && course.entry.is_for(request);
            if !self.courses.iter().any(is_same) && self.courses.len() < REMEMBERED.1 {
                let has_changed = self.courses[..earlier].iter().any(|course| course.entry.is_for(request));
                let Some(declared_at) = has_changed.then_some(now).or_else(|| first_declared_at(request))
                else {
                    continue;
                };
                let entry = Entry::new(request, declared, declared_at);
                self.courses.push(Course { entry, written_at: Time::default(), seen_at: now, demand: None });
            }
            let Some(course) = self.courses.iter_mut().find(|course| is_same(course)) else { continue };
            course.seen_at = now;
            if let Some((record, entry)) = record.and_then(|record| Some((record, record.of(request)?)))
                && record.written_at > course.written_at
            {
                (course.entry, course.written_at) = (entry.clone(), record.written_at);
            }
        }
    }
}

impl Cluster {
    /// A container's history, and its share of that. Where only pods are measured, it has as much as it declares.
    fn history(
        &self,
        workload: &Workload,
        entry: &Entry,
        pod: Option<&Pod>,
    ) -> Option<(&ContainerHistory, f64)> {
        let histories = self.histories.get(workload)?;
        let (own, whole) = (histories.get(&entry.container), histories.get(WHOLE_POD));
        let is_left_behind = |own: &ContainerHistory| {
            whole.is_some_and(|whole| whole.sampled_at.since(own.sampled_at) > Duration::from_mins(10))
        };
        if let Some(own) = own.filter(|own| !is_left_behind(own)) {
            return Some((own, 1.0));
        }
        let declared =
            pod.into_iter().flat_map(|pod| pod.requests_for(entry.resource).map(|it| pod.declared(it)));
        let (count, all) = declared.fold((0.0_f64, 0.0), |(count, all), it| (count + 1.0, all + it as f64));
        let share = if all > 0.0 { (entry.declared as f64 / all).min(1.0) } else { 1.0 / count.max(1.0) };
        Some((whole?, share))
    }
}

impl Sizer {
    /// Works every workload's needs out anew. Its cost follows the number of pods.
    pub fn survey(&mut self, rules: Rules, now: Time) {
        (self.rules, self.surveyed_at) = (rules, now);
        self.cluster.forget_unused(now);
        self.learn(now);
        self.survey_nodes();
        self.weigh(now);
        self.withhold(now);
    }

    /// Works out each course's demand, and each pool's factor. A workload counts in the pool that has most of its pods.
    fn weigh(&mut self, now: Time) {
        let mut members: Vec<Vec<_>> = self.pools.iter().map(|_| Vec::new()).collect();
        for (workload, known) in &mut self.known {
            let (pods, mut counts) = (Vec::from_iter(self.cluster.pods_of(workload)), vec![0; members.len()]);
            for pool in pods.iter().filter_map(|pod| self.pool_of.get(pod.node.as_ref()?)) {
                counts[*pool] += 1;
            }
            let Some(pool) = (0..counts.len()).max_by_key(|pool| (counts[*pool], *pool == known.pool)) else {
                return;
            };
            known.pool = pool;
            (known.replicas, known.requested) = (pods.len(), pods.iter().map(|pod| pod.total).sum());
            for Course { entry, demand, .. } in &mut known.courses {
                let has_it = |pod: &&&Pod| {
                    pod.requests.iter().any(|it| entry.is_for(it) && pod.declared(it) == entry.declared)
                };
                let history = self.cluster.history(workload, entry, pods.iter().find(has_it).copied());
                *demand = history
                    .and_then(|(history, part)| Demand::of(history, entry.resource, part, entry.declared_at));
                let Some((demand, (history, part))) = demand.as_mut().zip(history) else { continue };
                let count = pods.iter().filter(has_it).count() as f64;
                match entry.resource {
                    Resource::Cpu => members[known.pool].push((
                        demand,
                        Week::new(history, part, entry.declared_at, now),
                        count,
                    )),
                    Resource::Memory => self.pools[known.pool].needed.memory += count * demand.level,
                }
            }
        }
        for (pool, members) in self.pools.iter_mut().zip(members) {
            let (mut joint, mut mix) = (Joint::new(pool.allocatable.cpu / pool.nodes as f64), Mix::default());
            members.iter().for_each(|(_, week, count)| joint.add(week, *count));
            let (emphasis, typical) =
                (joint.emphasis(), members.iter().map(|(it, _, count)| count * it.level).sum::<f64>());
            for (demand, week, count) in members {
                demand.share = emphasis.share(&week);
                mix.add(&week, demand.share, count);
            }
            pool.factor = joint.factor(&mix);
            pool.needed.cpu = f64::max(
                typical / pool.rules.average.max(UNDER_LIMIT),
                joint.peak() / pool.rules.peak.max(UNDER_LIMIT),
            );
        }
    }

    fn learn(&mut self, now: Time) {
        for (workload, pods) in &self.cluster.pods {
            if !self.known.contains_key(workload) {
                self.known.insert(workload.clone(), Known::default());
            }
            let Some(known) = self.known.get_mut(workload) else { continue };
            let earlier = known.courses.len();
            for pod in pods.values() {
                // What earlier revisions declared is not known, so a revision is taken to have changed it.
                let first_declared_at = |request: &Request| {
                    let entry = Entry::new(request, request.current, now);
                    let history = self.cluster.history(workload, &entry, None).map(|(history, _)| history);
                    match history {
                        _ if pod.record.as_ref().is_some_and(|record| record.of(request).is_some()) => {
                            Some(now)
                        }
                        Some(_) if self.pace != Pace::Gradual => Some(Time::default()),
                        Some(history) if history.revision == pod.revision => Some(history.revised_at),
                        other => other.map(|_| now),
                    }
                };
                known.learn(pod, first_declared_at, earlier, now);
            }
        }
        self.known.retain(|workload, known| {
            let is_measured = self.cluster.histories.contains_key(workload);
            let lasts = if is_measured { REMEMBERED.0 } else { Duration::from_hours(1) };
            known.courses.retain(|course| now.since(course.seen_at) < lasts);
            !known.courses.is_empty()
        });
    }

    fn survey_nodes(&mut self) {
        self.pools =
            self.rules.pools.iter().map(|rules| Pool { rules: rules.clone(), ..Pool::default() }).collect();
        let indexes = self.cluster.nodes.iter().filter_map(|(name, node)| {
            let selects = |pool: &Pool| {
                pool.rules.node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
            };
            let index = self.pools.iter().position(selects)?;
            let pool = &mut self.pools[index];
            pool.nodes += 1;
            pool.allocatable.add(node.allocatable, 1.0);
            pool.largest = pool.largest.max(node.allocatable);
            Some((name.clone(), index))
        });
        self.pool_of = indexes.collect();
    }

    /// One pod's waste covers another's shortfall. So a pool's requests are lowered only while they cover its peak,
    /// and a raise counts once it has been made.
    fn withhold(&mut self, now: Time) {
        let mut amounts = vec![[Usage::default(); 2]; self.pools.len()];
        for pod in self.cluster.pods() {
            let Some(pool) = pod.node.as_ref().and_then(|node| self.pool_of.get(node)) else { continue };
            let [requested, spare] = &mut amounts[*pool];
            for request in &pod.requests {
                if let Some(expected) = self.expected(pod, request, now) {
                    let [current, expected] =
                        [request.current, expected].map(|it| request.resource.amount(it as f64));
                    requested.add(current.max(expected), 1.0);
                    spare.add(current.above(expected), 1.0);
                }
            }
        }
        for (pool, [requested, spare]) in self.pools.iter_mut().zip(amounts) {
            let withheld = spare.above(requested.above(pool.needed)).of(spare);
            pool.withheld = Resource::ALL.map(|resource| resource.of(withheld));
        }
    }
}
