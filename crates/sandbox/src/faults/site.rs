//! The cluster's nodes, and what runs there from the start. The checker takes them from here, and not from the API.

use serde_json::{Value, json};

use crate::objects::{RESIZES, With, container, controller, named, node, pod, using};
use crate::preemption::priority_classes;
use crate::{Cluster, devices};

pub(super) const NODES: usize = 50;
pub(super) const MILLICORES: u64 = 8000;
pub(super) const ZONE: &str = "topology.kubernetes.io/zone";
pub(super) const ZONES: usize = 3;
/// The Deployment of the lowest priority, and how many of its pods its budget keeps.
pub(super) const GUARDED: (&str, usize) = ("guarded", 10);
/// The Deployment that is sized, in a namespace of the same name, and the millicores that it declares.
pub(super) const SIZED: (&str, u64) = ("sized", 400);
pub(super) const GANGS: &str = "scheduling.x-k8s.io";

/// One of the nodes, by its number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Host(usize);

impl Host {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        (0..NODES).map(Self)
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        name.strip_prefix('n')?.parse().ok().filter(|number| *number < NODES).map(Self)
    }

    pub(super) fn name(self) -> String {
        format!("n{:02}", self.0)
    }

    /// The zones differ in size, so that chance alone does not keep pods even.
    pub(super) fn zone(self) -> usize {
        [3, 10].iter().filter(|first| self.0 >= **first).count()
    }

    pub(super) fn has_ssd(self) -> bool {
        self.0.is_multiple_of(5)
    }

    pub(super) fn devices(self) -> usize {
        if self.0 >= 45 { 2 } else { 0 }
    }

    pub(super) fn node(self) -> Value {
        let disk = if self.has_ssd() { "ssd" } else { "hdd" };
        node(&self.name()).labels(json!({"disk": disk, ZONE: format!("z{}", self.zone())}))
    }
}

/// Creates everything but the nodes.
pub(super) async fn furnish(cluster: &Cluster) -> anyhow::Result<()> {
    cluster.install_pod_groups(GANGS, "v1alpha1").await?;
    let slices = Host::all()
        .filter(|host| host.devices() > 0)
        .map(|host| devices::slice(&host.name(), host.devices()));
    cluster.create_all(priority_classes().into_iter().chain([devices::class()]).chain(slices)).await?;
    let selector = json!({"matchLabels": {"app": GUARDED.0}});
    let sized = using("60m", pod(SIZED.0, "0"))
        .with(json!({"metadata": {"annotations": {RESIZES: "Accepted"}}}))
        .spec(json!({
            "priorityClassName": "high",
            "containers": [container(json!({"cpu": format!("{}m", SIZED.1), "memory": "64Mi"}))],
        }));
    cluster
        .create_all([
            named("policy/v1", "PodDisruptionBudget", GUARDED.0)
                .spec(json!({"minAvailable": GUARDED.1, "selector": selector})),
            controller("Deployment", &using("500m", pod(GUARDED.0, "3")))
                .spec(json!({"replicas": GUARDED.1 + 2})),
            named("v1", "Namespace", SIZED.0).labels(json!({"plimsoll.dev/sizing": "cpu"})),
            controller("Deployment", &sized)
                .with(json!({"metadata": {"namespace": SIZED.0}, "spec": {"replicas": 6}})),
        ])
        .await
}
