//! The demo: a local cluster, the four services, and a workload that is placed by load.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use plimsoll_protos::v1;
use plimsoll_sandbox::jaeger::{Jaeger, find_trace};
use plimsoll_sandbox::objects::node;
use plimsoll_sandbox::sample::{self, STAND_INS, THIS_MACHINE};
use plimsoll_sandbox::{Cli, Cluster, Nats, Service, StandIns, User, until};
use plimsoll_tools::Tool;

const POLICY: &str = include_str!("../../../../compose/policy.yaml");

/// Starts a local cluster with Plimsoll, and places a workload on it.
#[derive(Parser)]
struct Args {
    /// Check the outcome and end, rather than stay up until Ctrl-C
    #[arg(long)]
    exit: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    println!("Starting etcd, kube-apiserver, kube-controller-manager, nats-server and Jaeger on loopback");
    let cluster = Cluster::start_with_controllers().await?;
    let nats = Nats::start(&cluster.sandbox).await?;
    let jaeger = Jaeger::start(&cluster.sandbox).await?;
    let mut stand_ins = StandIns::start(&cluster)?;
    let mut nodes = Vec::new();
    for (name, cpu, _) in STAND_INS {
        nodes.push(stand_ins.add(&cluster, node(name), cpu).await?);
    }
    cluster.create_all(sample::scenery()?).await?;

    println!("Starting the collector, aggregator, annotator and scheduler");
    let shared = ["--nats-url", &nats.url, "--otlp-endpoint", &jaeger.otlp_endpoint];
    let start =
        async |name, args: &[&str]| Service::start(&cluster.sandbox, name, &[&shared, args].concat()).await;
    let as_user = |user| format!("--kubeconfig={}", cluster.kubeconfig(user));
    let policy_file = cluster.sandbox.write("policy.yaml", POLICY)?;
    let policy = format!("--policy={policy_file}");
    let aggregator = start("aggregator", &[&policy]).await?;
    let annotator = start("annotator", &[&policy, &as_user(User::Annotator)]).await?;
    let scheduler =
        start("scheduler", &[&policy, &as_user(User::Scheduler), "--aggregator-url", &aggregator.grpc])
            .await?;
    let (name, port) =
        (format!("--node-name={THIS_MACHINE}"), format!("--exporter-port={}", stand_ins.exporter_port));
    let collector = start(
        "collector",
        &["--source=host,node-exporter", "--interval=1s", &name, &port, &as_user(User::Collector)],
    )
    .await?;
    scheduler
        .metric_reaches("plimsoll_scheduler_nodes", &[("data", "live")], |live| {
            live as usize > STAND_INS.len()
        })
        .await?;
    for name in STAND_INS.iter().map(|it| it.0).chain([THIS_MACHINE]) {
        sample::measured(&cluster, name).await?;
    }
    let cli = Cli::new(&cluster.kubeconfig(User::Admin))
        .with("PLIMSOLL_SCHEDULER_URL", &scheduler.grpc)
        .with("PLIMSOLL_AGGREGATOR_URL", &aggregator.grpc)
        .with("PLIMSOLL_ANNOTATOR_URL", &annotator.grpc)
        .with("PLIMSOLL_COLLECTOR_URL", &collector.grpc)
        .with("PLIMSOLL_TRACE_URL", &jaeger.url);
    show(&cli, &format!("policy check {policy_file}"), "is a valid policy").await?;
    show(&cli, "top", "cpu average").await?;
    println!(
        "By requests, `hot` is the emptiest node and `idle` the fullest. By load, it is the other way round."
    );

    println!("\nCreating Deployments with `schedulerName: plimsoll`");
    cluster.create_all(sample::workload()).await?;
    let placed = sample::outcome(&cluster).await?;
    println!("\n{}", sample::table(&placed));
    println!(
        "No replica went to `hot`. Each Deployment is spread over the nodes within their limits, the coolest first."
    );
    let first = first_decision(placed, &scheduler).await?;
    until(async || find_trace(&jaeger.url, &format!("/{}", first.trace_id)).await).await?;
    show(&cli, &format!("explain {}", first.pod), "went to").await?;

    println!("Starting a collector for the pods on `idle`");
    let flags = nodes[0].as_local_kubelet().into_iter().chain([as_user(User::Collector)]).collect::<Vec<_>>();
    let _pods = start("collector", &flags.iter().map(String::as_str).collect::<Vec<_>>()).await?;
    show(&cli, "waste", "typically idle").await?;
    show(&cli, "top", "hot").await?;
    show(&cli, "doctor", "have load data").await?;

    if args.exit {
        println!("The demo has passed.");
        return Ok(());
    }

    println!("Try it yourself:\n");
    for (variable, value) in &cli.variables {
        println!("  export {variable}={value}");
    }
    let folders = [Service::binary("plimsoll")?, Tool::KUBECTL.path()?];
    let folders = folders.iter().filter_map(|it| Some(it.parent()?.display().to_string()));
    println!("  export PATH={}:$PATH", folders.collect::<Vec<_>>().join(":"));
    println!("  kubectl scale deployment web --replicas=30\n  kubectl plimsoll top --watch\n");
    for (name, service) in [
        ("collector", &collector),
        ("aggregator", &aggregator),
        ("annotator", &annotator),
        ("scheduler", &scheduler),
    ] {
        println!("  {name:<11} gRPC {}  metrics {}/metrics", service.grpc, service.http);
    }
    println!("\nThe logs are in {}. Press Ctrl-C to stop.", cluster.sandbox.folder().display());
    Ok(tokio::signal::ctrl_c().await?)
}

/// Prints what a command says, once that holds `expected`.
async fn show(cli: &Cli, args: &str, expected: &str) -> Result<()> {
    let said = until(async || {
        let said = cli.text(args).await?;
        ensure!(said.contains(expected), "plimsoll {args} says:\n{said}");
        Ok(said)
    });
    println!("\n$ plimsoll {args}\n{}", said.await?);
    Ok(())
}

/// Checks that every pod was placed by live load.
async fn first_decision(placed: BTreeMap<String, String>, scheduler: &Service) -> Result<v1::Decision> {
    let mut decisions = Vec::new();
    for (pod, node) in placed {
        let decision = until(async || scheduler.decision(&pod).await).await?;
        ensure!(
            decision.node == node && decision.load_data() == v1::LoadData::Live,
            "unexpected: {decision:?}"
        );
        decisions.push(decision);
    }
    decisions
        .into_iter()
        .min_by_key(|it| it.decided_at.map(|at| (at.seconds, at.nanos)))
        .context("no pod was placed")
}
