//! Tells of the nodes that stay over a load limit, and of the pods that put them there.

use std::time::Duration;

use plimsoll_engine::model::Name;
use plimsoll_engine::{Engine, NodeSummary};
use plimsoll_load::estimate::Usage;
use plimsoll_load::outlook::Excess;
use plimsoll_load::{Signal, Time};
use rustc_hash::FxHashMap;

/// The API server keeps an Event for an hour.
const AGAIN_AFTER: Duration = Duration::from_mins(30);
/// A cluster that is hot all over must not crowd out other Events.
const A_ROUND: usize = 10;
const NAMED: usize = 3;

/// When each node was last told of.
#[derive(Default)]
pub(crate) struct HotNodes(FxHashMap<Name, Time>);

impl HotNodes {
    /// The nodes that are due for an Event, each with its text. A node is once it has been over a limit for a whole
    /// `average` window, by when the pods that were on their way have been measured.
    pub(crate) fn due(&mut self, engine: &Engine, nodes: &[NodeSummary], now: Time) -> Vec<(Name, String)> {
        self.0.retain(|_, told_at| (*told_at..*told_at + AGAIN_AFTER).contains(&now));
        let due = nodes.iter().filter_map(|node| {
            let (excess, lasted) = (node.excess?, now.since(node.over_since?));
            (lasted >= engine.policy().windows.average && !self.0.contains_key(&node.name))
                .then(|| (node.name.clone(), text(engine, &node.name, excess, lasted, now)))
        });
        let due: Vec<_> = due.take(A_ROUND).collect();
        self.0.extend(due.iter().map(|(node, _)| (node.clone(), now)));
        due
    }
}

fn text(engine: &Engine, node: &str, excess: Excess, lasted: Duration, now: Time) -> String {
    let Excess { signal, window, value, limit } = excess;
    let (amount, unit): (fn(Usage) -> f64, _) = match signal {
        Signal::Cpu | Signal::CpuPressure => (|usage| usage.cpu, "m"),
        _ => (|usage| usage.memory / f64::from(1 << 20), "Mi"),
    };
    let is_of_pods =
        matches!(signal, Signal::Cpu | Signal::CpuPressure | Signal::Memory | Signal::MemoryPressure);
    let pods = engine.residents(node, now).filter(|_| is_of_pods);
    let mut pods: Vec<_> = pods.filter_map(|it| Some((amount(it.used?), it.pod))).collect();
    pods.sort_by(|a, b| b.0.total_cmp(&a.0));
    let pods = pods.iter().take(NAMED).map(|(used, pod)| {
        format!(" {} uses {used:.0}{unit} and requests {:.0}{unit}.", pod.key, amount(pod.requests.usage()))
    });
    format!(
        "Over a load limit for {}: {signal} {window} {:.1}% > {:.0}%.{} See `plimsoll explain node/{node}`",
        if lasted.as_secs() < 120 {
            format!("{}s", lasted.as_secs())
        } else {
            format!("{}m", lasted.as_secs() / 60)
        },
        100.0 * value,
        100.0 * limit,
        pods.collect::<String>()
    )
}
