//! A scheduler starts on a fresh control plane that has a backlog of pods, and works it off.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::events::v1::Event;
use kube::Api;
use kube::api::ListParams;
use plimsoll_protos::v1;
use serde_json::{Value, json};
use tokio::time::error::Elapsed;

use super::fleet::{self, Contender, NODES, node_name};
use super::{median, meter, millis};
use crate::objects::{With, container, named};
use crate::preemption::priority_classes;
use crate::{Cluster, Sandbox, devices, until};

const PODS: usize = 5000;
const FULL_NODES: usize = 1000;
/// A run in which no pod is bound for this long has failed.
const STALL: Duration = Duration::from_mins(2);

/// What waits to be scheduled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backlog {
    /// 5,000 nodes and 5,000 plain pods
    Plain,
    /// The same, as 50 apps with hard zone spread and host anti-affinity
    Spread,
    /// The same as plain, with managed fields, environment and image lists
    Bulky,
    /// 500 nodes with 8 devices each, and 2,000 pods that each have a claim for one
    Claims,
    /// 1,000 full nodes, and 1,000 pods that each need three victims
    Preemption,
}

#[derive(Clone, Copy)]
struct Figures {
    pods_per_second: f64,
    cpu_millis_per_pod: f64,
    peak_mebibytes: f64,
}

impl Backlog {
    /// How many nodes and how many waiting pods.
    fn size(self) -> (usize, usize) {
        match self {
            Self::Preemption => (FULL_NODES, FULL_NODES),
            Self::Claims => (500, 2000),
            _ => (NODES, PODS),
        }
    }

    /// How many Events Plimsoll must write. A preemptor adds one as it fails, and one for each victim.
    fn events(self) -> usize {
        self.size().1 * if self == Self::Preemption { 5 } else { 1 }
    }

    async fn store(self) -> Result<Sandbox> {
        let (cluster, (nodes, pods)) = (Cluster::start().await?, self.size());
        fleet::create(
            &cluster,
            (0..nodes).map(if self == Self::Bulky { fleet::bulky_node } else { fleet::plain_node }),
        )
        .await?;
        let pod = match self {
            Self::Plain => fleet::plain_pod,
            Self::Spread => fleet::spread_pod,
            Self::Bulky => fleet::bulky_pod,
            Self::Claims => {
                let slices = (0..nodes).map(|index| devices::slice(&node_name(index), 8));
                let claims =
                    (0..pods).map(|index| devices::claim(&format!("c{index}"), [devices::request(1)]));
                fleet::create(&cluster, slices.chain(claims).chain([devices::class()])).await?;
                |index| devices::claiming(fleet::plain_pod(index), &[&format!("c{index}")])
            }
            Self::Preemption => {
                fill(&cluster).await?;
                |index| sized(index, "6").spec(json!({"priorityClassName": "high"}))
            }
        };
        fleet::create(&cluster, (0..pods).map(pod)).await?;
        Ok(cluster.into_store())
    }

    /// Prints the medians of so many runs of each scheduler, and their ratios.
    pub async fn compare(self, runs: usize) -> Result<()> {
        let (store, mut ours, mut theirs, mut ceiling) =
            (self.store().await?, Vec::new(), Vec::new(), Vec::new());
        for _ in 0..runs {
            ours.push(
                self.run(&store, async |cluster| Contender::plimsoll(cluster, self.size().0).await).await?,
            );
            theirs.push(self.run_peer(&store).await?);
            if matches!(self, Self::Plain | Self::Spread) {
                ceiling.push(only_bind(&store).await?);
            }
        }
        println!(
            "{self:?}, medians of {runs} runs\n{:<18}{:>10}{:>16}{:>8}",
            "", "Plimsoll", "kube-scheduler", "ratio"
        );
        let show = |name, figure: fn(&Figures) -> f64| {
            let [ours, theirs] = [&ours, &theirs].map(|runs| median(runs.iter().map(figure)));
            println!("{name:<18}{ours:>10.2}{theirs:>16.2}{:>8.3}", ours / theirs);
        };
        show("Pods/s", |it| it.pods_per_second);
        show("CPU per pod, ms", |it| it.cpu_millis_per_pod);
        show("Peak memory, MiB", |it| it.peak_mebibytes);
        if !ceiling.is_empty() {
            let ceiling = median(ceiling);
            let share = 100.0 * median(ours.iter().map(|it| it.pods_per_second)) / ceiling;
            println!(
                "A client that only binds reaches {ceiling:.0} pods/s, and Plimsoll {share:.0}% of that."
            );
        }
        Ok(())
    }

    /// kube-scheduler at times leaves its last preemptor waiting. Such a run has no rate, so it gets another.
    async fn run_peer(self, store: &Sandbox) -> Result<Figures> {
        let run = || self.run(store, async |cluster| Contender::peer(cluster));
        match run().await {
            Err(error) if error.is::<Elapsed>() => {
                eprintln!("  kube-scheduler stalled, and runs again: {error}");
                run().await
            }
            figures => figures,
        }
        .context("kube-scheduler's run failed")
    }

