//! One pool's load as a whole.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_load::estimate::Usage;
use plimsoll_load::outlook::Excess;
use plimsoll_load::{Fraction, Policy, Signal, Time, Window};

use crate::cache::{Cache, LoadData, NodeId};
use crate::model::{Effect, Name, Node, Operator, Requirement, Selector, Taint};

/// How long an autoscaler takes to start a node, at the most.
const LEAD: Duration = Duration::from_mins(10);
/// A node that is forecast to be needed within so many hours is kept.
const HOURS_AHEAD: u32 = 2;
/// How far under its limits a pool must be without a node, for that to be let go.
const HYSTERESIS: f64 = 0.05;

/// The nodes of a pool that take the same pods. A few with a taint of their own are no help to the others.
pub(super) struct Pool {
    pub(super) name: Name,
    pub(super) selector: Selector,
    pub(super) taints: Vec<Taint>,
    /// The busiest first.
    pub(super) members: Vec<Member>,
    /// Those of the average, as fractions.
    limits: Usage,
    requested: Usage,
}

pub(super) struct Member {
    pub(super) name: Name,
    pub(super) capacity: Usage,
    /// The most that it uses from now until a new node could have started, and in the hours after. `None` without
    /// live figures.
    uses: Option<[Usage; 2]>,
}

impl Pool {
    pub(super) fn all(cache: &Cache, policy: &Policy, now: Time) -> Vec<Self> {
        let mut groups = vec![BTreeMap::<_, Vec<_>>::new(); policy.pools.len() + 1];
        for id in cache.nodes.all.difference(&cache.nodes.cordoned).iter() {
            let Some(node) = cache.nodes.get(id) else { continue };
            let pool = policy.pool_of(|key| node.labels.get(key).map(Name::as_str));
            let index =
                policy.pools.iter().position(|other| pool.is_some_and(|pool| std::ptr::eq(pool, other)));
            let mut taints: Vec<_> = lasting_taints(node).map(|taint| (&taint.key, &taint.value)).collect();
            taints.sort();
            groups[index.unwrap_or(policy.pools.len())].entry(taints).or_default().push((id, node));
        }
        let pools =
            groups.into_iter().zip(policy.variants()).enumerate().filter_map(|(index, (groups, own))| {
                let usable =
                    groups.into_iter().filter(|(taints, _)| !taints.iter().any(|(key, _)| bars_all(key)));
                let (_, nodes) = usable.max_by_key(|(taints, nodes)| (nodes.len(), taints.is_empty()))?;
                let limit = |signal| {
                    own.signals[signal].limits.get(Window::Average).map_or(f64::INFINITY, Fraction::get)
                };
                let mut members: Vec<_> = nodes.iter().map(|(id, _)| Member::of(cache, *id, now)).collect();
                members.sort_by(|a, b| b.busyness().total_cmp(&a.busyness()));
                Some(Self {
                    name: policy.pools.get(index).map(|pool| pool.name.as_str().into()).unwrap_or_default(),
                    selector: selector(policy, index, &nodes),
                    taints: lasting_taints(nodes.first()?.1).cloned().collect(),
                    members,
                    limits: Usage { cpu: limit(Signal::Cpu), memory: limit(Signal::Memory) },
                    requested: nodes.iter().map(|(id, _)| cache.pods.requested.usage(*id)).sum(),
                })
            });
        pools.collect()
    }

    fn capacity(&self) -> Usage {
        self.members.iter().map(|it| it.capacity).sum()
    }

    pub(super) fn mean_node(&self) -> Usage {
        let mut mean = Usage::default();
        mean.add(self.capacity(), 1.0 / self.members.len() as f64);
        mean
    }

    /// What is known to be used. A node without figures is never a reason to add one.
    fn used(&self) -> Usage {
        self.members.iter().filter_map(|it| it.uses).map(|[soon, _]| soon).sum()
    }

    /// The capacity at which `used` is so far under the limits.
    fn needed(&self, used: Usage, under: f64) -> Usage {
        let line = |limit: f64| (limit - under).max(limit / 2.0).max(0.01);
        used.of(Usage { cpu: line(self.limits.cpu), memory: line(self.limits.memory) })
    }

    /// The capacity that it lacks to be within its limits.
    pub(super) fn lacking(&self) -> Usage {
        self.needed(self.used(), 0.0).above(self.capacity())
    }

