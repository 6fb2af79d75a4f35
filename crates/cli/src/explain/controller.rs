//! Why a workload lacks pods that no scheduler has seen.

use anyhow::Result;
use k8s_openapi::api::core::v1::Event;
use kube::api::{GetParams, ListParams};
use kube::core::Request;
use serde_json::Value;

use super::target::KINDS;
use crate::cluster::{Cluster, found};

pub(super) struct Controller(Value);

impl Controller {
    /// `None` if it does not exist, or is of a kind that is not built in.
    pub(super) async fn get(
        cluster: &Cluster,
        namespace: &str,
        kind: &str,
        name: &str,
    ) -> Result<Option<Self>> {
        let Some(kind) = KINDS.iter().find(|it| it.name == kind && plimsoll_load::is_node_name(name)) else {
            return Ok(None);
        };
        let request = Request::new(kind.path(namespace)).get(name, &GetParams::default())?;
        Ok(found(cluster.call(cluster.client.request(request)).await)?.map(Self))
    }

    /// A clause, if it has fewer pods than one would expect and the cause is known.
    pub(super) async fn shortfall(&self, cluster: &Cluster, pods: usize) -> Option<String> {
        let (spec, status) = (&self.0["spec"], &self.0["status"]);
        let wanted = [&spec["replicas"], &spec["parallelism"], &status["desiredNumberScheduled"]];
        let wanted = wanted.into_iter().find_map(Value::as_u64)?;
        let cause = match self.0["kind"].as_str() {
            _ if self.condition("Complete").or(self.condition("Failed")).is_some() => "it has ended",
            _ if spec["suspend"] == true => "it is suspended",
            Some("DaemonSet") if wanted == 0 => "no node matches its selector and its tolerations",
            _ if wanted == 0 => "it is scaled to zero",
            _ if pods as u64 >= wanted => return None,
            _ => {
                let message = match self.condition("ReplicaFailure") {
                    Some(failure) => failure["message"].as_str()?.into(),
                    None => self.last_failure(cluster).await?,
                };
                return Some(format!("its controller cannot make more: {message}"));
            }
        };
        (pods == 0).then(|| cause.into())
    }

    fn condition(&self, kind: &str) -> Option<&Value> {
        self.0["status"]["conditions"]
            .as_array()?
            .iter()
            .find(|it| it["type"] == kind && it["status"] == "True")
    }

    /// Most controllers tell of a pod that was refused only in an Event.
    async fn last_failure(&self, cluster: &Cluster) -> Option<String> {
        let metadata = &self.0["metadata"];
        let own = ListParams::default().fields(&format!("involvedObject.uid={}", metadata["uid"].as_str()?));
        let is_of_creating =
            |event: &Event| event.reason.as_ref().is_some_and(|reason| reason.ends_with("Create"));
        let keep = |event: Event| Some(event).filter(is_of_creating);
        let events = cluster.list(&cluster.api(metadata["namespace"].as_str()), own, keep).await.ok()?;
        let has_failed = |event: &Event| event.reason.as_deref() == Some("FailedCreate");
        let last = events.into_iter().max_by_key(|event| (event.last_timestamp.clone(), has_failed(event)));
        last.filter(has_failed)?.message
    }
}
