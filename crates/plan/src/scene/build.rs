//! Puts a scene together.

use std::collections::BTreeMap;

use plimsoll_engine::Update;
use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::Workload;
use rustc_hash::FxHashSet;

use super::catalogue::Catalogue;
use super::host::{Host, Standing};
use super::inventory::Inventory;
use super::measured::Measured;
use super::period::Period;
use super::pools::{self, Pool};
use super::succession::{self, Records, Unaccounted};
use super::tenant::{Origin, Role, Tenant, Tie};
use super::track::{Track, pair};
use super::what_if::WhatIf;
use super::{lessons, roles, sizes};
use crate::snapshot::{History, PodUse};
use crate::{Error, Question, Snapshot};

/// A pool is kept whole if short-lived pods make more than this share of its CPU's use.
const PASSING: f64 = 0.5;

pub(crate) struct Scene<'a> {
    pub(crate) question: &'a Question,
    pub(crate) period: Period,
    pub(crate) hosts: Vec<Host>,
    pub(crate) tenants: Vec<Tenant>,
    /// The pods as they are today, without their tracks. The question may have replaced some.
    pub(crate) present: Vec<Tenant>,
    pub(crate) pools: Vec<Pool>,
    /// What the engine is told besides nodes and pods.
    pub(crate) updates: Vec<Update>,
    pub(crate) catalogue: Catalogue,
    pub(crate) measured: Measured,
    /// The hot node-hours that each workload has accounted for.
    pub(crate) heat: BTreeMap<Workload, f64>,
    pub(crate) gone: Gone,
    /// What the question does to the nodes, in words.
    pub(crate) changes: Vec<String>,
}

/// The long-lived pods of workloads that no longer run. The plan leaves them out.
pub(crate) struct Gone {
    pub(crate) names: Vec<String>,
    /// Their share of all the CPU that pods have used.
    pub(crate) share: f64,
}

impl Gone {
    fn of(pods: &[&PodUse], history: &History, period: &Period) -> Self {
        let used = |pod| succession::amounts(pod, period).map(|(_, [cpu, _])| f64::from(cpu)).sum::<f64>();
        let share = match pods.iter().copied().map(used).sum::<f64>() {
            0.0 => 0.0,
            own => own / history.pods.iter().map(used).sum::<f64>(),
        };
        Self { names: pods.iter().map(|pod| format!("{}/{}", pod.namespace, pod.name)).collect(), share }
    }
}

/// Whether a snapshot's history is of its cluster, and enough for a plan.
pub(crate) fn inspect(snapshot: &Snapshot) -> Result<Period, Error> {
    let (question, history) = (Question::default(), &snapshot.history);
    check(&Inventory::read(snapshot, &question)?, history, &succession::records(history))?;
    Period::of(history)
}

fn check(inventory: &Inventory, history: &History, records: &Records) -> Result<(), Error> {
    let is_measurable =
        |it: &&Tenant| it.origin == Origin::Running && it.role != Role::Stays(Tie::NodeLeftOut);
    let tenants: Vec<_> = inventory.tenants.iter().filter(is_measurable).collect();
    let running = tenants.len();
    if running == 0 {
        return Err(Error::Empty("running pods"));
    }
    let names: FxHashSet<_> =
        history.pods.iter().map(|pod| (pod.namespace.as_str(), pod.name.as_str())).collect();
    let found =
        tenants.iter().filter(|it| names.contains(&(&it.pod.key.namespace, &it.pod.key.name))).count();
    let is_ours = |node: &String| inventory.indexes.contains_key(node.as_str());
    let mut stays = history.pods.iter().flat_map(|pod| &pod.stays).peekable();
    // Two clusters may run pods of the same names, but hardly on nodes of the same names.
    let is_other = match stays.peek() {
        Some(_) => !stays.any(|stay| is_ours(&stay.node)),
        None => !history.nodes.iter().any(|node| is_ours(&node.name)) && 2 * found < running,
    };
    if is_other {
        return Err(Error::OtherCluster { found, running });
    }
    let found = tenants.iter().filter(|it| records.contains_key(&Some(it.workload().clone()))).count();
    if 2 * found < running { Err(Error::Partial { found, running }) } else { Ok(()) }
}

