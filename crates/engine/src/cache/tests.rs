//! The indexes against a reference that keeps plain lists and works everything out afresh.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use proptest::prelude::*;

use super::*;
use crate::model::{
    AffinityTerm, Effect, HostPort, Key, Labels, Name, Node, NodeSelector, NodeSelectorTerm, Operator,
    Placement, Pod, PodVolume, Requirement, Selector, Taint,
};
use crate::testing::{at, node, pod, seeded};

const NODES: [&str; 5] = ["a", "b", "c", "d", "e"];
const NAMESPACES: [&str; 2] = ["default", "other"];
const KEYS: [&str; 3] = ["zone", "tier", "app"];
const VALUES: [&str; 3] = ["1", "2", "x"];

fn pick(rng: &mut Rng, names: &[&str]) -> Name {
    names[rng.usize(..names.len())].into()
}

fn some<T>(rng: &mut Rng, most: usize, mut make: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    (0..rng.usize(..=most)).map(|_| make(rng)).collect()
}

fn labels(rng: &mut Rng) -> Labels {
    some(rng, 3, |rng| (pick(rng, &KEYS), pick(rng, &VALUES))).into_iter().collect()
}

fn selector(rng: &mut Rng) -> Selector {
    Selector(some(rng, 2, |rng| {
        let values = some(rng, 3, |rng| pick(rng, &VALUES));
        let operators = [
            Operator::In(values.clone()),
            Operator::NotIn(values),
            Operator::Exists,
            Operator::DoesNotExist,
            Operator::Gt(1),
            Operator::Lt(2),
        ];
        Requirement { key: pick(rng, &KEYS), operator: rng.choice(operators).unwrap() }
    }))
}

fn term(rng: &mut Rng) -> AffinityTerm {
    AffinityTerm {
        selector: selector(rng),
        namespaces: some(rng, 2, |rng| pick(rng, &NAMESPACES)),
        namespace_selector: rng.bool().then(|| selector(rng)),
        topology_key: pick(rng, &KEYS),
    }
}

fn any_node(rng: &mut Rng, name: &str) -> Node {
    let mut node = Node { labels: labels(rng), unschedulable: rng.bool(), ..node(name, &[]) };
    node.taints = some(rng, 2, |rng| Taint::new(pick(rng, &KEYS), Effect::NoSchedule));
    node.images = some(rng, 1, |rng| (pick(rng, &VALUES), rng.i64(1..9)));
    node.allocatable.extend([("cpu".into(), rng.i64(0..9)), ("gpu".into(), rng.i64(0..3))]);
    node
}

fn any_pod(rng: &mut Rng, key: Key) -> Pod {
    let mut pod = Pod { key, labels: labels(rng), ..pod("", rng.i64(0..5)) };
    pod.requests.other = some(rng, 1, |rng| ("gpu".into(), rng.i64(1..3)));
    pod.ports = some(rng, 2, |rng| HostPort { port: rng.u16(1..3), protocol: "TCP".into(), ip: None });
    pod.volumes = some(rng, 1, |rng| PodVolume::Claim(pick(rng, &VALUES)));
    pod.life.ends_at = rng.bool().then(|| at(0));
    pod.anti_affinity.required = some(rng, 1, term);
    pod.anti_affinity.preferred = some(rng, 1, |rng| (term(rng), rng.i32(1..3)));
    pod.affinity.preferred = some(rng, 1, |rng| (term(rng), rng.i32(1..3)));
    pod
}

#[derive(Default)]
struct Reference {
    nodes: BTreeMap<Name, Node>,
    pods: BTreeMap<Key, Placement>,
    namespaces: BTreeMap<Name, Labels>,
}

impl Reference {
    fn step(&mut self, cache: &mut Cache, rng: &mut Rng) {
        let (name, key) = (pick(rng, &NODES), Key::new(pick(rng, &NAMESPACES), pick(rng, &NODES)));
        match rng.u8(..8) {
            0 | 1 => drop(self.nodes.insert(name.clone(), any_node(rng, &name))),
            2 => drop(self.nodes.remove(&name)),
            3..=5 => drop(self.pods.insert(
                key.clone(),
                Placement { pod: any_pod(rng, key.clone()).into(), node: name.clone() },
            )),
            6 => drop(self.pods.remove(&key)),
            _ => drop(self.namespaces.insert(key.namespace.clone(), labels(rng))),
        }
        cache.set_node(&name, self.nodes.get(&name).cloned());
        cache.set_pod(&key, self.pods.get(&key).cloned());
        cache.set_namespace(key.namespace.clone(), self.namespaces.get(&key.namespace).cloned());
    }

    fn selects(&self, term: &AffinityTerm, pod: &Pod) -> bool {
        let labels = self.namespaces.get(&pod.key.namespace).cloned().unwrap_or_default();
        term.covers(&pod.key.namespace, &labels) && term.selector.matches(&pod.labels)
    }

    fn sum_on(&self, node: &str, amount: impl Fn(&Pod) -> usize) -> i64 {
        self.pods.values().filter(|it| it.node == node).map(|it| amount(&it.pod) as i64).sum()
    }

