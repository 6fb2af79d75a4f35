mod machines;

use std::fmt::Write;
use std::time::Duration;

use plimsoll_engine::Engine;
use plimsoll_load::Policy;

use crate::scenario::{GIB, Machine, Scenario};
use crate::trace::{Trace, Units, parse_nodes};
use crate::world::{World, time};
use crate::{Contender, Report, Run, objects};

fn replay(trace: &str, nodes: &str) -> Scenario {
    let trace = Trace::parse(trace.as_bytes(), Units { cpu: 1000.0, memory: GIB }).unwrap();
    Scenario::replay(&trace, parse_nodes(nodes.as_bytes()).unwrap(), Duration::from_mins(5), 1)
}

/// Twelve pods that request a core each, and come a step apart. `cpu` is of a pod's index and the step.
fn twelve(cpu: impl Fn(usize, usize) -> f64) -> Scenario {
    let mut trace = "workload,step,cpu,memory,cpu_request,memory_request,arrival\n".to_owned();
    for (pod, step) in (0..12).flat_map(|pod| (0..24).map(move |step| (pod, step))) {
        writeln!(trace, "pod{pod},{step},{},1,1,1,{pod}", cpu(pod, step)).unwrap();
    }
    replay(&trace, "cpu,memory,count\n8,32,3")
}

#[test]
fn no_contender_sees_the_future() {
    let past = |pod: usize| 0.2 * (pod * 7 % 5) as f64;
    // The two differ from the very step in which the last pod is placed, and are the same again at the end.
    let futures = [
        twelve(|pod, _| past(pod)),
        twelve(|pod, step| if (11..15).contains(&step) { 2.0 * past(pod + 1) } else { past(pod) }),
    ];
    for contender in Contender::standard() {
        let [one, other] = futures.each_ref().map(|scenario| Run::of(&contender, scenario));
        assert_ne!(one.timeline, other.timeline);
        assert_eq!(one.loads, other.loads, "{}", contender.name);
    }
}

#[test]
fn figures_are_as_worked_out_by_hand() {
    let mut trace = "workload,step,cpu,memory,cpu_request,arrival\n".to_owned();
    for step in 0..24 {
        writeln!(trace, "web-0,{step},3.8,0,2,0\nweb-1,{step},3.8,0,2,0\nhuge,{step},1,0,9,12").unwrap();
    }
    let run = Run::of(&Contender::requests_only(), &replay(&trace, "cpu,memory\n8,32\n1,32"));
    // One node is at 95% and the other is idle. One pod of three waits for the second of two hours.
    let it = run.figures;
    let figures = [it.balance, it.overloaded, it.unplaced, it.waiting_seconds, it.stacked, it.nodes_used];
    assert_eq!(figures.map(|it| format!("{it:.2}")), ["23.75", "0.50", "1.00", "1200.00", "1.00", "1.00"]);
}

#[test]
fn koordinator_holds_a_pod_that_would_pass_its_limit_and_crane_only_once_a_node_has() {
    let unplaced = |cpu| {
        Contender::standard()
            .iter()
            .map(|it| Run::of(it, &twelve(|_, _| cpu)).figures.unplaced as u8)
            .collect::<Vec<_>>()
    };
    assert_eq!([unplaced(1.6), unplaced(2.0)], [[0, 0, 0, 3, 0, 0], [0, 3, 3, 3, 0, 0]]);
}

#[test]
fn pack_leaves_nodes_empty_without_overloading_the_rest() {
    let pack = Contender::plimsoll("pack", Policy::parse(b"strategy: pack").unwrap());
    let figures = Run::of(&pack, &twelve(|_, _| 0.7)).figures;
    assert_eq!((figures.nodes_used as u8, figures.overloaded > 0.0), (2, false));
}

#[test]
fn a_seed_fixes_a_run_and_adaptive_balances_generated_workloads_best() {
    // Three zones of one size. Where they differ, keeping replicas even over them costs balance.
    let scenario = |seed| Scenario::steady(Machine::standard()[24..33].to_vec(), seed);
    let runs = |contender: &Contender| [1, 2, 3].map(|seed| Run::of(contender, &scenario(seed)));
    let runs: Vec<_> = Contender::standard().iter().map(runs).collect();
    assert_eq!(Run::of(&Contender::standard()[5], &scenario(1)), runs[5][0]);
    let balance: Vec<f64> =
        runs.iter().map(|runs| runs.iter().map(|run| run.figures.balance).sum()).collect();
    assert!(balance[..4].iter().all(|peer| balance[5] < *peer), "{balance:?}");
}

