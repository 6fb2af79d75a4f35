//! One scenario's corner of the cluster.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::objects::{With, condition, named, node, pod};
use crate::{Cluster, until, until_within};

/// How a scenario has ended.
#[derive(Debug)]
pub struct Outcome {
    /// Where the pods are, and which were evicted.
    pub observed: String,
    /// Whether that is what should happen.
    pub is_right: bool,
}

pub(super) struct Stage<'a> {
    pub(super) cluster: &'a Cluster,
    /// The namespace, and what the names of its nodes begin with.
    id: String,
    patience: Duration,
    running: Vec<Value>,
    submitted: Vec<Value>,
}

impl<'a> Stage<'a> {
    pub(super) async fn new(cluster: &'a Cluster, id: String, patience: Duration) -> Result<Self> {
        cluster.create(&named("v1", "Namespace", &id)).await?;
        Ok(Self { cluster, id, patience, running: Vec::new(), submitted: Vec::new() })
    }

    /// A Node of 8 cores. All are in one zone, and a node's short name is its label `name`.
    pub(super) fn node(&self, name: &str) -> Value {
        node(&format!("{}-{name}", self.id))
            .labels(json!({"scenario": self.id, "name": name, "topology.kubernetes.io/zone": self.id}))
    }

    pub(super) async fn nodes(&self, names: &[&str]) -> Result<()> {
        self.cluster.create_all(names.iter().map(|name| self.node(name))).await
    }

    /// A pod whose name begins with `H`, `M` or anything else has high, medium or low priority.
    pub(super) fn pod(&self, name: &str, cores: u32) -> Value {
        let class = [("H", "high"), ("M", "medium")]
            .into_iter()
            .find(|(letter, _)| name.starts_with(letter))
            .map_or("low", |it| it.1);
        pod(&name.to_lowercase(), &cores.to_string())
            .with(json!({"metadata": {"namespace": self.id, "annotations": {"name": name}}}))
            .spec(json!({"schedulerName": null, "priorityClassName": class, "nodeSelector": {"scenario": self.id}}))
    }

    /// Starts a pod on a node.
    pub(super) async fn run(&mut self, node: &str, pod: Value) -> Result<()> {
        let pod = pod.spec(json!({"nodeName": format!("{}-{node}", self.id)}));
        self.cluster.create(&pod).await?;
        self.until(&pod, |pod| pod["status"]["phase"] == "Running").await?;
        self.running.push(pod);
        Ok(())
    }

    pub(super) async fn submit(&mut self, pod: Value) -> Result<()> {
        self.cluster.create(&pod).await?;
        self.submitted.push(pod);
        Ok(())
    }

    /// Creates a budget, and waits until the controller has worked out that it allows so many disruptions.
    pub(super) async fn budget(&self, app: &str, min_available: u32, allowed: u32) -> Result<()> {
        let spec = json!({"minAvailable": min_available, "selector": {"matchLabels": {"app": app}}});
        let budget = named("policy/v1", "PodDisruptionBudget", app)
            .with(json!({"metadata": {"namespace": self.id}}))
            .spec(spec);
        self.cluster.create(&budget).await?;
        self.until(&budget, |it| it["status"]["currentHealthy"] == min_available + allowed).await
    }

    pub(super) async fn until(&self, object: &Value, test: impl Fn(&Value) -> bool) -> Result<()> {
        until(async || {
            let object = self.cluster.get(object).await?;
            ensure!(test(&object), "{object}");
            Ok(())
        })
        .await
    }

    pub(super) async fn until_terminating(&self, name: &str) -> Result<()> {
        self.until(&self.pod(name, 0), |pod| pod["metadata"]["deletionTimestamp"].is_string()).await
    }

    /// Leaves a pod out of what is observed, because the scenario itself has deleted it.
    pub(super) fn overlook(&mut self, name: &str) {
        for pods in [&mut self.running, &mut self.submitted] {
            pods.retain(|pod| pod["metadata"]["annotations"]["name"] != name);
        }
    }

    async fn observe(&self) -> Result<String> {
        let name =
            |pod: &Value| pod["metadata"]["annotations"]["name"].as_str().unwrap_or_default().to_owned();
        let short = |node: &Value| Some(node.as_str()?.split_once('-')?.1.to_owned());
        let mut parts = Vec::new();
        for submitted in &self.submitted {
            let pod = self.cluster.get(submitted).await.unwrap_or_default();
            let state = match (short(&pod["spec"]["nodeName"]), short(&pod["status"]["nominatedNodeName"])) {
                _ if pod.is_null() => "is evicted".into(),
                (Some(node), _) => format!("runs on {node}"),
                (None, Some(node)) => format!("waits for {node}"),
                (None, None) if condition(&pod, "PodScheduled").is_null() => "is not judged".into(),
                (None, None) => "is Pending".into(),
            };
            parts.push(format!("{} {state}", name(submitted)));
        }
        let mut evicted = Vec::new();
        for pod in &self.running {
            if !self.cluster.get(pod).await.is_ok_and(|pod| pod["metadata"]["deletionTimestamp"].is_null()) {
                evicted.push(name(pod));
            }
        }
        let evicted = if evicted.is_empty() { "nobody".into() } else { evicted.join(", ") };
        Ok(format!("{}; evicted: {evicted}", parts.join(", ")))
    }

    /// Waits until one of the `right` things is observed, or patience runs out.
    pub(super) async fn expect(&self, right: &[&str]) -> Result<Outcome> {
        let is_right = |observed: &str| right.contains(&observed);
        // What is observed last is the answer either way.
        let _ = until_within(self.patience, async || {
            ensure!(is_right(&self.observe().await?));
            Ok(())
        })
        .await;
        let observed = self.observe().await?;
        Ok(Outcome { is_right: is_right(&observed), observed })
    }
}
