//! A cluster in which everything happens once, because many names appear only after some event.
//!
//! A metric with labels has no series before its first count, and an empty array shows no keys. Whoever adds
//! such a name causes its event here.

use std::fs;
use std::net::SocketAddr;

use anyhow::{Result, ensure};
use plimsoll_load::forecast::{Band, Hour, WEEK};
use plimsoll_load::profile::{Reading, Workload};
use plimsoll_protos::{timestamp, v1};
use plimsoll_runtime::bus::{HISTORIES, LOAD, MOVES, PROFILES, TRIALS, USAGE};
use plimsoll_runtime::now;
use plimsoll_sandbox::objects::{With, controller, hoarder, named, node, pod, using};
use plimsoll_sandbox::preemption::priority_classes;
use plimsoll_sandbox::{Cli, Fault, Service, free_port, until};
use prost::Message;
use serde_json::{Value, json};

use crate::support::credentials::{mount, run_job};
use crate::support::{Suite, has_nodes, on};

const POLICY: &str = "
yieldFor: 0s
taints: {overloaded: true, maxShare: 1, conditions: [{type: KernelDeadlock}]}
rebalancing: {enabled: true, dryRun: true, after: 0s, evictAbove: {cpu: 0.65}}
";

pub(super) struct Scene {
    pub(super) suite: Suite,
    /// Every service but the suite's aggregator.
    others: Vec<Service>,
    pub(super) cli: Cli,
    /// The command, with the address of the scheduler in shadow.
    pub(super) shadow_cli: Cli,
}

impl Scene {
    /// The node `a` is idle, `b` is full of requests, `c` is hot, and `d` is faulty.
    pub(super) async fn start() -> Result<Self> {
        let mut suite = Suite::start(POLICY).await?;
        // By default, the first checkpoint of a node may be a minute away.
        suite.aggregator.process.stop().await?;
        let args = ["--nats-url", &suite.nats.url, "--policy", &suite.policy, "--checkpoint-interval=1s"];
        suite.aggregator = Service::start(&suite.cluster.sandbox, "aggregator", &args).await?;
        let [a, _, c, d] = suite.nodes([0.1, 0.1, 0.6, 0.1]).await?;
        d.set_fault(Some(Fault::BusyTimeIs(f64::NAN)));
        let deadlock = json!([{"type": "KernelDeadlock", "status": "True"}]);
        suite.cluster.patch(&node("d"), json!({"status": {"conditions": deadlock}})).await?;
        populate(&suite).await?;
        report_past(&suite).await?;
        store_trial(&suite).await?;
        store_move(&suite).await?;

        run_job(&suite.cluster, &[]).await?;
        let (webhook, tls) =
            (SocketAddr::from(([127, 0, 0, 1], free_port()?)), mount(&suite.cluster, "scheduler").await?);
        let scheduler = async |args: &[&str]| {
            let shared = ["--policy", &suite.policy, "--aggregator-url", &suite.aggregator.grpc];
            let scheduler = suite.service("scheduler", &[&shared, args].concat()).await?;
            has_nodes(&scheduler, "live", 4).await?;
            scheduler.metric_reaches("plimsoll_scheduler_nodes_over_limit", &[], |it| it == 1).await?;
            anyhow::Ok(scheduler)
        };
        // An exporter is no Prometheus, so every query fails.
        let prometheus = format!("--prometheus-url=http://{}", a.address);
        let traces = format!("--otlp-endpoint=http://{}", a.address);
        let mut others = vec![
            suite.spawn(
                "collector",
                &["--source=host,prometheus", "--node-name=elsewhere", &prometheus, &traces],
            )?,
            suite.collector().await?,
            suite.local_kubelet(&c).await?,
            suite.annotator().await?,
        ];
        let leader = scheduler(&["--webhook-addr", &webhook.to_string(), "--webhook-tls-dir", &tls]).await?;
        let shadow = scheduler(&["--shadow", "--leader-elect=false"]).await?;

        schedule(&suite).await?;
        call_webhook(webhook, &tls).await?;
        let bus = suite.nats.bus().await?;
        bus.publish(LOAD, LOAD.subject(&["junk"]), "junk".into(), None).await?.stored().await?;
        let junk = Workload::of("default", "junk", None, "");
        for stream in [PROFILES, HISTORIES] {
            bus.publish(stream, stream.sharded_subject(&junk.to_string()), "junk".into(), None)
                .await?
                .stored()
                .await?;
        }
        suite.report_use(&junk, &[Reading::default()]).await?;
        let (cli, shadow_cli) = (suite.cli(&leader), suite.cli(&shadow));
        others.extend([leader, shadow]);
        Ok(Self { suite, others, cli, shadow_cli })
    }

    pub(super) fn services(&self) -> impl Iterator<Item = &Service> {
        self.others.iter().chain([&self.suite.aggregator])
    }
}

/// Creates a ReplicaSet whose template names no scheduler, and returns the patch that gives it a pod.
async fn owner(suite: &Suite, app: &str) -> Result<Value> {
    let template = pod(app, "0").spec(json!({"schedulerName": null}));
    let set = suite.cluster.create(&controller("ReplicaSet", &template).spec(json!({"replicas": 2}))).await?;
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "controller": true});
    Ok(json!({"metadata": {"ownerReferences": [owner.with(json!({"uid": set["metadata"]["uid"]}))]}}))
}

