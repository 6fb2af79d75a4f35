//! What the release has stored opens whole in today's build, and afterwards still does in the release.
//!
//! Each build in turn starts on the store alone, and shows what it makes of it. That includes what it stores
//! again, which buf decodes by the release's protos, so that today's code is not its own witness.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use plimsoll_load::{Signal, Time};
use plimsoll_protos::v1;
use plimsoll_runtime::bus::{
    Bus, CHECKPOINTS, DECISIONS, Followed, LOAD, PROFILES, Position, SAMPLES, Stream, USAGE,
};
use plimsoll_runtime::now;
use plimsoll_tools::Tool;
use prost::Message;
use serde_json::{Value, json};

use super::losses::ensure_whole;
use super::stage::{Build, Stage};
use crate::e2e::output;
use crate::objects::{With, hoarder, node, pod, using};
use crate::preemption::priority_classes;
use crate::samples::{publish, steady};
use crate::{Service, until};

/// Each with its CPU twenty minutes ago, and since ten.
const NODES: [(&str, f64, f64); 3] = [("idle", 0.3, 0.1), ("busy", 0.6, 0.4), ("hot", 0.95, 0.8)];
/// The first has nodes to choose from, and the second preempts.
const DECIDED: [&str; 2] = ["web", "urgent"];

pub(super) async fn check(release: &Build, today: &Build, protos: &Path) -> Result<()> {
    let mut stage = Stage::new().await?;
    stage.set_policy(&stage.ask(release, &["policy", "default"]).await?.to_string())?;
    fill(&mut stage, release).await?;

    let store = Store { bus: stage.nats.bus().await?, stage, protos };
    // Without the readings, windows and profiles can come only from what was stored of them.
    for stream in [SAMPLES, USAGE] {
        store.bus.purge(stream, stream.all()).await?;
    }
    let expected =
        store.read_by(release).await.context("what the release has stored, read back from the release")?;
    for (build, what) in [(today, "the release"), (release, "today's build")] {
        let failure = || format!("{} does not read whole what {what} has stored", build.name);
        ensure_whole(&expected, &store.read_by(build).await.with_context(failure)?).with_context(failure)?;
        println!("{} reads whole what {what} has stored", build.name);
    }
    Ok(())
}

/// Runs the release's services until they have stored something of every kind.
async fn fill(stage: &mut Stage, release: &Build) -> Result<()> {
    let (bus, mut nodes) = (stage.nats.bus().await?, Vec::new());
    let aggregator = stage.start(release, "aggregator", &[]).await?;
    for (name, before, cpu) in NODES {
        nodes.push(stage.stand_ins.add(&stage.cluster, node(name), cpu).await?);
        publish(&bus, [steady(name, before, 20, 10), steady(name, cpu, 10, 0)].concat()).await?;
    }
    stage.cluster.create_all(priority_classes()).await?;
    stage
        .cluster
        .create_all([using("300m", hoarder("busy", "1")), node("full"), hoarder("full", "8")])
        .await?;
    let kubelet = nodes[1].as_local_kubelet();
    let collectors = [
        stage.collector(release).await?,
        stage.start(release, "collector", &kubelet.each_ref().map(String::as_str)).await?,
    ];
    until(async || {
        ensure!(aggregator.profile("hoarder-busy").await?.readings > 1, "the profile is too young");
        for (name, ..) in NODES {
            let signals = aggregator.load(name).await?.signals.known().count();
            ensure!(signals == Signal::ALL.len(), "{name} has only {signals} signals");
        }
        Ok(())
    })
    .await?;

    let annotator = stage.start(release, "annotator", &[]).await?;
    annotator.metric_reaches("plimsoll_annotator_writes_total", &[("result", "ok")], |it| it >= 3).await?;
    let scheduler = stage.start(release, "scheduler", &["--aggregator-url", &aggregator.grpc]).await?;
    scheduler.metric_reaches("plimsoll_scheduler_nodes", &[("data", "live")], |it| it == 3).await?;
    stage.cluster.place(&pod("web", "1")).await?;
    let selector = json!({"kubernetes.io/hostname": "full"});
    let urgent = pod("urgent", "8").spec(json!({"priorityClassName": "high", "nodeSelector": selector}));
    stage.cluster.place(&urgent).await?;
    for pod in DECIDED {
        until(async || {
            let stored = bus.last(DECISIONS, &DECISIONS.subject(&["default", pod])).await?;
            let outcome = v1::Decision::decode(stored.unwrap_or_default())?.outcome();
            ensure!(outcome == v1::Outcome::Bound, "the last decision for {pod} is {outcome:?}");
            Ok(())
        })
        .await?;
    }
    for service in collectors.into_iter().chain([scheduler, annotator, aggregator]) {
        service.end().await?;
    }
    Ok(())
}

