//! `plimsoll doctor`: looks at the chart's pods, and gathers what the services say of themselves.

mod advice;
mod answers;
mod causes;
mod finding;
mod gaps;
mod inventory;
mod nodes;
mod pods;
mod report;
mod routing;
#[cfg(test)]
mod tests;
mod trouble;

use std::collections::HashSet;

pub(crate) use advice::GIVE_RULES;
use answers::Patient;
use anyhow::{Result, ensure};
use finding::Part;
pub(crate) use finding::{Finding, State};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use plimsoll_protos::v1;
use plimsoll_protos::v1::inspect_service_client::InspectServiceClient;
use plimsoll_protos::v1::status_service_client::StatusServiceClient;
pub(crate) use report::Report;
use tonic::transport::Channel;

use crate::output::{Format, describe};
use crate::services::{AGGREGATOR, Access, Installation, Replica, SCHEDULER};
use crate::spell::now;

/// How many replicas of one service are asked. A DaemonSet may have thousands.
const ASKED: usize = 20;
const AT_ONCE: usize = 8;

#[derive(Default, clap::Args)]
pub(crate) struct Args {
    /// A collector's gRPC address, for use with --scheduler-url. Repeatable
    #[arg(long, env = "PLIMSOLL_COLLECTOR_URL", value_name = "URL", value_delimiter = ',')]
    collector_url: Vec<String>,
    /// An annotator's, likewise
    #[arg(long, env = "PLIMSOLL_ANNOTATOR_URL", value_name = "URL", value_delimiter = ',')]
    annotator_url: Vec<String>,
}

pub(crate) async fn run(args: &Args, access: &Access, format: Format) -> Result<()> {
    let report = report(args, access).await;
    format.print(&report, Report::text)?;
    ensure!(report.healthy, "{}", report.summary);
    Ok(())
}

/// It cannot fail, since what it could not see is a finding.
pub(crate) async fn report(args: &Args, access: &Access) -> Report {
    if [SCHEDULER, AGGREGATOR].iter().any(|component| access.url(component).is_some()) {
        return Report::of(by_address(args, access).await);
    }
    Report::of(match access.installation().await {
        Ok(installation) => by_discovery(&installation, access).await,
        Err(error) => without_services(access, &error).await,
    })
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

    /// The nodes that lack data, or some of it.
    fn suspects(&self) -> HashSet<&String> {
        let silent = self.nodes.iter().flatten().filter(|node| node.load_data() != v1::LoadData::Live);
        silent.map(|node| &node.name).chain(self.gaps.iter().flatten().map(|gap| &gap.node)).collect()
    }

    async fn examine(self, access: &Access, asked: &Asked, uncovered: &HashSet<String>) -> Vec<Finding> {
        let mut findings = nodes::examine(&self.nodes, uncovered);
        findings.extend(gaps::examine(access, self.gaps, &asked.collectors).await);
        findings
    }
}

/// The replicas' answers, and the way to each collector among them.
#[derive(Default)]
struct Asked {
    patients: Vec<Patient>,
    collectors: Vec<Channel>,
}

impl Extend<(Patient, Option<Channel>)> for Asked {
    fn extend<I: IntoIterator<Item = (Patient, Option<Channel>)>>(&mut self, answers: I) {
        for (patient, channel) in answers {
            self.collectors.extend(channel.filter(|_| patient.service == Part::Collector));
            self.patients.push(patient);
        }
    }
}

async fn by_address(args: &Args, access: &Access) -> Vec<Finding> {
    let (survey, mut asked) =
        (Survey::of(access, access.scheduler_for::<Node>().await).await, Asked::default());
    for service in Part::SERVICES {
        let urls: Vec<_> = match service {
            Part::Collector => args.collector_url.iter().map(String::as_str).collect(),
            Part::Annotator => args.annotator_url.iter().map(String::as_str).collect(),
            _ => access.url(service.name()).into_iter().collect(),
        };
        for url in urls {
            asked.extend([ask(access, service, url, access.dial(service.name(), url)).await]);
        }
    }
    let mut findings = answers::examine(&asked.patients, false);
    findings.extend(survey.examine(access, &asked, &HashSet::new()).await);
    // With addresses there need be no cluster to ask.
    if let Ok(cluster) = access.cluster().await
        && let Ok(namespaces) = routing::opted_in(cluster, "").await
    {
        findings.extend(routing::examine(cluster, Ok(namespaces)).await);
    }
    findings
}

async fn by_discovery(installation: &Installation<'_>, access: &Access) -> Vec<Finding> {
    let Installation { cluster, namespace, .. } = installation;
    let mut inventory = match inventory::take(cluster, namespace).await {
        Ok(inventory) => inventory,
        Err(error) => return vec![not_found(&error)],
    };
    let survey = Survey::of(access, installation.connect_any(SCHEDULER).await).await;
    let (suspects, mut questions, mut notes) = (survey.suspects(), Vec::new(), Vec::new());
    for service in Part::SERVICES {
        let mut running: Vec<&Replica> = installation.of(service.name()).filter(|it| it.runs()).collect();
        running.sort_by_key(|replica| (replica.is_ready, !suspects.contains(&replica.node)));
        if running.len() > ASKED {
            let detail = format!("{ASKED} of its {} pods are asked, the suspect ones first", running.len());
            notes.push(Finding::ok(service, detail));
        }
        for replica in running.into_iter().take(ASKED) {
            questions.push(ask(access, service, &replica.name, installation.connect(replica)));
        }
    }
    let asked: Asked = stream::iter(questions).buffered(AT_ONCE).collect().await;
    inventory.is_shadow |= answers::is_shadow(&asked.patients);
    let mut findings = inventory.examine();
    findings.extend(notes.into_iter().chain(answers::examine(&asked.patients, true)));
    findings.extend(survey.examine(access, &asked, &inventory.uncovered_nodes()).await);
    let namespaces = routing::opted_in(cluster, namespace).await;
    if namespaces.is_ok() || installation.of(SCHEDULER).any(|replica| replica.has_webhook) {
        findings.extend(routing::examine(cluster, namespaces).await);
    }
    findings
}

/// The chart may be installed, and every one of its pods refused.
async fn without_services(access: &Access, error: &anyhow::Error) -> Vec<Finding> {
    if let Some(namespace) = Installation::found_empty(error)
        && let Ok(cluster) = access.cluster().await
        && let Ok(inventory) = inventory::take(cluster, namespace).await
        && !(inventory.controllers.is_empty() && inventory.pods.is_empty())
    {
        let findings = inventory.examine();
        if findings.iter().any(|finding| finding.state != State::Ok) {
            return findings;
        }
    }
    vec![not_found(error)]
}

fn not_found(error: &anyhow::Error) -> Finding {
    Finding::unknown(Part::Whole, describe(error), "Nothing else can be checked until they are found.")
}

async fn ask(
    access: &Access,
    service: Part,
    name: &str,
    connect: impl Future<Output = Result<Channel>>,
) -> (Patient, Option<Channel>) {
    let channel = connect.await;
    let (sent_at, way) = (now(), channel.as_ref().ok().cloned());
    let status = async {
        let mut client = StatusServiceClient::new(channel?);
        access.call(service.name(), client.get_status(v1::GetStatusRequest {})).await
    };
    let status = status.await.map(tonic::Response::into_inner).map_err(|error| describe(&error));
    (Patient { service, name: name.into(), status, asked: sent_at..now() }, way)
}
