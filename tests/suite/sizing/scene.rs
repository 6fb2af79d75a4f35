//! A cluster with its real controllers, and a scheduler that has the chart's rights and webhook for sizing.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::events::v1::Event;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::Workload;

use plimsoll_sandbox::objects::{RESIZES, With, controller, named, pod};
use plimsoll_sandbox::samples::publish_use;
use plimsoll_sandbox::{Cluster, Service, StandIn, User, reclaiming, until};

use serde_json::{Value, json};

use crate::support::{QUICK, Suite};

pub(super) use plimsoll_sandbox::reclaiming::WEBHOOK;
pub(super) const APPLY: &str = "sizing: {mode: apply, maxPerMinute: 1000}\n";
/// Readings from these many hours ago make a history that is long and fresh enough for both resources.
pub(super) const RIPE: &[u64] = &[170, 30, 0];
const MIB: f64 = 1024.0 * 1024.0;

/// A pod's containers, each with its `resources`. One named `sidecar` is among the init containers.
pub(super) fn app(namespace: &str, name: &str, replicas: usize, containers: &[(&str, Value)]) -> Value {
    let container = |(name, resources): &(&str, Value)| json!({"name": name, "image": "example.invalid/app:1", "resources": resources});
    let (sidecars, others): (Vec<_>, Vec<_>) =
        containers.iter().map(container).partition(|it| it["name"] == "sidecar");
    let sidecars: Vec<_> =
        sidecars.into_iter().map(|it| it.with(json!({"restartPolicy": "Always"}))).collect();
    let pod = pod(name, "0").with(json!({
        "metadata": {"annotations": {RESIZES: "Accepted"}},
        "spec": {"containers": others, "initContainers": sidecars},
    }));
    within(namespace, controller("Deployment", &pod)).spec(json!({"replicas": replicas}))
}

/// The same with one container, which requests this.
pub(super) fn plain(namespace: &str, name: &str, cpu: &str, memory: &str) -> Value {
    app(namespace, name, 1, &[("main", json!({"requests": {"cpu": cpu, "memory": memory}}))])
}

pub(super) fn within(namespace: &str, object: Value) -> Value {
    object.with(json!({"metadata": {"namespace": namespace}}))
}

pub(super) struct Scene {
    pub(super) suite: Suite,
    pub(super) nodes: [StandIn; 2],
    pub(super) webhook_args: [String; 2],
}

impl Scene {
    /// `chart` is the policy that the chart is rendered for. No scheduler runs yet.
    pub(super) async fn start(chart: Value) -> Result<Self> {
        let mut suite = Suite::on(Cluster::start_with_controllers().await?, QUICK).await?;
        let (nodes, cluster) = (suite.nodes([0.0; 2]).await?, &suite.cluster);
        let webhook_args = reclaiming::install(cluster, &chart).await?;
        for node in &nodes {
            suite.is_untainted(&node.name).await?;
        }
        Ok(Self { suite, nodes, webhook_args })
    }

    pub(super) async fn sizing() -> Result<(Self, Service)> {
        let scene = Self::start(json!({"sizing": {"mode": "apply"}})).await?;
        let scheduler =
            scene.scheduler(&scene.suite.cluster.kubeconfig(User::Scheduler), &scene.webhook_args).await?;
        Ok((scene, scheduler))
    }

    pub(super) async fn scheduler(&self, kubeconfig: &str, args: &[String]) -> Result<Service> {
        let Suite { policy, aggregator, cluster, .. } = &self.suite;
        let own = [
            "--policy",
            policy,
            "--aggregator-url",
            &aggregator.grpc,
            "--kubeconfig",
            kubeconfig,
            "--leader-elect=false",
        ];
        let args: Vec<_> = own.into_iter().chain(args.iter().map(String::as_str)).collect();
        Service::start(&cluster.sandbox, "scheduler", &args).await
    }

    pub(super) fn set_policy(&self, policy: &str) -> Result<()> {
        self.suite.cluster.sandbox.write("policy.yaml", format!("{QUICK}{policy}")).map(drop)
    }

    pub(super) async fn namespace(&self, name: &str, sizing: Option<&str>) -> Result<()> {
        let labels = sizing.map_or(json!({}), |scope| json!({"plimsoll.dev/sizing": scope}));
        self.suite.cluster.create(&named("v1", "Namespace", name).labels(labels)).await.map(drop)
    }

