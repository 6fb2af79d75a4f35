use plimsoll_load::Signal::{self, Cpu, CpuPressure, DiskIo, Network};

use super::load::engine;
use crate::model::{Node, Pod};
use crate::testing::{at, load, node, pod};
use crate::{Engine, Update};

fn stream(engine: &mut Engine, node: &str, signals: &[(Signal, f64)]) {
    engine.apply(Update::StreamedLoad(node.into(), Some(load(0, signals))));
}

fn choice(engine: &mut Engine, pod: &Pod) -> String {
    engine.advance(at(0));
    engine.decide(pod, at(0)).answer().into()
}

#[test]
fn a_saturated_disk_link_or_run_queue_outweighs_a_little_cpu_and_a_moderate_one_does_not() {
    for (signal, (level, expected)) in
        [DiskIo, Network, CpuPressure].into_iter().flat_map(|it| [(it, (0.95, "b")), (it, (0.2, "a"))])
    {
        let mut engine = engine("", &[0.0, 0.0]);
        stream(&mut engine, "a", &[(Cpu, 0.3), (signal, level)]);
        stream(&mut engine, "b", &[(Cpu, 0.4), (signal, 0.0)]);
        assert_eq!(choice(&mut engine, &pod("web", 100)), expected, "{signal} at {level}");
    }
}

#[test]
fn pack_fills_up_to_the_limit_and_past_it_takes_the_idlest() {
    let mut engine = engine("strategy: pack", &[0.1, 0.5, 0.72, 0.2]);
    assert_eq!(
        [100, 3000, 4000, 7000].map(|cpu| choice(&mut engine, &pod("web", cpu))),
        ["b", "d", "a", "a"]
    );
}

#[test]
fn pack_goes_by_requests_before_load() {
    let mut engine = engine("strategy: pack", &[0.5, 0.05, 0.1]);
    for (node, cpu) in [("a", 1000), ("b", 6000), ("c", 6000)] {
        engine.run(pod(node, cpu), node);
    }
    assert_eq!([100, 3000].map(|cpu| choice(&mut engine, &pod("web", cpu))), ["c", "a"]);
}

#[test]
fn a_pool_has_its_own_strategy_and_limits() {
    let policy = "pools: [{name: batch, nodeSelector: {batch: true}, strategy: pack, signals: {cpu: {limits: {average: 0.8}}}}]";
    let mut engine = engine(policy, &[0.1, 0.7, 0.3, 0.5, 0.7]);
    for (name, is_batch) in
        ["a", "b", "c", "d", "e"].into_iter().zip(["true", "true", "false", "false", "false"])
    {
        engine.set_node(node(name, &[("batch", is_batch)]));
    }
    let in_pool = |value| Pod { node_selector: [("batch", value)].into_iter().collect(), ..pod("web", 100) };
    assert_eq!(["true", "false"].map(|value| choice(&mut engine, &in_pool(value))), ["b", "c"]);
    assert_eq!(engine.load_summary().over_limit, 1);
}

#[test]
fn cpu_io_keeps_the_two_close_and_balances_where_io_is_unknown() {
    let mut engine = engine("strategy: cpu-io", &[0.1, 0.3]);
    assert_eq!(choice(&mut engine, &pod("web", 800)), "a");
    stream(&mut engine, "a", &[(Cpu, 0.1), (DiskIo, 0.0)]);
    stream(&mut engine, "b", &[(Cpu, 0.3), (DiskIo, 0.4)]);
    assert_eq!(choice(&mut engine, &pod("web", 800)), "b");
}

#[test]
fn topsis_counts_power_containers_and_images() {
    let web = Pod { images: vec!["web:1".into()], ..pod("web", 100) };
    let reasons: [fn(&mut Engine); 3] = [
        |engine| {
            for (node, watts) in [("a", 300.0), ("b", 100.0)] {
                engine.apply(Update::Power(node.into(), Some(watts)));
            }
        },
        |engine| engine.run(Pod { images: vec!["other:1".into()], ..pod("other", 0) }, "a"),
        |engine| engine.set_node(Node { images: vec![("web:1".into(), 1 << 20)], ..node("b", &[]) }),
    ];
    for reason_for_b in reasons {
        let mut engine = engine("strategy: topsis", &[0.3, 0.35]);
        assert_eq!(choice(&mut engine, &web), "a");
        reason_for_b(&mut engine);
        assert_eq!(choice(&mut engine, &web), "b");
    }
}
