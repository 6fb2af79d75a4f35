//! Admits Volcano's PodGroups in its scheduler's place. Job operators make no pods for a group until that is done.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use plimsoll_engine::model::Key;
use plimsoll_kube::VolcanoPodGroup;
use plimsoll_load::Policy;
use plimsoll_runtime::kubernetes::CallError;
use plimsoll_runtime::lease::LeaderGuard;
use plimsoll_runtime::{Check, ticker};
use serde_json::json;
use tokio::sync::watch;

const AT_ONCE: usize = 8;

/// The groups that wait to be admitted, each with its resourceVersion.
#[derive(Clone, Default)]
pub(crate) struct Unadmitted(Arc<Mutex<BTreeMap<Key, String>>>);

impl Unadmitted {
    pub(crate) fn note(&self, key: &Key, group: Option<&VolcanoPodGroup>) {
        match group.filter(|group| group.awaits_admission()).and_then(ResourceExt::resource_version) {
            Some(version) => self.0.lock().insert(key.clone(), version),
            None => self.0.lock().remove(key),
        };
    }
}

pub(crate) struct Admitter {
    pub(crate) client: Client,
    pub(crate) unadmitted: Unadmitted,
    pub(crate) policy: watch::Receiver<Policy>,
    pub(crate) leader: LeaderGuard,
    pub(crate) check: Check,
}

impl Admitter {
    /// Every group is admitted at once, so that autoscalers get pods to see. Quotas are no scheduler's work.
    pub(crate) async fn run(self) {
        let mut ticker = ticker(Duration::from_secs(1));
        loop {
            ticker.tick().await;
            if !self.policy.borrow().gangs.replace_volcano {
                self.check.pass("off");
                continue;
            }
            let groups = self.unadmitted.0.lock().clone();
            let answers = futures::stream::iter(groups).map(|(key, version)| self.admit(key, version));
            let failures: Vec<_> =
                answers.buffer_unordered(AT_ONCE).filter_map(std::future::ready).collect().await;
            self.check.list("cannot admit", failures, "the leader admits every PodGroup of Volcano's");
        }
    }

    /// Returns what has failed, if anything has.
    async fn admit(&self, key: Key, version: String) -> Option<String> {
        let groups = Api::<VolcanoPodGroup>::namespaced(self.client.clone(), &key.namespace);
        let patch =
            Patch::Merge(json!({"metadata": {"resourceVersion": version}, "status": {"phase": "Inqueue"}}));
        let params = PatchParams::default();
        let mut result = self.leader.call_if_leading(groups.patch_status(&key.name, &params, &patch)).await?;
        // The CRD of older releases has no subresource for the status.
        if matches!(result, Err(CallError::Refused { code: 404, .. })) {
            result = self.leader.call_if_leading(groups.patch(&key.name, &params, &patch)).await?;
        }
        result
            .err()
            .filter(|error| !matches!(error.code(), Some(404 | 409)))
            .map(|error| format!("{key} ({error})"))
    }
}
