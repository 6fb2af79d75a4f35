//! A cluster whose pods have been placed by their requests alone.

use anyhow::Result;
use fastrand::Rng;
use plimsoll_engine::model::ZONE;
use plimsoll_engine::{Engine, Outcome};
use plimsoll_load::estimate::Usage;
use plimsoll_load::{Policy, Time};
use serde_json::{Value, json};

use super::apps::{App, POOL, Trait};
use crate::objects::{With, named, node};

const ZONES: [&str; 3] = ["eu-west-1a", "eu-west-1b", "eu-west-1c"];
/// The hashes of a Deployment's present template and of the one before.
pub(super) const HASHES: [&str; 2] = ["7d9f8b6c5d", "5f6c4b8d97"];

/// Nodes of one size in three zones and two pools, and workloads with every common constraint.
pub struct Estate {
    /// Every object, each after those that it needs.
    pub objects: Vec<Value>,
    /// The names of its nodes.
    pub nodes: Vec<String>,
    /// Its pods, which all run.
    pub residents: Vec<Resident>,
    pub(super) apps: Vec<App>,
}

/// A pod of an [`Estate`].
pub struct Resident {
    /// Its namespace.
    pub namespace: &'static str,
    /// Its name.
    pub name: String,
    /// The index of its node.
    pub node: usize,
    pub(super) app: usize,
    pub(super) seed: u64,
}

impl Estate {
    /// What each node has.
    pub const CAPACITY: Usage = Usage { cpu: 8000.0, memory: 32.0 * 1024.0 * 1024.0 * 1024.0 };
    /// What it uses outside its pods.
    pub const SYSTEM: Usage = Usage { cpu: 250.0, memory: 1024.0 * 1024.0 * 1024.0 };

    /// About three quarters of the CPU of its nodes is requested.
    pub fn generate(nodes: usize, pods: usize, seed: u64) -> Result<Self> {
        let (mut rng, names) = (Rng::with_seed(seed), (1..=nodes).map(|number| format!("node-{number:02}")));
        let mut estate =
            Self { objects: Vec::new(), nodes: names.collect(), residents: Vec::new(), apps: Vec::new() };
        let mut engine = Engine::new(Policy::default(), seed);
        for (index, name) in estate.nodes.clone().iter().enumerate() {
            let pool = if index < (nodes / 8).max(3) { "batch" } else { "general" };
            let labels =
                json!({ZONE: ZONES[index % 3], POOL: pool, "node.kubernetes.io/instance-type": "m5.2xlarge"});
            let taints = Vec::from_iter(
                (pool == "batch").then(|| json!({"key": "dedicated", "value": pool, "effect": "NoSchedule"})),
            );
            let status = json!({"allocatable": {"cpu": "7900m", "memory": "30Gi"}, "conditions": [{"type": "Ready", "status": "True"}]});
            let object =
                node(name).labels(labels).spec(json!({"taints": taints})).with(json!({"status": status}));
            estate.add(object, &mut engine)?;
        }
        let cpu = 0.85 * Self::CAPACITY.cpu * nodes as f64 / (pods - nodes) as f64;
        let size = Usage { cpu, memory: 0.7 * cpu / Self::CAPACITY.cpu * Self::CAPACITY.memory };
        estate.add_app(App { replicas: nodes, ..App::daemon() }, &mut engine, &mut rng)?;
        for number in 0..pods {
            let app = App::draw(number, size, &mut rng);
            let replicas = app.replicas.min(pods - estate.residents.len());
            if replicas == 0 {
                break;
            }
            estate.add_app(App { replicas, ..app }, &mut engine, &mut rng)?;
        }
        Ok(estate)
    }

    /// What a pod uses in the five minutes that end at `time`.
    pub fn uses(&self, resident: &Resident, time: Time) -> Usage {
        self.apps[resident.app].uses(resident.seed, time)
    }

    fn add(&mut self, object: Value, engine: &mut Engine) -> Result<()> {
        let updates = plimsoll_kube::object_updates(object.to_string().as_bytes(), Time::default())?;
        for update in updates {
            engine.apply(update);
        }
        self.objects.push(object);
        Ok(())
    }

