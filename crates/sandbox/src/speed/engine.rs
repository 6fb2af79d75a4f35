//! The engine alone, on one core, with 30 measured pods on each node.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use plimsoll_engine::model::{
    AffinityTerm, HOSTNAME, Key, Life, Node, Owner, OwnerKind, Placement, Pod, Requests, Resources, Selector,
    SpreadConstraint, ZONE,
};
use plimsoll_engine::{Engine, Outcome, Update};
use plimsoll_load::estimate::Usage;
use plimsoll_load::forecast::{Band, DAY, Forecaster, History, Hour, WEEK};
use plimsoll_load::profile::{Reading, UsageProfile};
use plimsoll_load::{Figures, Fraction, NodeLoad, PerSignal, Policy, Time};

use super::fleet::node_name;
use super::{feed, median};

const PODS_PER_NODE: usize = 30;
const REPLICAS: usize = 50;
const SHAPES: usize = 200;
const DECISIONS: usize = 20_000;
/// Each node's load changes this often, in the time that the benchmark takes.
const INTERVAL: Duration = Duration::from_secs(2);

pub(super) fn at(elapsed: Duration) -> Time {
    Time::from_millis(1_800_000_000_000) + elapsed
}

pub(super) fn node(index: usize) -> Node {
    let (name, size) = (node_name(index), 1 + index as i64 % 3);
    let resources = Resources::from([
        ("cpu".into(), 32_000 * size),
        ("memory".into(), (128 << 30) * size),
        ("pods".into(), 110),
    ]);
    Node {
        labels: [(HOSTNAME, name.clone()), (ZONE, format!("zone-{}", index % 3))].into_iter().collect(),
        name: name.into(),
        allocatable: resources.clone(),
        capacity: resources,
        ..Node::default()
    }
}

fn selector(app: usize) -> Selector {
    [("app", format!("app{app}"))].into_iter().collect()
}

/// A replica of a Deployment, which is spread from its siblings by default, or else by hard rules.
pub(super) fn pod(app: usize, index: usize, has_rules: bool) -> Pod {
    let (cpu, memory) = (50 + 10 * (app % 37) as i64, (64 + 32 * (app % 23) as i64) << 20);
    let mut pod = Pod {
        key: Key::new("default", format!("app{app}-{index}")),
        uid: format!("{index:036}").into(),
        labels: [("app", format!("app{app}")), ("pod-template-hash", "1".into())].into_iter().collect(),
        owner: Some(Owner { kind: OwnerKind::ReplicaSet, name: format!("app{app}-1").into() }),
        requests: Requests { cpu, memory, nonzero_cpu: cpu, nonzero_memory: memory, ..Requests::default() },
        images: vec![format!("app{app}:1").into()],
        ..Pod::default()
    };
    if has_rules {
        let (selector, namespaces) = (selector(app), vec!["default".into()]);
        pod.spread.push(SpreadConstraint {
            selector: selector.clone(),
            topology_key: ZONE.into(),
            is_required: true,
            ..Default::default()
        });
        pod.anti_affinity.required.push(AffinityTerm {
            selector,
            namespaces,
            namespace_selector: None,
            topology_key: HOSTNAME.into(),
        });
    }
    pod
}

pub(super) fn load(index: usize, now: Time) -> Update {
    let signals = PerSignal::from_fn(|signal| {
        let value = Fraction::new(feed::varied(index + signal as usize + now.millis() as usize % 7)).ok()?;
        Some(Figures { now: Some(value), average: value, peak: value })
    });
    Update::StreamedLoad(
        node_name(index).into(),
        Some(NodeLoad { sampled_at: now, expires_at: now + Duration::from_mins(1), signals }),
    )
}

pub(super) fn profile(pods: &[Pod], now: Time) -> Option<Update> {
    let mut profile = UsageProfile::default();
    for pod in pods {
        let usage = Usage {
            cpu: 40.0 + (pod.requests.memory >> 22) as f64,
            memory: pod.requests.memory as f64 / 2.0,
        };
        let (uid, period) = (pod.uid.to_string(), Duration::from_mins(1));
        profile.add(&Reading {
            uid,
            revision: "1".into(),
            started_at: Time::from_millis(1),
            at: now,
            period,
            usage,
        });
    }
    Some(Update::Profile(pods.first()?.workload(), Some(profile.into())))
}

