//! `plimsoll doctor`: gathers what the services say of themselves.

mod advice;
mod findings;
mod gaps;
mod routing;

pub(crate) use advice::GIVE_RULES;
use std::collections::HashSet;

use anyhow::{Result, ensure};
use findings::{Finding, Findings, Patient, State};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use plimsoll_protos::v1;
use plimsoll_protos::v1::inspect_service_client::InspectServiceClient;
use plimsoll_protos::v1::status_service_client::StatusServiceClient;
use serde::Serialize;
use tonic::transport::Channel;

use crate::output::{Format, describe};
use crate::services::{AGGREGATOR, Access, COMPONENTS, Installation, Replica, SCHEDULER};
use crate::spell::now;

/// How many replicas of one service are asked. A DaemonSet may have thousands.
const ASKED: usize = 20;
const AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A collector's gRPC address, for use with --scheduler-url. Repeatable
    #[arg(long, env = "PLIMSOLL_COLLECTOR_URL", value_name = "URL", value_delimiter = ',')]
    collector_url: Vec<String>,
    /// An annotator's, likewise
    #[arg(long, env = "PLIMSOLL_ANNOTATOR_URL", value_name = "URL", value_delimiter = ',')]
    annotator_url: Vec<String>,
}

#[derive(Serialize)]
struct Report {
    healthy: bool,
    findings: Vec<Finding>,
}

pub(crate) async fn run(args: &Args, access: &Access, format: Format) -> Result<()> {
    let mut findings = Findings::default();
    let has_addresses = [SCHEDULER, AGGREGATOR].iter().any(|component| access.url(component).is_some());
    if has_addresses {
        by_address(args, access, &mut findings).await;
    } else {
        match access.installation().await {
            Ok(installation) => by_discovery(&installation, access, &mut findings).await,
            Err(error) => findings.add(
                State::Unknown,
                "services",
                describe(&error),
                "Nothing else can be checked until they are found.",
            ),
        }
    }
    let findings = findings.0;
    let unwell = findings.iter().filter(|finding| finding.state != State::Ok).count();
    let text = |report: &Report| report.findings.iter().map(Finding::text).collect::<Vec<_>>().join("\n");
    format.print(&Report { healthy: unwell == 0, findings }, text)?;
    ensure!(unwell == 0, "findings that need attention: {unwell}");
    Ok(())
}

/// What a scheduler knows of the nodes.
struct Survey {
    nodes: Result<Vec<v1::NodeState>, String>,
    gaps: Result<Vec<v1::Gap>>,
}

impl Survey {
    async fn of(access: &Access, scheduler: Result<Channel>) -> Self {
        let survey = async {
            let scheduler = scheduler?;
            let nodes = access.nodes(&mut InspectServiceClient::new(scheduler.clone())).await?;
            anyhow::Ok(Self { nodes: Ok(nodes), gaps: gaps::list(access, SCHEDULER, scheduler, &[]).await })
        };
        survey.await.unwrap_or_else(|error| Self { nodes: Err(describe(&error)), gaps: Ok(Vec::new()) })
    }

    async fn report(self, access: &Access, asked: Vec<Asked>, sees_all: bool, findings: &mut Findings) {
        let (patients, channels): (Vec<_>, Vec<_>) = asked.into_iter().unzip();
        findings.examine(&patients, &self.nodes, sees_all);
        let collectors =
            patients.iter().zip(channels).filter(|(patient, _)| patient.component == "collector");
        gaps::report(access, self.gaps, collectors.filter_map(|(_, channel)| channel), findings).await;
    }
}

/// A replica's answer, and the way to it if there is one.
type Asked = (Patient, Option<Channel>);

async fn by_address(args: &Args, access: &Access, findings: &mut Findings) {
    let (survey, mut asked) = (Survey::of(access, access.scheduler_for::<Node>().await).await, Vec::new());
    for component in COMPONENTS {
        let listed = match component {
            "collector" => &args.collector_url[..],
            "annotator" => &args.annotator_url[..],
            _ => &[],
        };
        for url in listed.iter().map(String::as_str).chain(access.url(component)) {
            asked.push(ask(access, component, url, access.dial(component, url).await).await);
        }
    }
    survey.report(access, asked, false, findings).await;
    // With addresses there need be no cluster to ask.
    if let Ok(cluster) = access.cluster().await
        && let Ok(namespaces) = routing::opted_in(cluster, "").await
    {
        routing::report(cluster, Ok(namespaces), findings).await;
    }
}

async fn by_discovery(installation: &Installation<'_>, access: &Access, findings: &mut Findings) {
    let survey = Survey::of(access, installation.connect_any(SCHEDULER).await).await;
    let silent = survey.nodes.iter().flatten().filter(|node| node.load_data() != v1::LoadData::Live);
    let lacking = survey.gaps.iter().flatten().map(|gap| &gap.node);
    let suspect: HashSet<_> = silent.map(|node| &node.name).chain(lacking).collect();
    let mut chosen: Vec<&Replica> = Vec::new();
    for component in COMPONENTS {
        // Those that look unwell from outside are asked first.
        let mut replicas: Vec<_> = installation.of(component).collect();
        replicas.sort_by_key(|replica| (replica.is_ready, !suspect.contains(&replica.node)));
        if replicas.len() > ASKED {
            findings.add(
                State::Ok,
                component,
                format!("{ASKED} of its {} pods are asked, the suspect ones first", replicas.len()),
                "",
            );
        }
        chosen.extend(replicas.into_iter().take(ASKED));
    }
    let asked = stream::iter(chosen).map(async |replica| {
        ask(access, replica.component, &replica.name, installation.connect(replica).await).await
    });
    survey.report(access, asked.buffered(AT_ONCE).collect().await, true, findings).await;
    let namespaces = routing::opted_in(installation.cluster, &installation.namespace).await;
    if namespaces.is_ok() || installation.of(SCHEDULER).any(|replica| replica.has_webhook) {
        routing::report(installation.cluster, namespaces, findings).await;
    }
}

async fn ask(access: &Access, component: &'static str, name: &str, channel: Result<Channel>) -> Asked {
    let (sent_at, way) = (now(), channel.as_ref().ok().cloned());
    let status = async {
        access.call(component, StatusServiceClient::new(channel?).get_status(v1::GetStatusRequest {})).await
    };
    let status = status.await.map(tonic::Response::into_inner).map_err(|error| describe(&error));
    (Patient { component, name: name.into(), status, asked: sent_at..now() }, way)
}
