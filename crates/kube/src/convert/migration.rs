//! In-tree volumes that CSI drivers have taken over, and the labels by which those drivers know a node's zone.

use plimsoll_engine::model::{
    Labels, Name, NodeSelector, NodeSelectorTerm, Operator, Requirement, Selector, ZONE,
};

const REGION: &str = "topology.kubernetes.io/region";
const ZONES: [&str; 2] = [ZONE, "failure-domain.beta.kubernetes.io/zone"];
const REGIONS: [&str; 2] = [REGION, "failure-domain.beta.kubernetes.io/region"];

/// A driver's own labels for a zone and a region.
fn topology_keys(driver: &str) -> Option<(&'static str, &'static str)> {
    Some(match driver {
        "ebs.csi.aws.com" => ("topology.ebs.csi.aws.com/zone", REGION),
        "pd.csi.storage.gke.io" => ("topology.gke.io/zone", REGION),
        "cinder.csi.openstack.org" => ("topology.cinder.csi.openstack.org/zone", REGION),
        "csi.vsphere.vmware.com" => ("topology.csi.vmware.com/zone", "topology.csi.vmware.com/region"),
        _ => return None,
    })
}

/// The nodes that reach an in-tree volume: those that its affinity names, in its own words or in the driver's.
pub(super) fn translate(
    driver: &str,
    affinity: Option<NodeSelector>,
    labels: &Labels,
) -> Option<NodeSelector> {
    let Some((zone, region)) = topology_keys(driver) else { return affinity };
    let Some(NodeSelector(mut terms)) = affinity else { return by_label(zone, labels) };
    let translated: Vec<_> = terms.iter().map(|term| rename(term, zone, region)).collect();
    if translated != terms {
        terms.extend(translated);
    }
    Some(NodeSelector(terms))
}

fn rename(term: &NodeSelectorTerm, zone: &str, region: &str) -> NodeSelectorTerm {
    let mut term = term.clone();
    for Requirement { key, .. } in &mut term.labels.0 {
        if ZONES.contains(&key.as_str()) {
            *key = zone.into();
        } else if REGIONS.contains(&key.as_str()) {
            *key = region.into();
        }
    }
    term
}

/// A volume that is older than node affinity has only a label. A node that states some other zone in the driver's
/// words cannot reach it.
fn by_label(zone: &str, labels: &Labels) -> Option<NodeSelector> {
    let zones = ZONES.into_iter().find_map(|key| labels.get(key))?.split("__").map(Name::from);
    let term = |operator| NodeSelectorTerm {
        labels: Selector(vec![Requirement { key: zone.into(), operator }]),
        name: Vec::new(),
    };
    Some(NodeSelector(vec![term(Operator::In(zones.collect())), term(Operator::DoesNotExist)]))
}
