use plimsoll_load::Signal::Cpu;
use proptest::prelude::*;

use crate::model::{
    Claim, Effect, HOSTNAME, HostPort, Key, Node, NodeSelector, NodeSelectorTerm, Operator, Owner, OwnerKind,
    Pod, PodVolume, Requirement, Selector, SpreadConstraint, Taint, Volume, ZONE,
};
use crate::testing::{at, load, node, pod, seeded, term};
use crate::{Change, Engine, Outcome, Rehearsal, Remedy, StorageUpdate, Update};

const GPU: &str = "nvidia.com/gpu";

impl Engine {
    fn remedies_for(&mut self, pod: Pod) -> Vec<Remedy> {
        self.rehearse(&Rehearsal { pod, ..Rehearsal::default() }, at(0), || true).remedies
    }

    /// Without the reason for another node.
    fn advice(&mut self, pod: Pod) -> Vec<String> {
        let outcomes = self.remedies_for(pod).into_iter().map(|remedy| remedy.to_string());
        outcomes.map(|outcome| outcome.split(", since").take(1).collect()).collect()
    }
}

fn tainted(mut node: Node, key: &str, value: &str) -> Node {
    node.taints.push(Taint { value: value.into(), ..Taint::new(key.into(), Effect::NoSchedule) });
    node
}

/// Two general nodes, and a tainted one with a GPU.
fn pools() -> Engine {
    let mut gpu = tainted(node("g", &[("pool", "gpu")]), GPU, "present");
    gpu.allocatable.insert(GPU.into(), 1);
    Engine::with("", [node("a", &[("pool", "general")]), node("b", &[("pool", "general")]), gpu])
}

fn selecting(key: &str, value: &str) -> Pod {
    Pod { node_selector: [(key, value)].into_iter().collect(), ..pod("new", 100) }
}

#[test]
fn a_missing_toleration_comes_before_doing_without_the_gpu() {
    let mut trainer = pod("new", 100);
    trainer.requests.other.push((GPU.into(), 1));
    let advice = pools().advice(trainer);
    assert_eq!(advice[0], "would run on g if it tolerated the taint nvidia.com/gpu=present:NoSchedule");
    assert!(advice[1].ends_with("if it requested no nvidia.com/gpu") && advice.len() == 2, "{advice:?}");
}

#[test]
fn a_pod_is_sent_to_a_node_with_a_gpu_only_if_it_aims_at_one() {
    let mut engine = pools();
    engine.run(pod("one", 8000), "a");
    engine.run(pod("two", 8000), "b");
    assert_eq!(engine.advice(pod("new", 100))[0], "would run on one more node like a");
    assert!(engine.advice(selecting("pool", "gpu"))[0].starts_with("would run on g if it tolerated"));
}

#[test]
fn a_slip_in_a_label_is_corrected_in_its_value_its_key_or_its_case() {
    for (key, value) in [("pool", "genral"), ("pol", "general"), ("pool", "General"), ("Pool", "general")] {
        let remedies = pools().remedies_for(selecting(key, value));
        let [change] = &remedies[0].changes[..] else { panic!("{remedies:?}") };
        assert_eq!(change.kind(), "correctLabel");
        assert_eq!(
            change.to_string(),
            format!("its nodeSelector asked for pool=general instead of {key}={value}")
        );
    }
}

#[test]
fn a_label_that_nodes_have_is_no_slip() {
    let mut engine = Engine::with("", [node("a", &[(ZONE, "zone-a")]), node("b", &[(ZONE, "zone-b")])]);
    engine.run(pod("old", 8000), "a");
    assert_eq!(engine.advice(selecting(ZONE, "zone-a"))[0], "would run on one more node like a");
}

#[test]
fn the_last_requirement_of_a_node_affinity_can_go() {
    let ssd = Selector(vec![Requirement { key: "ssd".into(), operator: Operator::Exists }]);
    let affinity = NodeSelector(vec![NodeSelectorTerm { labels: ssd, name: Vec::new() }]);
    let advice =
        Engine::with("", [node("a", &[])]).advice(Pod { node_affinity: Some(affinity), ..pod("new", 1) });
    assert_eq!(advice, ["would run on a if its node affinity did not ask for ssd"]);
}

