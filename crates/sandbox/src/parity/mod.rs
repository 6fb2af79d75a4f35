//! Puts generated clusters, configurations and pods before Plimsoll and kube-scheduler on one API server, and compares.
//!
//! Each pod is created for Plimsoll, deleted, and created again for kube-scheduler. Some of the latter
//! stay, so that a cluster fills up. Neither may write to volumes or claims, so both see the same ones.

mod configuration;
mod devices;
mod dice;
mod files;
mod pods;
mod report;
mod storage;
mod verdict;
mod vocabulary;
mod world;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
pub use devices::compare_devices;
use dice::Dice;
pub use files::{FileReport, compare_files};
use futures::future::try_join_all;
pub use report::Report;
use serde_json::{Value, json};
use verdict::Verdict;
use vocabulary::NAMESPACES;
use world::World;

use crate::objects::{With, condition, named};
use crate::{Cluster, Process, Service, User, until};

const CASES_PER_CLUSTER: usize = 50;
/// The names of the profiles in each scheduler's file. In all else the files are the same.
const THEIRS: [&str; 2] = ["default-scheduler", "second"];
const OURS: [&str; 2] = ["plimsoll", "plimsoll-second"];

/// What to compare.
pub struct Trial {
    /// How many pods.
    pub cases: usize,
    /// The seed of the first cluster. Each further one takes the next.
    pub seed: u64,
    /// Plimsoll's policy.
    pub policy: &'static str,
    /// Changes each pod on its way to Plimsoll. Anything but the identity stands for a broken filter.
    pub sabotage: fn(Value) -> Value,
}

impl Trial {
    /// An honest trial.
    pub fn new(cases: usize, seed: u64) -> Self {
        Self { cases, seed, policy: "", sabotage: std::convert::identity }
    }

    /// Runs it. `progress` is called after each cluster.
    pub async fn run(&self, mut progress: impl FnMut(&Report)) -> Result<Report> {
        let cluster = Cluster::start().await?;
        cluster
            .create_all(
                NAMESPACES.map(|(name, team)| named("v1", "Namespace", name).labels(json!({"team": team}))),
            )
            .await?;
        let overhead =
            json!({"handler": "heavy", "overhead": {"podFixed": {"cpu": "250m", "memory": "120Mi"}}});
        cluster.create(&named("node.k8s.io/v1", "RuntimeClass", "heavy").with(overhead)).await?;
        let mut report = Report::default();
        for seed in (self.seed..).take(self.cases.div_ceil(CASES_PER_CLUSTER)) {
            self.run_cluster(&cluster, seed, &mut report).await.with_context(|| format!("seed {seed}"))?;
            progress(&report);
        }
        Ok(report)
    }

    async fn run_cluster(&self, cluster: &Cluster, seed: u64, report: &mut Report) -> Result<()> {
        let mut dice = Dice(fastrand::Rng::with_seed(seed));
        let World { nodes, mut objects } = World::new(&mut dice);
        cluster.create_all(objects.clone()).await?;
        for terminating in objects.iter().filter(|it| it["metadata"]["finalizers"].is_array()) {
            cluster.delete(terminating).await?;
        }
        // One cluster in four has kube-scheduler's defaults.
        let profiles = [(); 2]
            .map(|()| if seed % 4 == 1 { json!({}) } else { configuration::profile(&mut dice, &nodes) });
        let mut judges = Judges::start(cluster, self, &profiles).await?;
        for case in 0..CASES_PER_CLUSTER.min(self.cases - report.cases) {
            let pod = pods::pod(&mut dice, &format!("case-{case}"), &nodes);
            // kube-scheduler's fit score overlooks the incoming pod's pod-level requests, and ours does not.
            let by_score = pod["spec"]["resources"].is_null();
            let (mut ours, mut theirs) = judges.judge(&pod, case % 2).await?;
            if !ours.agrees_with(&theirs, by_score) {
                cluster.delete(&pod).await?;
                (ours, theirs) = judges.judge(&pod, case % 2).await?;
                if ours.agrees_with(&theirs, by_score) {
                    report.retried += 1;
                } else {
                    report.differences.push(format!("seed {seed}, case {case}\n  plimsoll: {ours:?}\n  kube-scheduler: {theirs:?}\n  {pod}\n  {}", profiles[case % 2]));
                }
            }
            report.count(&theirs);
            cluster.delete(&pod).await?;
            // Ties are broken at random, so a pod stays on the first of the best nodes, to keep the seed's course.
            if let Some(node) = theirs.first_of_the_best().filter(|_| case % 3 == 0) {
                objects.push(cluster.create(&pod.spec(json!({"nodeName": node}))).await?);
            }
        }
        drop(judges);
        try_join_all(objects.iter().map(|object| cluster.remove(object))).await.map(drop)
    }
}

