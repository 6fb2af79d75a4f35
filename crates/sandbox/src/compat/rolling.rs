//! A rolling upgrade and its rollback, under a steady flow of pods.
//!
//! Each service in turn is joined by its successor, and then ends. Both ways go in the order in which load
//! flows, so that each build's service feeds, and is fed by, the other build's.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use plimsoll_load::Shard;
use plimsoll_protos::v1;
use plimsoll_runtime::bus::DECISIONS;
use plimsoll_runtime::ticker;
use prost::Message;

use super::stage::{Build, Stage};
use crate::objects::{hoarder, idle, node, pod};
use crate::relay::{Relay, Route};
use crate::{Service, StandIn, until};

/// Windows that follow a change within seconds.
const POLICY: &str = "windows: {now: 1s, average: 2s, peak: 2s}\nannotations: {minInterval: 1s}";
const CPU: &str = "load.plimsoll.dev/cpu-avg-2s";
const SERVICES: [&str; 4] = ["collector", "aggregator", "annotator", "scheduler"];

struct Rollout {
    stage: Stage,
    /// They take turns at being the cooler, and are in the shards of different aggregators.
    nodes: [StandIn; 2],
    /// Plays the aggregators' Service.
    front: Relay,
    /// The node of each pod that has been placed.
    placed: Mutex<Vec<String>>,
}

pub(super) async fn check(release: &Build, today: &Build) -> Result<()> {
    let rollout = Rollout::new().await?;
    let mut running = Vec::new();
    for name in SERVICES {
        running.push(rollout.start(release, name).await?);
    }
    running[3].metric_reaches("plimsoll_scheduler_nodes", &[("data", "live")], |it| it == 3).await?;
    tokio::select! {
                result = rollout.there_and_back(running, release, today) => result?,
                Err(error) = rollout.place_pods() => return Err(error),
    }
    println!("all {} pods were placed by live load meanwhile", rollout.placed.lock().len());
    Ok(())
}

impl Rollout {
    /// Requests alone would send every pod to the node `hot`.
    async fn new() -> Result<Self> {
        let mut stage = Stage::new().await?;
        stage.set_policy(POLICY)?;
        let mut add = async |name, cpu| stage.stand_ins.add(&stage.cluster, node(name), cpu).await;
        let (nodes, _hot) = ([add("a", 0.1).await?, add("b", 0.5).await?], add("hot", 0.9).await?);
        stage.cluster.create_all([hoarder("a", "4"), hoarder("b", "4")]).await?;
        let front = Relay::start("127.0.0.1:0").await?;
        Ok(Self { stage, nodes, front, placed: Mutex::default() })
    }

    async fn start(&self, build: &Build, name: &str) -> Result<Service> {
        let url = format!("--aggregator-url=http://{}", self.front.address);
        let service = match name {
            "collector" => self.stage.collector(build).await?,
            "scheduler" => self.stage.start(build, name, &[&url]).await?,
            _ => self.stage.start(build, name, &[]).await?,
        };
        if name == "aggregator" {
            self.front.route(Route::To(vec![service.grpc.replace("http://", "")]));
        }
        Ok(service)
    }

    async fn there_and_back(&self, mut running: Vec<Service>, release: &Build, today: &Build) -> Result<()> {
        for build in [today, release] {
            for name in SERVICES {
                let successor = self.replace(running.remove(0), build, name).await;
                running.push(successor.with_context(|| format!("rolling the {name} to {}", build.name))?);
                println!("the {name} has rolled to {}", build.name);
            }
        }
        Ok(())
    }

    async fn replace(&self, old: Service, build: &Build, name: &str) -> Result<Service> {
        let new = self.start(build, name).await?;
        let is_elected = ["annotator", "scheduler"].contains(&name);
        if name == "aggregator" {
            for service in [&old, &new] {
                let half = Shard::COUNT as i64 / 2;
                service.metric_reaches("plimsoll_aggregator_shards", &[], |it| it == half).await?;
            }
        }
        self.follows_load(0).await.context("beside its predecessor")?;
        if is_elected {
            ensure!(leads(&old).await? && !leads(&new).await?, "the two do not share one Lease");
        }
        old.end().await?;
        if is_elected {
            until(async || leads(&new).await?.then_some(()).context("it has not taken the Lease")).await?;
        }
        self.follows_load(1).await.context("after its predecessor has ended")?;
        Ok(new)
    }

    /// Makes one of the two nodes the hotter, and waits until annotations and pods have followed.
    async fn follows_load(&self, hotter: usize) -> Result<()> {
        let loads = [(&self.nodes[hotter], 0.5), (&self.nodes[1 - hotter], 0.1)];
        for (node, cpu) in loads {
            node.set_cpu(cpu);
        }
        let placed_before = self.placed.lock().len();
        until(async || {
            for (StandIn { name, .. }, cpu) in loads {
                let stated =
                    self.stage.cluster.get(&node(name)).await?["metadata"]["annotations"][CPU].take();
                let figure = stated.as_str().and_then(|it| it.parse::<f64>().ok());
                ensure!(
                    figure.is_some_and(|it| (it - cpu).abs() < 0.15),
                    "{name} is at {cpu}, and states {stated}"
                );
            }
            let latest = self.placed.lock()[placed_before..].last().cloned();
            ensure!(latest.as_ref() == Some(&loads[1].0.name), "the latest pod went to {latest:?}");
            Ok(())
        })
        .await
    }

    /// Places one pod after another, and ends only if live load has not placed one.
    async fn place_pods(&self) -> Result<Infallible> {
        let (cluster, bus) = (&self.stage.cluster, self.stage.nats.bus().await?);
        let mut ticker = ticker(Duration::from_millis(250));
        loop {
            ticker.tick().await;
            let name = format!("flow-{}", self.placed.lock().len());
            let (pod, subject) = (idle(pod(&name, "10m")), DECISIONS.subject(&["default", &name]));
            let node = cluster.place(&pod).await?;
            let stored =
                until(async || bus.last(DECISIONS, &subject).await?.context(subject.clone())).await?;
            let data = v1::Decision::decode(stored)?.load_data();
            ensure!(node != "hot" && data == v1::LoadData::Live, "{name} went to {node}, by {data:?}");
            cluster.delete(&pod).await?;
            self.placed.lock().push(node);
        }
    }
}

async fn leads(service: &Service) -> Result<bool> {
    Ok(service.metric("plimsoll_leader", &[]).await? > 0.0)
}