    async fn run(
        self,
        store: &Sandbox,
        start: impl AsyncFn(&Cluster) -> Result<Contender>,
    ) -> Result<Figures> {
        let (cluster, (nodes, pods)) = (Cluster::start_from(store).await?, self.size());
        let bindings = fleet::bindings(&cluster).await?;
        let contender = start(&cluster).await?;
        let started = Instant::now();
        let first = await_all(bindings, pods).await?;
        // Evictions come before the first binding, so there the clock runs from the scheduler's start.
        let took = if self == Self::Preemption { started.elapsed() } else { first.elapsed() };
        let due = if matches!(contender, Contender::Plimsoll(_)) { self.events() } else { 0 };
        let events = events_written(&cluster, due).await?;
        let figures = Figures {
            pods_per_second: pods as f64 / took.as_secs_f64(),
            cpu_millis_per_pod: millis(meter::cpu(contender.process())?) / pods as f64,
            peak_mebibytes: meter::peak_memory(contender.process())?,
        };
        if let Contender::Plimsoll(running) = &contender {
            let decision = running.0.decision(&format!("app0-{}", pods - 50)).await?;
            let is_as_shipped =
                decision.load_data() == v1::LoadData::Live && decision.nodes as usize == nodes;
            ensure!(is_as_shipped, "it did not run as shipped: {decision:?}");
            ensure!(
                self != Self::Claims || cluster.allocated_devices().await? == pods,
                "a claim has no device"
            );
        }
        let Figures { pods_per_second, cpu_millis_per_pod, peak_mebibytes } = figures;
        eprintln!(
            "  {pods_per_second:.0} pods/s, {cpu_millis_per_pod:.2} ms, {peak_mebibytes:.0} MiB, {events} Events"
        );
        Ok(figures)
    }
}

fn sized(index: usize, cpu: &str) -> Value {
    fleet::plain_pod(index)
        .spec(json!({"terminationGracePeriodSeconds": 0, "containers": [container(json!({"cpu": cpu}))]}))
}

/// Puts four pods on each node, of which a budget protects one.
async fn fill(cluster: &Cluster) -> Result<()> {
    let budget = named("policy/v1", "PodDisruptionBudget", "protected")
        .spec(json!({"maxUnavailable": 0, "selector": {"matchLabels": {"slot": "0"}}}))
        .with(json!({"status": {"observedGeneration": 1, "disruptionsAllowed": 0, "currentHealthy": FULL_NODES, "desiredHealthy": FULL_NODES, "expectedPods": FULL_NODES}}));
    cluster.create_all(priority_classes().into_iter().chain([budget])).await?;
    let running = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    let victims = (0..4 * FULL_NODES).map(|index| {
        sized(FULL_NODES + index, "2")
            .labels(json!({"slot": (index % 4).to_string()}))
            .with(json!({"spec": {"nodeName": node_name(index / 4)}, "status": running}))
    });
    fleet::create(cluster, victims).await
}

/// Waits for so many bindings, and returns when the first came.
pub(super) async fn await_all(
    mut bindings: impl futures::Stream<Item = Result<()>> + Unpin,
    pods: usize,
) -> Result<Instant> {
    let mut first = None;
    for bound in 0..pods {
        let next = tokio::time::timeout(STALL, bindings.next()).await;
        next.with_context(|| format!("only {bound} of {pods} pods were bound"))?
            .context("the watch has ended")??;
        first.get_or_insert_with(Instant::now);
    }
    first.context("no pods")
}

/// Waits for the Events that are due and until no more come, because they are part of a pod's cost.
/// Returns how many there are.
pub(super) async fn events_written(cluster: &Cluster, due: usize) -> Result<usize> {
    let (events, mut before) = (Api::<Event>::all(cluster.client()), None);
    until(async || {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let page = events.list_metadata(&ListParams::default().limit(1)).await?;
        let count = page.items.len() + page.metadata.remaining_item_count.unwrap_or(0) as usize;
        ensure!(before.replace(count) == Some(count), "Events still come");
        ensure!(count >= due, "only {count} of {due} Events were written");
        Ok(count)
    })
    .await
}

/// The pods a second that the API server can take: round-robin, 64 at a time, and nothing else.
async fn only_bind(store: &Sandbox) -> Result<f64> {
    let cluster = Cluster::start_from(store).await?;
    let (bindings, client) = (fleet::bindings(&cluster).await?, cluster.client());
    let bind = async |index| {
        let name = fleet::plain_pod(index)["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let binding =
            named("v1", "Binding", &name).with(json!({"target": {"kind": "Node", "name": node_name(index)}}));
        let request = http::Request::post(format!("/api/v1/namespaces/default/pods/{name}/binding"));
        let request =
            request.header("content-type", "application/json").body(binding.to_string().into_bytes())?;
        anyhow::Ok(client.request_text(request).await.map(drop)?)
    };
    let binds = stream::iter(0..PODS).map(bind).buffer_unordered(64).try_collect::<()>();
    let (first, ()) = tokio::try_join!(await_all(bindings, PODS), binds)?;
    Ok(PODS as f64 / first.elapsed().as_secs_f64())
}
