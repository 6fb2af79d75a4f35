//! Tells whose pod a reading is of, and sends it on to that workload's shard.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::core::PartialObjectMeta;
use kube::{Api, Client};
use parking_lot::RwLock;
use plimsoll_load::profile::{Reading, Workload};
use plimsoll_protos::{timestamp, v1};
use plimsoll_runtime::bus::{Letter, Outbox, Stream, USAGE};
use plimsoll_runtime::kubernetes::Key;
use plimsoll_runtime::watch::{Event, Watch};
use plimsoll_runtime::{Check, now};
use prost::Message;

/// Keeps a message within the size that its stream accepts.
const PODS_PER_MESSAGE: usize = 100;

pub(crate) struct Outgoing(Workload, Vec<Reading>);

impl Letter for Outgoing {
    const STREAM: Stream = USAGE;

    fn subject(&self) -> String {
        USAGE.sharded_subject(&self.0.to_string())
    }

    fn encode(&self) -> Vec<u8> {
        let pods = self.1.iter().map(Into::into).collect();
        v1::Usage { workload: Some((&self.0).into()), pods, sent_at: Some(timestamp(now())) }.encode_to_vec()
    }
}

struct Identity {
    uid: String,
    revision: String,
    workload: Workload,
}

/// The running pods, by their metadata alone.
pub(crate) struct Pods {
    known: RwLock<HashMap<Key, Identity>>,
    outbox: Arc<Outbox<Outgoing>>,
}

impl Pods {
    pub(crate) fn new(outbox: Arc<Outbox<Outgoing>>) -> Self {
        Self { known: RwLock::default(), outbox }
    }

    /// Keeps up with the pods of one node, or of all, for ever.
    pub(crate) async fn follow(&self, client: Client, node: Option<&str>, check: Check) {
        let on_node = node.map(|node| format!(",spec.nodeName={node}")).unwrap_or_default();
        let events =
            Watch::new(Api::all(client), check).fields(&format!("status.phase=Running{on_node}")).events();
        events.for_each(async |event| self.observe(event)).await;
    }

    fn observe(&self, event: Event<PartialObjectMeta<Pod>>) {
        match event {
            Event::Applied(pod) => {
                let pod = plimsoll_kube::convert::identity(&pod.metadata);
                let identity = Identity {
                    uid: pod.uid.to_string(),
                    revision: pod.revision().into(),
                    workload: pod.workload(),
                };
                self.known.write().insert((pod.key.namespace.into(), pod.key.name.into()), identity);
            }
            Event::Deleted(key) | Event::Unreadable(key, _) => drop(self.known.write().remove(&key)),
            _ => {}
        }
    }

    /// Publishes the sound readings of pods that are running. A reading that
    /// has a UID must have the pod's, and not that of an earlier one of its name.
    pub(crate) fn publish(&self, readings: impl IntoIterator<Item = (Key, Reading)>) {
        let (known, mut by_workload) = (self.known.read(), BTreeMap::<_, Vec<_>>::new());
        for (key, reading) in readings {
            let Some(pod) = known.get(&key).filter(|pod| reading.uid.is_empty() || reading.uid == pod.uid)
            else {
                continue;
            };
            let reading = Reading { uid: pod.uid.clone(), revision: pod.revision.clone(), ..reading };
            // One reading that the aggregator refuses would cost the whole message.
            match Reading::try_from(&v1::PodUsage::from(&reading)) {
                Ok(_) => by_workload.entry(&pod.workload).or_default().push(reading),
                Err(error) => {
                    tracing::debug!(namespace = key.0, pod = key.1, %error, "a reading was dropped")
                }
            }
        }
        for (workload, readings) in &by_workload {
            for some in readings.chunks(PODS_PER_MESSAGE) {
                self.outbox.push(Outgoing((*workload).clone(), some.to_vec()), None);
            }
        }
    }
}
