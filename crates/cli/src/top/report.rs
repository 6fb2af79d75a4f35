//! The nodes that were asked for, with the totals of their pools.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use k8s_openapi::api::core::v1::Node;
use kube::api::{ListParams, PartialObjectMeta};
use kube::{Api, ResourceExt};
use plimsoll_load::balance;
use serde::Serialize;

use super::gpus::Gpus;
use super::nodes::{self, Row, Shares, Used};
use super::pods::{Pods, Scope};
use crate::services::Access;
use crate::spell::{Amount, count};

/// How many pods are shown of several nodes.
const BUSIEST: u32 = 20;

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(crate) enum Order {
    #[default]
    Name,
    Cpu,
    Memory,
    Forecast,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Selection<'a> {
    pub(crate) node: Option<&'a str>,
    pub(crate) labels: Option<&'a str>,
    pub(crate) order: Order,
    pub(crate) with_pods: bool,
}

#[derive(Serialize)]
pub(crate) struct Report {
    pub(crate) nodes: Vec<Row>,
    pub(crate) pools: Vec<Pool>,
    pub(crate) total: Totals,
    pub(crate) balance: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pods: Option<Pods>,
}

#[derive(Serialize)]
pub(crate) struct Pool {
    pub(crate) name: String,
    #[serde(flatten)]
    pub(crate) total: Totals,
}

/// Several nodes as if they were one.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Totals {
    pub(crate) nodes: usize,
    pub(crate) nodes_over_limit: usize,
    pub(crate) nodes_without_data: usize,
    pub(crate) capacity: Amount,
    /// Of the nodes that have figures.
    pub(crate) used: Used,
    pub(crate) requested: Shares,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) gpus: Option<Gpus>,
}

impl Report {
    pub(crate) async fn fetch(access: &Access, selection: Selection<'_>) -> Result<Self> {
        let mut nodes = nodes::list(access).await?;
        if let Some(name) = selection.node {
            nodes.retain(|row| row.name == name);
            ensure!(
                !nodes.is_empty(),
                "no node named {name} is measured: `plimsoll explain node/{name}` says more"
            );
        }
        if let Some(labels) = selection.labels {
            let selected = selected(access, labels)
                .await
                .with_context(|| format!("cannot select nodes by {labels:?}"))?;
            nodes.retain(|row| selected.contains(&row.name));
            ensure!(
                !nodes.is_empty(),
                "no measured node has the labels {labels}: see `kubectl get nodes --show-labels`"
            );
        }
        let key = |row: &Row| match selection.order {
            Order::Name => None,
            Order::Cpu => row.used.cpu,
            Order::Memory => row.used.memory,
            Order::Forecast => row.forecast.as_ref().map(|peaks| peaks.cpu.value.max(peaks.memory.value)),
        };
        nodes.sort_by(|a, b| key(b).unwrap_or(-1.0).total_cmp(&key(a).unwrap_or(-1.0)));
        let mut report = Self::of(nodes);
        if selection.with_pods {
            let is_narrowed = selection.node.or(selection.labels).is_some();
            let scope = Scope {
                nodes: report.nodes.iter().filter(|_| is_narrowed).map(|row| row.name.clone()).collect(),
                namespace: access.flags.namespace.as_deref(),
                limit: selection.node.is_none().then_some(BUSIEST),
                by_memory: selection.order == Order::Memory,
            };
            report.pods = Some(Pods::fetch(access, scope).await?);
        }
        Ok(report)
    }

    pub(crate) fn of(nodes: Vec<Row>) -> Self {
        let pools = group(&nodes, |row| &row.pool).into_iter();
        Self {
            pools: pools.map(|(name, rows)| Pool { name: name.clone(), total: Totals::of(&rows) }).collect(),
            total: Totals::of(&Vec::from_iter(&nodes)),
            balance: balance(nodes.iter().filter_map(Row::averages)),
            pods: None,
            nodes,
        }
    }

