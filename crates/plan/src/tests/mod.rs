mod accelerators;
mod history;
mod keeping;
mod stored;
mod what_if;

use std::time::Duration;

use plimsoll_engine::model::{HOSTNAME, ZONE};
use plimsoll_load::Time;
use plimsoll_load::sizing::Resource;
use serde_json::{Value, json};

use crate::{Error, Objects, Plan, Question, Recorder, Snapshot, Timeline};

const STEP: Duration = Duration::from_mins(15);
/// The hours of history. The last 24 judge.
const HOURS: f64 = 96.0;

/// The millicores that a pod uses so many hours into the history. `None` while it does not run.
type Uses = Box<dyn Fn(f64) -> Option<f64>>;

/// Nodes `n0`, `n1` and so on, of 4 cores and in the zones `a` and `b` by turns. Each pod uses 1 GB.
struct Cluster {
    objects: Vec<Value>,
    series: Vec<(String, String, Uses)>,
}

fn merge(into: &mut Value, patch: &Value) {
    match patch.as_object() {
        Some(fields) => fields.iter().for_each(|(key, value)| merge(&mut into[key], value)),
        None => *into = patch.clone(),
    }
}

/// A pod of the Deployment `app`.
fn pod(app: &str, name: &str, cpu: &str) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{app}-7d9f8b6c5d"), "controller": true});
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"namespace": "shop", "name": name, "labels": {"app": app, "pod-template-hash": "7d9f8b6c5d"}, "ownerReferences": [owner]},
        "spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu, "memory": "2Gi"}}}]},
    })
}

impl Cluster {
    fn of(nodes: usize) -> Self {
        let node = |index: usize| {
            let (name, size) = (format!("n{index}"), json!({"cpu": "4", "memory": "64Gi", "pods": "110"}));
            let labels = json!({HOSTNAME: name, ZONE: (["a", "b"][index % 2]), "node.kubernetes.io/instance-type": "m5.xlarge"});
            json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": {"capacity": size, "allocatable": size}})
        };
        Self { objects: (0..nodes).map(node).collect(), series: Vec::new() }
    }

    /// Adds a replica on each of these nodes, named `APP-0`, `APP-1` and so on.
    fn app(
        mut self,
        app: &str,
        nodes: &[usize],
        cpu: &str,
        uses: impl Fn(f64) -> Option<f64> + Copy + 'static,
    ) -> Self {
        for (replica, node) in nodes.iter().enumerate() {
            let name = format!("{app}-{replica}");
            self.objects.push(pod(app, &name, cpu));
            self = self
                .with(
                    &name,
                    json!({"spec": {"nodeName": format!("n{node}")}, "status": {"phase": "Running"}}),
                )
                .earlier(&name, *node, uses);
        }
        self
    }

    /// Adds the series of a pod, which need not exist any more.
    fn earlier(mut self, name: &str, node: usize, uses: impl Fn(f64) -> Option<f64> + 'static) -> Self {
        self.series.push((name.into(), format!("n{node}"), Box::new(uses)));
        self
    }

    /// Changes each object whose name begins so.
    #[expect(clippy::needless_pass_by_value, reason = "it is called with literals")]
    fn with(mut self, name: &str, patch: Value) -> Self {
        let named =
            self.objects.iter_mut().filter(|it| it["metadata"]["name"].as_str().unwrap().starts_with(name));
        named.for_each(|object| merge(object, &patch));
        self
    }

    fn snapshot(&self) -> Snapshot {
        let (mut objects, end) = (Objects::default(), Time::from_millis(1_800_057_600_000));
        self.objects.iter().for_each(|object| objects.add(object).unwrap());
        let timeline = Timeline::until(end, Duration::from_hours(HOURS as u64), STEP);
        let mut recorder = Recorder::new(objects, timeline.clone());
        for (pod, node, uses) in &self.series {
            let cpu = || {
                (0..timeline.steps())
                    .filter_map(|step| Some((timeline.end_of(step), uses(step as f64 / 4.0)?)))
            };
            recorder.container(["shop", pod, "main"], Some(node), Resource::Cpu, cpu());
            recorder.container(
                ["shop", pod, "main"],
                Some(node),
                Resource::Memory,
                cpu().map(|(at, _)| (at, 1e9)),
            );
        }
        recorder.finish(end, None).unwrap()
    }

    fn try_to_ask(&self, ask: impl FnOnce(&mut Question)) -> Result<Value, Error> {
        let mut question = Question::default();
        ask(&mut question);
        Plan::make(&self.snapshot(), &question).map(|plan| json!(plan))
    }

    fn ask(&self, ask: impl FnOnce(&mut Question)) -> Value {
        self.try_to_ask(ask).unwrap()
    }

    fn plan(&self) -> Value {
        self.ask(|_| {})
    }
}

fn steady(millicores: f64) -> impl Fn(f64) -> Option<f64> + Copy {
    move |_| Some(millicores)
}

/// Today's, as placed, and as sized.
fn nodes(plan: &Value) -> [u64; 3] {
    ["today", "placed", "sized"].map(|outcome| plan[outcome]["nodes"].as_u64().unwrap())
}

fn place<'a>(outcome: &'a Value, pod: &str) -> &'a Value {
    outcome["pods"].as_array().unwrap().iter().find(|it| it["name"] == pod).unwrap()
}

#[track_caller]
fn assert_says(said: &impl ToString, words: &str) {
    assert!(said.to_string().contains(words), "{}", said.to_string());
}

/// Eight nodes, each with a pod that requests half of it and uses a twentieth.
fn wasteful() -> Cluster {
    Cluster::of(8).app("web", &[0, 1, 2, 3, 4, 5, 6, 7], "2", steady(200.0))
}
