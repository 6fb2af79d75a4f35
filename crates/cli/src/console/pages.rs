//! Each page's body: one or two of the command's views, in a template.

use std::time::{Duration, Instant};

use anyhow::Result;
use askama::Template;

use super::chart::{Chart, Resource};
use super::route::{Route, is_web, to_node, to_pod, to_workload};
use super::tiles::{Map, meter};
use crate::explain::pod::Unknown;
use crate::explain::scores::Scores;
use crate::explain::{self, Jaeger};
use crate::services::Access;
use crate::spell::{bytes, millicores, percent, sentence};
use crate::top::pods::{Pods, Scope};
use crate::{decisions, doctor, savings, shadow, top, waste};

/// How many rows a table of pods or of moves has at most.
const ROWS: usize = 100;
/// The cluster's page stands at least this long for each node, so that a larger one costs the scheduler no more.
const LASTS_PER_NODE: Duration = Duration::from_millis(1);

pub(super) struct Body {
    pub(super) html: String,
    pub(super) read_at: Instant,
    pub(super) lasts: Duration,
}

pub(super) struct Sources<'a> {
    pub(super) access: &'a Access,
    pub(super) jaeger: &'a Jaeger,
    pub(super) doctor: &'a doctor::Args,
}

#[derive(Template)]
#[template(path = "cluster.html")]
struct ClusterPage<'a> {
    report: &'a top::Report,
    map: Map<'a>,
    search: &'a str,
}

#[derive(Template)]
#[template(path = "node.html")]
struct NodePage {
    charts: [Chart; 2],
    report: explain::node::Report,
}

#[derive(Template)]
#[template(path = "pod.html")]
struct PodPage {
    /// Or else why there is no decision.
    report: Result<explain::Report, String>,
    running: Option<top::pods::Pod>,
}

#[derive(Template)]
#[template(path = "workload.html")]
struct WorkloadPage {
    /// `None` for a pod without a controller.
    report: Option<explain::workload::Report>,
    sizes: Option<waste::Row>,
}

#[derive(Template)]
#[template(path = "decisions.html")]
struct DecisionsPage<'a> {
    report: decisions::Report,
    search: &'a str,
}

#[derive(Template)]
#[template(path = "savings.html")]
struct SavingsPage {
    report: savings::Report,
}

#[derive(Template)]
#[template(path = "shadow.html")]
struct ShadowPage {
    report: shadow::Report,
}

#[derive(Template)]
#[template(path = "doctor.html")]
struct DoctorPage {
    report: doctor::Report,
}

impl Sources<'_> {
    pub(super) async fn body(&self, route: &Route) -> Result<Body> {
        let Self { access, jaeger, .. } = *self;
        let mut lasts = route.lasts();
        let html = match route {
            Route::Cluster { search, by_memory } => {
                let report = &top::Report::fetch(access, top::Selection::default()).await?;
                lasts = lasts.max(LASTS_PER_NODE.mul_f64(report.total.nodes as f64));
                ClusterPage { report, map: Map::new(report, search, *by_memory), search }.render()?
            }
            Route::Node { name } => {
                let report = explain::node::Report::fetch(access, name).await?;
                NodePage {
                    charts: [Resource::Cpu, Resource::Memory].map(|it| Chart::new(&report, it)),
                    report,
                }
                .render()?
            }
            Route::Pod { namespace, name, node } => {
                self.pod(namespace, name, node.as_ref()).await?.render()?
            }
            Route::Workload { namespace, kind, name } => {
                self.workload(namespace, kind, name).await?.render()?
            }
            Route::Decisions { search } => {
                let report =
                    decisions::Report::fetch(access, jaeger, access.flags.namespace.as_deref(), search)
                        .await?;
                DecisionsPage { report, search }.render()?
            }
            Route::Savings => SavingsPage { report: savings::Report::fetch(access).await? }.render()?,
            Route::Shadow => ShadowPage { report: shadow::report(access).await? }.render()?,
            Route::Doctor => DoctorPage { report: doctor::report(self.doctor, access).await }.render()?,
        };
        Ok(Body { html, read_at: Instant::now(), lasts })
    }

    async fn pod(&self, namespace: &str, name: &str, node: Option<&String>) -> Result<PodPage> {
        let report = match explain::pod::recall(self.access, self.jaeger, namespace, name).await {
            Ok(report) => Ok(report),
            Err(error) => Err(error.downcast::<Unknown>()?.0),
        };
        let mut running = None;
        if let Some(node) = node.or(report.as_ref().ok().and_then(|report| report.node.as_ref())) {
            let scope = Scope {
                nodes: vec![node.clone()],
                namespace: Some(namespace),
                limit: None,
                by_memory: false,
            };
            running = Pods::fetch(self.access, scope).await?.busiest.into_iter().find(|pod| pod.name == name);
        }
        Ok(PodPage { report, running })
    }

    async fn workload(&self, namespace: &str, kind: &str, name: &str) -> Result<WorkloadPage> {
        let report = match kind {
            "Pod" => None,
            _ => {
                Some(explain::workload::Report::fetch(self.access, self.jaeger, namespace, kind, name).await?)
            }
        };
        let rows = waste::Report::fetch(self.access, Some(namespace)).await?.rows;
        Ok(WorkloadPage { report, sizes: rows.into_iter().find(|row| row.kind == kind && row.name == name) })
    }
}
