//! The verbs `filter` and `prioritize`.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use futures::future::join_all;
use kube::api::ListMeta;
use plimsoll_engine::NodeAdvice;
use plimsoll_engine::model::Name;
use rustc_hash::FxHashSet;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::connection::Connection;
use super::fields::Fields;
use super::objects::WholeNodes;

/// An extender scores up to 10, and a plugin up to 100.
const SCALE: i64 = 10;
/// A reason stands in a pod's message, with those of all other nodes.
const MAX_REASON_CHARS: usize = 256;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Question<'a> {
    pod: &'a Value,
    nodes: Option<NodeList<'a>>,
    node_names: Option<Vec<&'a str>>,
}

#[derive(Serialize)]
struct NodeList<'a> {
    metadata: ListMeta,
    items: Vec<&'a RawValue>,
}

/// Asks about nodes for one pod.
pub(super) struct NodeInquiry<'a> {
    pub(super) pod: &'a Value,
    pub(super) whole_nodes: &'a WholeNodes,
}

impl NodeInquiry<'_> {
    /// Each extender filters what the one before has left. Then all of them score the rest.
    pub(super) async fn put_to(
        &self,
        extenders: &[&Connection],
        nodes: Vec<Name>,
    ) -> Result<NodeAdvice, String> {
        let mut advice = NodeAdvice::default();
        advice.passed = nodes;
        for extender in extenders.iter().filter(|extender| !extender.config.filter_verb.is_empty()) {
            if advice.passed.is_empty() {
                break;
            }
            match self
                .filter(extender, &mut advice)
                .await
                .map_err(|it| extender.blame(&extender.config.filter_verb, &it))
            {
                Err(error) if extender.config.ignorable => tracing::warn!("{error}; it is ignorable"),
                result => result?,
            }
        }
        let scoring =
            extenders.iter().filter(|it| !it.config.prioritize_verb.is_empty() && advice.passed.len() > 1);
        let scores = scoring.map(async |extender| {
            self.prioritize(extender, &advice.passed).await.unwrap_or_else(|error| {
                tracing::warn!(
                    "{}; its scores are left out",
                    extender.blame(&extender.config.prioritize_verb, &error)
                );
                Vec::new()
            })
        });
        advice.scores = join_all(scores).await.concat();
        Ok(advice)
    }

    /// Leaves `advice` as it was if it fails.
    async fn filter(&self, extender: &Connection, advice: &mut NodeAdvice) -> Result<()> {
        let answer =
            self.ask::<Fields>(extender, &extender.config.filter_verb, &advice.passed).await?.succeeded()?;
        let survivors = match answer.get::<Option<Vec<String>>>("NodeNames")? {
            Some(names) if extender.config.node_cache_capable => names,
            _ => {
                let nodes: Vec<Fields> = answer.get::<Fields>("Nodes")?.get("items")?;
                nodes.iter().map(|node| node.get::<Fields>("metadata")?.get("name")).collect::<Result<_>>()?
            }
        };
        let asked: FxHashSet<_> = advice.passed.iter().collect();
        let known = |name: &String| {
            let known = asked.get(&Name::from(name)).map(|name| (*name).clone());
            known.with_context(|| format!("it has passed the node {name:.253}, which it was not asked about"))
        };
        let passed = survivors.iter().map(known).collect::<Result<FxHashSet<_>>>()?;
        let mut reasons: BTreeMap<String, String> = answer.get("FailedNodes")?;
        reasons.extend(answer.get::<BTreeMap<_, _>>("FailedAndUnresolvableNodes")?);
        let short = |(node, reason): (String, String)| (node.into(), format!("{reason:.MAX_REASON_CHARS$}"));
        advice.reasons.extend(reasons.into_iter().filter(|(_, reason)| !reason.is_empty()).map(short));
        advice.passed.retain(|node| passed.contains(node));
        Ok(())
    }

    async fn prioritize(&self, extender: &Connection, nodes: &[Name]) -> Result<Vec<(Name, i64)>> {
        let hosts: Vec<Fields> = self.ask(extender, &extender.config.prioritize_verb, nodes).await?;
        let factor = extender.config.weight.saturating_mul(SCALE);
        let score = |host: &Fields| {
            Ok((host.get::<String>("Host")?.into(), host.get::<i64>("Score")?.saturating_mul(factor)))
        };
        hosts.iter().map(score).collect()
    }

    async fn ask<T: DeserializeOwned + Default>(
        &self,
        extender: &Connection,
        verb: &str,
        nodes: &[Name],
    ) -> Result<T> {
        let by_name = extender.config.node_cache_capable;
        let whole = (!by_name).then(|| self.whole_nodes.get(nodes));
        let question = Question {
            pod: self.pod,
            nodes: whole.as_ref().map(|nodes| NodeList {
                metadata: ListMeta::default(),
                items: nodes.iter().map(AsRef::as_ref).collect(),
            }),
            node_names: by_name.then(|| nodes.iter().map(Name::as_str).collect()),
        };
        extender.call(verb, &question).await
    }
}
