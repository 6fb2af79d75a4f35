//! Where a workload's pods are, and what the others wait for.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1 as api;
use kube::api::ListParams;
use plimsoll_kube::{Slim, convert};
use serde::Serialize;

use super::ask::Jaeger;
use super::controller::Controller;
use super::pod::{self, Unknown};
use super::{fit, report};
use crate::moves::{self, Move};
use crate::output::{facts, plain, section};
use crate::services::Access;
use crate::spell::{Moment, count, now, sentence};

/// How many pods a table shows.
const SHOWN: usize = 20;
const ONE_NODE: &str = "each of its pods is for one node, and the others may need more than this one. \
    `plimsoll explain -f` on its manifest answers for the node with least room";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    pub(crate) answer: String,
    pub(crate) namespace: String,
    pub(crate) kind: String,
    pub(crate) name: String,
    /// Those that wait first, and then the newest.
    pub(crate) pods: Vec<Pod>,
    /// The explanation of the first of them.
    pub(crate) first: Option<report::Report>,
    pub(crate) moves: Vec<Move>,
    pub(crate) notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Pod {
    pub(crate) name: String,
    pub(crate) node: Option<String>,
    pub(crate) phase: String,
    pub(crate) created_at: Moment,
}

impl Report {
    pub(crate) async fn fetch(
        access: &Access,
        jaeger: &Jaeger,
        namespace: &str,
        kind: &str,
        name: &str,
    ) -> Result<Self> {
        let cluster = access.cluster().await?;
        let live = ListParams::default().fields("status.phase!=Failed,status.phase!=Succeeded");
        let mut pods =
            cluster.list(&cluster.api(Some(namespace)), live, |pod| Pod::of(&pod, kind, name)).await?;
        pods.sort_by(|a, b| {
            (a.node.is_some(), b.created_at.0, &a.name).cmp(&(b.node.is_some(), a.created_at.0, &b.name))
        });
        let (what, mut notes) = (format!("The {kind} {namespace}/{name}"), Vec::new());
        let shortfall = match Controller::get(cluster, namespace, kind, name).await {
            Ok(Some(controller)) => controller.shortfall(cluster, pods.len()).await,
            Ok(None) if pods.is_empty() => {
                bail!(Unknown(format!(
                    "the namespace {namespace} has no {kind} {name}: check the name, and -n"
                )))
            }
            Err(error) if pods.is_empty() => {
                return Err(error
                    .context(format!("no pod in {namespace} is of a {kind} {name}, which cannot be read")));
            }
            // Its pods say most of it, and the user need not be allowed to read more.
            _ => None,
        };
        let first = match pods.first() {
            Some(pod) => pod::recall(access, jaeger, namespace, &pod.name).await.map(Some),
            None => Ok(None),
        };
        let first = match first.map_err(anyhow::Error::downcast) {
            Ok(first) => first,
            Err(Ok(Unknown(why))) => {
                notes.push(why);
                None
            }
            Err(Err(error)) => return Err(error),
        };
        let mut moves = moves::list(access, Some(namespace)).await?;
        moves.retain(|it| {
            (it.workload_kind == kind && it.workload == name) || pods.iter().any(|pod| pod.replaces(it))
        });

        let waiting = pods.iter().filter(|pod| pod.node.is_none()).count();
        let placed = placement(&pods[waiting..]);
        let answer = match (waiting, shortfall) {
            (0, Some(shortfall)) => format!("{what} has {placed}, as {}.", shortfall.trim_end_matches('.')),
            (0, None) => {
                format!("{what} has {placed}{}.", if pods.is_empty() { "" } else { ", and none waits" })
            }
            (_, shortfall) => {
                notes.extend(shortfall);
                notes.extend((kind == "DaemonSet" && waiting > 1).then(|| ONE_NODE.into()));
                let others = if waiting < pods.len() { format!(" beside {placed}") } else { String::new() };
                let why = first.as_ref().map_or_else(|| ".".into(), |first| format!(": {}", first.answer));
                format!("{what} has {} without a node{others}{why}", count(waiting as u64, "pod"))
            }
        };
        Ok(Self {
            answer,
            namespace: namespace.into(),
            kind: kind.into(),
            name: name.into(),
            pods,
            first,
            moves,
            notes,
        })
    }

    pub(super) fn text(&self) -> String {
        let rows = self.pods.iter().take(SHOWN).map(|pod| {
            [
                pod.name.clone(),
                pod.node.clone().unwrap_or_else(|| "-".into()),
                pod.phase.clone(),
                pod.created_at.age(),
            ]
        });
        let title =
            if self.pods.len() > SHOWN { format!("{SHOWN} of its pods:") } else { "Its pods:".into() };
        let newest = self.newest().map(|answer| ("Newest pod", answer.into()));
        let rest: Vec<_> =
            newest.into_iter().chain(self.notes.iter().map(|note| ("Note", sentence(note)))).collect();
        [
            plain(&self.answer),
            self.first.as_ref().map(|first| fit::nearest(&first.remedies)).unwrap_or_default(),
            section(&title, ["POD", "NODE", "PHASE", "AGE"], rows),
            moves::table(&self.moves),
            if rest.is_empty() { String::new() } else { format!("\n\n{}", facts(&rest)) },
        ]
        .concat()
    }

    /// Why its newest pod went where it did, if none waits.
    pub(crate) fn newest(&self) -> Option<&str> {
        self.first.as_ref().filter(|first| first.node.is_some()).map(|first| first.answer.as_str())
    }
}

impl Pod {
    /// `None` unless it is the workload's, or its own controller's.
    fn of(object: &Slim<api::Pod>, kind: &str, name: &str) -> Option<Self> {
        let pod = convert::pod(object, now());
        let (workload, mut owners) = (pod.workload(), object.metadata.owner_references.iter().flatten());
        let is_its = (workload.kind == kind && workload.name == name)
            || owners.any(|it| it.kind == kind && it.name == name);
        is_its.then(|| Self {
            name: pod.key.name.into(),
            node: object.spec.as_ref().and_then(|spec| spec.node_name.clone()),
            phase: match object.metadata.deletion_timestamp {
                Some(_) => "Terminating".into(),
                None => object.status.as_ref().and_then(|status| status.phase.clone()).unwrap_or_default(),
            },
            created_at: Moment(
                object.metadata.creation_timestamp.as_ref().map(|at| at.0.into()).unwrap_or_default(),
            ),
        })
    }

    fn replaces(&self, moved: &Move) -> bool {
        moved.replacement.as_ref().is_some_and(|new| new.pod == self.name)
    }
}

/// Such as `8 pods on 3 nodes`.
fn placement(pods: &[Pod]) -> String {
    let nodes: BTreeSet<_> = pods.iter().filter_map(|pod| pod.node.as_ref()).collect();
    let all = count(pods.len() as u64, "pod");
    match Vec::from_iter(&nodes)[..] {
        [] => "no pod".into(),
        [only] => format!("{all} on {only}"),
        _ => format!("{all} on {} nodes", nodes.len()),
    }
}