/// A week in which the workload's pods have peaked once a day, at an hour of its own.
fn forecast(app: usize, pod: &Pod, now: Time) -> Update {
    let hour = |hour: usize| {
        let activity = if (hour + app) % DAY < 4 { 2.0 } else { 0.8 } + 0.1 * ((hour * app) % 5) as f32;
        let used = [activity * (40 + (pod.requests.memory >> 22)) as f32, pod.requests.memory as f32 / 2.0];
        Some(used.map(|mean| Band::new(mean, mean / 10.0)))
    };
    let mut history =
        History::restore(&pod.workload(), Hour::of(now), &(0..WEEK).map(hour).collect::<Vec<_>>(), &[]);
    Forecaster::default().update(&mut history, now);
    Update::Forecast(pod.workload(), history.forecast().map(Box::new))
}

pub(super) fn cluster(nodes: usize, has_rules: bool, has_forecasts: bool) -> Engine {
    let (mut engine, now) = (Engine::new(Policy::default(), 1), at(Duration::ZERO));
    for index in 0..nodes {
        engine.apply(Update::Node(node_name(index).into(), Some(node(index))));
        engine.apply(load(index, now));
    }
    for app in 0..nodes * PODS_PER_NODE / REPLICAS {
        let replicas = app * REPLICAS..(app + 1) * REPLICAS;
        let pods: Vec<_> = replicas.clone().map(|index| pod(app, index, has_rules)).collect();
        engine.apply(Update::Controller(
            OwnerKind::ReplicaSet,
            Key::new("default", format!("app{app}-1")),
            Some(selector(app)),
        ));
        if let Some(update) = profile(&pods, now) {
            engine.apply(update);
        }
        if has_forecasts {
            engine.apply(forecast(app, &pods[0], now));
        }
        for (index, pod) in replicas.zip(pods) {
            let pod = Pod { life: Life { started_at: Some(Time::default()), ..pod.life }, ..pod };
            engine
                .apply(Update::Placed(Placement { pod: pod.into(), node: node_name(index % nodes).into() }));
        }
    }
    engine.advance(now);
    engine
}

/// Queues, decides and confirms pods of mixed shapes, while load changes and time passes as they would.
fn decisions_per_second(engine: &mut Engine, nodes: usize, has_rules: bool) -> Result<f64> {
    let first = nodes * PODS_PER_NODE;
    let pods: Vec<_> =
        (first..first + DECISIONS).map(|index| Arc::new(pod(index * 7 % SHAPES, index, has_rules))).collect();
    let (started, mut loads, mut seconds) = (Instant::now(), 0, 0);
    for pod in pods {
        let elapsed = started.elapsed();
        let due = (elapsed.div_duration_f64(INTERVAL) * nodes as f64) as usize;
        (std::mem::replace(&mut loads, due)..due)
            .for_each(|count| engine.apply(load(count % nodes, at(elapsed))));
        if std::mem::replace(&mut seconds, elapsed.as_secs()) < seconds {
            engine.advance(at(elapsed));
        }
        engine.apply(Update::Pending(pod.clone()));
        match engine.schedule_next(at(elapsed), drop).map(|(_, decision)| decision.outcome) {
            Some(Outcome::Place(place)) => engine.apply(Update::Placed(Placement { pod, node: place.node })),
            other => bail!("{} was not placed: {other:?}", pod.key),
        }
    }
    Ok(DECISIONS as f64 / started.elapsed().as_secs_f64())
}

/// Prints the medians of so many runs. `heap` gives the bytes that are allocated.
pub fn run(nodes: usize, runs: usize, heap: fn() -> usize) -> Result<()> {
    for (has_rules, name) in [(false, "Plain pods"), (true, "With spread and anti-affinity")] {
        let (mut rates, mut bytes) = ([Vec::new(), Vec::new()], [0; 2]);
        // The two take turns, so that whatever else the machine does slows both.
        for kind in (0..runs).flat_map(|_| [0, 1]) {
            let (before, mut engine) = (heap(), cluster(nodes, has_rules, kind == 1));
            bytes[kind] = (heap() - before) >> 20;
            rates[kind].push(decisions_per_second(&mut engine, nodes, has_rules)?);
        }
        let [without, with] = rates.map(median);
        println!(
            "{name}: {without:.0} decisions/s on {nodes} nodes, which with their pods take {} MiB",
            bytes[0]
        );
        println!(
            "  with forecasts: {with:.0} decisions/s, {:.2} as many, and {} MiB",
            with / without,
            bytes[1]
        );
    }
    Ok(())
}
