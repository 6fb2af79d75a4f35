//! What the tests share.

pub(crate) mod extender;
pub(crate) mod forwarder;
mod front;
mod scripted;
pub(crate) mod static_pod;

use std::fmt::Debug;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
pub(crate) use front::{Front, mutual_tunnel, plain_tunnel, tunnel};
use plimsoll_engine::model::ZONE;
use plimsoll_load::profile::{Reading, Workload};
use plimsoll_load::{NodeLoad, Signal};
use plimsoll_protos::{timestamp, v1};
use plimsoll_runtime::bus::USAGE;
use plimsoll_runtime::now;
use plimsoll_runtime::rights;
use plimsoll_sandbox::objects::{With, named, node};
pub(crate) use plimsoll_sandbox::samples::{publish, steady};
use plimsoll_sandbox::{Cli, Cluster, Nats, Prometheus, Service, StandIn, StandIns, User, until};
pub(crate) use plimsoll_sandbox::{Meddle, Proxy, credentials, once};
use plimsoll_tools::Tool;
use prost::Message;
pub(crate) use scripted::Scripted;
use serde_json::{Value, json};

/// Makes each of these functions of a [`Tool`] a test, once in a module for each tool.
macro_rules! on_each {
    ({$($module:ident: $tool:ident),+} $tests:tt) => { $(crate::support::on_each!($module, $tool, $tests);)+ };
    ($module:ident, $tool:ident, [$($test:ident,)+]) => {
        mod $module {
            $(
                #[tokio::test]
                async fn $test() -> anyhow::Result<()> {
                    super::$test(plimsoll_tools::Tool::$tool).await
                }
            )+
        }
    };
}
pub(crate) use on_each;

/// Windows that follow a change within seconds.
pub(crate) const QUICK: &str = "windows: {now: 1s, average: 3s}\nannotations: {minInterval: 1s}\n";
/// Pods wait for a node to cool down.
pub(crate) const HOLD: &str = "relaxAfter: 1h\n";

/// A folder of the public data, which is not part of the repository. A test that calls this is `#[ignore]`d.
pub(crate) fn public_data(folder: &str) -> Result<PathBuf> {
    let path = plimsoll_tools::public_data().join(folder);
    ensure!(path.is_dir(), "{} is absent: set PLIMSOLL_DATA", path.display());
    Ok(path)
}

/// Asserts that something has failed, and for the reason that the test is about.
#[track_caller]
pub(crate) fn assert_fails<T: Debug>(result: Result<T>, cause: &str) {
    let result = result.map_err(|error| format!("{error:#}"));
    assert!(
        result.as_ref().is_err_and(|error| error.contains(cause)),
        "expected {cause:?}, and got {result:?}"
    );
}

/// A scheduler that has nothing but the API server.
pub(crate) async fn lone_scheduler(cluster: &Cluster, args: &[&str]) -> Result<Service> {
    scheduler_with(cluster, &cluster.kubeconfig(User::Scheduler), args).await
}

pub(crate) async fn scheduler_with(cluster: &Cluster, kubeconfig: &str, args: &[&str]) -> Result<Service> {
    Service::start(
        &cluster.sandbox,
        "scheduler",
        &[&["--kubeconfig", kubeconfig, "--leader-elect=false"], args].concat(),
    )
    .await
}

