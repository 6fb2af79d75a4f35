//! Makes and deletes the markers and placeholders that the engine asks for. Only the leader does.

mod pods;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Pod, PodTemplate};
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::{Api, Client, ResourceExt};
use plimsoll_engine::model::Name;
use plimsoll_engine::{Holding, Marker, PoolPlan};
use plimsoll_kube::Slim;
use plimsoll_load::Policy;
use plimsoll_load::policy::Mode;
use plimsoll_runtime::Check;
use plimsoll_runtime::kubernetes::call;
use plimsoll_runtime::lease::LeaderGuard;
use plimsoll_runtime::metrics::{Gauge, Labelled};
use tokio::sync::watch;

use self::pods::{Ours, Role, Template};
use crate::grpc::Inspector;
use crate::recorders::SideEvents;

/// The least and the most time between two rounds.
const INTERVAL: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(10));
/// The most pods that are made in one round, and that are deleted.
const WRITES: usize = 100;
/// How often a dry run's Event is written again.
const REPEAT: Duration = Duration::from_hours(1);

pub(crate) struct Placeholders {
    pub(crate) client: Client,
    /// The name of a PodTemplate in our namespace.
    pub(crate) template: Option<String>,
    pub(crate) scheduler: &'static str,
    pub(crate) policy: watch::Receiver<Policy>,
    pub(crate) leader: LeaderGuard,
    pub(crate) inspector: Inspector,
    pub(crate) events: SideEvents,
    pub(crate) pods: Labelled<Gauge>,
    pub(crate) check: Check,
}

impl Placeholders {
    pub(crate) async fn run(self) {
        let (mut may_have_pods, mut told) = (self.template.is_some(), BTreeMap::new());
        loop {
            let rules = self.policy.borrow().placeholders;
            let result = if !self.leader.holds() {
                self.count(&[]);
                self.check.pass("left to the leader");
                Ok(())
            } else if rules.mode == Mode::Apply {
                may_have_pods = true;
                self.apply().await.map(|plans| self.report(&plans))
            } else {
                may_have_pods = may_have_pods && self.clear().await.is_err();
                self.rehearse(rules.mode, &mut told).await.map(|state| self.check.pass(state))
            };
            if let Err(error) = result {
                self.check.fail(format!("{error:#}"));
            }
            tokio::time::sleep((rules.after / 4).clamp(INTERVAL.0, INTERVAL.1)).await;
        }
    }

    fn api(&self) -> Api<Pod> {
        Api::default_namespaced(self.client.clone())
    }

    async fn plan(&self, holding: Holding) -> Result<Vec<PoolPlan>> {
        self.inspector
            .ask(move |view| view.engine.hold_nodes(&holding, view.now))
            .await
            .ok()
            .context("the cluster has not been read yet")
    }

    async fn list(&self) -> Result<Vec<Ours>> {
        let (api, params) =
            (Api::<Slim<Pod>>::default_namespaced(self.client.clone()), ListParams::default());
        let pods = call(api.list(&params.labels(&pods::selector(self.scheduler))))
            .await
            .context("cannot list its pods")?;
        Ok(pods.iter().filter_map(|pod| Ours::read(pod)).collect())
    }

    async fn delete(&self, pod: &Ours) -> Result<()> {
        match self.leader.call(self.api().delete(&pod.name, &DeleteParams::default())).await {
            Err(error) if error.code() != Some(404) => {
                Err(error).with_context(|| format!("cannot delete {}", pod.name))
            }
            _ => Ok(()),
        }
    }

    async fn create(&self, pod: &Pod) -> Result<Pod> {
        self.leader.call(self.api().create(&PostParams::default(), pod)).await.context("cannot make a pod")
    }

    /// Deletes what an earlier policy has left.
    async fn clear(&self) -> Result<()> {
        for pod in self.list().await? {
            self.delete(&pod).await?;
        }
        self.count(&[]);
        Ok(())
    }

