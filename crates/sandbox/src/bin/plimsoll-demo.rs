//! The demo: a local cluster, the four services, and a workload that is placed by load.

use anyhow::{Result, ensure};
use clap::Parser;
use plimsoll_load::Signal;
use plimsoll_protos::v1;
use plimsoll_sandbox::jaeger::{Jaeger, find_trace};
use plimsoll_sandbox::objects::node;
use plimsoll_sandbox::sample::{self, STAND_INS, THIS_MACHINE};
use plimsoll_sandbox::{Cluster, Nats, Service, StandIns, User, until};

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
    for (name, cpu, _) in STAND_INS {
        stand_ins.add(&cluster, node(name), cpu).await?;
    }
    cluster.create_all(sample::scenery()?).await?;

    println!("Starting the collector, aggregator, annotator and scheduler");
    let shared = ["--nats-url", &nats.url, "--otlp-endpoint", &jaeger.otlp_endpoint];
    let start =
        async |name, args: &[&str]| Service::start(&cluster.sandbox, name, &[&shared, args].concat()).await;
    let as_user = |user| format!("--kubeconfig={}", cluster.kubeconfig(user));
    let policy = format!("--policy={}", cluster.sandbox.write("policy.yaml", POLICY)?);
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
    show_nodes(&cluster, &aggregator).await?;

    println!("\nCreating Deployments with `schedulerName: plimsoll`");
    cluster.create_all(sample::workload()).await?;
    let mut decisions = Vec::new();
    for (pod, node) in sample::outcome(&cluster).await? {
        let decision = until(async || scheduler.decision(&pod).await).await?;
        ensure!(
            decision.node == node && decision.load_data() == v1::LoadData::Live,
            "unexpected: {decision:?}"
        );
        decisions.push(decision);
    }
    decisions.sort_by_key(|decision| decision.decided_at.map(|at| (at.seconds, at.nanos)));
    show_decisions(&decisions);
    println!(
        "\nBy requests, `hot` is the emptiest node and `idle` the fullest. By load, it is the other way round."
    );
    let trace = format!("/{}", decisions[0].trace_id);
    until(async || find_trace(&jaeger.url, &trace).await).await?;
    println!("The first decision in Jaeger: {}/trace{trace}", jaeger.url);
    if args.exit {
        println!("\nThe demo has passed.");
        return Ok(());
    }

    println!("\nTry it yourself:\n\n  export KUBECONFIG={}", cluster.kubeconfig(User::Admin));
    println!(
        "  kubectl scale deployment web --replicas=30\n  kubectl get pods -o wide\n  kubectl describe node idle\n"
    );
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

async fn show_nodes(cluster: &Cluster, aggregator: &Service) -> Result<()> {
    println!(
        "\n{:<14}{:>14}{:>10}{:>13}  CPU ANNOTATION",
        "NODE", "CPU REQUESTED", "CPU USED", "MEMORY USED"
    );
    for (name, requested) in STAND_INS.iter().map(|it| (it.0, it.2)).chain([(THIS_MACHINE, 0)]) {
        let annotation = sample::measured(cluster, name).await?;
        let load = aggregator.load(name).await?;
        let used = |signal| {
            load.signals[signal].map_or("?".into(), |it| format!("{:.0}%", 100.0 * it.average.get()))
        };
        println!(
            "{name:<14}{:>13}%{:>10}{:>13}  {annotation}",
            requested * 100 / 8,
            used(Signal::Cpu),
            used(Signal::Memory)
        );
    }
    Ok(())
}

fn show_decisions(decisions: &[v1::Decision]) {
    println!("\n{:<26}{:<14}WHY (higher scores are better)", "POD", "NODE");
    for decision in decisions {
        let score = |candidate: &v1::Candidate| {
            let term =
                |name| candidate.terms.iter().find(|term| term.name == name).map_or(0.0, |term| term.score);
            format!("{} (load {:.0}, spread {:.0})", candidate.node, term("Load"), term("PodTopologySpread"))
        };
        let scores: Vec<_> = decision.candidates.iter().take(2).map(score).collect();
        let over: Vec<_> =
            decision.excesses.iter().map(|it| format!("{} ({:.0}%)", it.node, 100.0 * it.value)).collect();
        println!(
            "{:<26}{:<14}{}; over a limit: {}",
            decision.pod,
            decision.node,
            scores.join(" beat "),
            over.join(", ")
        );
    }
}
