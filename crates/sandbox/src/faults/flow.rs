//! A steady flow of pods that asks for a little more than the cluster has.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::Workload;
use plimsoll_runtime::bus::Bus;
use plimsoll_runtime::ticker;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::checker::{GANG, HOPELESS, PEERS, label};
use super::site::{GANGS, SIZED, ZONE, ZONES};
use crate::objects::{With, named, pod, term, using};
use crate::samples::publish_use;
use crate::{Objects, devices};

/// How many batches there are at a time.
const LIVING: usize = 115;
const MEMBERS: usize = 4;

/// Objects that are created in this order, and later deleted in the opposite one.
type Batch = Vec<Value>;

/// It stands still while it is locked.
pub(super) struct Flow {
    objects: Objects,
    rng: Rng,
    living: VecDeque<Batch>,
    made: usize,
    has_hopeless_gangs: bool,
}

impl Flow {
    pub(super) fn new(objects: Objects, rng: Rng) -> Mutex<Self> {
        Mutex::new(Self { objects, rng, living: VecDeque::new(), made: 0, has_hopeless_gangs: true })
    }

    pub(super) async fn run(flow: &Mutex<Self>) -> Infallible {
        let mut ticker = ticker(Duration::from_millis(200));
        loop {
            ticker.tick().await;
            // The API server may be away.
            let _ = flow.lock().await.step().await;
        }
    }

    pub(super) async fn fill(&mut self) -> Result<()> {
        while self.living.len() < LIVING {
            self.step().await?;
        }
        Ok(())
    }

    /// The last release knows no gangs, and would bind the members of any.
    pub(super) async fn allow_hopeless_gangs(&mut self, is_allowed: bool) -> Result<()> {
        self.has_hopeless_gangs = is_allowed;
        let is_unwanted =
            |batch: &&Batch| !is_allowed && batch.iter().any(|it| label(it, HOPELESS).is_some());
        for batch in self.living.iter().filter(is_unwanted) {
            remove(&self.objects, batch).await?;
        }
        Ok(())
    }

    async fn step(&mut self) -> Result<()> {
        if self.living.len() >= LIVING {
            remove(&self.objects, &self.living[0]).await?;
            self.living.pop_front();
        }
        let batch = self.any_batch();
        self.living.push_back(batch.clone());
        self.objects.create_all(batch).await?;
        if self.made.is_multiple_of(10) && self.living.len() >= LIVING {
            let pods = sized_pods(&self.objects).await?;
            self.objects.delete(&json!(self.rng.choice(&pods).context("no sized pod")?)).await?;
        }
        Ok(())
    }

    fn any_batch(&mut self) -> Batch {
        self.made += 1;
        let (rng, number) = (&mut self.rng, self.made);
        match rng.u8(..50) {
            0..2 => spread(&format!("spread{number}"), ZONES * rng.usize(1..=2)),
            2..4 => gang(&format!("gang{number}"), false),
            4 => gang(&format!("gang{number}"), self.has_hopeless_gangs),
            5..10 => {
                let name = format!("device-{number}");
                let pod = ranked(rng, pod(&name, "250m"));
                vec![devices::claim(&name, [devices::request(1)]), devices::claiming(pod, &[&name])]
            }
            _ => vec![plain(rng, number)],
        }
    }
}

fn ranked(rng: &mut Rng, pod: Value) -> Value {
    pod.spec(json!({"priorityClassName": if rng.u8(..8) == 0 { "high" } else { "low" }}))
}

fn plain(rng: &mut Rng, number: usize) -> Value {
    let (app, millicores) = (["web", "db", "cache", "batch"][rng.usize(..4)], 500 * rng.u32(1..=14));
    let mut pod =
        using(&format!("{}m", millicores / 4), pod(&format!("{app}-{number}"), &format!("{millicores}m")));
    let apart = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term(app, "kubernetes.io/hostname")]}});
    pod["spec"]["containers"][0]["ports"] =
        (rng.u8(..6) == 0).then(|| json!([{"containerPort": 80, "hostPort": 80}])).into();
    ranked(rng, pod).spec(json!({
        "affinity": (rng.u8(..4) == 0).then_some(apart),
        "nodeSelector": (rng.u8(..8) == 0).then(|| json!({"disk": "ssd"})),
    }))
}

/// Pods of one app that nobody outranks.
fn peers(app: &str, count: usize, cpu: impl Fn(usize) -> &'static str) -> impl Iterator<Item = Value> {
    (0..count).map(move |index| {
        let pod = pod(&format!("{app}-{index}"), cpu(index)).labels(json!({PEERS: count.to_string()}));
        pod.spec(json!({"priorityClassName": "high"}))
    })
}

/// They request nothing, so that every zone always has room for them.
fn spread(app: &str, count: usize) -> Batch {
    let constraint = term(app, ZONE).with(json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}));
    peers(app, count, |_| "0")
        .map(|pod| pod.spec(json!({"topologySpreadConstraints": [constraint]})))
        .collect()
}

fn gang(app: &str, is_hopeless: bool) -> Batch {
    let group = named(&format!("{GANGS}/v1alpha1"), "PodGroup", app).spec(json!({"minMember": MEMBERS}));
    let labels = if is_hopeless { json!({GANG: app, HOPELESS: "true"}) } else { json!({GANG: app}) };
    let members = peers(app, MEMBERS, |index| if is_hopeless && index == 0 { "9" } else { "1" });
    [group].into_iter().chain(members.map(|pod| pod.labels(labels.clone()))).collect()
}

/// A pod may have been preempted, or never created.
async fn remove(objects: &Objects, batch: &Batch) -> Result<()> {
    let is_gone = |error: &anyhow::Error| matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 404);
    for object in batch.iter().rev() {
        objects.delete(object).await.or_else(|error| if is_gone(&error) { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}

pub(super) async fn sized_pods(objects: &Objects) -> Result<Vec<Pod>> {
    Ok(Api::namespaced(objects.client(), SIZED.0).list(&ListParams::default()).await?.items)
}

/// Keeps the sized Deployment's history long and fresh, even after NATS has lost it.
pub(super) async fn report_use(objects: &Objects, bus: &Bus) -> Infallible {
    let deployment = Workload { namespace: SIZED.0.into(), kind: "Deployment".into(), name: SIZED.0.into() };
    let (mut ticker, containers) =
        (ticker(Duration::from_secs(5)), [("main".into(), Usage { cpu: 60.0, memory: 1e7 })]);
    loop {
        ticker.tick().await;
        let pods = sized_pods(objects).await.unwrap_or_default();
        if let Some(revision) = pods.first().and_then(|pod| pod.labels().get("pod-template-hash")) {
            // The next round makes up for a failure.
            let _ = publish_use(bus, &deployment, revision, &[170, 30, 0], &containers).await;
        }
    }
}