#[test]
fn no_application_is_more_stacked_than_by_requests_alone_although_nodes_differ_in_load() {
    let mut nodes = Machine::standard()[24..36].to_vec();
    let mut scenario = Scenario::steady(nodes.clone(), 1);
    // With a third of the pods, every node can stay within its limits.
    let first: Vec<_> =
        scenario.pods[..scenario.pods.len() / 3].iter().map(|it| it.application.clone()).collect();
    scenario.pods.retain(|pod| first.contains(&pod.application));
    nodes.iter_mut().skip(1).for_each(|node| node.system.cpu = 0.25 * node.capacity.cpu);
    scenario.nodes = nodes;
    let runs = Contender::standard().into_iter().map(|it| (it.name.clone(), vec![Run::of(&it, &scenario)]));
    let worse: Vec<_> =
        Report::new(String::new(), runs).contenders.iter().map(|it| it.mean.more_stacked > 0.0).collect();
    // `classic` has no Spread tier.
    assert_eq!([worse[1], worse[4], worse[5]], [true, false, false]);
}

#[test]
fn the_page_needs_nothing_else_and_keeps_names_as_text() {
    let run = Run::of(&Contender::requests_only(), &Scenario::four_node(1, Duration::ZERO));
    assert_eq!(
        run.batches.iter().map(|it| it.pods_per_node.values().sum()).collect::<Vec<usize>>(),
        [10, 20, 30, 40, 50]
    );
    let page = Report::new("<script>".into(), [("<img src=x>".into(), vec![run])]).html();
    assert_eq!((page.matches("<svg").count(), page.matches("&#60;img").count()), (2, 7));
    assert!(!["<script", "<img", "<link", "href"].iter().any(|it| page.contains(it)));
}

#[test]
fn rebalancing_cures_a_node_whose_pods_have_grown_and_the_report_says_at_what_cost() {
    let mut trace = "workload,application,step,cpu,memory,cpu_request,arrival\n".to_owned();
    for (pod, step) in (0..5).flat_map(|pod| (0..48).map(move |step| (pod, step))) {
        writeln!(trace, "pod{pod},app,{step},{},1,0.1,0", if step < 36 { 0.1 } else { 1.5 }).unwrap();
    }
    let scenario = replay(&trace, "cpu,memory,count\n8,32,2");
    let runs = [("adaptive", false), ("moving", true)].map(|(name, enabled)| {
        let packing = "strategy: pack\nscores: {podTopologySpread: 0}";
        let policy = Policy::parse(
            format!("{packing}\nrebalancing: {{enabled: {enabled}, maxMoves: {{perWorkload: 2}}}}")
                .as_bytes(),
        );
        (name.to_owned(), vec![Run::of(&Contender::plimsoll(name, policy.unwrap()), &scenario)])
    });
    // The overload lasts an hour, or else the five minutes of `after` and the time for the average to rise.
    let (_, rows) = Report::new(String::new(), runs).tables().pop().unwrap();
    assert_eq!(rows[1][..2], ["moving", "1.0"]);
    let percent: f64 = rows[1][2].strip_suffix('%').unwrap().parse().unwrap();
    assert!((80.0..92.0).contains(&percent), "{rows:?}");
}

/// One pod that requests nothing, and uses so many cores and GiB for two hours, on a node of 8 cores and 32 GiB.
fn alone(cpu: f64, memory: f64) -> Scenario {
    let rows = [0, 23].map(|step| format!("pod,{step},{cpu},{memory},0,0,0\n")).concat();
    replay(
        &format!("workload,step,cpu,memory,cpu_request,memory_request,arrival\n{rows}"),
        "cpu,memory\n8,32",
    )
}

#[test]
fn cpu_that_a_node_lacks_is_unmet_and_memory_that_it_lacks_runs_out() {
    let figures = |cpu, memory| {
        let run = Run::of(&Contender::requests_only(), &alone(cpu, memory));
        let (sum, count) = run.loads[&0];
        format!("{:.2} {:.0} {:.0}", run.figures.unmet_cpu, run.figures.out_of_memory, sum / count)
    };
    assert_eq!(
        [figures(8.0, 32.0), figures(10.0, 0.0), figures(0.0, 48.0)],
        ["0.00 0 90", "0.20 0 50", "0.00 1 60"]
    );
}

