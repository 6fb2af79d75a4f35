//! The objects of the benchmarks, and the schedulers that are put to them.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{AsyncBufReadExt, Stream, StreamExt, TryStreamExt, stream};
use plimsoll_engine::model::{HOSTNAME, ZONE};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::feed;
pub(super) use super::feed::node_name;
use crate::objects::{With, container, node, pod, term};
use crate::{Cluster, Nats, Process, Service, User, until};

pub(super) const NODES: usize = 5000;
const APPS: usize = 50;

pub(super) fn plain_node(index: usize) -> Value {
    node(&node_name(index))
        .labels(json!({ZONE: format!("zone-{}", index % 3), "half": (index % 2).to_string()}))
}

/// Every scheduler is given the same objects, so Plimsoll runs under the default name.
pub(super) fn plain_pod(index: usize) -> Value {
    let main = container(json!({"cpu": "100m", "memory": "128Mi"}));
    pod(&format!("app{}-{index}", index % APPS), "0")
        .spec(json!({"schedulerName": "default-scheduler", "containers": [main]}))
}

pub(super) fn spread_pod(index: usize) -> Value {
    let app = format!("app{}", index % APPS);
    let zones = term(&app, ZONE).with(json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}));
    let apart = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term(&app, HOSTNAME)]}});
    plain_pod(index).spec(json!({"topologySpreadConstraints": [zones], "affinity": apart}))
}

/// With 50 images of two names each, as many as a kubelet reports.
pub(super) fn bulky_node(index: usize) -> Value {
    let images = (0..50).map(|image| (index * 7 + image * 11) % 600).map(|image| {
        let name = format!("registry.example.invalid/team-{}/service-{image}", image % 20);
        json!({"names": [format!("{name}@sha256:{image:064x}"), format!("{name}:v1.2.3")], "sizeBytes": 100_000_000 + image})
    });
    plain_node(index).with(json!({"status": {"images": images.collect::<Value>()}}))
}

/// With 60 variables, which the API server repeats in the managed fields, and the annotation that kubectl leaves.
pub(super) fn bulky_pod(index: usize) -> Value {
    let mut pod = plain_pod(index);
    let variables = (0..60)
        .map(|it| json!({"name": format!("SETTING_{it}"), "value": format!("value-{index}-{it:030}")}));
    pod["spec"]["containers"][0]["env"] = variables.collect();
    let applied = pod.to_string();
    pod.with(
        json!({"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": applied}}}),
    )
}

pub(super) async fn create(cluster: &Cluster, objects: impl IntoIterator<Item = Value>) -> Result<()> {
    let creations = stream::iter(objects).map(async |object| cluster.create(&object).await.map(drop));
    creations.buffer_unordered(32).try_collect().await
}

/// An item for each pod that is bound from now on. It reads as little as it can, to leave the machine to others.
pub(super) async fn bindings(cluster: &Cluster) -> Result<impl Stream<Item = Result<()>> + Unpin + use<>> {
    const PATH: &str = "/api/v1/pods?fieldSelector=spec.nodeName%21%3D";
    let client = cluster.client();
    let list: Value = client.request(http::Request::get(format!("{PATH}&limit=1")).body(Vec::new())?).await?;
    let version = list["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
    let bindings = stream::try_unfold((client, version, None), async |(client, mut version, mut watch)| {
        loop {
            // The API server ends a watch that falls behind, as one does in a burst.
            let Some(lines) = &mut watch else {
                let request = http::Request::get(format!("{PATH}&watch=true&resourceVersion={version}"))
                    .header("accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1");
                watch = Some(Box::pin(client.request_stream(request.body(Vec::new())?).await?).lines());
                continue;
            };
            let Some(Ok(line)) = lines.next().await else {
                watch = None;
                continue;
            };
            let (_, rest) = line.split_once(r#""resourceVersion":""#).with_context(|| line.clone())?;
            version = rest.chars().take_while(char::is_ascii_digit).collect();
            if line.starts_with(r#"{"type":"ADDED""#) {
                return Ok(Some(((), (client, version, watch))));
            }
        }
    });
    Ok(Box::pin(bindings))
}

/// NATS and an aggregator that has live load for every node.
pub(super) struct LoadData {
    pub(super) nats: Nats,
    pub(super) aggregator: Service,
    _feed: AbortOnDropHandle<()>,
}

impl LoadData {
    pub(super) async fn start(
        sandbox: &crate::Sandbox,
        nodes: usize,
        interval: Duration,
        cpu: fn(usize) -> f64,
    ) -> Result<Self> {
        let nats = Nats::start(sandbox).await?;
        let aggregator = Service::start(sandbox, "aggregator", &["--nats-url", &nats.url]).await?;
        aggregator.metric_reaches("plimsoll_aggregator_shards", &[], |shards| shards == 64).await?;
        let feed = feed::start(&nats, nodes, interval, cpu).await?;
        aggregator.metric_reaches("plimsoll_aggregator_nodes", &[], |known| known as usize == nodes).await?;
        until(async || aggregator.load(&node_name(nodes - 1)).await).await?;
        Ok(Self { nats, aggregator, _feed: feed })
    }

    /// Starts a scheduler that follows it and records its decisions, and does not wait for it.
    pub(super) fn scheduler(&self, cluster: &Cluster, args: &[&str]) -> Result<Service> {
        let (nats, aggregator) =
            (["--nats-url", &self.nats.url], ["--aggregator-url", &self.aggregator.grpc]);
        // Like its peer it is an admin, whose requests the API server does not queue.
        let own = [
            "--scheduler-name=default-scheduler",
            "--leader-elect=false",
            "--kubeconfig",
            &cluster.kubeconfig(User::Admin),
        ];
        Service::spawn(&cluster.sandbox, "scheduler", &[&nats[..], &aggregator, &own, args].concat())
    }
}

/// One of the two schedulers, running.
pub(super) enum Contender {
    Plimsoll(Box<(Service, LoadData)>),
    Peer(Box<Process>),
}

impl Contender {
    /// Every node sends a sample this often, as through Prometheus or the kubelet.
    const INTERVAL: Duration = Duration::from_secs(15);

    pub(super) async fn plimsoll(cluster: &Cluster, nodes: usize) -> Result<Self> {
        let load = LoadData::start(&cluster.sandbox, nodes, Self::INTERVAL, feed::varied).await?;
        Ok(Self::Plimsoll((load.scheduler(cluster, &[])?, load).into()))
    }

    pub(super) fn peer(cluster: &Cluster) -> Result<Self> {
        Ok(Self::Peer(cluster.kube_scheduler(User::Admin, &[])?.into()))
    }

    pub(super) fn process(&self) -> u32 {
        match self {
            Self::Plimsoll(running) => running.0.process.id(),
            Self::Peer(process) => process.id(),
        }
    }
}
