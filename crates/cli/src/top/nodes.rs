//! One node's use beside its requests.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use plimsoll_load::Time;
use plimsoll_protos::v1::inspect_service_client::InspectServiceClient;
use plimsoll_protos::v1::node_service_client::NodeServiceClient;
use plimsoll_protos::{time, v1};
use serde::Serialize;
use tonic::Code;

use super::gpus::Gpus;
use crate::forecast::Peaks;
use crate::services::{Access, SCHEDULER, unless};
use crate::spell::{Amount, Excess, age, count, now, stated, word};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Row {
    pub(crate) name: String,
    pub(crate) pool: String,
    pub(crate) zone: Option<String>,
    pub(crate) capacity: Amount,
    pub(crate) pods: u32,
    pub(crate) cordoned: bool,
    pub(crate) load_data: String,
    pub(crate) age_seconds: Option<u64>,
    /// What its limits are compared with: the `average`, with the pods that are on their way.
    pub(crate) used: Used,
    pub(crate) requested: Shares,
    pub(crate) signals: BTreeMap<String, Windows>,
    pub(crate) arriving_pods: u32,
    pub(crate) arriving: Shares,
    pub(crate) over_limit: Option<Excess>,
    pub(crate) over_limit_seconds: Option<u64>,
    pub(crate) forecast: Option<Peaks>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) gpus: Option<Gpus>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Shares {
    pub(crate) cpu: f64,
    pub(crate) memory: f64,
}

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Used {
    pub(crate) cpu: Option<f64>,
    pub(crate) memory: Option<f64>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Windows {
    pub(crate) now: Option<f64>,
    pub(crate) average: Option<f64>,
    pub(crate) peak: Option<f64>,
}

impl From<Option<v1::Shares>> for Shares {
    fn from(shares: Option<v1::Shares>) -> Self {
        shares.map(|v1::Shares { cpu, memory }| Self { cpu, memory }).unwrap_or_default()
    }
}

impl From<v1::Used> for Used {
    fn from(v1::Used { cpu, memory, .. }: v1::Used) -> Self {
        Self { cpu, memory }
    }
}

/// Every node that is meant to be measured, by name.
pub(super) async fn list(access: &Access) -> Result<Vec<Row>> {
    let scheduler = access.scheduler_for::<Node>().await?;
    let mut client = NodeServiceClient::new(scheduler.clone());
    let list = async {
        unless(Code::Unimplemented, client.list_node_facts(v1::ListNodeFactsRequest::default()).await)
    };
    let mut rows = Vec::new();
    if let Some(pages) = access.call(SCHEDULER, list).await? {
        let take = |page: v1::ListNodeFactsResponse| {
            rows.extend(page.nodes.into_iter().map(|facts| Row::new(facts, now())));
            false
        };
        access.read(SCHEDULER, pages, take).await?;
    } else {
        // A scheduler of an earlier release knows only this much.
        rows.extend(
            access.nodes(&mut InspectServiceClient::new(scheduler)).await?.into_iter().map(Row::of_state),
        );
    }
    conceal(access, &mut rows).await;
    Ok(rows)
}

/// Pools and zones are made of labels and taints. Without a scheduler's address, whoever may not read those has been
/// refused already.
pub(crate) async fn conceal(access: &Access, rows: &mut [Row]) {
    if access.url(SCHEDULER).is_some() && access.is_denied::<Node>(None).await {
        for row in rows {
            (row.pool, row.zone) = ("hidden".into(), None);
        }
    }
}

impl Row {
    pub(crate) fn new(facts: v1::NodeFacts, now: Time) -> Self {
        let node = facts.state.unwrap_or_default();
        let signals = node.load.iter().flat_map(|load| &load.signals).map(|windows| {
            (
                word(windows.signal().as_str_name(), "SIGNAL_"),
                Windows { now: windows.now, average: windows.average, peak: windows.peak },
            )
        });
        let seconds_since = |at| time(at, "time").ok().map(|at| now.since(at).as_secs());
        Self {
            pool: facts.pool,
            zone: stated(facts.zone),
            capacity: facts.capacity.unwrap_or_default().into(),
            pods: facts.pods,
            cordoned: facts.cordoned,
            gpus: facts.gpus.map(Into::into),
            load_data: word(node.load_data().as_str_name(), "LOAD_DATA_"),
            age_seconds: seconds_since(node.load.as_ref().and_then(|load| load.sampled_at)),
            used: facts.used.unwrap_or_default().into(),
            requested: node.requested.into(),
            signals: signals.collect(),
            arriving_pods: node.arriving_pods,
            arriving: node.arriving.into(),
            over_limit: node.excess.map(|excess| Excess::new(excess, now)),
            over_limit_seconds: seconds_since(facts.over_since),
            forecast: facts.forecast.as_ref().and_then(Peaks::new),
            name: node.name,
        }
    }

    fn of_state(state: v1::NodeState) -> Self {
        let mut facts = v1::NodeFacts::default();
        (facts.state, facts.pool) = (Some(state), "default".into());
        let row = Self::new(facts, now());
        let used = |signal, arriving| row.of(signal).average.map(|average| average + arriving);
        Self {
            used: Used { cpu: used("cpu", row.arriving.cpu), memory: used("memory", row.arriving.memory) },
            ..row
        }
    }

    pub(crate) fn of(&self, signal: &str) -> Windows {
        self.signals.get(signal).copied().unwrap_or_default()
    }

    pub(super) fn averages(&self) -> Option<[f64; 3]> {
        Some([self.of("cpu").average?, self.of("memory").average?, self.of("disk").average?])
    }

    /// The age of its figures, if they are not live.
    pub(crate) fn staleness(&self) -> Option<String> {
        self.age_seconds.filter(|_| self.load_data != "live").map(|seconds| age(Duration::from_secs(seconds)))
    }

    /// What matters most about it, in a few words.
    pub(crate) fn state(&self) -> String {
        match (&self.over_limit, self.staleness()) {
            (Some(excess), _) => excess.spell(),
            _ if self.age_seconds.is_none() => "no data".into(),
            (_, Some(age)) => format!("data is {age} old"),
            _ if self.cordoned => "cordoned".into(),
            _ if self.arriving_pods > 0 => format!("ok, {}", count(self.arriving_pods.into(), "new pod")),
            _ => "ok".into(),
        }
    }
}