#[test]
fn a_moved_pod_does_no_work_for_a_minute_and_then_needs_more_cpu_for_three() {
    let scenario = alone(2.0, 1.0);
    let mut engine = Engine::new(Policy::default(), 1);
    let mut world = World::new(&scenario);
    world.add_node(scenario.nodes[0].clone(), &mut engine);
    let mut first_minutes = || {
        let pod = world.create(0, objects::create(0, &scenario.pods[0], time(Duration::ZERO), &mut engine));
        world.start(&pod, &"node-0".into(), time(Duration::ZERO), &mut engine);
        [1, 2, 4, 5].map(|minute| {
            let past = world.measure(Duration::from_mins(minute));
            (past.pods[0].usage.cpu as i64, past.unmet_cpu as i64)
        })
    };
    assert_eq!(first_minutes(), [(2000, 0); 4]);
    assert_eq!(first_minutes(), [(0, 2000), (3000, 0), (3000, 0), (2000, 0)]);
}

#[test]
fn labels_taints_and_pools_apply() {
    let nodes = "cpu,memory,count,labels,taints\n8,32,3,pool=batch,batch:NoSchedule\n8,32,3,,";
    let nodes_used = |policy: &str, constraints: &str| {
        let mut trace = "workload,step,cpu,memory,cpu_request,arrival,node_selector,tolerations\n".to_owned();
        for (pod, step) in (0..6).flat_map(|pod| [0, 23].map(|step| (pod, step))) {
            writeln!(trace, "pod{pod},{step},0.5,1,0.5,{pod},{constraints}").unwrap();
        }
        let contender = Contender::plimsoll("", Policy::parse(policy.as_bytes()).unwrap());
        Run::of(&contender, &replay(&trace, nodes)).figures.nodes_used as u8
    };
    let packing = "pools: [{name: batch, nodeSelector: {pool: batch}, strategy: pack}]";
    let cases = [
        ("", ","),
        ("", ",batch"),
        ("", "pool=batch,"),
        ("", "pool=batch,batch"),
        (packing, "pool=batch,batch"),
    ];
    assert_eq!(cases.map(|(policy, constraints)| nodes_used(policy, constraints)), [3, 6, 0, 3, 1]);
    let error = parse_nodes(b"cpu,memory,taints\n8,32,gpu=true").unwrap_err().to_string();
    assert!(error.starts_with("line 2: `taints` has \"gpu=true\": expected key=value:NoSchedule"), "{error}");
}

/// An application whose ten pods follow one another, each for half a day. The nth uses n/4 cores.
fn successive() -> Scenario {
    let mut trace = "workload,step,cpu,memory,cpu_request,memory_request\n".to_owned();
    for step in 0..1440 {
        writeln!(trace, "web-{},{step},{},1,4,1", step / 144, f64::from(step / 144) / 4.0).unwrap();
    }
    replay(&trace, "cpu,memory\n8,32")
}

#[test]
fn successive_pods_do_not_count_as_simultaneous() {
    assert_eq!(successive().pods.len(), 10);
}

#[test]
fn steady_arrivals_change_when_pods_come_and_not_what_is_used() {
    let draw = |seed| Scenario { seed, ..successive() }.with_steady_arrivals().pods;
    let (pods, hours) = (draw(1), |hours| Duration::from_hours(hours));
    assert!(pods[0].life.start < hours(12) && pods[0].life != draw(2)[0].life);
    for pair in pods.windows(2) {
        let life = &pair[0].life;
        assert!(
            life.end == pair[1].life.start
                && (life.start + hours(12)..=life.start + hours(36)).contains(&life.end)
        );
        let last_step = (life.end.as_secs() / 300 - 1) as usize;
        assert_eq!(pair[0].used_in(last_step).cpu as usize, 250 * (last_step / 144));
    }
}

#[test]
fn forecasts_halve_the_overload_of_workloads_that_burst_together() {
    let scenarios = [1, 2].map(|seed| Scenario::correlated(Machine::standard()[..6].to_vec(), seed));
    let overload = |contender: Contender| {
        scenarios.iter().map(|it| Run::of(&contender, it).figures.overloaded).sum::<f64>()
    };
    let [with, without] =
        [Contender::plimsoll("", Policy::default()), Contender::without_forecasts()].map(overload);
    assert!(without > 0.0 && with <= without / 2.0, "{with} and {without}");
}
