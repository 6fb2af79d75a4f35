//! Nodes, pods, labels, images and workloads come and go in the engine, and no name is ever used again.

use std::time::{Duration, Instant};

use plimsoll_engine::model::{Key, Labels, Name, Node, Pod};
use plimsoll_engine::{Engine, Update};
use plimsoll_load::Policy;

use super::engine::{at, load, node, pod, profile};
use super::fleet::node_name;

const ROUNDS: usize = 100;
const NODES: usize = 500;
const PODS: usize = 5000;
/// Long enough for departed pods and silent nodes to be forgotten.
const ROUND: Duration = Duration::from_hours(1);

fn with_unique(labels: &Labels, index: usize) -> Labels {
    let unique = (Name::from(format!("example.com/unique-key-{index}")), Name::from(index.to_string()));
    labels.iter().cloned().chain([unique]).collect()
}

/// Prints, for some rounds, the time, and the bytes that `heap` gives when the cluster is full and when it is empty.
pub fn run(heap: fn() -> usize) {
    let (before, mut engine) = (heap(), Engine::new(Policy::default(), 1));
    println!("Round  Seconds  KiB when full  KiB when empty");
    for round in 0..ROUNDS {
        let (started, now, nodes) =
            (Instant::now(), at(ROUND * round as u32), round * NODES..(round + 1) * NODES);
        for index in nodes.clone() {
            let (node, images) = (node(index), vec![(format!("image-{index}").into(), 1 << 30)]);
            engine.apply(Update::Node(
                node.name.clone(),
                Some(Node { labels: with_unique(&node.labels, index), images, ..node }),
            ));
            engine.apply(load(index, now));
        }
        let mut gone: Vec<(Key, _)> = Vec::new();
        for index in round * PODS..(round + 1) * PODS {
            let mut pod = pod(index / 10, index, index % 20 < 10);
            // One in ten fits nowhere, and is parked.
            pod.requests.cpu *= if index % 10 == 0 { 10_000 } else { 1 };
            let pod = Pod { labels: with_unique(&pod.labels, index), ..pod };
            gone.push((pod.key.clone(), pod.workload()));
            for update in
                profile(std::slice::from_ref(&pod), now).into_iter().chain([Update::Pending(pod.into())])
            {
                engine.apply(update);
            }
            while engine.schedule_next(now, drop).is_some() {}
        }
        let full = heap() - before;
        for (pod, workload) in gone {
            engine.apply(Update::PodGone(pod));
            engine.apply(Update::Profile(workload, None));
        }
        nodes.for_each(|index| engine.apply(Update::Node(node_name(index).into(), None)));
        engine.advance(now + ROUND / 2);
        if [1, 2, 10, ROUNDS / 2, ROUNDS].contains(&(round + 1)) {
            println!(
                "{:>5}{:>9.2}{:>15}{:>16}",
                round + 1,
                started.elapsed().as_secs_f64(),
                full >> 10,
                (heap() - before) >> 10
            );
        }
    }
}
