//! The pods that use most, and whether each could move.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1 as api;
use kube::ResourceExt;
use kube::api::ListParams;
use plimsoll_kube::convert;
use plimsoll_protos::v1::node_service_client::NodeServiceClient;
use plimsoll_protos::v1::{self, Mobility};
use serde::Serialize;

use crate::output::{WIDTH, shorten, table, width};
use crate::services::{Access, SCHEDULER};
use crate::spell::{Amount, count, word};

pub(crate) struct Scope<'a> {
    /// Empty for all.
    pub(crate) nodes: Vec<String>,
    pub(crate) namespace: Option<&'a str>,
    /// `None` for as many as a node can have.
    pub(crate) limit: Option<u32>,
    pub(crate) by_memory: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Pods {
    /// The busiest first.
    pub(crate) busiest: Vec<Pod>,
    /// How many there are in all, how many of those are measured, and what they use together.
    pub(crate) count: u32,
    pub(crate) measured: u32,
    pub(crate) used: Amount,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Pod {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) node: String,
    pub(crate) workload_kind: String,
    pub(crate) workload: String,
    pub(crate) requested: Amount,
    pub(crate) used: Option<Amount>,
    /// Such as `can-move` or `only-replica`.
    mobility: String,
    /// The same in words.
    pub(crate) can_move: String,
}

impl Pods {
    pub(crate) async fn fetch(access: &Access, scope: Scope<'_>) -> Result<Self> {
        access.may_list_pods(scope.namespace).await?;
        let mut request = v1::ListResidentsRequest::default();
        request.nodes = scope.nodes;
        request.namespace = scope.namespace.unwrap_or_default().into();
        request.limit = scope.limit.unwrap_or_default();
        request.by_memory = scope.by_memory;
        let mut client = NodeServiceClient::new(access.connect(SCHEDULER).await?);
        let answer = access.call(SCHEDULER, client.list_residents(request)).await?.into_inner();
        let ties = ties(access, scope.namespace, &answer.residents).await;
        Ok(Self {
            count: answer.pods,
            measured: answer.measured,
            used: answer.used.unwrap_or_default().into(),
            busiest: answer.residents.into_iter().map(|resident| Pod::new(resident, &ties)).collect(),
        })
    }

    pub(crate) fn text(&self, with_nodes: bool, is_wide: bool) -> String {
        if self.busiest.is_empty() {
            return "No pod runs there.".into();
        }
        let rows = |(most, with_moves): (usize, bool)| {
            let header =
                ["POD", "NODE", "WORKLOAD", "CPU USE/REQ", "MEM USE/REQ", "CAN MOVE"].map(String::from);
            let pods = self.busiest.iter().map(|pod| {
                let name = shorten(&format!("{}/{}", pod.namespace, pod.name), most);
                let workload = format!("{}/{}", pod.workload_kind, pod.workload);
                [name, shorten(&pod.node, most), workload, pod.cpu(), pod.memory(), pod.can_move.clone()]
            });
            let is_shown = [true, with_nodes || is_wide, is_wide, true, true, with_moves];
            let shown =
                |row: [String; 6]| row.into_iter().zip(is_shown).filter_map(|(cell, is)| is.then_some(cell));
            table([header].into_iter().chain(pods).map(shown))
        };
        // Among several nodes it matters more where a pod is, and on one whether it can move.
        let narrower = [usize::MAX, 56, 48, 40, 32].map(|most| (most, !with_nodes));
        let mut tables = [(usize::MAX, true)].into_iter().chain(narrower).map(rows);
        let table =
            tables.find(|it| is_wide || width(it) <= WIDTH).unwrap_or_else(|| rows((26, !with_nodes)));
        table + &self.remark().map(|it| format!("\n\n{it}")).unwrap_or_default()
    }

