//! Plays a node autoscaler, by the simulator's rules and in seconds where that takes minutes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{EvictParams, ListParams};
use kube::{Api, ResourceExt};
use plimsoll_engine::Update;
use plimsoll_engine::model::{self, Placement};
use plimsoll_kube::{Convert, Slim, convert};
use plimsoll_runtime::now;
use plimsoll_sim::autoscaler::{Action, Autoscaler, Rules, View};
use serde_json::json;

use crate::objects::node;
use crate::{Objects, StandIn, StandIns};

/// It adds nodes like [`node`]'s.
pub struct StandInAutoscaler {
    model: Autoscaler,
    /// Every node that it has added.
    pub added: Vec<StandIn>,
    /// The name of every node that it has removed.
    pub removed: Vec<String>,
}

impl StandInAutoscaler {
    /// One that has done nothing yet.
    pub fn new(rules: Rules) -> Result<Self> {
        let mut model = Autoscaler::new(rules, nodes([serde_json::from_value(node("kind"))?]));
        (model.start_time, model.unneeded_time) = (Duration::from_secs(2), Duration::from_secs(3));
        Ok(Self { model, added: Vec::new(), removed: Vec::new() })
    }

    /// Looks at the cluster once, and acts.
    pub async fn step(&mut self, cluster: &Objects, stand_ins: &mut StandIns) -> Result<()> {
        let (all, mut view) = (ListParams::default(), View::default());
        view.nodes = nodes(Api::<Slim<Node>>::all(cluster.client()).list(&all).await?);
        // A node that has yet to become ready counts as on its way.
        for node in &mut view.nodes {
            node.taints.retain(|taint| !taint.key.ends_with("not-ready"));
        }
        for object in Api::<Slim<Pod>>::all(cluster.client()).list(&all).await? {
            let pod = Arc::new(convert::pod(&object, now()));
            let mut conditions = object.status.iter().flat_map(|status| status.conditions.iter().flatten());
            match object.spec.as_ref().and_then(|spec| spec.node_name.as_ref()) {
                _ if object.metadata.deletion_timestamp.is_some() => {}
                Some(node) => {
                    view.held.extend(
                        object.annotations().contains_key("karpenter.sh/do-not-disrupt").then(|| node.into()),
                    );
                    view.placed.push(Placement { pod, node: node.into() });
                }
                None if conditions.any(|it| it.reason.as_deref() == Some("Unschedulable")) => {
                    view.unschedulable.push(pod)
                }
                None => {}
            }
        }
        for action in self.model.step(&view, now()) {
            match action {
                Action::Add(_, added) => {
                    self.added.push(stand_ins.add(cluster, node(&added.name), 0.0).await?)
                }
                Action::Remove(name) => {
                    let taint = json!({"key": "karpenter.sh/disrupted", "effect": "NoSchedule"});
                    cluster.patch(&node(&name), json!({"spec": {"taints": [taint]}})).await?;
                    for Placement { pod, .. } in view.placed.iter().filter(|placed| placed.node == name) {
                        let pods = Api::<Pod>::namespaced(cluster.client(), &pod.key.namespace);
                        pods.evict(&pod.key.name, &EvictParams::default()).await?;
                    }
                    cluster.delete(&node(&name)).await?;
                    self.removed.push(name.into());
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn nodes(objects: impl IntoIterator<Item = Slim<Node>>) -> Vec<model::Node> {
    let updates =
        objects.into_iter().flat_map(|object| Slim::updates(convert::key(&object.metadata), Some(object)));
    updates.filter_map(|update| if let Update::Node(_, node) = update { node } else { None }).collect()
}