#[test]
fn a_small_cut_comes_before_a_node_and_a_large_one_after() {
    let mut engine = Engine::with("", [node("a", &[]), node("b", &[])]);
    engine.run(pod("one", 7000), "a");
    engine.run(pod("two", 6500), "b");
    let (cut, add) =
        ("would run on b if its cpu request were 1500m instead of", "would run on one more node like a");
    assert_eq!(engine.advice(pod("new", 2000)), [format!("{cut} 2"), add.into()]);
    assert_eq!(engine.advice(pod("new", 6000)), [add.into(), format!("{cut} 6")]);
    let obstacle = engine.remedies_for(pod("new", 2000))[0].changes[0].obstacle();
    assert_eq!(obstacle, "is short of cpu: 1500m is left, which is 500m too little");
}

#[test]
fn a_new_node_has_its_daemons_and_is_gone_afterwards() {
    let mut engine = Engine::with("", [node("a", &[])]);
    let owner = Some(Owner { kind: OwnerKind::DaemonSet, name: "agent".into() });
    engine.run(Pod { owner, ..pod("agent", 1000) }, "a");
    engine.run(pod("old", 7000), "a");
    assert_eq!(engine.advice(pod("new", 7000))[0], "would run on one more node like a");
    assert_eq!(
        engine.advice(pod("new", 8000))[0],
        "would run on one more node like a if its cpu request were 7 instead of 8"
    );
    assert_eq!(engine.decide(&pod("new", 1), at(0)).nodes, 1);
}

#[test]
fn a_node_that_is_unwell_is_to_be_mended_and_not_tolerated() {
    let down = tainted(node("a", &[]), "node.kubernetes.io/unreachable", "");
    let cordoned = Node { unschedulable: true, ..tainted(node("b", &[]), Taint::CORDON, "") };
    assert_eq!(
        Engine::with("", [down, cordoned]).advice(pod("new", 1)),
        [
            "would run on b if that node were uncordoned",
            "would run on a if that node no longer had the taint node.kubernetes.io/unreachable:NoSchedule",
            "would run on one more node like a",
        ]
    );
}

#[test]
fn only_the_rule_that_is_in_the_way_is_named() {
    let mut engine = Engine::with("", [node("a", &[(ZONE, "x")])]);
    let port = |port| HostPort { port, protocol: "TCP".into(), ip: None };
    engine.run(Pod { ports: vec![port(443)], ..pod("web-0", 1) }, "a");
    let mut web = Pod { ports: vec![port(80), port(443)], ..pod("web-1", 1) };
    web.anti_affinity.required = vec![term("db", HOSTNAME), term("web", ZONE)];
    web.spread = vec![SpreadConstraint {
        topology_key: ZONE.into(),
        is_required: true,
        ..SpreadConstraint::default()
    }];
    // A new node would be in the same zone, and so is no remedy alone.
    assert_eq!(
        engine.advice(web),
        [
            "would run on one more node like a if its pod anti-affinity by topology.kubernetes.io/zone were only preferred",
            "would run on a if it did not need the host port 443 \
             and its pod anti-affinity by topology.kubernetes.io/zone were only preferred",
        ]
    );
}

#[test]
fn a_missing_claim_and_a_load_limit_are_named() {
    let mut engine = Engine::with("relaxAfter: 1h", [node("a", &[])]);
    let user = Pod { volumes: vec![PodVolume::Claim("data".into())], ..pod("new", 1) };
    assert_eq!(engine.advice(user), ["would run on a if the claim data existed"]);
    engine.apply(Update::StreamedLoad("a".into(), Some(load(0, &[(Cpu, 0.9)]))));
    assert_eq!(engine.advice(pod("new", 1))[0], "would run on a if that node's load fell within its limits");
}

