//! What sizing has done, and what it holds.

use std::sync::atomic::AtomicU64;

use plimsoll_load::estimate::Usage;
use plimsoll_runtime::metrics::{Counter, Gauge, Labelled, Registry, register};

type Amount = Labelled<Gauge<f64, AtomicU64>>;

pub(crate) struct Metrics {
    resizes: Labelled<Counter>,
    pub(super) paused: Gauge,
    cpu: Amount,
    memory: Amount,
}

impl Metrics {
    pub(crate) fn new(registry: &mut Registry) -> Self {
        let metrics = Self {
            resizes: register(
                registry,
                "plimsoll_scheduler_resizes",
                "Resizes of running pods, by how they ended",
            ),
            paused: register(
                registry,
                "plimsoll_scheduler_sizing_paused_workloads",
                "Workloads that are not lowered because their new pods would not be",
            ),
            cpu: register(
                registry,
                "plimsoll_scheduler_sized_cpu_cores",
                "By how much requests differ from what is declared",
            ),
            memory: register(
                registry,
                "plimsoll_scheduler_sized_memory_bytes",
                "By how much requests differ from what is declared",
            ),
        };
        // An alert on an increase needs the series to be there before it.
        for result in ["failed", "taken_back"] {
            metrics.resizes.get_or_create(&[("result", result)]).inc_by(0);
        }
        metrics.reset();
        metrics
    }

    pub(super) fn count(&self, result: &'static str) {
        self.resizes.get_or_create(&[("result", result)]).inc();
    }

    pub(super) fn set_sized(&self, lowered: Usage, raised: Usage) {
        for (direction, Usage { cpu, memory }) in [("lowered", lowered), ("raised", raised)] {
            self.cpu.get_or_create(&[("direction", direction)]).set(cpu / 1000.0);
            self.memory.get_or_create(&[("direction", direction)]).set(memory);
        }
    }

    pub(super) fn reset(&self) {
        self.paused.set(0);
        self.set_sized(Usage::default(), Usage::default());
    }
}