    async fn rehearse(&self, mode: Mode, told: &mut BTreeMap<Name, Instant>) -> Result<&'static str> {
        if mode == Mode::None {
            return Ok("off");
        }
        told.retain(|_, at| at.elapsed() < REPEAT);
        for plan in self.plan(Holding::default()).await? {
            if let Some((_, busiest)) = plan.heat.as_ref().filter(|_| !told.contains_key(&plan.pool)) {
                self.events.heat(
                    busiest,
                    "WouldAddNodes",
                    format!("Would ask for {} more: {}", plan.placeholders, why(&plan)),
                );
                told.insert(plan.pool, Instant::now());
            }
        }
        Ok("a dry run")
    }

    /// Markers come first, so that no placeholder lands on a node that is there, and none goes before its node is held.
    async fn apply(&self) -> Result<Vec<PoolPlan>> {
        let name = self.template.as_ref().context("no pod can be made without --placeholder-template")?;
        let template = call(Api::<PodTemplate>::default_namespaced(self.client.clone()).get(name)).await;
        let template = Template::new(
            template.with_context(|| format!("cannot read the PodTemplate {name}"))?,
            self.scheduler,
        );
        let pods = self.list().await?;
        let holding = pods::holding(&pods);
        let plans = self.plan(holding.clone()).await?;

        let wanted: BTreeMap<_, _> = plans.iter().flat_map(|plan| &plan.markers).collect();
        let missing: Vec<_> =
            wanted.iter().filter(|(node, _)| !holding.markers.contains_key(**node)).collect();
        for (node, marker) in missing.iter().take(WRITES) {
            self.create(&template.marker(node, ***marker)).await?;
        }
        if missing.len() > WRITES {
            return Ok(plans);
        }
        let mut lacking: BTreeMap<_, _> = plans.iter().map(|it| (&it.pool, it.placeholders)).collect();
        let mut marked = BTreeSet::new();
        let is_wanted = |pod: &&Ours| match &pod.role {
            _ if pod.has_ended => false,
            Role::Marker(node, _) => wanted.contains_key(node) && marked.insert(node.clone()),
            Role::Placeholder { is_bound: true, .. } => false,
            Role::Placeholder { pool, .. } => {
                lacking.get_mut(pool).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
            }
        };
        let (_, surplus): (Vec<_>, Vec<_>) = pods.iter().partition(is_wanted);
        for pod in surplus.into_iter().take(WRITES) {
            self.delete(pod).await?;
        }
        for plan in plans.iter().flat_map(|plan| std::iter::repeat_n(plan, lacking[&plan.pool])).take(WRITES)
        {
            let text = format!(
                "{} asks for one more: {}",
                self.create(&template.placeholder(plan)).await?.name_any(),
                why(plan)
            );
            tracing::info!("{text}");
            if let Some((_, busiest)) = &plan.heat {
                self.events.heat(busiest, "AddingNode", text);
            }
        }
        Ok(plans)
    }

    fn report(&self, plans: &[PoolPlan]) {
        self.count(plans);
        let capped = plans.iter().filter(|plan| plan.is_capped).map(why);
        self.check.list("maxNodes allows too few nodes", capped, "no pool needs more nodes than it may have");
    }

    fn count(&self, plans: &[PoolPlan]) {
        let markers =
            |kind| plans.iter().flat_map(|plan| plan.markers.values()).filter(|it| **it == kind).count();
        let waiting = plans.iter().map(|plan| plan.placeholders).sum();
        for (state, count) in
            [("asked_for", waiting), ("added", markers(Marker::Added)), ("kept", markers(Marker::Kept))]
        {
            self.pods.get_or_create(&[("state", state)]).set(count as i64);
        }
    }
}

fn why(PoolPlan { pool, heat, .. }: &PoolPlan) -> String {
    let nodes = if pool.is_empty() { "the nodes in no pool".into() } else { format!("the pool {pool}") };
    let Some((excess, _)) = heat else { return format!("more is needed by {nodes}") };
    let [value, limit] = [excess.value, excess.limit].map(|share| 100.0 * share);
    format!("the {} of {nodes} is at {value:.0}%, above {limit:.0}%", excess.signal)
}
