//! Reads the series of dcgm-exporter.

use std::collections::BTreeMap;

use anyhow::Result;
use plimsoll_client::prometheus::{Client, Directory, Labels, Selector};

use super::row::Row;
use crate::gpus::{Gpus, Metric};
use crate::nodes::Addresses;

/// A server repeats a series for five minutes unless it is told that it has ended.
const FRESH_SECONDS: u32 = 150;

pub(super) async fn read(
    client: &Client,
    selector: &Selector,
    nodes: &BTreeMap<String, Addresses>,
) -> Result<Gpus> {
    let (directory, mut gpus) =
        (Directory::new(nodes.iter().map(|(name, node)| (name, &node.all))), Gpus::default());
    let mut found = 0;
    for (metric, name) in Metric::ALL {
        if metric == Metric::MemoryUsed && found == 0 {
            break;
        }
        let query =
            format!("{name}{{{selector}}} and time() - timestamp({name}{{{selector}}}) < {FRESH_SECONDS}");
        let take = |row: Row| {
            let label = |name: &str| row.metric.get(name).map_or("", String::as_str);
            let host =
                ["Hostname", "hostname"].map(|name| Labels::from([("node".into(), label(name).into())]));
            let node = host
                .iter()
                .chain([&row.metric])
                .map(|labels| directory.resolve(labels))
                .find(|it| it.len() == 1);
            if let Some(&[node]) = node.as_deref() {
                gpus.add(node, metric, row.value(), label, holder(label));
            }
        };
        found += client.ask(&query, None).await?.read(take).await?;
    }
    Ok(gpus)
}

/// Prometheus usually renames the exporter's labels, and gives `pod` the name of the exporter's own.
fn holder<'a>(label: impl Fn(&str) -> &'a str) -> [&'a str; 2] {
    match ["exported_namespace", "exported_pod", "namespace", "pod"].map(label) {
        [_, "", _, pod] if pod.contains("dcgm") => ["", ""],
        [_, "", namespace, pod] | ["", pod, namespace, _] | [namespace, pod, ..] => [namespace, pod],
    }
}
