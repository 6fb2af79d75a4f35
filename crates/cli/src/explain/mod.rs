//! `plimsoll explain`.

mod report;
mod scores;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::{Node, Pod};
use plimsoll_protos::v1;
use plimsoll_protos::v1::decision_service_client::DecisionServiceClient;
use plimsoll_protos::v1::explain_service_client::ExplainServiceClient;
use plimsoll_protos::v1::inspect_service_client::InspectServiceClient;
use report::Report;
use tonic::Code;
use tonic::transport::Channel;

use crate::cluster::{self, code, found};
use crate::output::Format;
use crate::services::{Access, SCHEDULER, unless};
use crate::{files, manifest};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The pod's name
    #[arg(required_unless_present = "filename", value_parser = pod_name)]
    pod: Option<String>,
    /// A manifest of pods or workloads to answer for, without creating them. `-` is the standard input
    #[arg(short, long, env = "PLIMSOLL_FILENAME", value_name = "FILE", conflicts_with = "pod")]
    filename: Option<PathBuf>,
    /// How many nodes' scores the table shows, up to 10
    #[arg(long, env = "PLIMSOLL_CANDIDATES", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=10))]
    candidates: u8,
    /// Where Jaeger is, for the link to the trace [default: the chart's traceUrl]
    #[arg(long, env = "PLIMSOLL_TRACE_URL", value_name = "URL")]
    trace_url: Option<String>,
}

fn pod_name(text: &str) -> Result<String, &'static str> {
    cluster::name(
        ["pod/", "pods/", "po/"].into_iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text),
    )
}

pub(crate) async fn run(args: &Args, access: &Access, format: Format) -> Result<()> {
    let text = |report: &Report| report.text(args.candidates.into());
    match (&args.pod, &args.filename) {
        (Some(pod), _) => format.print(&recall(pod, args, access).await?, text),
        (None, path) => {
            let reports = rehearse(path.as_deref().context("name a pod or a file")?, access).await?;
            format.print(&reports, |reports| reports.iter().map(text).collect::<Vec<_>>().join("\n\n\n"))
        }
    }
}

async fn namespace(access: &Access) -> String {
    let stated = || access.flags.namespace.clone().unwrap_or_else(|| "default".into());
    access.cluster().await.map_or_else(|_| stated(), |cluster| cluster.namespace.clone())
}

async fn recall(name: &str, args: &Args, access: &Access) -> Result<Report> {
    let namespace = namespace(access).await;
    let read = async {
        let cluster = access.cluster().await?;
        found(cluster.get(&cluster.api::<Pod>(Some(&namespace)), name).await)
    };
    let (pod, is_gone) = match read.await {
        Ok(pod) => (pod.clone(), pod.is_none()),
        // With the scheduler's address, the API server need not be there.
        Err(error) if code(&error).is_none() && access.url(SCHEDULER).is_some() => (None, false),
        Err(error) => return Err(error),
    };
    let (channel, trace_url) = if let Some(url) = access.url(SCHEDULER) {
        (access.dial(SCHEDULER, url).await?, None)
    } else {
        let installation = access.installation().await?;
        (
            installation.connect_any(SCHEDULER).await?,
            installation.of(SCHEDULER).find_map(|replica| replica.trace_url.clone()),
        )
    };
    let trace_url = args.trace_url.clone().or(trace_url);
    let mut request = v1::ExplainRequest::default();
    (request.namespace, request.pod) = (namespace.clone(), name.into());
    let call = async { unless(Code::NotFound, explain(channel, request).await) };
    // A decision outlives its pod, whose name may have been used again.
    let is_its_own = |(decision, _): &(v1::Decision, _)| {
        pod.as_ref().is_none_or(|pod| pod.metadata.uid.as_ref() == Some(&decision.uid))
    };
    let Some((decision, ranking)) = access.call(SCHEDULER, call).await?.filter(is_its_own) else {
        let Some(pod) = pod else {
            bail!(
                "the namespace {namespace} has no pod {name}, and no decision about one: check the name, and -n"
            );
        };
        bail!("there is no decision about {namespace}/{name}: {}", why_undecided(pod));
    };
    let notes = is_gone.then(|| "The pod no longer exists.".to_owned());
    Ok(Report::new(decision, &ranking, notes.into_iter().collect(), trace_url.as_deref()))
}

fn why_undecided(pod: Pod) -> String {
    let is_ours =
        pod.metadata.annotations.is_some_and(|annotations| annotations.contains_key("plimsoll.dev/trace-id"));
    let spec = pod.spec.unwrap_or_default();
    let gates: Vec<_> = spec.scheduling_gates.into_iter().flatten().map(|gate| gate.name).collect();
    let scheduler = spec.scheduler_name.unwrap_or_default();
    match spec.node_name {
        Some(node) if is_ours => format!(
            "Plimsoll put it on {node}, but decisions are kept for a day at most, and outlast a restart only in NATS"
        ),
        Some(node) => format!(
            "another scheduler, or its own nodeName, put it on {node}. `plimsoll explain -f` says where Plimsoll would"
        ),
        None if !gates.is_empty() => {
            format!("no scheduler tries it until these gates are removed: {}", gates.join(", "))
        }
        None => format!(
            "it waits for the scheduler named {scheduler}. If that is Plimsoll, run `plimsoll doctor`"
        ),
    }
}

async fn rehearse(path: &Path, access: &Access) -> Result<Vec<Report>> {
    let drafts = manifest::parse(&files::read(path, 16)?, &namespace(access).await);
    let drafts = drafts.with_context(|| path.display().to_string())?;
    let (scheduler, mut reports) = (access.scheduler_for::<Node>().await?, Vec::new());
    for draft in drafts {
        let what = draft.what.clone();
        let manifest::Admitted { pod, notes, .. } =
            draft.admit(access).await.with_context(|| format!("{}: {what}", path.display()))?;
        let mut request = v1::ExplainRequest::default();
        request.manifest = serde_json::to_vec(&pod)?;
        let (decision, ranking) =
            access.call(SCHEDULER, explain(scheduler.clone(), request)).await?.into_inner();
        reports.push(Report::new(decision, &ranking, notes, None).rehearsed());
    }
    Ok(reports)
}

/// A scheduler that is older than `ExplainService` gives the decision alone.
async fn explain(
    scheduler: Channel,
    request: v1::ExplainRequest,
) -> tonic::Result<tonic::Response<(v1::Decision, v1::Ranking)>> {
    let answer = ExplainServiceClient::new(scheduler.clone()).explain(request.clone()).await;
    let v1::ExplainRequest { namespace, pod, manifest, .. } = request;
    let (decision, ranking) = match unless(Code::Unimplemented, answer)? {
        Some(answer) => (answer.decision, answer.ranking),
        None if manifest.is_empty() => {
            let answer = DecisionServiceClient::new(scheduler)
                .get_decision(v1::GetDecisionRequest { namespace, pod })
                .await?;
            (answer.into_inner().decision, None)
        }
        None => {
            let answer =
                InspectServiceClient::new(scheduler).rehearse(v1::RehearseRequest { pod: manifest }).await?;
            (answer.into_inner().decision, None)
        }
    };
    Ok(tonic::Response::new((decision.unwrap_or_default(), ranking.unwrap_or_default())))
}
