//! Puts a scene together.

use std::collections::BTreeMap;

use plimsoll_engine::Update;
use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::Workload;

use super::catalogue::Catalogue;
use super::coverage::Coverage;
use super::host::{Host, Standing};
use super::inventory::Inventory;
use super::measured::Measured;
use super::period::Period;
use super::pools::{self, Pool};
use super::succession::{self, Unaccounted};
use super::tenant::{Origin, Tenant};
use super::track::{Track, pair};
use super::unaccounted::{self, Gone};
use super::what_if::WhatIf;
use super::{devices, lessons, roles, sizes};
use crate::{Error, Question, Snapshot};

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
    pub(crate) coverage: Coverage,
    /// What the question does to the nodes, in words.
    pub(crate) changes: Vec<String>,
}

impl<'a> Scene<'a> {
    pub(crate) fn new(snapshot: &Snapshot, question: &'a Question) -> Result<Self, Error> {
        let (mut inventory, history) = (Inventory::read(snapshot, question)?, &snapshot.history);
        let records = succession::records(history);
        let coverage = Coverage::of(&inventory, history, &records)?;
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
        unaccounted::spread(&mut pools, &passing, &hosts, &measured, &period);
        let gone = Gone::of(&gone, history, &period);

        let mut what_if = WhatIf { hosts: &mut hosts, tenants: &mut tenants, pools: &mut pools };
        let pool_size = question.pool.as_deref().map(|pool| what_if.choose_pool(pool)).transpose()?.flatten();
        // Nodes are taken away with an eye to the pods that could run nowhere else, and that changes which can.
        let mut catalogue = Catalogue::new(what_if.hosts, &updates, question);
        roles::settle(what_if.tenants, what_if.hosts, &mut catalogue);
        let changes = what_if.change_nodes(question, pool_size)?;
        if !changes.is_empty() {
            devices::equip(&mut updates, &hosts);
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
        devices::release(&mut updates, &tenants);
        unaccounted::hold(&pools, &mut hosts, &tenants, &period);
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
            coverage,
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
