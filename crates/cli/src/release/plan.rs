//! What leaving Plimsoll takes, read from the API server alone.

use std::collections::HashMap;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Namespace, Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, ResourceExt};
use plimsoll_client::Lenient;
use plimsoll_load::sizing::Scope as Sizing;
use plimsoll_load::{annotations, taints};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::sizes::{self, Sized};
use crate::cluster::{Cluster, code, found};
use crate::output::section;

/// The label of a namespace whose new pods the webhook routes.
pub(super) const LABEL: &str = "plimsoll.dev/scheduler";
const TEMPLATE_NAMES_IT: &str = "its controller's template names the scheduler: remove schedulerName there";

pub(super) struct Scope<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) scheduler: &'a str,
    /// `None` for all.
    pub(super) namespace: Option<&'a str>,
}

#[derive(Serialize)]
pub(super) struct Plan {
    /// Those that lose their label.
    pub(super) namespaces: Vec<String>,
    /// Those that lose the label for sizing.
    pub(super) unsize: Vec<String>,
    pub(super) restore: Vec<Sized>,
    pub(super) recreate: Vec<Waiting>,
    keep: Vec<Waiting>,
    /// Those whose templates name the scheduler.
    workloads: Vec<String>,
    /// Those that lose our annotations and taints.
    pub(super) nodes: Vec<String>,
}

/// A pod that waits for Plimsoll.
#[derive(Clone, Serialize)]
pub(super) struct Waiting {
    pub(super) namespace: String,
    pub(super) name: String,
    /// Who will replace it, or why nobody safely will.
    reason: String,
    #[serde(skip)]
    pub(super) uid: Option<String>,
    #[serde(skip)]
    pub(super) version: Option<String>,
}

impl Scope<'_> {
    pub(super) async fn plan(&self, clears_nodes: bool) -> Result<Plan> {
        let cluster = self.cluster;
        let namespaces = self.labelled(LABEL, |name| name == self.scheduler).await?;
        let unsize = self.labelled(Sizing::LABEL, |_| true).await?;
        let mut nodes = Vec::new();
        if clears_nodes {
            let keep = |node: Node| Some(node.name_any()).filter(|_| clearing(node).is_some());
            nodes = cluster.list(&Api::all(cluster.client.clone()), ListParams::default(), keep).await?;
        }
        let (recreate, keep) = self.waiting().await?;
        let restore = sizes::list(cluster, self.namespace).await?;
        Ok(Plan { namespaces, unsize, restore, recreate, keep, workloads: self.workloads().await?, nodes })
    }

    /// The namespaces that have a label, with a value that `counts`.
    async fn labelled(&self, label: &str, counts: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        let keep =
            |it: Namespace| it.labels().get(label).is_some_and(|value| counts(value)).then(|| it.name_any());
        let api = Api::all(self.cluster.client.clone());
        match self.namespace {
            Some(name) => Ok(keep(self.cluster.get(&api, name).await?).into_iter().collect()),
            None => self.cluster.list(&api, ListParams::default().labels(label), keep).await,
        }
    }

    /// The pods that a controller will safely replace, and the others.
    pub(super) async fn waiting(&self) -> Result<(Vec<Waiting>, Vec<Waiting>)> {
        let params = ListParams::default()
            .fields(&format!("spec.nodeName=,spec.schedulerName={},status.phase=Pending", self.scheduler));
        let keep = |pod: Pod| Some(pod.metadata).filter(|meta| meta.deletion_timestamp.is_none());
        let (mut recreate, mut kept, mut verdicts) = (Vec::new(), Vec::new(), HashMap::new());
        for pod in self.cluster.list(&self.cluster.api(self.namespace), params, keep).await? {
            let (namespace, name) = (pod.namespace.unwrap_or_default(), pod.name.unwrap_or_default());
            let owner =
                pod.owner_references.into_iter().flatten().find(|owner| owner.controller == Some(true));
            let obstacle = match &owner {
                Some(owner) if !verdicts.contains_key(&owner.uid) => {
                    *verdicts.entry(owner.uid.clone()).or_insert(self.obstacle(&namespace, owner).await?)
                }
                Some(owner) => verdicts[&owner.uid],
                None => Some("it has no controller: create it again without schedulerName"),
            };
            let replacer = || owner.map(|owner| format!("{} {}", owner.kind, owner.name)).unwrap_or_default();
            let waiting = Waiting {
                namespace,
                name,
                reason: obstacle.map_or_else(replacer, String::from),
                uid: pod.uid,
                version: pod.resource_version,
            };
            if obstacle.is_none() { recreate.push(waiting) } else { kept.push(waiting) }
        }
        Ok((recreate, kept))
    }

    /// Why deleting a pod of this controller would not give one for kube-scheduler.
    async fn obstacle(&self, namespace: &str, owner: &OwnerReference) -> Result<Option<&'static str>> {
        let group = match (owner.api_version.as_str(), owner.kind.as_str()) {
            ("apps/v1", "ReplicaSet" | "StatefulSet" | "DaemonSet") => "apps",
            ("v1", "ReplicationController") => "",
            ("batch/v1", "Job") => {
                return Ok(Some("its Job would count a failure: suspend the Job, and resume it"));
            }
            _ => return Ok(Some("its controller may not replace it: delete it yourself if it does")),
        };
        let controller =
            found(self.cluster.get(&self.api(Some(namespace), group, &owner.kind), &owner.name).await)?;
        let controller = controller.filter(|controller| {
            controller.uid().as_ref() == Some(&owner.uid) && controller.metadata.deletion_timestamp.is_none()
        });
        Ok(controller.map_or(Some("its controller is gone"), |controller| {
            self.is_named_by(&controller).then_some(TEMPLATE_NAMES_IT)
        }))
    }

    async fn workloads(&self) -> Result<Vec<String>> {
        let mut workloads = Vec::new();
        for (group, kind) in
            [("apps", "Deployment"), ("apps", "StatefulSet"), ("apps", "DaemonSet"), ("batch", "CronJob")]
        {
            let keep = |object: DynamicObject| {
                self.is_named_by(&object).then(|| {
                    format!("{}/{kind}/{}", object.namespace().unwrap_or_default(), object.name_any())
                })
            };
            match self.cluster.list(&self.api(self.namespace, group, kind), ListParams::default(), keep).await
            {
                // This list only informs, and must not stand in the way of leaving.
                Err(error) if code(&error) == Some(403) => {
                    workloads.push(format!("(any {kind}: you may not list them)"))
                }
                named => workloads.extend(named?),
            }
        }
        Ok(workloads)
    }

    fn is_named_by(&self, controller: &DynamicObject) -> bool {
        let spec = &controller.data["spec"];
        [spec, &spec["jobTemplate"]["spec"]]
            .iter()
            .any(|spec| spec["template"]["spec"]["schedulerName"] == self.scheduler)
    }

    fn api(&self, namespace: Option<&str>, group: &str, kind: &str) -> Api<Lenient<DynamicObject>> {
        let (client, resource) =
            (self.cluster.client.clone(), ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind)));
        match namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &resource),
            None => Api::all_with(client, &resource),
        }
    }
}

