//! Takes away the nodes that a question does without, and adds those that it asks for.

use std::collections::BTreeSet;

use plimsoll_engine::model::HOSTNAME;
use plimsoll_load::estimate::Usage;

use super::host::{Host, Standing};
use super::pools::{Pool, put_in_order};
use super::tenant::{Origin, Role, Tenant};
use crate::error::{Error, some};
use crate::{Question, Removal};

/// Kubernetes supports no more.
const MAX_NODES: usize = 5000;

fn nodes(count: usize) -> String {
    format!("{count} {}", if count == 1 { "node" } else { "nodes" })
}

pub(super) struct WhatIf<'a> {
    pub(super) hosts: &'a mut Vec<Host>,
    pub(super) tenants: &'a mut Vec<Tenant>,
    pub(super) pools: &'a mut [Pool],
}

impl WhatIf<'_> {
    /// Leaves out the nodes of other pools. Returns how many nodes the pool is to have, if that is given.
    pub(super) fn choose_pool(&mut self, text: &str) -> Result<Option<usize>, Error> {
        let members = |name: &str| -> Vec<bool> {
            let has_label = |host: &Host| {
                name.split_once('=')
                    .is_some_and(|(key, value)| host.node.labels.get(key).is_some_and(|it| it == value))
            };
            self.hosts.iter().map(|host| self.pools[host.pool].name == name || has_label(host)).collect()
        };
        let sized =
            text.rsplit_once('=').and_then(|(name, count)| Some((members(name), Some(count.parse().ok()?))));
        let mut readings = [(members(text), None)].into_iter().chain(sized);
        let Some((members, count)) = readings.find(|(members, _)| members.contains(&true)) else {
            let pools = some(self.pools.iter().map(|pool| &pool.name));
            return Err(Error::Question(format!(
                "no node is in the pool {text}: give a label as KEY=VALUE, or one of {pools}"
            )));
        };
        for (host, _) in self.hosts.iter_mut().zip(members).filter(|(_, is_member)| !is_member) {
            host.standing = Standing::Outside;
        }
        Ok(count)
    }

    /// Returns each change in words.
    pub(super) fn change_nodes(
        &mut self,
        question: &Question,
        pool_size: Option<usize>,
    ) -> Result<Vec<String>, Error> {
        let mut changes = Vec::new();
        if let Some(size) = pool_size {
            let now = self.available().count();
            self.grow(size.saturating_sub(now))?;
            self.remove_spare(now.saturating_sub(size))?;
            changes.push(format!("the pool had {}", nodes(size)));
        }
        for zone in &question.lost_zones {
            let is_in = |host: &Host| host.zone().is_some_and(|own| own == zone);
            if !self.hosts.iter().any(is_in) {
                let zones = some(self.hosts.iter().filter_map(Host::zone).collect::<BTreeSet<_>>());
                return Err(Error::Question(format!(
                    "no node is in the zone {zone}: the cluster's zones are {zones}"
                )));
            }
            self.remove_if(is_in);
            changes.push(format!("the zone {zone} were lost"));
        }
        let removed = match &question.removal {
            Some(Removal::Count(count)) => self.remove_spare(*count)?,
            Some(Removal::Named(names)) => {
                let unknown: Vec<_> = names
                    .iter()
                    .filter(|name| {
                        self.hosts.iter().all(|it| it.node.name != **name || it.standing == Standing::Outside)
                    })
                    .collect();
                if !unknown.is_empty() {
                    return Err(Error::Question(format!(
                        "{} not among the nodes that are planned: {}",
                        if unknown.len() == 1 { "this is" } else { "these are" },
                        some(unknown)
                    )));
                }
                self.remove_if(|host| names.iter().any(|name| *name == host.node.name));
                names.clone()
            }
            None => return Ok(changes),
        };
        changes.push(match &removed[..] {
            [] => "no node were removed".into(),
            [node] => format!("the node {node} were removed"),
            all => format!("{} nodes were removed ({})", all.len(), some(all)),
        });
        Ok(changes)
    }

    fn available(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().filter(|host| host.is_available())
    }

    fn remove_if(&mut self, test: impl Fn(&Host) -> bool) {
        self.hosts
            .iter_mut()
            .filter(|it| it.is_available() && test(it))
            .for_each(|it| it.standing = Standing::Removed);
    }

    /// Each goes from the pool that is then the least full, by requests or by use.
    fn remove_spare(&mut self, count: usize) -> Result<Vec<String>, Error> {
        let free = self.available().filter(|host| host.standing == Standing::Free).count();
        if count > free {
            let held = self.available().count() - free;
            return Err(Error::Question(format!(
                "{} cannot be removed: {free} could be, and {held} must be kept unless named",
                nodes(count)
            )));
        }
        put_in_order(self.pools, self.hosts);
        let mut needs = vec![Usage::default(); self.pools.len()];
        for (tenant, pool) in self.tenants.iter().filter_map(|tenant| Some((tenant, tenant.pool?))) {
            needs[pool].add(tenant.pod.requests.usage().max(tenant.mean), 1.0);
        }
        let mut removed = Vec::new();
        for _ in 0..count {
            let fullness = |(index, pool): (usize, &Pool)| {
                let (_, rest) = pool
                    .order
                    .split_last()
                    .filter(|(last, _)| self.hosts[**last].standing == Standing::Free)?;
                let room: Usage = rest.iter().map(|host| self.hosts[*host].allocatable).sum();
                Some((
                    (needs[index].cpu / room.cpu.max(1.0)).max(needs[index].memory / room.memory.max(1.0)),
                    index,
                ))
            };
            let emptiest =
                self.pools.iter().enumerate().filter_map(fullness).min_by(|a, b| a.0.total_cmp(&b.0));
            if let Some(host) = emptiest.and_then(|(_, pool)| self.pools[pool].order.pop()) {
                self.hosts[host].standing = Standing::Removed;
                removed.push(self.hosts[host].node.name.to_string());
            }
        }
        Ok(removed)
    }

    /// New nodes are like the pool's own, each in turn, and have the same daemons.
    fn grow(&mut self, count: usize) -> Result<(), Error> {
        let models: Vec<_> = (0..self.hosts.len())
            .filter(|it| self.hosts[*it].is_available() && self.hosts[*it].takes_pods())
            .collect();
        if count > 0 && (models.is_empty() || count > MAX_NODES.saturating_sub(self.hosts.len())) {
            return Err(Error::Question(format!(
                "a pool can grow only from a node that takes pods, and to {MAX_NODES} nodes in all"
            )));
        }
        for (number, &model) in (1..=count).zip(models.iter().cycle()) {
            let mut host = Host { standing: Standing::Free, ..self.hosts[model].clone() };
            host.like = Some(std::mem::replace(&mut host.node.name, format!("new-{number}").into()));
            let labels = host.node.labels.iter().filter(|(key, _)| key != HOSTNAME).cloned();
            host.node.labels = labels.chain([(HOSTNAME.into(), host.node.name.clone())]).collect();
            let daemons = self.tenants.iter().filter(|it| {
                it.role == Role::Daemon && it.origin == Origin::Running && it.home == Some(model)
            });
            let daemons: Vec<_> =
                daemons.map(|it| Tenant { home: Some(self.hosts.len()), ..it.spare(number) }).collect();
            self.tenants.extend(daemons);
            self.hosts.push(host);
        }
        Ok(())
    }
}
