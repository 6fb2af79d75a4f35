//! Runs in which nodes and requests change.

use std::fmt::Write;
use std::time::Duration;

use plimsoll_load::Policy;

use crate::autoscaler::Rules;
use crate::scenario::{GIB, Scenario};
use crate::trace::{Trace, Units, parse_nodes};
use crate::{Contender, Figures, Run};

/// Pods that come a step apart on `nodes` nodes of 8 cores. `cpu` gives what one requests and uses in an hour.
fn scenario(pods: usize, hours: usize, nodes: usize, cpu: impl Fn(usize, usize) -> (f64, f64)) -> Scenario {
    let mut trace = "workload,step,cpu,memory,cpu_request,memory_request,arrival\n".to_owned();
    for (pod, hour) in (0..pods).flat_map(|pod| (0..=hours).map(move |hour| (pod, hour))) {
        let (requested, used) = cpu(pod, hour);
        writeln!(trace, "pod{pod},{},{used},0.5,{requested},1,{pod}", 12 * hour).unwrap();
    }
    let trace = Trace::parse(trace.as_bytes(), Units { cpu: 1000.0, memory: GIB }).unwrap();
    let nodes = parse_nodes(format!("cpu,memory,count\n8,32,{nodes}").as_bytes()).unwrap();
    Scenario::replay(&trace, nodes, Duration::from_mins(5), 1)
}

fn with(policy: &str, scenario: &Scenario) -> Figures {
    Run::of(&Contender::plimsoll("", Policy::parse(policy.as_bytes()).unwrap()), scenario).figures
}

#[test]
fn the_autoscaler_goes_by_requests_alone_and_a_node_takes_minutes() {
    for (rules, used) in
        [Rules::Emptiest, Rules::Karpenter, Rules::ClusterAutoscaler].into_iter().zip([0.1, 4.0, 1.0])
    {
        let figures = Run::of(
            &Contender::requests_only(),
            &scenario(6, 6, 1, |_, _| (4.0, used)).with_autoscaler(rules),
        )
        .figures;
        // Two of the six pods have each waited for three or four minutes.
        assert_eq!((figures.mean_nodes as i64, figures.unplaced as i64), (3, 0), "{rules:?}");
        assert!((60.0..=90.0).contains(&figures.waiting_seconds), "{figures:?}");
    }
}

#[test]
fn only_karpenters_rules_remove_a_node_that_is_over_half_requested() {
    let mut scenario = scenario(15, 6, 3, |_, _| (1.0, 0.1));
    for pod in &mut scenario.pods {
        pod.life.start = Duration::ZERO;
    }
    let nodes = |rules| {
        Run::of(&Contender::requests_only(), &scenario.clone().with_autoscaler(rules)).figures.mean_nodes
            as i64
    };
    assert_eq!([Rules::Emptiest, Rules::Karpenter, Rules::ClusterAutoscaler].map(nodes), [2, 2, 3]);
}

#[test]
fn pack_leaves_as_many_nodes_empty_as_requests_allow_whichever_pods_are_busy() {
    let scenario = scenario(60, 8, 18, |pod, _| (2.0, if pod % 3 == 0 { 1.4 } else { 0.1 }));
    let [packed, balanced] = ["strategy: pack", ""].map(|policy| with(policy, &scenario));
    assert_eq!((packed.nodes_used as i64, packed.overloaded as i64, balanced.nodes_used as i64), (15, 0, 18));
}

#[test]
fn sizing_gives_nodes_back_and_without_it_no_request_changes() {
    let scenario = scenario(16, 30, 8, |_, _| (4.0, 0.58)).with_autoscaler(Rules::Emptiest);
    let figures = [Contender::plimsoll("", Policy::default()), Contender::sizing(), Contender::vpa()]
        .map(|it| Run::of(&it, &scenario).figures);
    assert_eq!(
        figures.map(|it| (it.mean_nodes.round() as i64, it.resized > 0.0)),
        [(8, false), (2, true), (2, true)]
    );
}

#[test]
fn heat_adds_nodes_for_as_long_as_it_lasts_without_flapping() {
    let nodes = |policy, hot_until| {
        let scenario = scenario(32, 24, 1, |_, hour| (0.95, if hour < hot_until { 0.85 } else { 0.3 }));
        let figures = with(policy, &scenario.with_autoscaler(Rules::Karpenter));
        (figures.mean_nodes.round() as i64, figures.moved < 20.0)
    };
    let on = "placeholders: {mode: apply}";
    assert_eq!([nodes("", 99), nodes(on, 99), nodes(on, 12)], [(4, true), (6, true), (4, true)]);
}
