//! `plimsoll shadow`.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use plimsoll_load::Time;
use plimsoll_protos::v1::inspect_service_client::InspectServiceClient;
use plimsoll_protos::v1::shadow_service_client::ShadowServiceClient;
use plimsoll_protos::v1::status_service_client::StatusServiceClient;
use plimsoll_protos::{time, v1};
use serde::Serialize;
use tonic::Code;

use crate::doctor::GIVE_RULES;
use crate::output::{Format, plain, section};
use crate::services::{Access, SCHEDULER, unless};
use crate::spell::{age, count, now, percent};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    since: String,
    pods: u64,
    without_data: u64,
    over_limit: Group,
    avoidable: Group,
    agreed: Group,
    differed: Group,
    held: Group,
    unsupported: Group,
    unplaced: Group,
    actual_cpu: Option<f64>,
    proposed_cpu: Option<f64>,
    /// Null from a scheduler that is older than this command.
    stacking: Option<Stacking>,
    /// What kube-scheduler's placements show of rules that Plimsoll lacks, if anything.
    unknown_rules: Option<String>,
}

#[derive(Serialize)]
struct Stacking {
    replicas: u64,
    actual: Stacked,
    proposed: Stacked,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Stacked {
    by_node: u64,
    by_zone: u64,
}

impl From<v1::GetStackingResponse> for Stacking {
    fn from(response: v1::GetStackingResponse) -> Self {
        let [actual, proposed] = [response.actual, response.proposed]
            .map(Option::unwrap_or_default)
            .map(|v1::Stacked { by_node, by_zone, .. }| Stacked { by_node, by_zone });
        Self { replicas: response.replicas, actual, proposed }
    }
}

impl Stacking {
    fn text(&self) -> String {
        let Self { replicas, actual, proposed } = self;
        let rows = [
            ("on a node that had one", actual.by_node, proposed.by_node),
            ("in a zone that had more than another", actual.by_zone, proposed.by_zone),
        ];
        section(
            &format!("Stacking, of {} with a replica already placed:", count(*replicas, "pod")),
            ["WHERE", "THEIRS", "PLIMSOLL'S"],
            rows.map(|(place, actual, proposed)| [place.into(), actual.to_string(), proposed.to_string()]),
        )
    }
}

#[derive(Default, Serialize)]
struct Group {
    pods: u64,
    examples: Vec<String>,
}

pub(crate) async fn run(access: &Access, format: Format) -> Result<()> {
    let channel = access.scheduler_for::<Pod>().await?;
    let (mut scheduler, mut shadow) =
        (InspectServiceClient::new(channel.clone()), ShadowServiceClient::new(channel.clone()));
    let call = async {
        unless(Code::FailedPrecondition, scheduler.get_shadow_report(v1::GetShadowReportRequest {}).await)
    };
    let seen = access.call(SCHEDULER, call).await?;
    let seen = seen
        .context("the scheduler is not in shadow: install the chart with shadow=true, or pass it --shadow")?;
    let call =
        async { unless(Code::Unimplemented, shadow.get_stacking(v1::GetStackingRequest::default()).await) };
    let stacking = access.call(SCHEDULER, call).await?.map(Stacking::from);
    let mut status = StatusServiceClient::new(channel);
    let checks =
        access.call(SCHEDULER, status.get_status(v1::GetStatusRequest {})).await?.into_inner().checks;
    let unknown_rules = checks.into_iter().find(|check| check.name == "rules" && !check.passing);
    let group = |group: Option<v1::ShadowGroup>| {
        group.map(|v1::ShadowGroup { pods, examples }| Group { pods, examples }).unwrap_or_default()
    };
    let since = time(seen.since, "since")?;
    let report = Report {
        since: since.to_string(),
        pods: seen.pods,
        without_data: seen.without_data,
        over_limit: group(seen.over_limit),
        avoidable: group(seen.avoidable),
        agreed: group(seen.agreed),
        differed: group(seen.differed),
        held: group(seen.held),
        unsupported: group(seen.unsupported),
        unplaced: group(seen.unplaced),
        actual_cpu: seen.actual_cpu,
        proposed_cpu: seen.proposed_cpu,
        stacking,
        unknown_rules: unknown_rules.map(|check| check.detail),
    };
    format.print(&report, |report| report.text(since))
}

impl Report {
    fn text(&self, since: Time) -> String {
        let headline = format!(
            "Other schedulers have placed {} in the last {}.",
            count(self.pods, "pod"),
            age(now().since(since))
        );
        if self.pods == 0 {
            return headline;
        }
        let groups = |title, groups: &[(&str, &Group)]| {
            let rows = groups.iter().map(|(name, group)| {
                [
                    (*name).into(),
                    group.pods.to_string(),
                    percent(group.pods as f64 / self.pods as f64),
                    group.examples.join(" "),
                ]
            });
            section(title, ["WHAT", "PODS", "SHARE", "LATEST"], rows)
        };
        let cpu = self.actual_cpu.zip(self.proposed_cpu).map(|(actual, proposed)| {
            format!(
                "\n\nTheir nodes' CPU was at {} on average, and that of Plimsoll's choices at {}.",
                percent(actual),
                percent(proposed)
            )
        });
        let blind = format!(
            "\n\n{} were placed while there was no load data: run `plimsoll doctor`.",
            self.without_data
        );
        [
            headline,
            self.unknown_rules
                .as_ref()
                .map(|found| format!("\n\nWarning: {}.\n{GIVE_RULES}", plain(found)))
                .unwrap_or_default(),
            groups(
                "Gain:",
                &[
                    ("went to a node over a limit", &self.over_limit),
                    ("of those, Plimsoll had a node within limits", &self.avoidable),
                ],
            ),
            groups(
                "Choice:",
                &[("the same node, or one as good", &self.agreed), ("another node", &self.differed)],
            ),
            groups(
                "Cost:",
                &[
                    ("would have been held for load", &self.held),
                    ("not supported (gangs, claims, new fields)", &self.unsupported),
                    ("would have found no node", &self.unplaced),
                ],
            ),
            self.stacking
                .as_ref()
                .filter(|stacking| stacking.replicas > 0)
                .map(Stacking::text)
                .unwrap_or_default(),
            cpu.unwrap_or_default(),
            if self.without_data > 0 { blind } else { String::new() },
            "\n\n`plimsoll explain POD` shows any one of them.".into(),
        ]
        .concat()
    }
}
