//! The report, as `-o json` prints it.

use anyhow::{Context, Result};
use plimsoll_load::Time;
use plimsoll_load::trial;
use plimsoll_protos::v1;
use serde::Serialize;

use super::summary;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    /// One sentence that answers "is it worth switching?".
    pub(crate) summary: String,
    /// What weakens that answer, in a sentence or two each.
    pub(crate) cautions: Vec<String>,
    pub(crate) since: String,
    /// If not, the scheduler places pods, and this is about those that it does not.
    pub(crate) in_shadow: bool,
    /// Whether the report outlasts the replica that has given it.
    pub(crate) kept: bool,
    /// Of all nodes. Absent from a scheduler that is older than this command.
    #[serde(flatten)]
    pub(crate) heat: Option<Heat>,
    /// The hottest first.
    pub(crate) workloads: Vec<Workload>,
    pub(crate) pods: u64,
    pub(crate) passed_over: u64,
    pub(crate) without_data: u64,
    pub(crate) over_limit: Group,
    pub(crate) avoidable: Group,
    pub(crate) agreed: Group,
    pub(crate) differed: Group,
    pub(crate) held: Group,
    pub(crate) unsupported: Group,
    pub(crate) unplaced: Group,
    pub(crate) actual_cpu: Option<f64>,
    pub(crate) proposed_cpu: Option<f64>,
    /// Null from a scheduler that is older than this command.
    pub(crate) stacking: Option<Stacking>,
    /// What kube-scheduler's placements show of rules that Plimsoll lacks, if anything.
    pub(crate) unknown_rules: Option<String>,
}

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Heat {
    #[serde(rename = "hotNodeHours")]
    pub(crate) hot: f64,
    /// Those of them that Plimsoll's choices would have avoided.
    #[serde(rename = "avoidedNodeHours")]
    pub(crate) avoided: f64,
    /// Those that its choices would have added on other nodes.
    #[serde(rename = "addedNodeHours")]
    pub(crate) added: f64,
}

#[derive(Serialize)]
pub(crate) struct Workload {
    pub(crate) namespace: String,
    pub(crate) kind: String,
    pub(crate) name: String,
    #[serde(flatten)]
    pub(crate) heat: Heat,
}

#[derive(Serialize)]
pub(crate) struct Group {
    pub(crate) pods: u64,
    pub(crate) examples: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct Stacking {
    pub(crate) replicas: u64,
    pub(crate) actual: Stacked,
    pub(crate) proposed: Stacked,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Stacked {
    pub(crate) by_node: u64,
    pub(crate) by_zone: u64,
}

impl Report {
    pub(super) fn new(
        answer: v1::GetTrialResponse,
        unknown_rules: Option<String>,
        now: Time,
    ) -> Result<Self> {
        let v1::GetTrialResponse { trial, in_shadow, unkept, .. } = answer;
        let trial = trial.unwrap_or_default();
        let (record, _) = trial.restore().context("the scheduler's report cannot be read")?;
        let (tally, lasted) = (&record.tally, now.since(record.since));
        let group = |it: &trial::Group| Group { pods: it.pods, examples: it.examples.clone() };
        let heat = |trial::Heat { hot, avoided, added, .. }| Heat { hot, avoided, added };
        let workloads = tally.hottest().map(|(it, its)| Workload {
            namespace: it.namespace.clone(),
            kind: it.kind.clone(),
            name: it.name.clone(),
            heat: heat(its),
        });
        let [actual, proposed] = tally.stacked.map(|it| Stacked { by_node: it.by_node, by_zone: it.by_zone });
        let [actual_cpu, proposed_cpu] =
            tally.cpu.map(|sum| (tally.compared > 0).then(|| sum / tally.compared as f64));
        Ok(Self {
            summary: if trial.heat.is_some() {
                summary::answer(tally, lasted)
            } else {
                summary::NO_HEAT.into()
            },
            cautions: summary::cautions(tally, lasted, &unkept),
            since: record.since.to_string(),
            in_shadow,
            kept: unkept.is_empty(),
            heat: trial.heat.map(|_| heat(tally.heat)),
            workloads: workloads.collect(),
            pods: tally.pods,
            passed_over: tally.passed_over,
            without_data: tally.without_data,
            over_limit: group(&tally.over_limit),
            avoidable: group(&tally.avoidable),
            agreed: group(&tally.agreed),
            differed: group(&tally.differed),
            held: group(&tally.held),
            unsupported: group(&tally.unsupported),
            unplaced: group(&tally.unplaced),
            actual_cpu,
            proposed_cpu,
            stacking: trial.stacking.map(|_| Stacking { replicas: tally.replicas, actual, proposed }),
            unknown_rules,
        })
    }
}
