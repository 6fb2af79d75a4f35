//! All of a configuration's extenders.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1 as api;
use kube::Client;
use plimsoll_engine::model::Pod;
use plimsoll_engine::{Answer, Inquiry};
use plimsoll_kube::Slim;
use plimsoll_kube::config::Extender;
use serde_json::{Value, json};

use super::connection::Connection;
use super::fields::Fields;
use super::nodes::NodeInquiry;
use super::objects::{WholeNodes, whole_pod};
use super::plans::PlanInquiry;
use crate::binding::WriteError;

#[derive(Default)]
pub(crate) struct Extenders {
    /// In the file's order, but with those that are ignorable last.
    connections: Vec<Connection>,
    whole_nodes: WholeNodes,
}

impl Extenders {
    pub(crate) async fn new(configured: &[Extender]) -> Result<Self> {
        let mut connections = Vec::new();
        for (index, extender) in configured.iter().enumerate() {
            connections.push(Connection::new(extender).await.with_context(|| format!("extenders[{index}]"))?);
        }
        connections.sort_by_key(|connection| connection.config.ignorable);
        Ok(Self { connections, whole_nodes: WholeNodes::default() })
    }

    /// Where to keep whole Nodes, if any extender is sent them.
    pub(crate) fn whole_nodes(&self) -> Option<WholeNodes> {
        let is_sent_nodes =
            |Connection { config, .. }: &Connection| !config.node_cache_capable && config.judges_nodes();
        self.connections.iter().any(is_sent_nodes).then(|| self.whole_nodes.clone())
    }

    pub(crate) async fn answer(&self, client: &Client, pod: &Pod, inquiry: Inquiry) -> Answer {
        let prepared = self.prepare(client, pod).await.map_err(|error| format!("{error:#}"));
        match inquiry {
            Inquiry::Nodes(nodes) => Answer::Nodes(match prepared {
                Ok((pod, asked)) => {
                    NodeInquiry { pod: &pod, whole_nodes: &self.whole_nodes }.put_to(&asked, nodes).await
                }
                Err(error) => Err(error),
            }),
            Inquiry::Plans(plans) => Answer::Plans(match prepared {
                Ok((pod, asked)) => PlanInquiry { pod: &pod, client }.put_to(&asked, plans).await,
                Err(error) => Err(error),
            }),
            _ => Answer::Nodes(Err("no extender has a verb for this question".into())),
        }
    }

    /// The whole pod, and the extenders that manage it.
    async fn prepare(&self, client: &Client, pod: &Pod) -> Result<(Value, Vec<&Connection>)> {
        let whole = whole_pod(client, pod).await?;
        let slim: Slim<api::Pod> = plimsoll_client::from_slice(whole.to_string().as_bytes())?;
        Ok((whole, self.connections.iter().filter(|extender| extender.config.manages(&slim)).collect()))
    }

    /// Has the extender that binds do so. `None` leaves that to the scheduler.
    pub(crate) async fn bind(&self, pod: &Pod, node: &str) -> Option<Result<(), WriteError>> {
        let binder = self.connections.iter().find(|extender| !extender.config.bind_verb.is_empty())?;
        let verb = &binder.config.bind_verb;
        let question = json!({"PodName": *pod.key.name, "PodNamespace": *pod.key.namespace, "PodUID": *pod.uid, "Node": node});
        let answer = binder.call::<Fields>(verb, &question).await;
        let is_definite = answer.is_ok();
        match answer.and_then(Fields::succeeded).map(drop).map_err(|error| binder.blame(verb, &error)) {
            Err(error) if binder.config.ignorable => {
                tracing::warn!("{error}; it is ignorable");
                None
            }
            result => Some(result.map_err(|message| WriteError::Extender { message, is_definite })),
        }
    }
}
