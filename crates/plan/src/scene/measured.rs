//! What each node has really used, and which pods were on it then.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_engine::model::Name;
use plimsoll_load::profile::Workload;
use rustc_hash::FxHashMap;

use super::host::{HOT, Host, Standing};
use super::period::Period;
use super::tenant::Tenant;
use super::track::{Track, pair, quantile};
use crate::snapshot::{History, PodUse};

/// A step says what runs outside pods only if no more than this share of the pods' CPU is on unknown nodes.
const ASTRAY: f32 = 0.05;

/// One node's past. The node may be gone.
pub(crate) struct NodePast {
    pub(crate) name: Name,
    pub(crate) host: Option<usize>,
    /// As fractions of the node. No number where that is not known.
    pub(crate) load: Track,
    /// The share of its life in which it has had no figures of its own. The sum of its pods, if any, then stands in.
    pub(crate) unmeasured: f64,
    pods: Track,
}

pub(crate) struct Measured {
    /// Today's nodes come first, in their order.
    pub(crate) nodes: Vec<NodePast>,
    indexes: FxHashMap<Name, usize>,
    /// The node of each running pod, for the series that name none.
    homes: FxHashMap<(String, String), usize>,
    /// For each step, whether the node of nearly every pod is known.
    is_placed: Vec<bool>,
    /// The nodes that pods have been on, that are gone, and that have no figures.
    pub(crate) lost: BTreeSet<String>,
}

impl Measured {
    pub(super) fn new(history: &History, hosts: &[Host], tenants: &[Tenant], period: &Period) -> Self {
        let past = |name: Name, host| {
            let (load, pods) = (Track::filled(period.len(), f32::NAN), Track::filled(period.len(), 0.0));
            NodePast { name, host, load, unmeasured: 0.0, pods }
        };
        let mut nodes: Vec<_> =
            hosts.iter().enumerate().map(|(index, it)| past(it.node.name.clone(), Some(index))).collect();
        let mut indexes: FxHashMap<_, _> =
            nodes.iter().enumerate().map(|(index, it)| (it.name.clone(), index)).collect();
        for used in &history.nodes {
            let index = *indexes.entry(used.name.as_str().into()).or_insert_with_key(|name: &Name| {
                nodes.push(past(name.clone(), None));
                nodes.len() - 1
            });
            for (step, fractions) in period.steps.iter().map(|step| used.fractions(*step)).enumerate() {
                nodes[index].load.set(step, fractions.map(|fraction| fraction.unwrap_or(f32::NAN)));
            }
        }
        let key = |tenant: &Tenant| (tenant.pod.key.namespace.to_string(), tenant.pod.key.name.to_string());
        let homes = tenants.iter().filter_map(|tenant| Some((key(tenant), tenant.home?))).collect();
        let lost = history
            .pods
            .iter()
            .flat_map(|pod| &pod.stays)
            .map(|stay| &stay.node)
            .filter(|it| !indexes.contains_key(it.as_str()));
        let lost = lost.cloned().collect();
        let mut measured = Self { nodes: Vec::new(), indexes, homes, is_placed: Vec::new(), lost };
        let (mut astray, mut all) = (vec![0.0; period.len()], vec![0.0; period.len()]);
        for pod in &history.pods {
            for (step, node, amounts) in measured.follow(pod, period) {
                all[step] += amounts[0];
                match node {
                    Some(node) => nodes[node].pods.add_at(step, amounts),
                    None if pod.stays.is_empty() => astray[step] += amounts[0],
                    None => {}
                }
            }
        }
        measured.is_placed = astray.iter().zip(all).map(|(astray, all)| *astray <= ASTRAY * all).collect();
        measured.nodes = nodes;
        measured
    }

    /// Each step of a pod's life, with its node then and what it used.
    pub(super) fn follow<'a>(
        &self,
        pod: &'a PodUse,
        period: &'a Period,
    ) -> impl Iterator<Item = (usize, Option<usize>, [f32; 2])> + use<'a> {
        let home = self.homes.get(&(pod.namespace.clone(), pod.name.clone())).copied();
        let nodes: Vec<_> =
            pod.stays.iter().map(|stay| self.indexes.get(stay.node.as_str()).copied()).collect();
        period.within(pod.span()).filter_map(move |step| {
            let stay = pod.stays.partition_point(|stay| stay.from <= period.steps[step]).saturating_sub(1);
            Some((step, nodes.get(stay).copied().unwrap_or(home), pod.amounts(period.steps[step])?))
        })
    }

    /// Works out what each node uses outside its pods, and lets the pods' sum stand in where a node has no figure.
    pub(super) fn complete(&mut self, hosts: &mut [Host], period: &Period) {
        for (node, host) in self.nodes.iter_mut().zip(hosts) {
            let (capacity, reserved) = (pair(host.capacity), pair(host.capacity.above(host.allocatable)));
            // A Node may be younger than its history, as when it has been registered anew.
            let was_up =
                |step: &usize| period.start_of(*step) >= host.created_at || node.pods.at(*step)[1] > 0.0;
            let life: Vec<_> = (0..period.len()).filter(was_up).map(|step| node.load.at(step)).collect();
            node.unmeasured = life.iter().filter(|load| load.iter().any(|it| it.is_nan())).count() as f64
                / life.len().max(1) as f64;
            for resource in 0..2 {
                let (load, pods) = (&mut node.load.0[resource], &node.pods.0[resource]);
                let mut hours = [const { Vec::new() }; 24];
                for step in (0..period.len()).filter(|step| self.is_placed[*step] && !load[*step].is_nan()) {
                    hours[period.hour_of_day(step)]
                        .push((load[step] * capacity[resource] - pods[step]).max(0.0));
                }
                let usual = quantile(&mut hours.concat(), 0.5).unwrap_or(reserved[resource]);
                for (outside, hour) in host.outside.iter_mut().zip(&mut hours) {
                    outside[resource] = quantile(hour, 0.5).unwrap_or(usual);
                }
                for (load, pods) in
                    load.iter_mut().zip(pods).filter(|(load, pods)| load.is_nan() && **pods > 0.0)
                {
                    *load = (pods / capacity[resource]).min(1.0);
                }
            }
        }
    }

    /// Whether the node of most pods is known most of the time.
    pub(crate) fn knows_places(&self) -> bool {
        2 * self.is_placed.iter().filter(|is| **is).count() > self.is_placed.len()
    }

    /// The hot node-hours that each workload accounts for, by its share in what was short on the node.
    pub(super) fn heat(&self, history: &History, hosts: &[Host], period: &Period) -> BTreeMap<Workload, f64> {
        let mut hours = BTreeMap::new();
        for (pod, workload) in history.pods.iter().filter_map(|pod| Some((pod, pod.workload()?))) {
            let share = |(step, node, amounts): (usize, Option<usize>, [f32; 2])| {
                let (node, host) = (
                    &self.nodes[node?],
                    hosts.get(node?).filter(|it| !it.is_new() && it.standing != Standing::Outside)?,
                );
                let load = node.load.at(step);
                let short = usize::from(load[1] > load[0]);
                let used = (load[short] * pair(host.capacity)[short]).max(node.pods.at(step)[short]);
                (load[short] > HOT).then(|| f64::from(amounts[short] / used))
            };
            let steps: f64 = self.follow(pod, period).filter_map(share).sum();
            if steps > 0.0 {
                *hours.entry(workload).or_default() += steps * period.hours(1);
            }
        }
        hours
    }
}