    fn names(&self, test: impl Fn(&Node) -> bool) -> BTreeSet<Name> {
        self.nodes.values().filter(|node| test(node)).map(|node| node.name.clone()).collect()
    }

    fn compare_nodes(&self, cache: &Cache, rng: &mut Rng) {
        let nodes = &cache.nodes;
        let names = |set: &NodeSet| set.iter().map(|id| nodes.name(id).clone()).collect::<BTreeSet<_>>();
        assert_eq!(names(&nodes.all), self.names(|_| true));
        assert_eq!(names(&nodes.cordoned), self.names(|node| node.unschedulable));
        let taints: BTreeMap<_, _> = nodes.taints().map(|(taint, set)| (&taint.key, names(set))).collect();
        let all_taints = self.nodes.values().flat_map(|node| &node.taints);
        assert_eq!(
            taints,
            all_taints.map(|taint| (&taint.key, self.names(|node| node.taints.contains(taint)))).collect()
        );

        let by_name = |rng: &mut Rng| Operator::NotIn(vec![pick(rng, &NODES)]);
        let wanted = NodeSelector(some(rng, 2, |rng| NodeSelectorTerm {
            labels: selector(rng),
            name: some(rng, 1, by_name),
        }));
        assert_eq!(
            names(&nodes.matching(&nodes.all, Some(&wanted))),
            self.names(|node| wanted.matches(node))
        );
        for key in KEYS {
            let values: BTreeSet<_> = self.nodes.values().filter_map(|node| node.labels.get(key)).collect();
            assert_eq!(nodes.topology(key).occupied(&nodes.all).count(), values.len());
        }
    }

    fn compare_pods(&self, cache: &Cache, rng: &mut Rng) {
        let (term, newcomer) = (term(rng), any_pod(rng, Key::new("default", "new")));
        let around = cache.selected_around(&term);
        for (name, node) in &self.nodes {
            let (id, pods) = (cache.nodes.id(name).unwrap(), &cache.pods);
            for resource in ["cpu", "gpu"] {
                assert_eq!(cache.nodes.allocatable.of(resource).on(id), node.allocatable[resource]);
                assert_eq!(
                    pods.requested.of(resource).on(id),
                    self.sum_on(name, |it| it.requests.get(resource) as usize)
                );
            }
            assert_eq!(pods.requested.of("pods").on(id), self.sum_on(name, |_| 1));
            let holds = cache.nodes.images.get("x").is_some_and(|image| image.holders.contains(&id));
            assert_eq!(holds, node.images.iter().any(|it| it.0 == "x"));
            for port in &newcomer.ports {
                assert_eq!(
                    pods.ports.get(port).get(id),
                    self.sum_on(name, |pod| pod.ports.iter().filter(|it| *it == port).count())
                );
            }
            for claim in newcomer.claims() {
                assert_eq!(
                    pods.claims.get(&claim).get(id),
                    self.sum_on(name, |pod| pod.claims().filter(|it| *it == claim).count())
                );
            }

            let selected = |node: &Name| self.sum_on(node, |pod| self.selects(&term, pod).into());
            let domain = node.labels.get(&term.topology_key);
            let expected = domain.map(|_| {
                self.names(|it| it.labels.get(&term.topology_key) == domain).iter().map(selected).sum()
            });
            assert_eq!(around.around(id), expected);

            assert_eq!(around.above(0, &cache.nodes.all).contains(id), expected > Some(0));

            let about_newcomer =
                |terms| cache.about(&newcomer, terms).map(|(_, counts)| counts.get(id)).sum::<i64>();
            let repelling = |pod: &Pod| {
                pod.anti_affinity.required.iter().filter(|it| self.selects(it, &newcomer)).count()
            };
            assert_eq!(about_newcomer(&pods.repelling), self.sum_on(name, repelling));
            let preferences =
                self.pods.values().filter(|it| it.node == *name).flat_map(|it| it.pod.preferences());
            let weight: i64 =
                preferences.filter(|(term, _)| self.selects(term, &newcomer)).map(|(_, it)| it).sum();
            assert_eq!(about_newcomer(&pods.weighted), weight);
        }
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn the_indexes_agree_with_the_reference_and_end_empty(seed: u64, steps in 1..80_usize) {
        let (mut cache, mut reference, mut rng) = (Cache::default(), Reference::default(), Rng::with_seed(seed));
        for _ in 0..steps {
            reference.step(&mut cache, &mut rng);
            reference.compare_nodes(&cache, &mut rng);
            reference.compare_pods(&cache, &mut rng);
        }
        reference.nodes.keys().for_each(|name| drop(cache.set_node(name, None)));
        reference.pods.keys().for_each(|key| drop(cache.set_pod(key, None)));
        let pods = &cache.pods;
        prop_assert!(cache.nodes.is_empty() && pods.groups.namespaces().next().is_none());
        prop_assert!(pods.ports.is_empty() && pods.claims.is_empty() && pods.repelling.is_empty() && pods.weighted.is_empty());
    }
}
