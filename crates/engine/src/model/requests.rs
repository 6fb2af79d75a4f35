//! A pod's effective request.

use std::collections::BTreeMap;

use plimsoll_load::estimate::{DEFAULT_CPU, DEFAULT_MEMORY};

use plimsoll_load::estimate::Usage;

use super::Name;

/// Amounts by resource: millicores of `cpu`, and whole units of everything else.
pub type Resources = BTreeMap<Name, i64>;

/// When a container runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ContainerKind {
    /// For the pod's whole life.
    #[default]
    App,
    /// From its place among the init containers to the pod's end.
    Sidecar,
    /// To its end, before the next starts.
    Init,
}

/// One container's part in a request.
#[derive(Clone, Debug, Default)]
pub struct Container {
    /// When it runs.
    pub kind: ContainerKind,
    /// What its spec requests.
    pub requests: Resources,
    /// Each account that its status gives of what it holds, which differs during a resize. A pod's containers
    /// give theirs in the same order.
    pub granted: Vec<Resources>,
}

impl Container {
    fn states(&self, resource: &str) -> bool {
        self.granted.iter().chain([&self.requests]).any(|amounts| amounts.contains_key(resource))
    }
}

/// What a pod takes of its node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Requests {
    /// Millicores.
    pub cpu: i64,
    /// Bytes.
    pub memory: i64,
    /// Every other resource of which it requests any.
    pub other: Vec<(Name, i64)>,
    /// Millicores, with a default for each container that states none. Only scoring uses this.
    pub nonzero_cpu: i64,
    /// Bytes, likewise.
    pub nonzero_memory: i64,
}

impl Requests {
    /// The millicores and the bytes.
    pub fn usage(&self) -> Usage {
        Usage { cpu: self.cpu as f64, memory: self.memory as f64 }
    }

    /// The request of a pod with these containers, the init containers in their order.
    pub fn new(containers: &[Container], pod_level: &Resources, overhead: &Resources) -> Self {
        let total = |defaults: &Resources| {
            let mut total = of_containers(containers, defaults);
            total.extend(pod_level.clone());
            merge(&mut total, overhead, i64::saturating_add);
            total
        };
        let mut plain = total(&Resources::new());
        let mut defaults = Resources::from([("cpu".into(), DEFAULT_CPU), ("memory".into(), DEFAULT_MEMORY)]);
        defaults.retain(|resource, _| pod_level.is_empty() || !plain.contains_key(resource));
        let mut nonzero = total(&defaults);
        let take = |from: &mut Resources, resource| from.remove(resource).unwrap_or(0);
        Self {
            cpu: take(&mut plain, "cpu"),
            memory: take(&mut plain, "memory"),
            other: plain.into_iter().filter(|(_, amount)| *amount > 0).collect(),
            nonzero_cpu: take(&mut nonzero, "cpu"),
            nonzero_memory: take(&mut nonzero, "memory"),
        }
    }

    /// Each resource of which it requests any.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        let other = self.other.iter().map(|(resource, amount)| (resource.as_str(), *amount));
        [("cpu", self.cpu), ("memory", self.memory)]
            .into_iter()
            .chain(other)
            .filter(|(_, amount)| *amount > 0)
    }

    /// For a resource that it requests already.
    pub(crate) fn set(&mut self, resource: &str, amount: i64) {
        match resource {
            "cpu" => (self.cpu, self.nonzero_cpu) = (amount, amount),
            "memory" => (self.memory, self.nonzero_memory) = (amount, amount),
            _ => self.other.iter_mut().filter(|(name, _)| name == resource).for_each(|(_, it)| *it = amount),
        }
    }

    pub(crate) fn get(&self, resource: &str) -> i64 {
        self.iter().find(|(name, _)| *name == resource).map_or(0, |(_, amount)| amount)
    }
}

/// The largest of the totals by the spec and by each account in the statuses. One container may grow as another
/// shrinks, so each one's own largest would add up to too much.
fn of_containers(containers: &[Container], defaults: &Resources) -> Resources {
    let mut largest = peak(containers, defaults, |container| &container.requests);
    for account in 0..containers.iter().map(|container| container.granted.len()).max().unwrap_or(0) {
        let total = peak(containers, defaults, |it| it.granted.get(account).unwrap_or(&it.requests));
        merge(&mut largest, &total, i64::max);
    }
    largest
}

/// The most that the containers need at any one time, if each needs its `amounts`.
fn peak(
    containers: &[Container],
    defaults: &Resources,
    amounts: impl Fn(&Container) -> &Resources,
) -> Resources {
    let (mut running, mut sidecars, mut starting) = (Resources::new(), Resources::new(), Resources::new());
    for container in containers {
        let mut own = amounts(container).clone();
        own.extend(
            defaults.iter().filter(|(it, _)| !container.states(it)).map(|(it, sum)| (it.clone(), *sum)),
        );
        match container.kind {
            ContainerKind::App => merge(&mut running, &own, i64::saturating_add),
            ContainerKind::Sidecar => merge(&mut sidecars, &own, i64::saturating_add),
            ContainerKind::Init => {
                // Of any other resource the sidecars take no more now than they will later.
                for (resource, amount) in &mut own {
                    *amount = amount.saturating_add(sidecars.get(resource).copied().unwrap_or(0));
                }
                merge(&mut starting, &own, i64::max);
            }
        }
    }
    merge(&mut running, &sidecars, i64::saturating_add);
    merge(&mut running, &starting, i64::max);
    running
}

fn merge(into: &mut Resources, from: &Resources, combine: fn(i64, i64) -> i64) {
    for (resource, &amount) in from {
        into.entry(resource.clone()).and_modify(|held| *held = combine(*held, amount)).or_insert(amount);
    }
}

#[cfg(test)]
mod tests {
    use ContainerKind::{App, Init, Sidecar};

    use super::*;

    fn cpu(millicores: i64) -> Resources {
        [("cpu".into(), millicores)].into()
    }

    fn containers(list: &[(ContainerKind, i64)]) -> Vec<Container> {
        list.iter()
            .map(|&(kind, amount)| Container { kind, requests: cpu(amount), granted: Vec::new() })
            .collect()
    }

    #[test]
    fn an_init_container_runs_beside_the_sidecars_before_it() {
        let of = |list| Requests::new(&containers(list), &Resources::new(), &cpu(1)).cpu;
        assert_eq!(of(&[(Sidecar, 100), (Init, 500), (Sidecar, 200), (App, 50)]), 601);
        assert_eq!(of(&[(Sidecar, 100), (Init, 500), (Sidecar, 200), (App, 400)]), 701);
    }

    #[test]
    fn a_pod_level_request_replaces_the_containers_and_their_default() {
        let requests =
            Requests::new(&[Container::default(), Container::default()], &cpu(900), &Resources::new());
        assert_eq!((requests.cpu, requests.nonzero_cpu), (900, 900));
        assert_eq!((requests.memory, requests.nonzero_memory), (0, 400 << 20));
    }

    #[test]
    fn a_resize_counts_the_larger_and_an_explicit_zero_stays_zero() {
        let mut list = containers(&[(App, 100), (App, 0)]);
        list[0].granted = vec![cpu(300), cpu(200)];
        let requests = Requests::new(&list, &Resources::new(), &Resources::new());
        assert_eq!((requests.cpu, requests.nonzero_cpu), (300, 300));
    }
}
