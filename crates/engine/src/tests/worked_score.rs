//! The manual's worked score.

use plimsoll_load::Signal::{Cpu, Disk, DiskIo, Memory};
use plimsoll_load::{Figures, Fraction};

use crate::model::{Node, Pod, Requests, Resources};
use crate::testing::{at, load, node, pod};
use crate::{Engine, Tier, Update};

const PAGE: &str = include_str!("../../../../docs/scheduling.md");

fn requesting(name: &str, cpu: i64, gibibytes: i64) -> Pod {
    let memory = gibibytes << 30;
    Pod {
        requests: Requests { cpu, memory, nonzero_cpu: cpu, nonzero_memory: memory, ..Requests::default() },
        ..pod(name, 0)
    }
}

#[test]
fn the_manual_has_the_sums_that_the_engine_comes_to() {
    let mut engine = Engine::with("", []);
    let all = Resources::from([("cpu".into(), 4000), ("memory".into(), 16 << 30), ("pods".into(), 110)]);
    for (name, (cpu, gibibytes), busy, [memory, disk, disk_io]) in [
        ("a", (1000, 4), [0.75, 0.7, 0.8], [0.45, 0.2, 0.1]),
        ("b", (3000, 12), [0.2, 0.25, 0.4], [0.3, 0.2, 0.3]),
        ("c", (2000, 4), [0.45, 0.4, 0.5], [0.25, 0.3, 0.1]),
    ] {
        engine.set_node(Node { allocatable: all.clone(), capacity: all.clone(), ..node(name, &[]) });
        engine.run(requesting(name, cpu, gibibytes), name);
        let mut load = load(0, &[(Memory, memory), (Disk, disk), (DiskIo, disk_io)]);
        let [now, average, peak] = busy.map(|share| Fraction::new(share).unwrap());
        load.signals[Cpu] = Some(Figures { now: Some(now), average, peak });
        engine.apply(Update::StreamedLoad(name.into(), Some(load)));
    }
    let decision = engine.decide(&requesting("web", 500, 2), at(0));
    let sums = decision.candidates.iter().map(|candidate| {
        let terms = candidate.terms.iter().filter(|term| term.tier == Some(Tier::Utilisation));
        let sum: f64 = terms.map(|term| term.score * f64::from(term.base_weight)).sum();
        (candidate.node.as_str(), format!("{sum:.1}"))
    });
    let sums: Vec<_> = sums.collect();
    assert_eq!(sums, [("b", "2269.5".into()), ("c", "2213.5".into())]);
    assert!(sums.iter().all(|(_, sum)| PAGE.replace(',', "").contains(sum)));
}