struct Store<'a> {
    stage: Stage,
    bus: Bus,
    protos: &'a Path,
}

impl Store<'_> {
    /// Starts a build's services on the store, and returns all that they make of it.
    async fn read_by(&self, build: &Build) -> Result<Value> {
        let began = now();
        let args = ["--checkpoint-interval=2s"];
        let aggregator = self.stage.start(build, "aggregator", &args).await?;
        // With no aggregator it reads annotations, and under another name it decides nothing.
        let scheduler = self.stage.start(build, "scheduler", &["--scheduler-name=reader"]).await?;
        let urls = ["--scheduler-url", &scheduler.grpc, "--aggregator-url", &aggregator.grpc];
        let ask = async |args: &[&str]| self.stage.ask(build, &[args, &urls].concat()).await;

        let read = json!({
            "checkpoints": self.stored_again(CHECKPOINTS, "Checkpoint", began).await?,
            "load": self.stored_again(LOAD, "NodeLoad", began).await?,
            "profiles": self.stored_again(PROFILES, "Profile", began).await?,
            "waste": by_name(&ask(&["waste"]).await?, &["typical", "peak", "readings", "dataSeconds"]),
            "top": by_name(&ask(&["top"]).await?["nodes"], &["loadData", "signals"]),
            "explain": [ask(&["explain", DECIDED[0]]).await?, ask(&["explain", DECIDED[1]]).await?],
        });
        for (name, ..) in NODES {
            ensure!(read["top"][name]["loadData"] == "annotations", "the annotations of {name} are not read");
        }
        for pod in DECIDED {
            self.serves_decision(&scheduler, pod).await.with_context(|| format!("the decision for {pod}"))?;
        }
        scheduler.end().await?;
        aggregator.end().await?;
        Ok(read)
    }

    async fn serves_decision(&self, scheduler: &Service, pod: &str) -> Result<()> {
        let stored = self.bus.last(DECISIONS, &DECISIONS.subject(&["default", pod])).await?;
        let served = scheduler.decision(pod).await?.encode_to_vec();
        ensure_whole(
            &self.decode("Decision", &stored.context("it is gone")?)?,
            &self.decode("Decision", &served)?,
        )
    }

    /// The last message on each subject, once every one is newer than `since`. An aggregator stores again all
    /// that it has restored.
    async fn stored_again(&self, stream: Stream, message: &str, since: Time) -> Result<Value> {
        let last = until(async || {
            let mut last = BTreeMap::new();
            let mut messages = self.bus.follow(stream, stream.all(), Position::default());
            while let Some(Followed::Message(delivery)) = messages.next().await {
                last.insert(delivery.subject.to_string(), delivery);
            }
            let old: Vec<_> = last.iter().filter(|(_, it)| it.stored_at < since).map(|(it, _)| it).collect();
            ensure!(!last.is_empty(), "{} is empty", stream.name);
            ensure!(old.is_empty(), "the aggregator has not restored {old:?}");
            Ok(last)
        });
        let decoded = last.await?.into_iter().map(|(subject, delivery)| {
            // Each owner of a shard has an epoch of its own.
            Ok((subject, self.decode(message, &delivery.payload)?.with(json!({"epoch": null}))))
        });
        decoded.collect()
    }

    fn decode(&self, message: &str, payload: &[u8]) -> Result<Value> {
        let (mut buf, file) = (Tool::BUF.command()?, self.stage.cluster.sandbox.write("it.binpb", payload)?);
        buf.arg("convert").arg(self.protos).arg(format!("--type=plimsoll.v1.{message}"));
        Ok(output(buf.args(["--from", &file, "--to=-#format=json"]))?.parse()?)
    }
}

/// Those of the rows' fields that come straight from the store. The others may be worked out better one day.
fn by_name(rows: &Value, fields: &[&str]) -> Value {
    let rows = rows.as_array().into_iter().flatten();
    let part = |row: &Value| fields.iter().map(|field| (*field, row[field].clone())).collect::<Value>();
    rows.map(|row| (row["name"].as_str().unwrap_or_default(), part(row))).collect()
}