/// Compares what the command has printed with its snapshot, apart from times, ports and the widths of columns.
#[track_caller]
pub(crate) fn snapshot(name: &str, text: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path("../snapshots");
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    for (pattern, replacement) in [
        (r"\d{4}-\d\d-\d\dT[\d:]+Z", "TIME"),
        (r"\b\d+s\b", "AGE"),
        (r#"Seconds": \d+"#, r#"Seconds": AGE"#),
        (r"127\.0\.0\.1:\d+", "ADDRESS"),
        (r"\b([0-9a-f]{8}){1,4}\b", "HASH"),
        (r"\S*/plimsoll-\w{6}/", "FOLDER/"),
        (r" {3,}", "   "),
    ] {
        settings.add_filter(pattern, replacement);
    }
    settings.bind(|| insta::assert_snapshot!(name, text));
}

pub(crate) fn on(node: &str, pod: Value) -> Value {
    pod.spec(json!({"nodeName": node}))
}

/// Takes a verb on a resource of the core group out of the scheduler's role, and waits until the API server goes by that.
pub(crate) async fn revoke(cluster: &Cluster, verb: &'static str, resource: &'static str) -> Result<()> {
    let role =
        cluster.get(&named("rbac.authorization.k8s.io/v1", "ClusterRole", "plimsoll-scheduler")).await?;
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let mut rules = Vec::new();
    for rule in list(&role["rules"]) {
        for (own, its) in list(&rule["verbs"])
            .iter()
            .flat_map(|own| list(&rule["resources"]).into_iter().map(move |its| (own, its)))
        {
            if *own != verb || its != resource {
                rules.push(json!({"apiGroups": rule["apiGroups"], "resources": [its], "verbs": [own]}));
            }
        }
    }
    cluster.patch(&role, json!({"rules": rules})).await?;
    let client = cluster.client_of(User::Scheduler).await?;
    until(async || {
        (!rights::allows(client.clone(), [verb, "", resource], None).await?)
            .then_some(())
            .context("it is allowed")
    })
    .await
}

/// A signal's average, in whole percent.
pub(crate) fn percent(load: &NodeLoad, signal: Signal) -> Option<i64> {
    load.signals[signal].map(|figures| (figures.average.get() * 100.0).round() as i64)
}

/// Waits until the aggregator has a node's CPU within two points of `cpu`.
pub(crate) async fn cpu_is(aggregator: &Service, node: &str, cpu: i64) -> Result<NodeLoad> {
    signal_is(aggregator, node, Signal::Cpu, cpu).await
}

pub(crate) async fn signal_is(
    aggregator: &Service,
    node: &str,
    signal: Signal,
    expected: i64,
) -> Result<NodeLoad> {
    until(async || {
        let load = aggregator.load(node).await?;
        ensure!(percent(&load, signal).is_some_and(|it| (it - expected).abs() <= 2), "{node} has {load:?}");
        Ok(load)
    })
    .await
}

/// A cluster with NATS and an aggregator, to which the other services are added as a test needs them.
pub(crate) struct Suite {
    pub(crate) cluster: Cluster,
    pub(crate) nats: Nats,
    pub(crate) stand_ins: StandIns,
    pub(crate) aggregator: Service,
    pub(crate) policy: String,
}

impl Suite {
    pub(crate) async fn start(policy: &str) -> Result<Self> {
        Self::on(Cluster::start().await?, policy).await
    }

    pub(crate) async fn on(cluster: Cluster, policy: &str) -> Result<Self> {
        let (nats, policy) =
            (Nats::start(&cluster.sandbox).await?, cluster.sandbox.write("policy.yaml", policy)?);
        let aggregator =
            Service::start(&cluster.sandbox, "aggregator", &["--nats-url", &nats.url, "--policy", &policy])
                .await?;
        Ok(Self { stand_ins: StandIns::start(&cluster)?, cluster, nats, aggregator, policy })
    }

    /// Adds stand-ins `a`, `b` and so on, with this much of their CPU in use.
    pub(crate) async fn nodes<const N: usize>(&mut self, cpu: [f64; N]) -> Result<[StandIn; N]> {
        let mut nodes = Vec::new();
        for (name, cpu) in ('a'..).zip(cpu) {
            nodes.push(self.stand_ins.add(&self.cluster, node(&name.to_string()), cpu).await?);
        }
        Ok(std::array::from_fn(|index| nodes[index].clone()))
    }

    pub(crate) fn spawn(&self, name: &str, args: &[&str]) -> Result<Service> {
        let user = match name {
            "collector" => User::Collector,
            "annotator" => User::Annotator,
            _ => User::Scheduler,
        };
        let shared = ["--nats-url", &self.nats.url, "--kubeconfig", &self.cluster.kubeconfig(user)];
        Service::spawn(&self.cluster.sandbox, name, &[&shared, args].concat())
    }

    pub(crate) async fn service(&self, name: &str, args: &[&str]) -> Result<Service> {
        let mut service = self.spawn(name, args)?;
        service.ready().await?;
        Ok(service)
    }

    pub(crate) async fn collector(&self) -> Result<Service> {
        let port = self.stand_ins.exporter_port.to_string();
        self.service("collector", &["--source=node-exporter", "--interval=300ms", "--exporter-port", &port])
            .await
    }

    pub(crate) async fn annotator(&self) -> Result<Service> {
        self.service("annotator", &["--policy", &self.policy]).await
    }

    /// Adds a Node whose address is that of loopback, and returns it as stored.
    pub(crate) async fn local_node(&self, name: &str) -> Result<Value> {
        let address = json!({"type": "InternalIP", "address": "127.0.0.1"});
        self.cluster.create(&node(name).with(json!({"status": {"addresses": [address]}}))).await
    }

    /// Starts a server that scrapes each address every second, and a collector that reads it.
    pub(crate) async fn read_through(
        &self,
        server: Tool,
        targets: &[(String, Value)],
    ) -> Result<(Prometheus, Service)> {
        let prometheus =
            Prometheus::start_on(server, &self.cluster.sandbox, Duration::from_secs(1), targets).await?;
        let args = [
            "--source=prometheus",
            "--interval=1s",
            "--usage-interval=1s",
            "--prometheus-url",
            &prometheus.url,
        ];
        let collector = self.spawn("collector", &args)?;
        Ok((prometheus, collector))
    }

    /// Adds a Node with two minutes of steady load behind it, which stays live for three more.
    pub(crate) async fn steady_node(&self, name: &str, cpu: f64) -> Result<()> {
        self.cluster.create(&node(name)).await?;
        let mut samples = steady(name, cpu, 2, 0);
        for sample in &mut samples {
            let others = [(v1::Signal::Memory, 0.3), (v1::Signal::Disk, 0.2)];
            sample.readings.extend(
                others.map(|(signal, value)| v1::Reading { signal: signal.into(), value: Some(value) }),
            );
        }
        publish(&self.nats.bus().await?, samples).await
    }

    /// Adds such nodes `a`, `b` and so on, dealt in turn into three zones.
    pub(crate) async fn zoned_nodes(&self, cpu: &[f64]) -> Result<()> {
        for ((name, zone), cpu) in ('a'..).map(String::from).zip(["1", "2", "3"].iter().cycle()).zip(cpu) {
            self.steady_node(&name, *cpu).await?;
            self.cluster.patch(&node(&name), json!({"metadata": {"labels": {ZONE: zone}}})).await?;
            self.is_untainted(&name).await?;
        }
        Ok(())
    }

    /// The command, with the addresses of this scheduler and of the aggregator.
    pub(crate) fn cli(&self, scheduler: &Service) -> Cli {
        let cli = Cli::new(&self.cluster.kubeconfig(User::Admin));
        cli.with("PLIMSOLL_SCHEDULER_URL", &scheduler.grpc)
            .with("PLIMSOLL_AGGREGATOR_URL", &self.aggregator.grpc)
    }

    /// Publishes readings of a workload's pods, as a collector would.
    pub(crate) async fn report_use(&self, workload: &Workload, readings: &[Reading]) -> Result<()> {
        let usage = v1::Usage {
            workload: Some(workload.into()),
            pods: readings.iter().map(Into::into).collect(),
            sent_at: Some(timestamp(now())),
        };
        let (bus, subject) = (self.nats.bus().await?, USAGE.sharded_subject(&workload.to_string()));
        until(async || {
            bus.publish(USAGE, subject.clone(), usage.encode_to_vec().into(), None).await?.stored().await
        })
        .await
    }

    /// Waits until the controller manager has taken the taint off a new Node.
    pub(crate) async fn is_untainted(&self, name: &str) -> Result<()> {
        until(async || {
            self.cluster.get(&node(name)).await?["spec"]["taints"]
                .is_null()
                .then_some(())
                .context("it is tainted")
        })
        .await
    }

    /// Starts a collector of one stand-in's pods.
    pub(crate) async fn local_kubelet(&self, node: &StandIn) -> Result<Service> {
        let flags = node.as_local_kubelet();
        self.service("collector", &[&flags.each_ref().map(String::as_str)[..], &["--interval=1s"]].concat())
            .await
    }

    /// Starts a scheduler, and waits until it has live load for so many nodes.
    pub(crate) async fn scheduler(&self, live: i64) -> Result<Service> {
        let args =
            ["--policy", &self.policy, "--aggregator-url", &self.aggregator.grpc, "--leader-elect=false"];
        let scheduler = self.service("scheduler", &args).await?;
        has_nodes(&scheduler, "live", live).await?;
        Ok(scheduler)
    }
}

/// Waits until the scheduler has this kind of load data for exactly so many nodes.
pub(crate) async fn has_nodes(scheduler: &Service, data: &str, nodes: i64) -> Result<()> {
    scheduler.metric_reaches("plimsoll_scheduler_nodes", &[("data", data)], |it| it == nodes).await.map(drop)
}

pub(crate) fn ensure_holds(text: &str, part: &str) -> Result<()> {
    ensure!(text.contains(part), "{text}");
    Ok(())
}