    pub(super) fn excess(&self) -> Option<Excess> {
        let (Usage { cpu, memory }, window) = (self.used().of(self.capacity()), Window::Average);
        let figures = [(Signal::Cpu, cpu, self.limits.cpu), (Signal::Memory, memory, self.limits.memory)];
        figures
            .map(|(signal, value, limit)| Excess { signal, window, value, limit })
            .into_iter()
            .find(|it| it.value > it.limit)
    }

    /// How many nodes its pods' requests take. It keeps one in any case.
    pub(super) fn filled(&self) -> usize {
        let Usage { cpu, memory } = self.requested.of(self.mean_node());
        (cpu.max(memory).ceil() as usize).max(1)
    }

    /// The least that an autoscaler would leave.
    fn left_with(&self, held: Usage) -> Usage {
        let mut filled = Usage::default();
        filled.add(self.mean_node(), self.filled() as f64);
        held.max(filled)
    }

    pub(super) fn would_be_hot_with(&self, held: Usage) -> bool {
        self.needed(self.used(), 0.0).above(self.left_with(held)) != Usage::default()
    }

    /// A node without figures is taken to be as busy as the others, and a pool without any keeps what it has.
    pub(super) fn would_stay_cool_with(&self, held: Usage) -> bool {
        let known: Vec<_> = self.members.iter().filter_map(|it| it.uses).map(|[_, later]| later).collect();
        let mut used = Usage::default();
        used.add(known.iter().copied().sum(), self.members.len() as f64 / known.len().max(1) as f64);
        !known.is_empty() && self.needed(used, HYSTERESIS).above(self.left_with(held)) == Usage::default()
    }
}

impl Member {
    fn of(cache: &Cache, node: NodeId, now: Time) -> Self {
        let (state, forecast) = (cache.load.states.get(node), cache.load.forecasts.of_node(node));
        let at = |time| state.coming_day.map_or_else(Usage::default, |_| forecast.mean_at(time));
        let soon = state.average.max(at(now + LEAD));
        let later =
            (1..=HOURS_AHEAD).map(|hours| at(now + Duration::from_hours(1) * hours)).fold(soon, Usage::max);
        let amounts =
            |it: Usage| Usage { cpu: it.cpu * state.capacity.cpu, memory: it.memory * state.capacity.memory };
        Self {
            name: cache.nodes.name(node).clone(),
            capacity: state.capacity,
            uses: (state.grade == LoadData::Live).then(|| [soon, later].map(amounts)),
        }
    }

    fn busyness(&self) -> f64 {
        self.uses.map_or(0.0, |[soon, _]| soon.of(self.capacity).cpu + soon.of(self.capacity).memory)
    }
}

/// Those that keep pods off. Heat brings taints of its own, which must not take a node out of its pool.
fn lasting_taints(node: &Node) -> impl Iterator<Item = &Taint> {
    let is_of_heat = |key: &str| key.contains("plimsoll.dev/") || key.ends_with("-pressure");
    node.taints
        .iter()
        .filter(move |taint| taint.effect != Effect::PreferNoSchedule && !is_of_heat(&taint.key))
}

/// Whether a node with this taint is starting, failing, leaving, or of the control plane.
fn bars_all(key: &str) -> bool {
    let prefixes = ["node.kubernetes.io/", "node.cloudprovider.", "karpenter.sh/", "ToBeDeletedBy"];
    prefixes.iter().any(|prefix| key.starts_with(prefix)) || key == "node-role.kubernetes.io/control-plane"
}

/// A node is in the first pool that selects it, so it must lack a label of each pool before its own.
fn selector(policy: &Policy, index: usize, nodes: &[(NodeId, &Node)]) -> Selector {
    let own = policy.pools.get(index).into_iter().flat_map(|pool| &pool.node_selector);
    let earlier = policy.pools[..index].iter().filter_map(|pool| {
        let is_lacking = |(key, value): &(&String, &String)| {
            nodes.iter().all(|(_, node)| node.labels.get(key).is_none_or(|own| own != *value))
        };
        let (key, value) = pool.node_selector.iter().find(is_lacking)?;
        Some(Requirement { key: key.into(), operator: Operator::NotIn(vec![value.into()]) })
    });
    Selector(own.map(|(key, value)| Requirement::equals(key, value)).chain(earlier).collect())
}
