use super::*;
use crate::{Fraction, Signal};

/// A planner with Nodes that take every write.
struct Cluster {
    planner: Planner,
    nodes: HashMap<String, BTreeMap<String, String>>,
    now: Time,
}

impl Cluster {
    fn new(policy: &str, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let now = "2026-12-25T08:00:00Z".parse().unwrap();
        let mut planner = Planner::new(Policy::parse(policy.as_bytes()).unwrap(), now);
        let nodes: HashMap<_, _> = names.into_iter().map(|name| (name.into(), BTreeMap::new())).collect();
        for (name, annotations) in &nodes {
            planner.observe_node(name, annotations, now, |_| {});
        }
        Self { planner, nodes, now }
    }

    fn load(&mut self, node: &str, cpu: f64) {
        let cpu = Fraction::clamped(cpu);
        let signals =
            [(Signal::Cpu, Figures { now: Some(cpu), average: cpu, peak: cpu })].into_iter().collect();
        self.planner
            .observe_load(node.into(), NodeLoad { sampled_at: self.now, expires_at: self.now, signals });
    }

    fn pass(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
    }

    /// Lets a second pass, and makes the writes that are due.
    fn step(&mut self) -> Vec<(String, Cause)> {
        self.pass(1);
        let writes = self.planner.plan(self.now, usize::MAX);
        for write in &writes {
            let node = self.nodes.get_mut(&write.node).unwrap();
            for (key, value) in &write.annotations {
                match value {
                    Some(value) => node.insert(key.clone(), value.clone()),
                    None => node.remove(key),
                };
            }
            self.planner.finished(write, Some(node), self.now);
        }
        writes.into_iter().map(|write| (write.node, write.cause)).collect()
    }
}

#[test]
fn steady_nodes_are_written_at_the_heartbeat_rate() {
    let names: Vec<_> = (0..1000).map(|node| format!("node-{node}")).collect();
    let mut cluster = Cluster::new("", &names);
    let mut writes = 0;
    for tick in 0..720 {
        for (index, name) in names.iter().enumerate() {
            cluster.load(name, 0.4 + 0.005 * ((tick + index) % 4) as f64);
        }
        let made = cluster.step();
        assert!(made.len() <= 20 && made.iter().all(|(_, cause)| *cause == Cause::Heartbeat));
        writes += made.len();
        cluster.pass(4);
    }
    assert!((11_000..=12_000).contains(&writes), "{writes} writes in an hour");
    assert_eq!(cluster.planner.shortfall(), None);
}

#[test]
fn crossings_go_first_then_heartbeats_then_drift() {
    let mut cluster =
        Cluster::new("annotations: {maxPerSecond: 1}", ["crossing", "drifting", "old", "still"]);
    cluster.load("old", 0.3);
    cluster.step();
    cluster.pass(200);
    for node in ["crossing", "drifting", "still"] {
        cluster.load(node, 0.64);
        cluster.step();
    }
    cluster.pass(100);
    for (node, cpu) in [("crossing", 0.651), ("drifting", 0.5), ("old", 0.3), ("still", 0.62)] {
        cluster.load(node, cpu);
    }
    let order: Vec<_> = (0..5).flat_map(|_| cluster.step()).collect();
    let expected = [("crossing", Cause::Crossing), ("old", Cause::Heartbeat), ("drifting", Cause::Drift)];
    assert_eq!(order, expected.map(|(node, cause)| (node.to_owned(), cause)));
}

#[test]
fn drift_waits_for_the_minimum_interval_and_a_crossing_does_not() {
    let mut cluster = Cluster::new("", ["a"]);
    cluster.load("a", 0.2);
    cluster.step();
    cluster.load("a", 0.5);
    assert_eq!(cluster.step(), []);
    cluster.load("a", 0.7);
    assert_eq!(cluster.step(), [("a".into(), Cause::Crossing)]);
}

#[test]
fn a_figure_that_hovers_at_its_limit_cannot_use_up_the_budget() {
    let mut cluster = Cluster::new("", ["a"]);
    let hover = |second| {
        cluster.load("a", if second % 2 == 0 { 0.649 } else { 0.651 });
        cluster.step().len()
    };
    assert_eq!((0..60).map(hover).sum::<usize>(), 7);
}

#[test]
fn a_silent_node_gets_no_heartbeat_and_loses_its_keys_at_last() {
    let mut cluster = Cluster::new("", ["a"]);
    cluster.load("a", 0.2);
    cluster.step();
    let causes: Vec<_> = (0..1300).flat_map(|_| cluster.step()).collect();
    assert_eq!(causes, [("a".into(), Cause::Cleanup)]);
    assert!(cluster.nodes["a"].is_empty());
}

#[test]
fn load_without_a_node_is_not_written() {
    let mut cluster = Cluster::new("", ["a"]);
    cluster.load("ghost", 0.2);
    assert_eq!(cluster.step(), []);
}

#[test]
fn a_budget_that_cannot_cover_the_cluster_is_reported() {
    let cluster = Cluster::new("annotations: {maxPerSecond: 1}", (0..600).map(|node| format!("node-{node}")));
    assert_eq!(cluster.planner.shortfall(), Some(2.0));
}
