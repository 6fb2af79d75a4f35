//! Plimsoll's aggregator and annotator without their I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_engine::model::Name;
use plimsoll_engine::{Engine, Update};
use plimsoll_load::annotations::Format;
use plimsoll_load::budget::Planner;
use plimsoll_load::policy::Preset;
use plimsoll_load::windows::NodeWindows;
use plimsoll_load::{Fraction, Policy, Sample, Signal, Source, Time};

use super::workloads::Workloads;
use crate::scenario::Machine;
use crate::world::{Loaded, Past, TICK, time};

pub(super) struct Pipeline {
    policy: Policy,
    /// By the node's index.
    windows: BTreeMap<usize, (Name, NodeWindows)>,
    planner: Planner,
    format: Format,
    /// `None` if pods are not measured.
    workloads: Option<Workloads>,
}

impl Pipeline {
    pub(super) fn new(policy: &Policy, measures_pods: bool) -> Self {
        Self {
            policy: policy.clone(),
            windows: BTreeMap::new(),
            planner: Planner::new(policy.clone(), time(Duration::ZERO) - TICK),
            format: Format::new(policy),
            workloads: (measures_pods && policy.preset == Preset::Adaptive).then(Workloads::default),
        }
    }

    pub(super) fn add_node(&mut self, index: usize, node: &Machine, now: Time) {
        self.planner.observe_node(&node.name, &BTreeMap::new(), now - TICK, drop);
        self.planner.observe_labels(&node.name, |key| node.label(key));
        self.windows.insert(index, (node.name.as_str().into(), NodeWindows::default()));
    }

    pub(super) fn remove_node(&mut self, node: &Name) {
        self.planner.forget_node(node);
        self.windows.retain(|_, (name, _)| name != node);
    }

    pub(super) fn observe(&mut self, past: &Past, engine: &mut Engine) {
        let is_classic = self.policy.preset == Preset::Classic;
        for ((name, windows), Loaded { load: used, .. }) in self.windows.values_mut().zip(&past.nodes) {
            let values = [(Signal::Cpu, used.cpu), (Signal::Memory, used.memory), (Signal::Disk, used.disk)];
            let values = values.into_iter().chain(past.has_io.then_some((Signal::DiskIo, used.io)));
            let values = values
                .filter_map(|(signal, value)| Some((signal, Fraction::new(value.min(1.0)).ok()?)))
                .collect();
            let sample =
                Sample { node: name.to_string(), source: Source::Host, at: past.until, period: TICK, values };
            windows.add(&self.policy.windows, &sample);
            if let Some(load) = is_classic.then(|| windows.load()).flatten() {
                self.planner.observe_load(sample.node, load);
            }
        }
        if is_classic {
            self.annotate(past.until, engine);
        }
        if let Some(workloads) = &mut self.workloads {
            workloads.observe(past);
        }
    }

    /// Streams the latest figures.
    pub(super) fn publish(&mut self, now: Time, engine: &mut Engine) {
        if self.policy.preset == Preset::Adaptive {
            for (name, windows) in self.windows.values() {
                engine.apply(Update::StreamedLoad(name.clone(), windows.load()));
            }
        }
        if let Some(workloads) = &mut self.workloads {
            workloads.publish(now, engine);
        }
    }

    /// The budget holds a second's worth of writes, so each second of the tick has its turn.
    fn annotate(&mut self, now: Time, engine: &mut Engine) {
        for second in 0..TICK.as_secs() {
            let now = now + Duration::from_secs(second);
            for write in self.planner.plan(now, usize::MAX) {
                let written =
                    write.annotations.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?)));
                let written = written.collect();
                self.planner.finished(&write, Some(&written), now);
                engine.apply(Update::AnnotatedLoad(write.node.into(), self.format.read(&written, now, drop)));
            }
            if self.planner.waiting() == 0 {
                break;
            }
        }
    }
}
