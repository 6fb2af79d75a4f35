//! The demo's cluster and services.

use anyhow::{Context, Result, ensure};
use plimsoll_engine::model::ZONE;
use plimsoll_tools::Tool;
use serde_json::{Value, json};

use super::past;
use super::shop::{self, GPU, INDEXER};
use crate::jaeger::Jaeger;
use crate::objects::{With, node};
use crate::sample::{self, STAND_INS, THIS_MACHINE};
use crate::{Cli, Cluster, Nats, Process, Service, StandIn, StandIns, User, reclaiming, until};

/// Short windows, so that changes show within seconds.
const POLICY: &str = "\
windows: {now: 2s, average: 10s}
annotations: {minInterval: 10s}
pools:
- {name: general, nodeSelector: {pool: general}}
- {name: gpu, nodeSelector: {pool: gpu}}
";
/// What is turned on once the first pods have been placed.
const RECLAIMING: &str = "\
sizing: {mode: apply}
rebalancing: {enabled: true, after: 0s, evictAbove: {cpu: 0.65}}
";

/// All that runs.
pub struct Stage {
    /// The control plane.
    pub cluster: Cluster,
    /// The command, with every address.
    pub cli: Cli,
    pub(super) nats: Nats,
    pub(super) jaeger: Jaeger,
    pub(super) policy_file: String,
    /// In the order of [`STAND_INS`].
    pub(super) nodes: Vec<StandIn>,
    pub(super) scheduler: Service,
    others: Vec<(&'static str, Service)>,
    processes: Vec<Process>,
    _stand_ins: StandIns,
}

impl Stage {
    /// Returns once every node has live load.
    pub async fn start() -> Result<Self> {
        println!(
            "Starting etcd, kube-apiserver, kube-controller-manager, nats-server and Jaeger on loopback"
        );
        let cluster = Cluster::start_with_controllers().await?;
        let (nats, jaeger) = (Nats::start(&cluster.sandbox).await?, Jaeger::start(&cluster.sandbox).await?);
        let mut stand_ins = StandIns::start(&cluster)?;
        let nodes = add_nodes(&cluster, &mut stand_ins).await?;
        let webhook = reclaiming::install(&cluster, &json!({"sizing": {"mode": "apply"}})).await?;

        println!("Starting the collector, aggregator, annotator and scheduler");
        let shared = ["--nats-url", &nats.url, "--otlp-endpoint", &jaeger.otlp_endpoint];
        let start = async |name, args: &[&str]| {
            Service::start(&cluster.sandbox, name, &[&shared, args].concat()).await
        };
        let as_user = |user| format!("--kubeconfig={}", cluster.kubeconfig(user));
        let policy_file = cluster.sandbox.write("policy.yaml", POLICY)?;
        let policy = format!("--policy={policy_file}");
        past::of_nodes(&nats, &cluster.sandbox, &policy_file, &nodes).await?;
        let aggregator = start("aggregator", &[&policy]).await?;
        let annotator = start("annotator", &[&policy, &as_user(User::Annotator)]).await?;
        let own = [
            &policy,
            &as_user(User::Scheduler),
            "--aggregator-url",
            &aggregator.grpc,
            &webhook[0],
            &webhook[1],
        ];
        let scheduler = start("scheduler", &own).await?;
        let (name, port) =
            (format!("--node-name={THIS_MACHINE}"), format!("--exporter-port={}", stand_ins.exporter_port));
        let own = ["--source=host,node-exporter", "--interval=1s", &name, &port, &as_user(User::Collector)];
        let collector = start("collector", &own).await?;
        let is_live = |live| live as usize > nodes.len();
        scheduler.metric_reaches("plimsoll_scheduler_nodes", &[("data", "live")], is_live).await?;
        for name in STAND_INS.iter().map(|it| it.0).chain([THIS_MACHINE]) {
            sample::measured(&cluster, name).await?;
        }
        let cli = Cli::new(&cluster.kubeconfig(User::Admin))
            .with("PLIMSOLL_SCHEDULER_URL", &scheduler.grpc)
            .with("PLIMSOLL_AGGREGATOR_URL", &aggregator.grpc)
            .with("PLIMSOLL_ANNOTATOR_URL", &annotator.grpc)
            .with("PLIMSOLL_COLLECTOR_URL", &collector.grpc)
            .with("PLIMSOLL_TRACE_URL", &jaeger.url);
        until(async || ensure_scraped(&cli, &nodes).await).await?;
        let others = vec![("collector", collector), ("aggregator", aggregator), ("annotator", annotator)];
        let processes = Vec::new();
        Ok(Self {
            cluster,
            cli,
            nats,
            jaeger,
            policy_file,
            nodes,
            scheduler,
            others,
            processes,
            _stand_ins: stand_ins,
        })
    }

