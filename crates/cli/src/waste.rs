//! `plimsoll waste`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use plimsoll_kube::{Slim, convert};
use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::{UsageProfile, Workload};
use plimsoll_protos::v1;
use plimsoll_protos::v1::profile_service_client::ProfileServiceClient;
use serde::Serialize;

use crate::output::{Format, table};
use crate::services::{AGGREGATOR, Access};
use crate::spell::{MEBIBYTE, age, bytes, count, millicores, now};

/// Less data than this has not seen a daily peak.
const ENOUGH: Duration = Duration::from_hours(24);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show the workloads of every namespace
    #[arg(short = 'A', long, env = "PLIMSOLL_ALL_NAMESPACES")]
    all_namespaces: bool,
}

/// Every amount but `idle` is for one pod.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    namespace: String,
    kind: String,
    name: String,
    pods: usize,
    requested: Amount,
    #[serde(flatten)]
    measured: Option<Measured>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Measured {
    typical: Amount,
    peak: Amount,
    suggested: Amount,
    /// What its pods together request beyond their typical use.
    idle: Amount,
    readings: u64,
    data_seconds: u64,
    has_enough_data: bool,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
struct Amount {
    cpu_millicores: f64,
    memory_bytes: f64,
}

impl From<Usage> for Amount {
    fn from(usage: Usage) -> Self {
        Self { cpu_millicores: usage.cpu.round(), memory_bytes: usage.memory.round() }
    }
}

pub(crate) async fn run(args: &Args, access: &Access, format: Format) -> Result<()> {
    let cluster = access.cluster().await?;
    let namespace = Some(cluster.namespace.as_str()).filter(|_| !args.all_namespaces);
    let running = ListParams::default().fields("status.phase=Running");
    let mut workloads = BTreeMap::<_, (Vec<Usage>, Option<UsageProfile>)>::new();
    for (workload, requests) in
        cluster.list(&cluster.api(namespace), running, |pod| Some(workload_and_requests(&pod))).await?
    {
        workloads.entry(workload).or_default().0.push(requests);
    }

    let mut aggregator = ProfileServiceClient::new(access.connect(AGGREGATOR).await?);
    let stream = access.call(AGGREGATOR, aggregator.watch_profiles(v1::WatchProfilesRequest {})).await?;
    let take = |page: v1::WatchProfilesResponse| {
        for (workload, profile) in page.profiles.iter().filter_map(|message| message.restore().ok()) {
            workloads.entry(workload).and_modify(|(_, known)| *known = Some(profile));
        }
        page.snapshot_complete
    };
    access.read(AGGREGATOR, stream.into_inner(), take).await?;

    let mut rows: Vec<_> = workloads
        .into_iter()
        .map(|(workload, (pods, profile))| Row::new(workload, &pods, profile.as_ref()))
        .collect();
    let idle = |row: &Row| row.measured.as_ref().map_or(-1.0, |measured| measured.idle.cpu_millicores);
    rows.sort_by(|a, b| idle(b).total_cmp(&idle(a)));
    format.print(&rows, |rows| text(rows, namespace))
}

/// The requests are those that a scheduler counts.
fn workload_and_requests(pod: &Slim<Pod>) -> (Workload, Usage) {
    let pod = convert::pod(pod, now());
    (pod.workload(), Usage { cpu: pod.requests.cpu as f64, memory: pod.requests.memory as f64 })
}

/// A pod that is short of CPU only slows, and one that is short of memory is killed.
fn suggest(typical: Usage, peak: Usage) -> Usage {
    let round_up = |amount: f64, step: f64| (amount / step).ceil().max(1.0) * step;
    Usage {
        cpu: round_up(1.25 * typical.cpu.max(peak.cpu / 2.0), 10.0),
        memory: round_up(1.15 * peak.memory, 16.0 * MEBIBYTE),
    }
}

impl Row {
    fn new(
        Workload { namespace, kind, name }: Workload,
        pods: &[Usage],
        profile: Option<&UsageProfile>,
    ) -> Self {
        let mut requested = Usage::default();
        for requests in pods {
            requested.add(*requests, 1.0 / pods.len() as f64);
        }
        let measured = profile.and_then(|profile| {
            let (typical, peak, span) =
                (profile.typical()?, profile.peak(), profile.sampled_at.since(profile.since));
            Some(Measured {
                typical: typical.into(),
                peak: peak.into(),
                suggested: suggest(typical, peak).into(),
                idle: pods.iter().map(|requests| requests.above(typical)).sum::<Usage>().into(),
                readings: profile.readings,
                data_seconds: span.as_secs(),
                has_enough_data: span >= ENOUGH,
            })
        });
        Self { namespace, kind, name, pods: pods.len(), requested: requested.into(), measured }
    }

    fn cells(&self) -> [String; 9] {
        let spell =
            |amount: Amount| format!("{} {}", millicores(amount.cpu_millicores), bytes(amount.memory_bytes));
        let known = |amount: fn(&Measured) -> Amount| {
            self.measured.as_ref().map_or_else(|| "-".into(), |measured| spell(amount(measured)))
        };
        let data = self.measured.as_ref().map(|measured| {
            let caveat = if measured.has_enough_data { "" } else { " (under a day)" };
            format!(
                "{} in {}{caveat}",
                count(measured.readings, "reading"),
                age(Duration::from_secs(measured.data_seconds))
            )
        });
        [
            self.namespace.clone(),
            format!("{}/{}", self.kind, self.name),
            self.pods.to_string(),
            spell(self.requested),
            known(|measured| measured.typical),
            known(|measured| measured.peak),
            known(|measured| measured.suggested),
            known(|measured| measured.idle),
            data.unwrap_or_else(|| "not measured".into()),
        ]
    }
}

fn text(rows: &[Row], namespace: Option<&str>) -> String {
    if rows.is_empty() {
        return namespace.map_or_else(
            || "No pod runs.".into(),
            |name| format!("No pod runs in the namespace {name}. Try -A."),
        );
    }
    let header =
        ["NAMESPACE", "WORKLOAD", "PODS", "REQUESTED", "TYPICAL", "PEAK", "SUGGESTED", "IDLE IN ALL", "DATA"];
    let cells = [header.map(String::from)].into_iter().chain(rows.iter().map(Row::cells));
    let idle: Vec<_> = rows.iter().filter_map(|row| Some(row.measured.as_ref()?.idle)).collect();
    let footer = if idle.is_empty() {
        "No pod is measured. That needs a collector with the source kubelet or prometheus: run `plimsoll doctor`.".into()
    } else {
        let (cpu, memory) = (
            idle.iter().map(|idle| idle.cpu_millicores).sum(),
            idle.iter().map(|idle| idle.memory_bytes).sum(),
        );
        format!("{} and {} are requested and typically idle.", millicores(cpu), bytes(memory))
    };
    format!("{}\n\n{footer}", table(cells.map(|row| row.into_iter().skip(namespace.iter().len()))))
}
