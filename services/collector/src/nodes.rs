//! The cluster's Nodes, as far as a collector needs them.

use std::net::IpAddr;

use anyhow::Result;
use futures::{Stream, StreamExt};
use k8s_openapi::api::core::v1::Node;
use kube::{Api, ResourceExt};
use plimsoll_engine::model::Quantity;
use plimsoll_load::is_left_out;
use plimsoll_runtime::Check;
use plimsoll_runtime::watch::{Event, Watch};

use crate::Settings;

/// The ways to reach a Node, and what else its figures depend on.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Addresses {
    pub(crate) internal_ip: Option<IpAddr>,
    pub(crate) kubelet_port: Option<u16>,
    /// What the kubelet's CPU time is a fraction of.
    pub(crate) millicores: Option<i64>,
    /// The bytes of memory, or 0 if it states none.
    pub(crate) memory: f64,
    /// How many of them are huge pages.
    pub(crate) huge_pages: f64,
    /// Its UID and its boot ID.
    pub(crate) machine: String,
    /// Every address and host name that the Node reports.
    pub(crate) all: Vec<String>,
}

/// Each Node's name with its addresses, whenever they may have changed, and with `None` when it is gone
/// or left out. With `only`, no other Node is watched.
pub(crate) async fn watch_nodes(
    settings: &Settings,
    only: Option<&str>,
    check: Check,
) -> Result<impl Stream<Item = (String, Option<Addresses>)> + use<>> {
    let fields = only.map(|name| format!("metadata.name={name}")).unwrap_or_default();
    let nodes =
        Watch::new(Api::<Node>::all(settings.kubeconfig.client().await?), check).fields(&fields).events();
    Ok(nodes.filter_map(async |event| match event {
        Event::Applied(node) if is_left_out(|key| node.labels().get(key).map(String::as_str)) => {
            Some((node.name_any(), None))
        }
        Event::Applied(node) => Some((node.name_any(), Some(addresses(node)))),
        Event::Deleted((_, name)) => Some((name, None)),
        // One that has become unreadable is still where it was.
        _ => None,
    }))
}

fn addresses(node: Node) -> Addresses {
    let status = node.status.unwrap_or_default();
    let all = status.addresses.unwrap_or_default();
    let port = status.daemon_endpoints.and_then(|endpoints| endpoints.kubelet_endpoint?.port.try_into().ok());
    let capacity = status.capacity.unwrap_or_default();
    let capacity = |is_wanted: fn(&str) -> bool| {
        let wanted = capacity.iter().filter(move |(resource, _)| is_wanted(resource));
        wanted.filter_map(|(_, amount)| amount.0.parse::<Quantity>().ok())
    };
    let boot = status.node_info.map(|info| info.boot_id);
    Addresses {
        machine: format!("{}/{}", node.metadata.uid.unwrap_or_default(), boot.unwrap_or_default()),
        memory: capacity(|name| name == "memory").next().map_or(0.0, |bytes| bytes.units() as f64),
        huge_pages: capacity(|name| name.starts_with("hugepages-")).map(|bytes| bytes.units() as f64).sum(),
        internal_ip: all
            .iter()
            .filter(|address| address.type_ == "InternalIP")
            .find_map(|address| address.address.parse().ok()),
        kubelet_port: port.filter(|port| *port > 0),
        millicores: capacity(|name| name == "cpu").next().map(Quantity::millis),
        all: all.into_iter().map(|address| address.address).collect(),
    }
}