    fn add_app(&mut self, app: App, engine: &mut Engine, rng: &mut Rng) -> Result<()> {
        let within = |object: Value| object.with(json!({"metadata": {"namespace": app.namespace}}));
        if self.apps.iter().all(|other| other.namespace != app.namespace) {
            self.add(named("v1", "Namespace", app.namespace), engine)?;
        }
        let (kind, owner, labels) = match app.kind {
            Trait::Daemon => ("DaemonSet", app.name.clone(), json!({"app": app.name})),
            Trait::Stateful => ("StatefulSet", app.name.clone(), json!({"app": app.name})),
            _ => (
                "ReplicaSet",
                format!("{}-{}", app.name, HASHES[0]),
                json!({"app": app.name, "pod-template-hash": HASHES[0]}),
            ),
        };
        let template = json!({"metadata": {"labels": labels}, "spec": app.spec()});
        self.add(
            within(named("apps/v1", kind, &owner))
                .spec(json!({"selector": {"matchLabels": labels}, "template": template})),
            engine,
        )?;
        if app.kind == Trait::Scaled {
            let metric = json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 60}}});
            let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": app.name});
            let spec = json!({"scaleTargetRef": target, "maxReplicas": 20, "metrics": [metric]});
            self.add(
                within(named("autoscaling/v2", "HorizontalPodAutoscaler", &app.name)).spec(spec),
                engine,
            )?;
        }
        for replica in 0..app.replicas {
            let suffix: String = (0..5)
                .filter_map(|_| rng.choice("bcdfghjklmnpqrstvwxz".chars().collect::<Vec<_>>()))
                .collect();
            let name = if app.kind == Trait::Stateful {
                format!("{owner}-{replica}")
            } else {
                format!("{owner}-{suffix}")
            };
            let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": owner, "controller": true});
            let mut pod = within(named("v1", "Pod", &name))
                .with(template.clone())
                .with(json!({"metadata": {"ownerReferences": [owner]}}));
            if app.kind == Trait::Stateful {
                for object in volume(app.namespace, &name, ZONES[replica % 3]) {
                    self.add(object, engine)?;
                }
                pod["spec"]["volumes"] =
                    json!([{"name": "data", "persistentVolumeClaim": {"claimName": name}}]);
            }
            let node = if app.kind == Trait::Daemon { Some(replica) } else { self.place(&pod, engine)? };
            let Some(node) = node else { continue };
            self.add(
                pod.spec(json!({"nodeName": self.nodes[node]})).with(json!({"status": {"phase": "Running"}})),
                engine,
            )?;
            self.residents.push(Resident {
                namespace: app.namespace,
                name,
                node,
                app: self.apps.len(),
                seed: rng.u64(..),
            });
        }
        self.apps.push(app);
        Ok(())
    }

    /// Without load data, the engine places as kube-scheduler does.
    fn place(&self, pod: &Value, engine: &mut Engine) -> Result<Option<usize>> {
        let pod = plimsoll_kube::convert::pod(&serde_json::from_value(pod.clone())?, Time::default());
        Ok(match engine.decide(&pod, Time::default()).outcome {
            Outcome::Place(place) => self.nodes.iter().position(|name| *name == place.node),
            Outcome::Wait(_) => None,
        })
    }
}

/// A volume in one zone, and the claim of this name that is bound to it.
fn volume(namespace: &str, name: &str, zone: &str) -> [Value; 2] {
    let (own, size) = (format!("{namespace}-{name}"), json!({"storage": "10Gi"}));
    let term = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]});
    let volume = named("v1", "PersistentVolume", &own).spec(json!({
        "accessModes": ["ReadWriteOnce"], "capacity": size, "csi": {"driver": "ebs.csi.aws.com", "volumeHandle": own},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }));
    let claim = named("v1", "PersistentVolumeClaim", name).with(json!({
        "metadata": {"namespace": namespace, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": size}, "volumeName": own},
    }));
    [volume, claim]
}
