//! The demo: a local cluster, the four services, and a workload that is placed by load.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use kube::ResourceExt;
use plimsoll_load::Signal;
use plimsoll_protos::v1;
use plimsoll_sandbox::jaeger::{Jaeger, find_trace};
use plimsoll_sandbox::objects::{With, controller, hoarder, node, pod};
use plimsoll_sandbox::{Cluster, Nats, Service, StandIns, User, until};
use serde_json::json;

const THIS_MACHINE: &str = "this-machine";
/// Each stand-in, the share of its CPU that is in use, and the cores that a pod on it requests but never uses.
const STAND_INS: [(&str, f64, u32); 4] =
    [("idle", 0.05, 4), ("light", 0.2, 1), ("busy", 0.4, 1), ("hot", 0.8, 0)];
/// Each Deployment, its replicas, and the CPU of each.
const DEPLOYMENTS: [(&str, usize, &str); 2] = [("web", 8, "250m"), ("worker", 4, "500m")];
/// Short windows, so that changes show within a minute.
const POLICY: &str = "windows: {now: 4s, average: 1m}\nannotations: {minInterval: 10s}\n";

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
    add_nodes(&cluster, &mut stand_ins).await?;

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
    for (name, replicas, cpu) in DEPLOYMENTS {
        cluster
            .create(&controller("Deployment", &pod(name, cpu)).spec(json!({"replicas": replicas})))
            .await?;
    }
    let decisions = until(async || decisions(&cluster, &scheduler).await).await?;
    show_decisions(&decisions);
    check(&decisions)?;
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

async fn add_nodes(cluster: &Cluster, stand_ins: &mut StandIns) -> Result<()> {
    let memory = std::fs::read_to_string("/proc/meminfo")?;
    let kibibytes = memory.split_whitespace().nth(1).context("/proc/meminfo is empty")?;
    let real =
        json!({"cpu": std::thread::available_parallelism()?.to_string(), "memory": format!("{kibibytes}Ki")});
    cluster
        .create(&node(THIS_MACHINE).with(json!({"status": {"capacity": real, "allocatable": real}})))
        .await?;
    for (name, cpu, unused) in STAND_INS {
        stand_ins.add(cluster, node(name), cpu).await?;
        cluster.create(&hoarder(name, &unused.to_string())).await?;
    }
    // The controller manager lifts the taint that every new Node gets.
    until(async || {
        for name in STAND_INS.iter().map(|it| it.0).chain([THIS_MACHINE]) {
            ensure!(cluster.get(&node(name)).await?["spec"]["taints"].is_null(), "{name} is still tainted");
        }
        Ok(())
    })
    .await
}

async fn show_nodes(cluster: &Cluster, aggregator: &Service) -> Result<()> {
    println!(
        "\n{:<14}{:>14}{:>10}{:>13}  CPU ANNOTATION",
        "NODE", "CPU REQUESTED", "CPU USED", "MEMORY USED"
    );
    for (name, requested) in STAND_INS.iter().map(|it| (it.0, it.2)).chain([(THIS_MACHINE, 0)]) {
        let annotation = until(async || {
            let node = cluster.get(&node(name)).await?;
            let annotation =
                node["metadata"]["annotations"]["load.plimsoll.dev/cpu-avg-1m"].as_str().map(String::from);
            annotation.with_context(|| format!("{name} has no annotation"))
        })
        .await?;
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

/// The decision for each of the Deployments' pods, once all of them run.
async fn decisions(cluster: &Cluster, scheduler: &Service) -> Result<Vec<v1::Decision>> {
    let mut decisions = Vec::new();
    for pod in cluster.pods().await?.iter().filter(|pod| !pod.owner_references().is_empty()) {
        let (decision, phase) = (
            scheduler.decision(&pod.name_any()).await?,
            pod.status.as_ref().and_then(|it| it.phase.as_deref()),
        );
        ensure!(phase == Some("Running"), "{} is not running: {}", decision.pod, decision.message);
        ensure!(
            pod.spec.as_ref().and_then(|it| it.node_name.as_ref()) == Some(&decision.node),
            "{} is elsewhere",
            decision.pod
        );
        decisions.push(decision);
    }
    ensure!(
        decisions.len() == DEPLOYMENTS.iter().map(|it| it.1).sum::<usize>(),
        "only {} pods exist",
        decisions.len()
    );
    decisions.sort_by_key(|decision| decision.decided_at.map(|at| (at.seconds, at.nanos)));
    Ok(decisions)
}

fn show_decisions(decisions: &[v1::Decision]) {
    println!("\n{:<26}{:<14}WHY", "POD", "NODE");
    for decision in decisions {
        let score = |candidate: &v1::Candidate| {
            let load = candidate.terms.iter().find(|term| term.name == "Load");
            format!("{} {:.0}", candidate.node, load.map_or(f64::NAN, |term| term.score))
        };
        let scores: Vec<_> = decision.candidates.iter().take(3).map(score).collect();
        let over: Vec<_> =
            decision.excesses.iter().map(|it| format!("{} ({:.0}%)", it.node, 100.0 * it.value)).collect();
        println!(
            "{:<26}{:<14}load score: {}; over a limit: {}",
            decision.pod,
            decision.node,
            scores.join(", "),
            over.join(", ")
        );
    }
}

fn check(decisions: &[v1::Decision]) -> Result<()> {
    let mut pods = BTreeMap::<&str, usize>::new();
    for decision in decisions {
        ensure!(decision.load_data() == v1::LoadData::Live, "{} was placed without live load", decision.pod);
        *pods.entry(&decision.node).or_default() += 1;
    }
    let on = |node| pods.get(node).copied().unwrap_or(0);
    ensure!(on("hot") == 0 && on("idle") > on("busy"), "the pods did not follow the load: {pods:?}");
    println!(
        "\nBy requests, `hot` is the emptiest node and `idle` the fullest. By load, `idle` got {} pods and `hot` none.",
        on("idle")
    );
    Ok(())
}
