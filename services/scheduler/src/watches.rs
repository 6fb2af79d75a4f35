//! A task for each kind of object that scheduling reads. Each converts what it sees, and passes it on.

use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{self as api, Namespace, ReplicationController};
use k8s_openapi::api::storage::v1::CSIDriver;
use kube::{Api, Client, Resource, ResourceExt};
use plimsoll_engine::model::{Key, Name, OwnerKind};
use plimsoll_engine::{StorageUpdate, Update};
use plimsoll_load::Policy;
use plimsoll_load::annotations::Format;
use plimsoll_runtime::kubernetes::{Watched, watch_and_relist};
use plimsoll_runtime::metrics::Counter;
use plimsoll_runtime::{Status, now};
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, mpsc, watch};

use crate::convert::{self, storage};
use crate::input::Input;
use crate::slim::Slim;

pub(crate) const PODS: &str = "pods";
const CAPACITIES: &str = "csistoragecapacities";

pub(crate) struct Watches {
    client: Client,
    status: Status,
    inputs: mpsc::Sender<Input>,
    /// The name of each watch that has been started.
    pub(crate) names: Vec<Name>,
    /// Makes the watch of pods list them again.
    pub(crate) relist_pods: Arc<Notify>,
    /// Likewise for Nodes.
    pub(crate) relist_nodes: Arc<Notify>,
}

/// What can be watched.
trait Object: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static {}
impl<K> Object for K where K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static {}

impl Watches {
    pub(crate) fn new(client: Client, status: Status, inputs: mpsc::Sender<Input>) -> Self {
        Self {
            client,
            status,
            inputs,
            names: Vec::new(),
            relist_pods: Arc::default(),
            relist_nodes: Arc::default(),
        }
    }

    pub(crate) fn pods(&mut self, scheduler: Option<String>) {
        self.spawn(
            "status.phase!=Succeeded,status.phase!=Failed",
            self.relist_pods.clone(),
            move |key, pod| {
                [pod.map_or_else(
                    || Input::Update(Update::PodGone(key)),
                    |Slim(pod)| Input::of_pod(*pod, scheduler.as_deref()),
                )]
            },
        );
    }

    pub(crate) fn nodes(&mut self, policy: watch::Receiver<Policy>, malformed: Counter) {
        self.spawn("", self.relist_nodes.clone(), move |Key { name, .. }, node: Option<Slim<api::Node>>| {
            let node = node.map(|Slim(node)| *node);
            let load = node.as_ref().and_then(|node| {
                Format::new(&policy.borrow()).read(node.annotations(), now(), |error| {
                    tracing::debug!(node = %name, %error, "an annotation was skipped");
                    malformed.inc();
                })
            });
            // Load goes first, so that a new node is never judged without it.
            [Update::AnnotatedLoad(name.clone(), load), Update::Node(name, node.as_ref().map(convert::node))]
                .map(Input::Update)
        });
    }

    pub(crate) fn selectors(&mut self) {
        self.each(|key, it: Option<Namespace>| {
            Update::Namespace(key.name, it.map(|it| convert::labels(&it.metadata)))
        });
        self.each(|key, it: Option<api::Service>| {
            Update::Service(key, it.and_then(|it| Some(it.spec?.selector?.into_iter().collect())))
        });
        self.each(|key, it: Option<ReplicationController>| {
            Update::Controller(
                OwnerKind::ReplicationController,
                key,
                it.and_then(|it| Some(it.spec?.selector?.into_iter().collect())),
            )
        });
        self.each(|key, it: Option<Slim<ReplicaSet>>| {
            Update::Controller(
                OwnerKind::ReplicaSet,
                key,
                it.and_then(|Slim(it)| Some(convert::selector(Some(&it.spec?.selector)))),
            )
        });
        self.each(|key, it: Option<StatefulSet>| {
            Update::Controller(
                OwnerKind::StatefulSet,
                key,
                it.and_then(|it| Some(convert::selector(Some(&it.spec?.selector)))),
            )
        });
    }

    pub(crate) fn budgets(&mut self) {
        self.each(|key, it| Update::Budget(key, it.map(convert::budget)));
    }

    pub(crate) fn storage(&mut self) {
        let reports_capacity = |driver: CSIDriver| driver.spec.storage_capacity == Some(true);
        self.each(|key, it| Update::Storage(StorageUpdate::Claim(key, it.map(storage::claim))));
        self.each(|key, it| Update::Storage(StorageUpdate::Volume(key.name, it.map(storage::volume))));
        self.each(|key, it| Update::Storage(StorageUpdate::Class(key.name, it.map(storage::class))));
        self.each(|key, it| {
            Update::Storage(StorageUpdate::AttachLimits(key.name, it.map(storage::attach_limits)))
        });
        self.each(move |key, it| {
            Update::Storage(StorageUpdate::ReportsCapacity(key.name, it.map(reports_capacity)))
        });
        self.each(|key, it| Update::Storage(StorageUpdate::Capacity(key, it.and_then(storage::capacity))));
        self.each(|key, it| {
            Update::Storage(StorageUpdate::Attachment(key.name, it.and_then(storage::attachment)))
        });
    }

    fn each<K: Object>(&mut self, convert: impl Fn(Key, Option<K>) -> Update + Send + 'static) {
        self.spawn("", Arc::default(), move |key, object| [Input::Update(convert(key, object))]);
    }

    fn spawn<K: Object, const N: usize>(
        &mut self,
        fields: &str,
        relist: Arc<Notify>,
        convert: impl Fn(Key, Option<K>) -> [Input; N] + Send + 'static,
    ) {
        let (name, inputs) = (Name::from(K::plural(&())), self.inputs.clone());
        self.names.push(name.clone());
        let events =
            watch_and_relist(Api::<K>::all(self.client.clone()), fields, self.status.required(&name), relist);
        tokio::spawn(async move {
            let mut events = pin!(events);
            while let Some(event) = events.next().await {
                let converted = match event {
                    Watched::Applied(object) => convert(convert::key(object.meta()), Some(object)).into(),
                    Watched::Deleted((namespace, name)) => convert(Key::new(namespace, name), None).into(),
                    Watched::Listed | Watched::Absent if name == CAPACITIES => {
                        vec![
                            Input::Update(Update::HasCapacityApi(matches!(event, Watched::Listed))),
                            Input::Synced(name.clone()),
                        ]
                    }
                    Watched::Listed | Watched::Absent => vec![Input::Synced(name.clone())],
                };
                for input in converted {
                    if inputs.send(input).await.is_err() {
                        return;
                    }
                }
            }
        });
    }
}
