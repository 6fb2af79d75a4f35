//! Plimsoll's aggregator and annotator without their I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_engine::model::{HOSTNAME, Name};
use plimsoll_engine::{Engine, Update};
use plimsoll_load::annotations::Format;
use plimsoll_load::budget::Planner;
use plimsoll_load::policy::Preset;
use plimsoll_load::profile::{Reading, UsageProfile, Workload, revision};
use plimsoll_load::windows::NodeWindows;
use plimsoll_load::{Fraction, Policy, Sample, Signal, Source, Time};

use crate::scenario::Scenario;
use crate::world::{Past, TICK, time};

pub(super) struct Pipeline {
    policy: Policy,
    windows: Vec<NodeWindows>,
    planner: Planner,
    format: Format,
    measures_pods: bool,
    profiles: BTreeMap<Workload, UsageProfile>,
    /// A reading takes up to a round of the collector and one of the aggregator to reach the scheduler.
    on_their_way: Vec<(Workload, Reading)>,
}

impl Pipeline {
    pub(super) fn new(policy: &Policy, measures_pods: bool, scenario: &Scenario) -> Self {
        let start = time(Duration::ZERO) - TICK;
        let mut planner = Planner::new(policy.clone(), start);
        for node in &scenario.nodes {
            planner.observe_node(&node.name, &BTreeMap::new(), start, drop);
            planner.observe_labels(&node.name, |key| (key == HOSTNAME).then_some(&node.name));
        }
        Self {
            policy: policy.clone(),
            windows: vec![NodeWindows::default(); scenario.nodes.len()],
            planner,
            format: Format::new(policy),
            measures_pods,
            profiles: BTreeMap::new(),
            on_their_way: Vec::new(),
        }
    }

    pub(super) fn observe(&mut self, past: &Past, engine: &mut Engine) {
        let is_classic = self.policy.preset == Preset::Classic;
        for (windows, (name, used)) in self.windows.iter_mut().zip(&past.nodes) {
            let values = [(Signal::Cpu, used.cpu), (Signal::Memory, used.memory), (Signal::Disk, used.disk)];
            let values = values.into_iter().chain(past.has_io.then_some((Signal::DiskIo, used.io)));
            let values =
                values.filter_map(|(signal, value)| Some((signal, Fraction::new(value).ok()?))).collect();
            let sample =
                Sample { node: name.to_string(), source: Source::Host, at: past.until, period: TICK, values };
            windows.add(&self.policy.windows, &sample);
            match windows.load() {
                Some(load) if is_classic => self.planner.observe_load(sample.node, load),
                load => engine.apply(Update::StreamedLoad(name.clone(), load)),
            }
        }
        if is_classic {
            self.annotate(past.until, engine);
        } else if self.measures_pods {
            self.profile(past, engine);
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

    fn profile(&mut self, past: &Past, engine: &mut Engine) {
        let readings = past.pods.iter().map(|(pod, _, usage)| {
            let reading = Reading {
                uid: pod.uid.to_string(),
                revision: revision(|key| pod.labels.get(key).map(Name::as_str)).into(),
                started_at: pod.life.started_at.unwrap_or(past.until),
                at: past.until,
                period: TICK,
                usage: *usage,
            };
            (pod.workload(), reading)
        });
        let mut changed = BTreeSet::new();
        for (workload, reading) in std::mem::replace(&mut self.on_their_way, readings.collect()) {
            self.profiles.entry(workload.clone()).or_default().add(&reading);
            changed.insert(workload);
        }
        for (workload, profile) in self.profiles.iter_mut().filter(|(workload, _)| changed.contains(workload))
        {
            profile.forget_departed();
            engine.apply(Update::Profile(workload.clone(), Some(profile.clone().into())));
        }
    }
}
