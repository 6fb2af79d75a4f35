use super::{engine, replica};
use crate::model::{DisruptionBudget, Effect, Key, Node, Owner, OwnerKind, Pod, Requests, Taint};
use crate::testing::{at, nightly, node, pod};
use crate::{Engine, Eviction, Update};

const ON: &str = "strategy: pack\nconsolidation: {mode: apply, after: 0s}\n";

/// `a` has a DaemonSet's pod, and `web` and `api` of a core each. So many cores of `b` are requested.
fn nearly_empty(policy: &str, cores: i64) -> Engine {
    let mut engine = engine(policy, &[0.1, 0.2, 0.0]);
    for name in ["web", "api"] {
        let requests = Requests { cpu: 1000, ..Requests::default() };
        engine.run_using(Pod { requests, ..replica(name) }, "a", 0.1);
    }
    engine.run(
        Pod { owner: Some(Owner { kind: OwnerKind::DaemonSet, name: "logs".into() }), ..pod("logs", 0) },
        "a",
    );
    engine.run(pod("large", 1000 * cores), "b");
    engine
}

fn moves(engine: &mut Engine, second: i64) -> Vec<String> {
    engine.sample(second, &[0.1, 0.2, 0.0]);
    engine.advance(at(second));
    let moves = engine.consolidate(at(second));
    for it in &moves {
        engine.move_ended(it, Eviction::Accepted, at(second));
    }
    moves.iter().map(|it| format!("{} to {}", it.victim.pod.key.name, it.destination)).collect()
}

#[test]
fn a_node_that_stays_nearly_empty_is_emptied_within_max_moves_and_only_if_asked() {
    assert_eq!(moves(&mut nearly_empty("strategy: pack", 4), 0), [""; 0]);
    let mut engine = nearly_empty("strategy: pack\nconsolidation: {mode: apply, after: 1m}", 4);
    assert_eq!(
        [0, 50, 60, 70].map(|second| moves(&mut engine, second).join(", ")),
        ["", "", "api to b, web to b", ""]
    );
    let mut engine = nearly_empty(&format!("{ON}rebalancing: {{maxMoves: {{perNode: 1}}}}"), 4);
    assert_eq!([0, 1].map(|second| moves(&mut engine, second).len()), [1, 0]);
}

#[test]
fn no_pod_moves_unless_all_can_go_and_fit_on_nodes_in_use_for_the_coming_day() {
    let obstacles: [fn(&mut Engine); 5] = [
        |engine| engine.run(pod("larger", 3000), "b"),
        |engine| engine.run(pod("bare", 10), "a"),
        |engine| engine.delete("web-twin"),
        |engine| {
            let budget = DisruptionBudget {
                selector: [("app", "web")].into_iter().collect(),
                ..DisruptionBudget::default()
            };
            engine.apply(Update::Budget(Key::new("default", "web"), Some(budget)));
        },
        |engine| {
            for pod in [replica("web"), pod("large", 0)] {
                engine.apply(Update::Forecast(pod.workload(), Some(nightly(5, 4.5))));
            }
        },
    ];
    assert_eq!(moves(&mut nearly_empty(ON, 4), 0).len(), 2);
    for (index, obstacle) in obstacles.into_iter().enumerate() {
        let mut engine = nearly_empty(ON, 4);
        obstacle(&mut engine);
        assert_eq!(moves(&mut engine, 0), [""; 0], "{index}");
    }
}

#[test]
fn a_node_that_an_autoscaler_is_removing_is_left_to_it() {
    for key in ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "other"] {
        let mut engine = nearly_empty(&format!("{ON}{}", super::ON), 4);
        engine.set_node(Node { taints: vec![Taint::new(key.into(), Effect::NoSchedule)], ..node("a", &[]) });
        engine.sample(0, &[0.66, 0.2, 0.0]);
        let relieved = engine.moves(0).len();
        assert_eq!(relieved + moves(&mut engine, 0).len(), if key == "other" { 2 } else { 0 }, "{key}");
    }
}