/// The merge patch that takes what is ours off this version of a Node, if it has any.
pub(super) fn clearing(node: Node) -> Option<Value> {
    let ours = node.annotations().keys().filter(|key| key.starts_with(annotations::PREFIX));
    let ours: Map<_, _> = ours.map(|key| (key.clone(), Value::Null)).collect();
    let all = node.spec.and_then(|spec| spec.taints).unwrap_or_default();
    let others: Vec<_> = all.iter().filter(|taint| !taints::is_ours(&taint.key)).collect();
    (!ours.is_empty() || others.len() < all.len()).then(|| {
        json!({"metadata": {"resourceVersion": node.metadata.resource_version, "annotations": ours}, "spec": {"taints": others}})
    })
}

impl Plan {
    pub(super) fn changes_nothing(&self) -> bool {
        [self.namespaces.len(), self.unsize.len(), self.restore.len(), self.recreate.len(), self.nodes.len()]
            == [0; 5]
    }

    pub(super) fn text(&self) -> String {
        let names = |names: &[String]| names.iter().map(|name| [name.clone()]).collect::<Vec<_>>();
        let pods = |pods: &[Waiting]| {
            pods.iter()
                .map(|pod| [format!("{}/{}", pod.namespace, pod.name), pod.reason.clone()])
                .collect::<Vec<_>>()
        };
        [
            if self.changes_nothing() {
                "There is nothing to change."
            } else if self.restore.is_empty() {
                "The plan. No running pod is touched."
            } else {
                "The plan. No running pod is restarted."
            }
            .into(),
            section(
                &format!("Stop routing, by removing the label {LABEL}:"),
                ["NAMESPACE"],
                names(&self.namespaces),
            ),
            section(
                &format!("Stop sizing, by removing the label {}:", Sizing::LABEL),
                ["NAMESPACE"],
                names(&self.unsize),
            ),
            section(
                "Give these pods the requests that they have declared:",
                ["POD", "CHANGE"],
                self.restore.iter().flat_map(|pod| {
                    pod.changes
                        .iter()
                        .map(|change| [format!("{}/{}", pod.namespace, pod.name), change.clone()])
                }),
            ),
            section(
                "Delete these Pending pods, and any like them that come meanwhile:",
                ["POD", "REPLACED BY"],
                pods(&self.recreate),
            ),
            section(
                "Remove annotations and taints, which an annotator that still runs would write again:",
                ["NODE"],
                names(&self.nodes),
            ),
            section("These Pending pods are left to you:", ["POD", "WHY"], pods(&self.keep)),
            section(
                "These name the scheduler in their templates, and are left to you:",
                ["WORKLOAD"],
                names(&self.workloads),
            ),
        ]
        .concat()
    }
}