    /// What the list does not show.
    pub(crate) fn remark(&self) -> Option<String> {
        if self.measured == 0 && self.count > 0 {
            Some("No pod is measured. That needs a collector with the source kubelet or prometheus.".into())
        } else {
            (self.busiest.len() < self.count as usize).then(|| {
                format!(
                    "These are the busiest {} of {}.",
                    self.busiest.len(),
                    count(self.count.into(), "pod")
                )
            })
        }
    }
}

impl Pod {
    fn new(resident: v1::Resident, ties: &Ties) -> Self {
        let (mobility, workload) = (resident.mobility(), resident.workload.unwrap_or_default());
        let detail = &resident.mobility_detail;
        let can_move = match mobility {
            Mobility::CanMove => format!("yes, to {detail}"),
            Mobility::Leaving => "it is leaving".into(),
            Mobility::OfTheNode => "no: it belongs to its node".into(),
            Mobility::SystemCritical => "no: it is system-critical".into(),
            Mobility::NoReplica if workload.kind == "Pod" => "no: nothing would replace it".into(),
            Mobility::NoReplica => {
                format!("no: a {}'s pods stay", workload.kind.replace("Controller", "custom controller"))
            }
            Mobility::InGroup => "no: it is in a pod group".into(),
            Mobility::Kept => {
                let tie = ties.get(&(workload.namespace.clone(), resident.pod.clone()));
                format!("no: {}", tie.copied().unwrap_or("its spec keeps it there"))
            }
            Mobility::Extended => "no: an extender places it".into(),
            Mobility::NotReady => "no: it is not Ready".into(),
            Mobility::OnlyReplica => "no: it has no Ready replica".into(),
            Mobility::Budget => format!("no: its budget {detail} forbids it"),
            Mobility::Refused => "no: its eviction was refused".into(),
            Mobility::NotMeasured => "not until it is measured".into(),
            Mobility::NoDestination => "no: no other node suits it".into(),
            _ => "unknown".into(),
        };
        Self {
            namespace: workload.namespace,
            name: resident.pod,
            node: resident.node,
            workload_kind: workload.kind,
            workload: workload.name,
            requested: resident.requested.unwrap_or_default().into(),
            used: resident.used.map(Into::into),
            mobility: word(mobility.as_str_name(), "MOBILITY_"),
            can_move,
        }
    }

    pub(crate) fn cpu(&self) -> String {
        self.pair(Amount::cpu)
    }

    pub(crate) fn memory(&self) -> String {
        self.pair(Amount::memory)
    }

    fn pair(&self, spell: fn(Amount) -> String) -> String {
        format!("{}/{}", self.used.map_or_else(|| "-".into(), spell), spell(self.requested))
    }
}

/// What keeps each pod on its node, by its namespace and name.
type Ties = HashMap<(String, String), &'static str>;

/// The scheduler remembers only that a pod's spec keeps it, and the Pod says how. Without an answer that stays vague.
async fn ties(access: &Access, namespace: Option<&str>, residents: &[v1::Resident]) -> Ties {
    let Ok(cluster) = access.cluster().await else { return Ties::new() };
    let tie = |pod: api::Pod| {
        let tie = if convert::asks_to_stay(&pod) {
            "an annotation asks it to stay"
        } else if convert::gang_mark(&pod).is_some() {
            "it is in a gang"
        } else if convert::may_move(&pod) {
            "it is another scheduler's"
        } else {
            "it has data on the node"
        };
        Some(((pod.namespace()?, pod.name_any()), tie))
    };
    let nodes: BTreeSet<_> =
        residents.iter().filter(|it| it.mobility() == Mobility::Kept).map(|it| &it.node).collect();
    let pods = cluster.api(namespace);
    let lists = nodes
        .into_iter()
        .map(|node| cluster.list(&pods, ListParams::default().fields(&format!("spec.nodeName={node}")), tie));
    let lists: Vec<_> = stream::iter(lists).buffer_unordered(8).collect().await;
    lists.into_iter().flatten().flatten().collect()
}
