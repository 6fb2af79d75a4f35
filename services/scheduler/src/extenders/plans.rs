//! The verb `preempt`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::Client;
use plimsoll_engine::Proposal;
use serde_json::{Map, Value, json};

use super::connection::Connection;
use super::fields::Fields;
use super::objects::whole_pod;

/// For how many nodes the victims are fetched at once.
const CONCURRENCY: usize = 8;

/// Asks about plans to make room for one pod.
pub(super) struct PlanInquiry<'a> {
    pub(super) pod: &'a Value,
    pub(super) client: &'a Client,
}

impl PlanInquiry<'_> {
    /// Each extender judges the plans that the one before has let stand.
    pub(super) async fn put_to(
        &self,
        extenders: &[&Connection],
        mut plans: Vec<Proposal>,
    ) -> Result<Vec<Proposal>, String> {
        for extender in extenders.iter().filter(|extender| !extender.config.preempt_verb.is_empty()) {
            if plans.is_empty() {
                break;
            }
            match self
                .judge(extender, &plans)
                .await
                .map_err(|it| extender.blame(&extender.config.preempt_verb, &it))
            {
                Err(error) if extender.config.ignorable => tracing::warn!("{error}; it is ignorable"),
                judged => plans = judged?,
            }
        }
        Ok(plans)
    }

    async fn judge(&self, extender: &Connection, plans: &[Proposal]) -> Result<Vec<Proposal>> {
        let by_uid = extender.config.node_cache_capable;
        let described: Vec<_> = plans.iter().map(|plan| self.describe(plan, by_uid)).collect();
        let victims: Map<_, _> = stream::iter(described).buffered(CONCURRENCY).try_collect().await?;
        let mut question = json!({"Pod": self.pod, "NodeNameToVictims": null, "NodeNameToMetaVictims": null});
        question[if by_uid { "NodeNameToMetaVictims" } else { "NodeNameToVictims" }] = victims.into();

        let answer: Fields = extender.call(&extender.config.preempt_verb, &question).await?;
        let mut standing = Vec::new();
        for (node, victims) in answer.get::<BTreeMap<String, Option<Fields>>>("NodeNameToMetaVictims")? {
            let plan = plans.iter().find(|plan| plan.node == node);
            let plan = plan.with_context(|| {
                format!("it has chosen the node {node:.253}, which it was not asked about")
            })?;
            let plan = amended(plan, &victims.unwrap_or_default())?;
            ensure!(extender.config.ignorable || !plan.victims.is_empty(), "it has left no victim on {node}");
            standing.extend(Some(plan).filter(|plan| !plan.victims.is_empty()));
        }
        Ok(standing)
    }

    async fn describe(&self, plan: &Proposal, by_uid: bool) -> Result<(String, Value)> {
        let mut pods = Vec::new();
        for victim in &plan.victims {
            pods.push(if by_uid {
                json!({"UID": *victim.uid})
            } else {
                whole_pod(self.client, victim).await?
            });
        }
        Ok((plan.node.to_string(), json!({"Pods": pods, "NumPDBViolations": plan.violations})))
    }
}

/// The plan with the victims that an extender has chosen.
fn amended(plan: &Proposal, chosen: &Fields) -> Result<Proposal> {
    let resident = |victim: &Fields| {
        let uid: String = victim.get("UID")?;
        let resident = plan.residents.iter().find(|pod| pod.uid == uid).cloned();
        resident.with_context(|| format!("its victim {uid:.40} is not on the node {}", plan.node))
    };
    let mut plan = plan.clone();
    plan.victims = chosen.get::<Vec<Fields>>("Pods")?.iter().map(resident).collect::<Result<_>>()?;
    Ok(plan)
}
