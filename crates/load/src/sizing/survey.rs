//! Works out what each workload needs, from its own history and from that of its pool.

use std::time::Duration;

use super::case::Pace;
use super::demand::{Demand, Week};
use super::known::{Course, Known};
use super::pool::Pool;
use super::record::Entry;
use super::{Cluster, ContainerHistory, Pod, Request, Resource, Rules, Sizer, WHOLE_POD};
use crate::Time;
use crate::estimate::Usage;
use crate::profile::Workload;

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
            let pods: Vec<_> = self.cluster.pods_of(workload).collect();
            let mut counts = vec![0; members.len()];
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
            pool.weigh(members);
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
        let recent = std::mem::take(&mut self.cluster.recent);
        self.known.retain(|workload, known| {
            if let Some(record) = recent.get(workload) {
                known.courses.iter_mut().for_each(|course| course.follow(record, now));
            }
            known.forget(self.cluster.histories.contains_key(workload), now);
            !known.courses.is_empty()
        });
    }

    fn survey_nodes(&mut self) {
        self.pools = self.rules.pools.iter().cloned().map(Pool::new).collect();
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