/// Each node's weighted scores for the pod of this name, in the log of a kube-scheduler with `--vmodule=schedule_one=10`.
pub fn logged_scores(log: &str, pod: &str) -> BTreeMap<String, BTreeMap<String, i64>> {
    Verdict::logged_scores(log, pod)
}

/// Both schedulers, started afresh on a cluster that is complete.
struct Judges<'a> {
    cluster: &'a Cluster,
    sabotage: fn(Value) -> Value,
    plimsoll: Service,
    kube_scheduler: Process,
    log_read: usize,
}

impl<'a> Judges<'a> {
    async fn start(cluster: &'a Cluster, trial: &Trial, profiles: &[Value]) -> Result<Self> {
        let connection =
            json!({"kubeconfig": cluster.kubeconfig(User::Rehearser), "qps": 100_000, "burst": 100_000});
        let config = |names: [&str; 2]| {
            let file = configuration::file(profiles, names).with(json!({"clientConnection": connection}));
            cluster.sandbox.write(&format!("{}.json", names[0]), file.to_string())
        };
        let args = ["--config", &config(THEIRS)?, "--vmodule=schedule_one=10"];
        let kube_scheduler = cluster.kube_scheduler(User::Rehearser, &args)?;
        let policy = cluster.sandbox.write("policy.yaml", trial.policy)?;
        let args =
            ["--config", &config(OURS)?, "--policy", &policy, "--leader-elect=false", "--secure-port=0"];
        let plimsoll = Service::start(&cluster.sandbox, "scheduler", &args).await?;
        Ok(Self { cluster, sabotage: trial.sabotage, plimsoll, kube_scheduler, log_read: 0 })
    }

    /// Leaves kube-scheduler's pod in the cluster.
    async fn judge(&mut self, pod: &Value, profile: usize) -> Result<(Verdict, Verdict)> {
        let (cluster, text) = (self.cluster, |value: &Value| value.as_str().unwrap_or_default().to_owned());
        let (namespace, name) = (text(&pod["metadata"]["namespace"]), text(&pod["metadata"]["name"]));
        let ours = cluster
            .create(&(self.sabotage)(pod.clone()).spec(json!({"schedulerName": OURS[profile]})))
            .await?;
        let decision = until(async || {
            let decision = self.plimsoll.decision_in(&namespace, &name).await?;
            ensure!(ours["metadata"]["uid"] == decision.uid, "Plimsoll has not decided");
            Ok(decision)
        });
        let ours = Verdict::of_plimsoll(&decision.await?);
        cluster.delete(pod).await?;

        cluster.create(&pod.clone().spec(json!({"schedulerName": THEIRS[profile]}))).await?;
        let judged = until(async || {
            let pod = cluster.get(pod).await?;
            ensure!(!condition(&pod, "PodScheduled").is_null(), "kube-scheduler has not decided");
            Ok(pod)
        })
        .await?;
        let (scheduled, log) = (condition(&judged, "PodScheduled"), self.kube_scheduler.log());
        let scores = Verdict::logged_scores(
            log.get(std::mem::replace(&mut self.log_read, log.len())..).unwrap_or_default(),
            &name,
        );
        let message = text(&scheduled["message"]);
        if scheduled["status"] == "True" || message.contains("running PreBind plugin") {
            return Ok((
                ours,
                Verdict::Fits { node: judged["spec"]["nodeName"].as_str().map(String::from), scores },
            ));
        }
        Ok((ours, Verdict::rejected(&message)))
    }
}
