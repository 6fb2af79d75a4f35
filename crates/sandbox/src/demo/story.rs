//! What happens in the demo, and what the command says of it. Each step is checked.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use plimsoll_engine::model::HOSTNAME;
use plimsoll_protos::v1;
use serde_json::json;

use super::shop::{self, CATALOG, EXPORTER, INDEXER};
use super::{Stage, past};
use crate::jaeger::find_trace;
use crate::objects::With;
use crate::{Cli, Service, sample, until};

/// Plays the demo through.
pub async fn tell(stage: &mut Stage) -> Result<()> {
    place(stage).await?;
    populate(stage).await?;
    let cli = stage.cli.clone();

    println!("\nCreating pods that cannot run");
    stage.cluster.create_all(shop::waiting()).await?;
    show(&cli, "explain trainer", "if it tolerated").await?;
    show(&cli, "explain deploy/reports", "instead of pool=genral").await?;

    println!("\nTurning sizing and rebalancing on, and raising the load of `busy` just over its limit");
    stage.start_reclaiming()?;
    let busy = &stage.nodes[2];
    busy.set_cpu(sample::STAND_INS[2].1 + 0.675 - busy.load().cpu);
    show(&cli, "explain node/hot", "it cannot help").await?;

    println!("\nStarting kube-scheduler, for a namespace that has not opted in");
    stage.start_kube_scheduler()?;
    let spec = json!({"schedulerName": "default-scheduler", "nodeSelector": {"pool": "general"}});
    stage.cluster.create(&EXPORTER.deployment(spec)).await?;
    until(async || {
        let savings = cli.json("savings").await?;
        let has_sized = savings["givenBack"]["cpuMillicores"].as_f64() > Some(0.0);
        ensure!(
            has_sized && savings["moves"][0]["replacement"].is_object(),
            "{savings}\n{}",
            cli.text("waste -A").await?
        );
        Ok(())
    })
    .await?;
    show(&cli, "savings", "GiB less").await?;
    show(&cli, "decisions -A", "another scheduler put it on").await?;
    show(&cli, "shadow", "legacy/Deployment/exporter").await?;
    show(&cli, "top", "hot").await?;
    show(&cli, "doctor", "no move would cure").await
}

/// Pods go by load, where requests would mislead.
async fn place(stage: &Stage) -> Result<()> {
    let Stage { cluster, cli, scheduler, jaeger, policy_file, .. } = stage;
    show(cli, &format!("policy check {policy_file}"), "is a valid policy").await?;
    show(cli, "top", "cpu average").await?;
    println!(
        "By requests, `hot` is the emptiest node and `idle` the fullest. By load, it is the other way round."
    );

    println!("\nCreating Deployments with `schedulerName: plimsoll`");
    cluster.create_all(sample::workload()).await?;
    let placed = sample::outcome(cluster).await?;
    println!("\n{}", sample::table(&placed));
    println!(
        "No replica went to `hot`. Each Deployment is spread over the nodes within their limits, the coolest first."
    );
    let first = first_decision(placed, scheduler).await?;
    until(async || find_trace(&jaeger.url, &format!("/{}", first.trace_id)).await).await?;
    show(cli, &format!("explain {}", first.pod), "went to").await
}

/// Adds workloads that have a past, and has every stand-in's pods measured.
async fn populate(stage: &mut Stage) -> Result<()> {
    println!("Making up a week of history for two Deployments, and measuring pods");
    let cool = json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": ["idle", "light", "busy"]}]});
    let affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [cool]}});
    let catalog = CATALOG.deployment(json!({"affinity": {"nodeAffinity": affinity}}));
    // Its pods come once they have a history to be estimated by.
    stage.cluster.create(&catalog.clone().spec(json!({"replicas": 0}))).await?;
    for app in [CATALOG, INDEXER] {
        past::of_app(&stage.nats, &stage.cluster, app).await?;
    }
    stage.measure_pods().await?;
    stage.cluster.patch(&catalog, json!({"spec": {"replicas": catalog["spec"]["replicas"]}})).await?;
    show(&stage.cli, "waste -n shop", "typically idle").await
}

/// Prints what a command says, once that holds `expected`.
async fn show(cli: &Cli, args: &str, expected: &str) -> Result<()> {
    let said = until(async || {
        let said = cli.run(args).await?;
        ensure!(said.stdout.contains(expected), "plimsoll {args} says:\n{}{}", said.stdout, said.stderr);
        Ok(said.stdout)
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
