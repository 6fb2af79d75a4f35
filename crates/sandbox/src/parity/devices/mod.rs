//! Puts generated devices and claims before both schedulers in turn. Each really allocates, and some of Plimsoll's
//! allocations stay, so that a cluster fills up.

mod cases;
mod validator;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::dice::Dice;
use super::report::Report;
use super::verdict::Verdict;
use crate::devices::claiming;
use crate::objects::{With, condition, named, pod};
use crate::{Cluster, Process, Service, User, until};

const CASES_PER_CLUSTER: usize = 50;

/// Compares so many pods. `seed` is that of the first cluster, and `progress` is called after each.
pub async fn compare_devices(cases: usize, seed: u64, mut progress: impl FnMut(&Report)) -> Result<Report> {
    let (cluster, mut report) = (Cluster::start().await?, Report::default());
    let labels = json!({"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}});
    until(async || cluster.patch(&named("v1", "Namespace", "default"), labels.clone()).await).await?;
    for seed in (seed..).take(cases.div_ceil(CASES_PER_CLUSTER)) {
        let (mut dice, is_settled) = (Dice(fastrand::Rng::with_seed(seed)), !seed.is_multiple_of(4));
        let mut judges = Judges::start(&cluster, cases::world(&mut dice, is_settled)).await?;
        for case in 0..CASES_PER_CLUSTER.min(cases - report.cases) {
            let (name, claims) = (format!("case-{seed}-{case}"), cases::claims(&mut dice, is_settled));
            judges.compare(&name, &claims, case % 6 == 0, &mut report).await.context(name)?;
        }
        try_join_all(judges.world.iter().map(|object| cluster.remove(object))).await?;
        progress(&report);
    }
    Ok(report)
}

/// Both schedulers, started afresh on a cluster that is complete.
struct Judges<'a> {
    cluster: &'a Cluster,
    world: Vec<Value>,
    plimsoll: Service,
    kube_scheduler: Process,
}

impl<'a> Judges<'a> {
    async fn start(cluster: &'a Cluster, world: Vec<Value>) -> Result<Self> {
        cluster.create_all(world.clone()).await?;
        let kube_scheduler = cluster.kube_scheduler(User::Admin, &["--vmodule=schedule_one=10"])?;
        let args = ["--kubeconfig", &cluster.kubeconfig(User::Scheduler), "--leader-elect=false"];
        Ok(Self {
            cluster,
            world,
            plimsoll: Service::start(&cluster.sandbox, "scheduler", &args).await?,
            kube_scheduler,
        })
    }

    async fn compare(
        &mut self,
        name: &str,
        claims: &[Value],
        stays: bool,
        report: &mut Report,
    ) -> Result<()> {
        let (our_name, their_name) = (format!("{name}-ours"), format!("{name}-theirs"));
        let (our_pod, allocated) = self.submit(&our_name, "plimsoll", claims).await?;
        let ours = until(async || {
            let decision = self.plimsoll.decision(&our_name).await?;
            ensure!(!decision.message.contains(UNSEEN), "Plimsoll has not seen the claims");
            Ok(Verdict::of_plimsoll(&decision))
        });
        let ours = ours.await?;
        self.withdraw(&our_pod, &allocated).await?;
        let (their_pod, their_claims) = self.submit(&their_name, "default-scheduler", claims).await?;
        self.withdraw(&their_pod, &their_claims).await?;
        let theirs = match their_pod["spec"]["nodeName"].as_str() {
            Some(node) => Verdict::Fits {
                node: Some(node.into()),
                scores: Verdict::logged_scores(&self.kube_scheduler.log(), &their_name),
            },
            None => Verdict::rejected(message(&their_pod)),
        };
        let node = our_pod["spec"]["nodeName"].as_str();
        let fault = node.and_then(|node| validator::validate(&self.world, &allocated, node).err());
        if fault.is_some() || !ours.agrees_with(&theirs, false) {
            let claims = json!(allocated.iter().map(|it| [&it["spec"], &it["status"]]).collect::<Vec<_>>());
            report.differences.push(format!(
                "{name}\n  plimsoll: {ours:?}\n  kube-scheduler: {theirs:?}\n  {fault:?}\n  {claims}"
            ));
        }
        report.count(&theirs);
        for (index, claim) in allocated.iter().enumerate().filter(|_| stays && node.is_some()) {
            let copy = claims[index]
                .clone()
                .with(json!({"metadata": {"name": format!("{name}-{index}")}, "status": claim["status"]}));
            self.world.push(self.cluster.create(&copy).await?);
        }
        Ok(())
    }

    /// The pod and its claims, once it has been judged.
    async fn submit(&self, name: &str, scheduler: &str, claims: &[Value]) -> Result<(Value, Vec<Value>)> {
        let (cluster, names) =
            (self.cluster, (0..claims.len()).map(|index| format!("{name}-{index}")).collect::<Vec<_>>());
        let claims: Vec<_> = claims
            .iter()
            .zip(&names)
            .map(|(claim, name)| claim.clone().with(json!({"metadata": {"name": name}})))
            .collect();
        let pod = claiming(pod(name, "0"), &names.iter().map(String::as_str).collect::<Vec<_>>())
            .spec(json!({"schedulerName": scheduler}));
        cluster.create_all(claims.iter().chain([&pod]).cloned()).await?;
        let judged = until(async || {
            let pod = cluster.get(&pod).await?;
            ensure!(
                !condition(&pod, "PodScheduled").is_null() && !message(&pod).contains(UNSEEN),
                "{scheduler} has not decided"
            );
            Ok(pod)
        })
        .await?;
        Ok((judged, try_join_all(claims.iter().map(|claim| cluster.get(claim))).await?))
    }

    async fn withdraw(&self, pod: &Value, claims: &[Value]) -> Result<()> {
        self.cluster.delete(pod).await?;
        try_join_all(claims.iter().map(|claim| self.cluster.remove(claim))).await.map(drop)
    }
}

/// What a scheduler says whose watch of claims is behind that of pods.
const UNSEEN: &str = "could not find ResourceClaim";

fn message(pod: &Value) -> &str {
    condition(pod, "PodScheduled")["message"].as_str().unwrap_or_default()
}