#[test]
fn each_trouble_with_a_claim_has_its_own_words() {
    let mut engine = Engine::with("", [node("a", &[])]);
    let far = NodeSelector(vec![NodeSelectorTerm {
        labels: [(ZONE, "far")].into_iter().collect(),
        name: Vec::new(),
    }]);
    let volume = Volume { node_affinity: Some(far), ..Volume::default() };
    engine.apply(Update::Storage(StorageUpdate::Volume("disk".into(), Some(volume))));
    for (claim, condition) in [
        (Claim::default(), "the claim data were bound"),
        (
            Claim { class: "fsat".into(), ..Claim::default() },
            "the StorageClass fsat of the claim data existed",
        ),
        (
            Claim { volume: Some("disk".into()), is_bind_completed: true, ..Claim::default() },
            "the volume of the claim data could be reached from there",
        ),
    ] {
        engine.apply(Update::Storage(StorageUpdate::Claim(Key::new("default", "data"), Some(claim))));
        let user = Pod { volumes: vec![PodVolume::Claim("data".into())], ..pod("new", 1) };
        assert_eq!(engine.advice(user), [format!("would run on a if {condition}")]);
    }
}

#[test]
fn another_node_is_asked_for_with_the_real_reason() {
    let mut engine = Engine::with("", [node("a", &[])]);
    let ports = vec![HostPort { port: 80, protocol: "TCP".into(), ip: None }];
    engine.run(Pod { ports: ports.clone(), ..pod("web-0", 1) }, "a");
    let remedy = engine.remedies_for(Pod { ports, ..pod("web-1", 1) }).remove(0);
    assert_eq!(remedy.to_string(), "would run on one more node like a, since a has the host port 80 in use");
}

#[test]
fn a_pod_that_nothing_would_help_gets_no_remedy() {
    assert_eq!(pools().advice(Pod { has_resource_claims: true, ..pod("new", 1) }), [""; 0]);
    assert_eq!(Engine::with("", []).advice(pod("new", 1)), [""; 0]);
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn every_remedy_works_and_needs_each_of_its_changes(
        nodes in prop::collection::vec((0..3_usize, any::<bool>(), 0..=8000_i64), 1..6),
        (wanted, cpu, is_apart) in (0..4_usize, 1..9000_i64, any::<bool>()),
    ) {
        let pools = ["general", "batch", "edge", "genral"];
        let mut engine = Engine::with("", []);
        for (index, (pool, is_tainted, taken)) in nodes.into_iter().enumerate() {
            let node = node(&format!("n{index}"), &[("pool", pools[pool])]);
            engine.set_node(if is_tainted { tainted(node, "team", pools[pool]) } else { node });
            engine.run(pod(&format!("old-{index}"), taken), &format!("n{index}"));
        }
        let mut new = Pod { requests: pod("", cpu).requests, ..selecting("pool", pools[wanted]) };
        new.anti_affinity.required.extend(is_apart.then(|| term("old", HOSTNAME)));
        let remedies = engine.remedies_for(new.clone());
        let mut runs_with = |changes: Vec<&Change>| {
            let mut pod = new.clone();
            for change in changes {
                change.apply(&mut pod);
            }
            engine.rank_all(&pod, at(0)).into_iter().map(|candidate| candidate.node).collect::<Vec<_>>()
        };
        prop_assert_eq!(remedies.is_empty(), !runs_with(Vec::new()).is_empty());
        for Remedy { node, changes } in remedies.iter().filter(|it| it.changes.iter().all(|change| change.kind() != "addNode")) {
            prop_assert!(runs_with(changes.iter().collect()).contains(node));
            for left_out in changes {
                prop_assert!(!runs_with(changes.iter().filter(|it| *it != left_out).collect()).contains(node));
            }
        }
        prop_assert!(matches!(engine.decide(&new, at(0)).outcome, Outcome::Place(_)) == remedies.is_empty());
    }
}