    /// Its nodes in groups, each in their order.
    pub(crate) fn grouped<'a, K: Ord>(&'a self, key: impl Fn(&'a Row) -> K) -> BTreeMap<K, Vec<&'a Row>> {
        group(&self.nodes, key)
    }

    /// A sentence, if some nodes have only the figures of their annotations.
    pub(crate) fn staleness(&self) -> Option<String> {
        let old: Vec<_> = self.nodes.iter().filter(|row| row.staleness().is_some()).collect();
        let oldest = old.iter().max_by_key(|row| row.age_seconds)?.staleness()?;
        Some(format!(
            "No live load comes for {}, whose figures are up to {oldest} old.",
            count(old.len() as u64, "node")
        ))
    }

    /// Those that are over a limit, the furthest first.
    pub(crate) fn hot(&self) -> Vec<&Row> {
        let mut hot: Vec<_> = self
            .nodes
            .iter()
            .filter_map(|row| row.over_limit.as_ref().map(|it| (it.value - it.limit, row)))
            .collect();
        hot.sort_by(|a, b| b.0.total_cmp(&a.0));
        hot.into_iter().map(|(_, row)| row).collect()
    }
}

fn group<'a, K: Ord>(nodes: &'a [Row], key: impl Fn(&'a Row) -> K) -> BTreeMap<K, Vec<&'a Row>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for row in nodes {
        groups.entry(key(row)).or_default().push(row);
    }
    groups
}

/// The API server knows every form of a selector.
async fn selected(access: &Access, labels: &str) -> Result<HashSet<String>> {
    let cluster = access.cluster().await?;
    let name = |node: PartialObjectMeta<Node>| Some(node.name_any());
    let names =
        cluster.list(&Api::all(cluster.client.clone()), ListParams::default().labels(labels), name).await?;
    Ok(names.into_iter().collect())
}

impl Totals {
    pub(crate) fn of(rows: &[&Row]) -> Self {
        let mean = |share: fn(&Row) -> Option<f64>, size: fn(&Row) -> f64| {
            // An earlier release's scheduler tells no capacity.
            let weighted = rows.iter().filter_map(|row| Some((share(row)?, size(row).max(1.0))));
            let (sum, all) =
                weighted.fold((0.0, 0.0), |(sum, all), (share, size)| (sum + share * size, all + size));
            (all > 0.0).then(|| sum / all)
        };
        let cores: fn(&Row) -> f64 = |row| row.capacity.cpu_millicores;
        let memory: fn(&Row) -> f64 = |row| row.capacity.memory_bytes;
        Self {
            nodes: rows.len(),
            gpus: Gpus::total(&rows.iter().filter_map(|row| row.gpus).collect::<Vec<_>>()),
            nodes_over_limit: rows.iter().filter(|row| row.over_limit.is_some()).count(),
            nodes_without_data: rows.iter().filter(|row| row.age_seconds.is_none()).count(),
            capacity: Amount {
                cpu_millicores: rows.iter().copied().map(cores).sum(),
                memory_bytes: rows.iter().copied().map(memory).sum(),
            },
            used: Used { cpu: mean(|row| row.used.cpu, cores), memory: mean(|row| row.used.memory, memory) },
            requested: Shares {
                cpu: mean(|row| Some(row.requested.cpu), cores).unwrap_or_default(),
                memory: mean(|row| Some(row.requested.memory), memory).unwrap_or_default(),
            },
        }
    }

    /// Such as `3 nodes with 24 cores and 96 GiB`.
    pub(crate) fn size(&self) -> String {
        let nodes = count(self.nodes as u64, "node");
        if self.capacity.cpu_millicores > 0.0 {
            format!("{nodes} with {}", self.capacity.size())
        } else {
            nodes
        }
    }

    /// A sentence.
    pub(crate) fn health(&self) -> String {
        let Self { nodes, nodes_over_limit: over, nodes_without_data: silent, .. } = *self;
        let all = count(nodes as u64, "node");
        let silence = match silent {
            0 => String::new(),
            1 => ", and 1 has no load data".into(),
            _ => format!(", and {silent} have no load data"),
        };
        match over {
            _ if nodes == 0 => "No node is meant to be measured.".into(),
            _ if silent == nodes => "No node has load data.".into(),
            0 => format!("No node is over a limit{silence}."),
            1 if nodes == 1 => "The node is over a limit.".into(),
            1 => format!("1 of {all} is over a limit{silence}."),
            _ => format!("{over} of {all} are over a limit{silence}."),
        }
    }
}