/// A victim, and two sound replicas, of which one is worth moving off the hot node.
async fn populate(suite: &Suite) -> Result<()> {
    let victim = hoarder("b", "8");
    suite.cluster.create_all(priority_classes().into_iter().chain([victim.clone()])).await?;
    // It uses nothing at all, which no living pod does.
    suite.cluster.create(&on("c", pod("doubtful", "0"))).await?;
    let (owner, ready) = (owner(suite, "web").await?, json!([{"type": "Ready", "status": "True"}]));
    let status = json!({"status": victim["status"].clone().with(json!({"conditions": ready}))});
    for (name, node) in [("web-1", "d"), ("web-2", "c")] {
        let replica = on(node, using("1200m", pod(name, "100m")));
        suite.cluster.create(&replica.with(owner.clone()).with(status.clone())).await?;
    }
    Ok(())
}

/// Gives the replicas a week of steady use, and waits until they have a forecast.
async fn report_past(suite: &Suite) -> Result<()> {
    let (workload, bus) =
        (Workload::of("default", "", Some(("ReplicaSet", "web")), ""), suite.nats.bus().await?);
    let usage =
        v1::Usage { workload: Some((&workload).into()), pods: Vec::new(), sent_at: Some(timestamp(now())) };
    let mut past = v1::PastUsage::default();
    past.hours =
        Some(v1::Hours::new(Hour::of(now()), &[Some([1200.0, 1e6].map(|mean| Band::new(mean, 0.0))); WEEK]));
    let (name, payload) = (workload.to_string(), [usage.encode_to_vec(), past.encode_to_vec()].concat());
    until(async || {
        bus.publish(USAGE, USAGE.sharded_subject(&name), payload.clone().into(), None)
            .await?
            .stored()
            .await?;
        ensure!(
            bus.last(HISTORIES, &HISTORIES.sharded_subject(&name)).await?.is_some(),
            "there is no history"
        );
        Ok(())
    })
    .await
}

/// No node here is hot enough for a workload to answer for it.
async fn store_trial(suite: &Suite) -> Result<()> {
    let (bus, trial) =
        (suite.nats.bus().await?, include_bytes!("../../../protos/fixtures/trial-v1.bin").as_slice());
    until(async || {
        bus.publish(TRIALS, TRIALS.subject(&["plimsoll"]), trial.into(), None).await?.stored().await
    })
    .await
}

/// Rebalancing is only a dry run here.
async fn store_move(suite: &Suite) -> Result<()> {
    let mut moved = v1::Move::decode(include_bytes!("../../../protos/fixtures/move-v1.bin").as_slice())?;
    moved.at = Some(timestamp(now()));
    let (bus, subject) = (suite.nats.bus().await?, MOVES.subject(&[&moved.uid]));
    until(async || {
        bus.publish(MOVES, subject.clone(), moved.encode_to_vec().into(), None).await?.stored().await
    })
    .await
}

/// One pod is placed, one preempts, two fit nowhere, and one is bound by another scheduler.
async fn schedule(suite: &Suite) -> Result<()> {
    let cluster = &suite.cluster;
    cluster.place(&pod("placed", "100m")).await?;
    let selector = json!({"kubernetes.io/hostname": "b"});
    let urgent = pod("urgent", "8").spec(json!({"priorityClassName": "high", "nodeSelector": selector}));
    let (bare, owned) = (pod("bare", "99"), pod("owned", "99").with(owner(suite, "owned").await?));
    let theirs = pod("theirs", "100m").spec(json!({"schedulerName": "other"}));
    cluster.create_all([urgent, bare, owned, theirs]).await?;
    let binding = named("v1", "Binding", "theirs").with(json!({"target": {"name": "a"}}));
    let request = http::Request::post("/api/v1/namespaces/default/pods/theirs/binding");
    cluster.client().request_text(request.body(binding.to_string().into_bytes())?).await?;
    Ok(())
}

async fn call_webhook(address: SocketAddr, tls: &str) -> Result<()> {
    const HOST: &str = "plimsoll-scheduler";
    let authority = reqwest::Certificate::from_pem(&fs::read(format!("{tls}/ca.crt"))?)?;
    let client =
        reqwest::Client::builder().no_proxy().tls_certs_only([authority]).resolve(HOST, address).build()?;
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "1",
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "operation": "CREATE",
        "userInfo": {},
        "object": pod("new", "0").spec(json!({"schedulerName": null})),
    }});
    until(async || {
        let request = client.post(format!("https://{HOST}:{}/route", address.port()));
        let answer = request.body(review.to_string()).send().await?.error_for_status()?.text().await?;
        let answer: Value = serde_json::from_str(&answer)?;
        let k8s_openapi::ByteString(patch) = serde_json::from_value(answer["response"]["patch"].clone())?;
        ensure!(String::from_utf8(patch)?.contains("/spec/schedulerName"), "{answer}");
        Ok(())
    })
    .await
}