impl<'a> Scene<'a> {
    pub(crate) fn new(snapshot: &Snapshot, question: &'a Question) -> Result<Self, Error> {
        let (mut inventory, history) = (Inventory::read(snapshot, question)?, &snapshot.history);
        let records = succession::records(history);
        check(&inventory, history, &records)?;
        let (period, present) = (Period::of(history)?, inventory.tenants.clone());
        let mut measured = Measured::new(history, &inventory.hosts, &present, &period);
        measured.complete(&mut inventory.hosts, &period);
        inventory
            .hosts
            .iter_mut()
            .for_each(|host| host.allow_for_unseen(period.hours(period.earlier().len())));
        inventory.make_additions()?;
        let Inventory { mut hosts, mut tenants, mut updates, sizer, .. } = inventory;

        let mut pools = pools::group(&mut hosts, &question.policy, period.len());
        for tenant in &mut tenants {
            tenant.pool = tenant.home.map(|home| hosts[home].pool);
        }
        let Unaccounted { passing, gone } = succession::trace(&mut tenants, &records, &period);
        add_passing(&mut pools, &passing, &hosts, &measured, &period);
        let gone = Gone::of(&gone, history, &period);

        let mut what_if = WhatIf { hosts: &mut hosts, tenants: &mut tenants, pools: &mut pools };
        let pool_size = question.pool.as_deref().map(|pool| what_if.choose_pool(pool)).transpose()?.flatten();
        // Nodes are taken away with an eye to the pods that could run nowhere else, and that changes which can.
        let mut catalogue = Catalogue::new(what_if.hosts, &updates, question);
        roles::settle(what_if.tenants, what_if.hosts, &mut catalogue);
        let changes = what_if.change_nodes(question, pool_size)?;
        if !changes.is_empty() {
            catalogue = Catalogue::new(&hosts, &updates, question);
            roles::settle(&mut tenants, &mut hosts, &mut catalogue);
        }
        if question.pool.is_some() {
            let is_planned =
                |pool| hosts.iter().any(|host| host.pool == pool && host.standing != Standing::Outside);
            tenants.retain(|it| {
                it.home.is_some()
                    || it.origin == Origin::New
                    || (it.choices > 0 && it.pool.is_none_or(is_planned))
            });
        }
        hold_passing(&pools, &mut hosts, &tenants, &period);
        pools::put_in_order(&mut pools, &hosts);

        sizes::size(sizer, &mut tenants, &records, &period, &question.policy);
        updates.extend(lessons::learn(&tenants, &period));
        let heat = measured.heat(history, &hosts, &period);
        Ok(Self {
            question,
            period,
            hosts,
            tenants,
            present,
            pools,
            updates,
            catalogue,
            measured,
            heat,
            gone,
            changes,
        })
    }

    /// Whether the plan is to find how few nodes will do, and has seen enough to.
    pub(crate) fn may_shrink(&self) -> bool {
        self.changes.is_empty() && self.period.knows_a_day()
    }

    pub(crate) fn largest_node(&self) -> Usage {
        self.hosts.iter().map(|host| host.capacity).fold(Usage::default(), Usage::max)
    }

    /// The capacity of each pool among these nodes.
    pub(crate) fn capacities(&self, is_open: &[bool]) -> Vec<Usage> {
        let mut capacities = vec![Usage::default(); self.pools.len()];
        for (host, _) in self.hosts.iter().zip(is_open).filter(|(_, is_open)| **is_open) {
            capacities[host.pool].add(host.capacity, 1.0);
        }
        capacities
    }

    /// What a node uses in the first steps without any of the plan's pods, in pools of these capacities.
    pub(crate) fn background(&self, host: &Host, capacities: &[Usage], steps: usize) -> Track {
        let mut track = Track::filled(steps, 0.0);
        (0..steps).for_each(|step| track.set(step, host.outside[self.period.hour_of_day(step)]));
        track.add(
            &self.pools[host.pool].passing,
            pair(host.capacity.of(capacities[host.pool].max(host.capacity))),
        );
        track
    }
}

/// A pod whose node is gone or not known counts in the largest pool.
fn add_passing(
    pools: &mut [Pool],
    passing: &[&PodUse],
    hosts: &[Host],
    measured: &Measured,
    period: &Period,
) {
    let largest = (0..pools.len())
        .max_by_key(|pool| hosts.iter().filter(|host| host.pool == *pool).count())
        .unwrap_or(0);
    for (step, node, amounts) in passing.iter().flat_map(|pod| measured.follow(pod, period)) {
        let pool = node.and_then(|node| hosts.get(node)).map_or(largest, |host| host.pool);
        pools[pool].passing.add_at(step, amounts);
    }
}

fn hold_passing(pools: &[Pool], hosts: &mut [Host], tenants: &[Tenant], period: &Period) {
    for (index, pool) in pools.iter().enumerate() {
        let lasting = tenants.iter().filter(|it| it.pool == Some(index) && it.role != Role::Daemon);
        let (passing, lasting) =
            (pool.passing.mean(period.earlier()).cpu, lasting.map(|it| it.mean.cpu).sum::<f64>());
        if passing > PASSING * (passing + lasting) {
            let members = hosts.iter_mut().filter(|host| host.pool == index);
            members.for_each(|host| {
                host.hold("its pool mostly runs short-lived pods, whose requests are not known")
            });
        }
    }
}
