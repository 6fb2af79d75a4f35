//! `plimsoll decisions`.

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use plimsoll_protos::v1;
use plimsoll_protos::v1::explain_service_client::ExplainServiceClient;
use serde::Serialize;

use crate::explain::{self, Circumstances, Jaeger};
use crate::output::{Format, plain, table};
use crate::services::{Access, SCHEDULER};
use crate::spell::{Moment, count};

/// How many placements the table shows.
const SHOWN: usize = 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only the pods with this text in their namespace/name, or in their node's name
    search: Option<String>,
    /// Show the pods of every namespace
    #[arg(short = 'A', long, env = "PLIMSOLL_ALL_NAMESPACES")]
    all_namespaces: bool,
    #[command(flatten)]
    jaeger: Jaeger,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    /// One pod of each of the 25 workloads that have waited longest.
    pub(crate) waiting: Vec<Entry>,
    pub(crate) waiting_pods: u32,
    /// The latest hundred.
    pub(crate) placed: Vec<Entry>,
    #[serde(skip)]
    is_searched: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    pub(crate) namespace: String,
    pub(crate) pod: String,
    node: Option<String>,
    /// When it was placed, or began to wait.
    pub(crate) at: Moment,
    /// How many of its workload wait besides.
    pub(crate) others: u32,
    pub(crate) answer: String,
    pub(crate) trace_url: Option<String>,
}

pub(crate) async fn run(args: &Args, access: &Access, format: Format) -> Result<()> {
    let namespace = Some(access.namespace().await).filter(|_| !args.all_namespaces);
    let search = args.search.as_deref().unwrap_or_default();
    format.print(&Report::fetch(access, &args.jaeger, namespace.as_deref(), search).await?, Report::text)
}

impl Report {
    pub(crate) async fn fetch(
        access: &Access,
        jaeger: &Jaeger,
        namespace: Option<&str>,
        search: &str,
    ) -> Result<Self> {
        access.may_list_pods(namespace).await?;
        let mut request = v1::ListExplanationsRequest::default();
        request.namespace = namespace.unwrap_or_default().into();
        request.search = search.trim().to_lowercase();
        request.with_remedies = !access.is_denied::<Node>(None).await;
        let mut client = ExplainServiceClient::new(access.connect(SCHEDULER).await?);
        let answer = access.call(SCHEDULER, client.list_explanations(request)).await?.into_inner();
        let entry = |response: v1::ExplainResponse| {
            let explain::Report { namespace, pod, node, at, answer, trace_url, .. } = explain::Report::new(
                response,
                Circumstances { jaeger: jaeger.url(access), ..Circumstances::default() },
            );
            Entry { namespace, pod, node, at: Moment(at.unwrap_or_default()), others: 0, answer, trace_url }
        };
        let waiting = answer.waiting.into_iter().map(|waiting| Entry {
            at: Moment::of(waiting.since).unwrap_or_default(),
            others: waiting.pods.saturating_sub(1),
            ..entry(waiting.explanation.unwrap_or_default())
        });
        Ok(Self {
            waiting: waiting.collect(),
            is_searched: !search.trim().is_empty(),
            waiting_pods: answer.waiting_pods,
            placed: answer.placed.into_iter().map(entry).collect(),
        })
    }

    /// A sentence.
    pub(crate) fn summary(&self) -> String {
        let which = if self.is_searched { "matching " } else { "" };
        match self.waiting_pods {
            0 => format!("No {which}pod waits for Plimsoll."),
            1 => format!("1 {which}pod waits."),
            pods => format!("{pods} {which}pods wait."),
        }
    }

    fn text(&self) -> String {
        let lines = |entries: &[Entry]| {
            table(entries.iter().map(|it| [it.at.age(), format!("{}{}", it.answer, it.likewise())]))
        };
        let placed = match &self.placed[..self.placed.len().min(SHOWN)] {
            [] if self.is_searched => "No recent placement matches.".into(),
            [] => "No placement is remembered. `plimsoll explain POD` finds those of the last day.".into(),
            latest => format!("Placed lately:\n{}", lines(latest)),
        };
        let waiting =
            if self.waiting.is_empty() { String::new() } else { format!("\n{}", lines(&self.waiting)) };
        format!("{}{waiting}\n\n{placed}", plain(&self.summary()))
    }
}

impl Entry {
    /// Its answer without its name.
    pub(crate) fn predicate(&self) -> &str {
        self.answer.split_once(' ').map_or(&self.answer, |(_, rest)| rest)
    }

    /// A further sentence, or nothing.
    pub(crate) fn likewise(&self) -> String {
        match self.others {
            0 => String::new(),
            others => format!(" Its workload has {} waiting.", count(others.into(), "more pod")),
        }
    }
}