    /// Starts a collector for each stand-in's pods, as the chart's DaemonSet would.
    pub(super) async fn measure_pods(&mut self) -> Result<()> {
        let Cluster { sandbox, .. } = &self.cluster;
        let shared =
            ["--nats-url", &self.nats.url, "--kubeconfig", &self.cluster.kubeconfig(User::Collector)];
        for node in &self.nodes[..STAND_INS.len()] {
            let own = node.as_local_kubelet();
            let flags = [&shared[..], &own.each_ref().map(String::as_str)].concat();
            self.processes.push(Service::start(sandbox, "collector", &flags).await?.process);
        }
        Ok(())
    }

    pub(super) fn start_reclaiming(&self) -> Result<()> {
        self.cluster.sandbox.write("policy.yaml", [POLICY, RECLAIMING].concat()).map(drop)
    }

    pub(super) fn start_kube_scheduler(&mut self) -> Result<()> {
        self.processes.push(self.cluster.kube_scheduler(User::Admin, &[])?);
        Ok(())
    }

    /// Returns its URL.
    pub async fn start_console(&mut self) -> Result<String> {
        let (console, url) = self.cli.console(&self.cluster.sandbox).await?;
        self.processes.push(console);
        Ok(url)
    }

    /// Says how to use it by hand.
    pub fn invite(&self) -> Result<()> {
        println!("Try it yourself:\n");
        for (variable, value) in &self.cli.variables {
            println!("  export {variable}={value}");
        }
        let folders = [Service::binary("plimsoll")?, Tool::KUBECTL.path()?];
        let folders = folders.iter().filter_map(|it| Some(it.parent()?.display().to_string()));
        println!("  export PATH={}:$PATH", folders.collect::<Vec<_>>().join(":"));
        println!("  kubectl scale deployment web --replicas=30\n  kubectl plimsoll top --watch\n");
        for (name, service) in
            self.others.iter().map(|(name, it)| (*name, it)).chain([("scheduler", &self.scheduler)])
        {
            println!("  {name:<11} gRPC {}  metrics {}/metrics", service.grpc, service.http);
        }
        println!("\nThe logs are in {}.", self.cluster.sandbox.folder().display());
        Ok(())
    }
}

/// The made-up past has only CPU and memory. Until a node is scraped, the median of the other nodes stands in for the
/// rest, and that may be this machine's real load.
async fn ensure_scraped(cli: &Cli, nodes: &[StandIn]) -> Result<()> {
    let top = cli.json("top").await?;
    let rows = top["nodes"].as_array().context("no nodes")?;
    for StandIn { name, .. } in nodes {
        let is_scraped = |row: &Value| row["name"] == *name && row["signals"]["network"]["now"].is_number();
        ensure!(rows.iter().any(is_scraped), "{name} has not been scraped");
    }
    Ok(())
}

/// The sample's nodes in three zones, and a tainted one with a GPU.
async fn add_nodes(cluster: &Cluster, stand_ins: &mut StandIns) -> Result<Vec<StandIn>> {
    let mut nodes = Vec::new();
    for ((name, cpu, _), zone) in STAND_INS.into_iter().zip(["zone-a", "zone-b", "zone-c", "zone-a"]) {
        nodes.push(
            stand_ins.add(cluster, node(name).labels(json!({"pool": "general", ZONE: zone})), cpu).await?,
        );
    }
    let gpu = node("gpu-1").labels(json!({"pool": "gpu", ZONE: "zone-b"})).with(json!({
        "spec": {"taints": [{"key": GPU, "value": "present", "effect": "NoSchedule"}]},
        "status": {"capacity": {GPU: "1"}, "allocatable": {GPU: "1"}},
    }));
    nodes.push(stand_ins.add(cluster, gpu, 0.02).await?);
    cluster.create_all(sample::scenery()?.into_iter().chain(shop::namespaces())).await?;
    // Here it is a pod that makes `hot` hot.
    nodes[3].set_cpu(0.05);
    cluster.create(&INDEXER.deployment(json!({"nodeName": nodes[3].name}))).await?;
    until(async || (nodes[3].pods() == 2).then_some(()).context("the indexer does not run")).await?;
    Ok(nodes)
}
