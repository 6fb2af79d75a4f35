mod limits;
mod sizes;

use std::time::Duration;

use super::*;
use crate::Time;
use crate::estimate::Usage;
use crate::profile::{Reading, Workload};

const MIB: f64 = 1024.0 * 1024.0;
const STEP: Duration = Duration::from_mins(5);
const DAY: usize = 288;

/// One opted-in namespace on roomy nodes, in which time passes in steps of five minutes.
struct Scene {
    sizer: Sizer,
    pods: Vec<Pod>,
    histories: std::collections::BTreeMap<Workload, Histories>,
    step: usize,
    /// The step at which every pod has started.
    started: usize,
}

fn time(step: usize) -> Time {
    Time::from_millis(1_800_057_600_000) + STEP * step as u32
}

impl Scene {
    fn new(sizer: Sizer) -> Self {
        let mut scene = Self { sizer, pods: Vec::new(), histories: [].into(), step: 0, started: 0 };
        scene.namespace().scope = Some(Scope::CpuAndMemory);
        for name in 0..40 {
            let allocatable = Usage { cpu: 8000.0, memory: 32_768.0 * MIB };
            scene.sizer.cluster.nodes.insert(name.to_string(), Node { allocatable, ..Node::default() });
        }
        scene
    }

    fn namespace(&mut self) -> &mut Namespace {
        self.sizer.cluster.namespace("shop")
    }

    /// Adds running replicas that request so many millicores and MiB, each on a node of its own.
    fn with(mut self, app: &str, replicas: usize, cpu: i64, memory: i64) -> Self {
        for _ in 0..replicas {
            let (name, state) = (self.pods.len().to_string(), State::Running);
            self.pods.push(Pod {
                uid: name.clone(),
                node: Some(name.clone()),
                name,
                state,
                ..new(app, cpu, memory)
            });
        }
        self
    }

    /// `uses` gives the millicores and MiB of a pod's index in a step.
    fn pass(&mut self, steps: usize, uses: impl Fn(usize, usize) -> (f64, f64)) -> &mut Self {
        for step in self.step + 1..=self.step + steps {
            for (index, Pod { uid, revision, workload, .. }) in self.pods.iter().cloned().enumerate() {
                let ((cpu, memory), started_at) = (uses(index, step), time(self.started));
                let usage = Usage { cpu, memory: memory * MIB };
                let reading = Reading { uid, revision, started_at, at: time(step), period: STEP, usage };
                self.histories.entry(workload).or_default().entry("main".into()).or_default().add(&reading);
            }
        }
        self.step += steps;
        self.survey()
    }

    fn survey(&mut self) -> &mut Self {
        for pod in &self.pods {
            self.sizer.cluster.set_pod(pod.clone());
        }
        for (workload, all) in &self.histories {
            self.sizer.cluster.set_histories(workload.clone(), all.clone());
        }
        self.sizer.survey(Rules::default(), time(self.step));
        self
    }

    /// Resizes pods until none is due, and returns what each then requests.
    fn settle(&mut self) -> Vec<(i64, i64)> {
        for _ in 0..100 {
            let plan = self.sizer.plan(|_| Some(true), time(self.step));
            let plan: Vec<_> =
                plan.into_iter().map(|(pod, resize)| (pod.name.parse::<usize>().unwrap(), resize)).collect();
            if plan.is_empty() {
                return self.pods.iter().map(requests).collect();
            }
            for (index, resize) in plan {
                resize.apply_to(&mut self.pods[index]);
            }
            self.survey();
        }
        panic!("it goes on resizing");
    }

    /// What a new pod comes to request.
    fn admit(&self, mut pod: Pod) -> (i64, i64) {
        if let Some(resize) = self.sizer.size(&pod, time(self.step)) {
            resize.apply_to(&mut pod);
        }
        requests(&pod)
    }
}

fn new(app: &str, cpu: i64, memory: i64) -> Pod {
    let requests =
        [Request::new("main", Resource::Cpu, cpu), Request::new("main", Resource::Memory, memory << 20)];
    let workload = Workload { namespace: "shop".into(), kind: "Deployment".into(), name: app.into() };
    let pod = Pod { workload, requests: requests.into(), ..Pod::default() };
    Pod { total: pod.total_with(|request| request.current), ..pod }
}

fn requests(pod: &Pod) -> (i64, i64) {
    (pod.requests[0].current, pod.requests[1].current >> 20)
}

fn steady(cpu: f64, memory: f64) -> impl Fn(usize, usize) -> (f64, f64) {
    move |_, _| (cpu, memory)
}