    /// The Deployment's pods that are not terminating, by name.
    pub(super) async fn pods(&self, app: &Value) -> Result<Vec<Pod>> {
        let text = |field: &str| app["metadata"][field].as_str().context("no name");
        let pods = Api::<Pod>::namespaced(self.suite.cluster.client(), text("namespace")?);
        let pods = pods.list(&ListParams::default().labels(&format!("app={}", text("name")?))).await?;
        Ok(pods.into_iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()).collect())
    }

    /// Creates a Deployment and waits until it runs. Then it reports, for so many hours ago, the millicores and MiB that
    /// each container has used.
    pub(super) async fn run(&self, app: &Value, hours: &[u64], uses: &[(&str, f64, f64)]) -> Result<()> {
        self.suite.cluster.create(app).await?;
        let pods = self.running(app).await?;
        let namespace = pods[0].namespace().unwrap_or_default();
        let workload =
            Workload { namespace, kind: "Deployment".into(), name: pods[0].labels()["app"].clone() };
        let parts: Vec<_> = uses
            .iter()
            .map(|&(name, cpu, memory)| (name.to_owned(), Usage { cpu, memory: memory * MIB }))
            .collect();
        let (bus, revision) = (self.suite.nats.bus().await?, &pods[0].labels()["pod-template-hash"]);
        publish_use(&bus, &workload, revision, hours, &parts).await
    }

    /// Waits until it has as many pods as it should, and their kubelet has reported on each.
    pub(super) async fn running(&self, app: &Value) -> Result<Vec<Pod>> {
        until(async || {
            let pods = self.pods(app).await?;
            let is_reported =
                |pod: &Pod| pod.status.as_ref().is_some_and(|it| it.container_statuses.is_some());
            ensure!(
                app["spec"]["replicas"] == pods.len() && pods.iter().all(is_reported),
                "{} has {pods:?}",
                app["metadata"]
            );
            Ok(pods)
        })
        .await
    }

    /// Waits until every pod of it requests this, with its containers in the order of their names.
    pub(super) async fn requests(&self, app: &Value, expected: &str) -> Result<()> {
        until(async || {
            let all: Vec<_> = self.running(app).await?.iter().map(requests).collect();
            ensure!(
                all.iter().all(|it| it == expected),
                "{} requests {all:?}, and not {expected}",
                app["metadata"]["name"]
            );
            Ok(())
        })
        .await
    }

    /// Deletes one of its pods, and returns what the replacement requests as it is created.
    pub(super) async fn replace(&self, app: &Value) -> Result<String> {
        let before = self.running(app).await?;
        self.suite.cluster.delete(&json!(before[0])).await?;
        let is_new = |pod: &Pod| before.iter().all(|old| old.uid() != pod.uid());
        let new =
            until(async || self.pods(app).await?.into_iter().find(is_new).context("no replacement")).await?;
        ensure!(new.metadata.generation == Some(1), "it has been resized since");
        Ok(requests(&new))
    }

    /// The notes of the Events of this reason about objects whose names begin so.
    pub(super) async fn events(&self, reason: &str, name: &str) -> Result<Vec<String>> {
        let events = Api::<Event>::all(self.suite.cluster.client()).list(&ListParams::default()).await?;
        let is_about =
            |event: &Event| event.regarding.iter().flat_map(|it| &it.name).any(|it| it.starts_with(name));
        Ok(events
            .into_iter()
            .filter(|it| it.reason.as_deref() == Some(reason) && is_about(it))
            .filter_map(|it| it.note)
            .collect())
    }

    pub(super) async fn has_event(&self, reason: &str, name: &str, text: &str) -> Result<()> {
        until(async || {
            let notes = self.events(reason, name).await?;
            ensure!(notes.iter().any(|note| note.contains(text)), "{name} has these of {reason}: {notes:?}");
            Ok(())
        })
        .await
    }

    /// Waits until the leader has had a turn at every pod that there is, by seeing a new workload raised.
    pub(super) async fn settle(&self, name: &str) -> Result<()> {
        self.namespace(name, Some("cpu")).await?;
        let witness = app(name, name, 2, &[("main", json!({"requests": {"cpu": "10m", "memory": "64Mi"}}))]);
        self.run(&witness, RIPE, &[("main", 60.0, 10.0)]).await?;
        self.requests(&witness, "100m 64Mi").await
    }
}

pub(super) fn requests(pod: &Pod) -> String {
    let containers =
        pod.spec.iter().flat_map(|spec| spec.containers.iter().chain(spec.init_containers.iter().flatten()));
    let by_name: BTreeMap<_, _> = containers
        .map(|it| (&it.name, it.resources.iter().flat_map(|it| it.requests.iter().flatten())))
        .collect();
    let spelt = by_name
        .into_values()
        .map(|requests| requests.map(|(_, amount)| amount.0.as_str()).collect::<Vec<_>>().join(" "));
    spelt.collect::<Vec<_>>().join(", ")
}
