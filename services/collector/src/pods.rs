//! Tells whose pod a reading is of, and sends it on to that workload's shard.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::core::PartialObjectMeta;
use kube::{Api, Client, ResourceExt};
use parking_lot::RwLock;
use plimsoll_load::profile::{Lineage, Reading, Workload};
use plimsoll_protos::{timestamp, v1};
use plimsoll_runtime::bus::{Letter, Outbox, Stream, USAGE};
use plimsoll_runtime::kubernetes::Key;
use plimsoll_runtime::metrics::{Counter, Labelled, Registry, register};
use plimsoll_runtime::watch::{Event, Watch};
use plimsoll_runtime::{Check, now};
use prost::Message;

use crate::usage::{PodCgroups, PodReading};

/// A message is sent once it has so many bytes, which bounds the buffer's memory.
const MESSAGE_BYTES: usize = 4 << 10;
/// A pod with more has only its sum sent, so that its message stays within what the stream accepts.
const MAX_CONTAINERS: usize = 32;
/// On a static pod's mirror, the UID by which the kubelet knows it.
const MIRROR: &str = "kubernetes.io/config.mirror";

/// Some of a workload's readings. Encoded messages merge when they are joined, so each is encoded as it comes.
pub(crate) struct Outgoing(Workload, Box<[u8]>);

impl Letter for Outgoing {
    const STREAM: Stream = USAGE;

    fn subject(&self) -> String {
        USAGE.sharded_subject(&self.0.to_string())
    }

    fn encode(&self) -> Vec<u8> {
        let head =
            v1::Usage { workload: Some((&self.0).into()), pods: Vec::new(), sent_at: Some(timestamp(now())) };
        [&head.encode_to_vec(), &self.1[..]].concat()
    }
}

struct Identity {
    uid: String,
    static_uid: Option<String>,
    revision: String,
    workload: Workload,
}

/// Why a pod's reading is not sent.
#[derive(Clone, Copy)]
pub(crate) enum Dropped {
    /// No such pod runs: it has ended, or is in another cluster.
    UnknownPod,
    Ambiguous,
    Doubtful,
    OutOfRange,
}

pub(crate) fn register_dropped(registry: &mut Registry) -> Labelled<Counter> {
    register(registry, "plimsoll_collector_pod_readings_dropped", "Readings of pods that were not sent")
}

/// The running pods, by their metadata alone.
pub(crate) struct Pods {
    known: RwLock<HashMap<Key, Identity>>,
    outbox: Arc<Outbox<Outgoing>>,
    dropped: Labelled<Counter>,
}

impl Pods {
    pub(crate) fn new(outbox: Arc<Outbox<Outgoing>>, dropped: Labelled<Counter>) -> Self {
        Self { known: RwLock::default(), outbox, dropped }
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
                let static_uid = pod.annotations().get(MIRROR).cloned();
                let pod = plimsoll_kube::convert::identity(&pod.metadata);
                let identity = Identity {
                    uid: pod.uid.to_string(),
                    static_uid,
                    revision: pod.revision().into(),
                    workload: pod.workload(),
                };
                self.known.write().insert((pod.key.namespace.into(), pod.key.name.into()), identity);
            }
            Event::Deleted(key) | Event::Unreadable(key, _) => drop(self.known.write().remove(&key)),
            _ => {}
        }
    }

    /// Whether a pod of this name runs, and has a UID that begins so. An earlier one of its name does not count.
    pub(crate) fn has(&self, key: &Key, uid: &str) -> bool {
        let known = self.known.read();
        known
            .get(key)
            .is_some_and(|pod| pod.static_uid.iter().chain([&pod.uid]).any(|own| own.starts_with(uid)))
    }

    /// Tells the workload of a pod that may have ended, from those that run now.
    pub(crate) fn lineage(&self) -> Lineage {
        Lineage::of(self.known.read().iter().map(|(key, pod)| (key, &pod.workload)))
    }

    /// Publishes the hours that a source has recorded of a workload.
    pub(crate) fn publish_past(&self, workload: Workload, hours: v1::Hours) {
        let mut past = v1::PastUsage::default();
        past.hours = Some(hours);
        self.outbox.push(Outgoing(workload, past.encode_to_vec().into()), None);
    }

    pub(crate) fn count(&self, reason: Dropped) {
        let reason = match reason {
            Dropped::UnknownPod => "unknown_pod",
            Dropped::Ambiguous => "ambiguous",
            Dropped::Doubtful => "doubtful",
            Dropped::OutOfRange => "out_of_range",
        };
        self.dropped.get_or_create(&[("reason", reason)]).inc();
    }

    /// Publishes what is new and sound.
    pub(crate) fn publish(&self, pods: impl IntoIterator<Item = (Key, PodCgroups)>) {
        let (known, mut messages) = (self.known.read(), BTreeMap::<_, Vec<u8>>::new());
        let send = |workload: &Workload, message: Vec<u8>| {
            self.outbox.push(Outgoing(workload.clone(), message.into()), None)
        };
        for (key, cgroups) in pods.into_iter().filter(|(_, cgroups)| cgroups.is_new()) {
            let encoded =
                known.get(&key).ok_or(Dropped::UnknownPod).and_then(|pod| Ok((pod, pod.encode(cgroups)?)));
            match encoded {
                Ok((Identity { workload, .. }, bytes)) => {
                    let message = messages.entry(workload).or_default();
                    if message.len() >= MESSAGE_BYTES {
                        send(workload, std::mem::take(message));
                    }
                    message.extend(bytes);
                }
                Err(reason) => self.count(reason),
            }
        }
        for (workload, message) in messages {
            send(workload, message);
        }
    }
}

impl Identity {
    fn encode(&self, cgroups: PodCgroups) -> Result<Vec<u8>, Dropped> {
        let PodReading { reading, containers } = cgroups.reading().ok_or(Dropped::Doubtful)?;
        let pod = v1::PodUsage::from(&Reading {
            uid: self.uid.clone(),
            revision: self.revision.clone(),
            ..reading
        });
        Reading::try_from(&pod).map_err(|_| Dropped::OutOfRange)?;
        let mut parts = v1::ContainerUsage::default();
        if (1..=MAX_CONTAINERS).contains(&containers.len())
            && containers.iter().all(|(name, _)| name.len() < 64)
        {
            parts.pods.push(v1::PodContainers::new(&self.uid, &containers));
        }
        let sum = v1::Usage { pods: vec![pod], ..v1::Usage::default() };
        Ok([sum.encode_to_vec(), parts.encode_to_vec()].concat())
    }
}
