//! A task for each kind of object that scheduling reads. Each converts what it sees, and passes it on.

use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use futures::{Stream, StreamExt};
use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{
    self as api, Namespace, PersistentVolume, PersistentVolumeClaim, ReplicationController,
};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::{CSIDriver, CSINode, CSIStorageCapacity, StorageClass, VolumeAttachment};
use kube::{Api, Client, Resource, ResourceExt};
use plimsoll_engine::Update;
use plimsoll_engine::model::{DisruptionBudget, Key, Name, PodExtras};
use plimsoll_kube::{Convert, Slim, convert};
use plimsoll_load::Policy;
use plimsoll_load::annotations::Format;
use plimsoll_runtime::metrics::Counter;
use plimsoll_runtime::rights::Right;
use plimsoll_runtime::watch::{Event, Watch};
use plimsoll_runtime::{Check, Clock, Service, Status, Tasks};
use rustc_hash::FxHashSet;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, mpsc, watch};

use super::Input;
use super::version::{self, VERSION};
use crate::extenders::{WholeNode, WholeNodes};
use crate::settings::SchedulerNames;
use plimsoll_kube::config::Rules;

pub(crate) const PODS: &str = "pods";
const NODES: &str = "nodes";
/// A server that Plimsoll supports may lack this API.
const CAPACITIES: &str = "csistoragecapacities";
pub(super) const CLAIMS: &str = "resourceclaims";

/// kube-scheduler counts these, and its role may read them, only since Kubernetes 1.32.
pub(crate) const ATTACHMENTS: &str = "volumeattachments";

/// Each API group, with the resources in it that must be watched.
const WATCHED: [(&str, &[&str]); 4] = [
    (
        "",
        &[
            PODS,
            NODES,
            "namespaces",
            "services",
            "replicationcontrollers",
            "persistentvolumes",
            "persistentvolumeclaims",
        ],
    ),
    ("apps", &["replicasets", "statefulsets"]),
    ("policy", &["poddisruptionbudgets"]),
    ("storage.k8s.io", &["storageclasses", "csinodes", "csidrivers", CAPACITIES, ATTACHMENTS]),
];

pub(crate) fn rights() -> impl Iterator<Item = Right> {
    let watched =
        WATCHED.into_iter().flat_map(|(group, all)| all.iter().map(move |resource| (group, *resource)));
    watched.flat_map(|(group, resource)| ["list", "watch"].map(|verb| [verb, group, resource]))
}

pub(crate) struct Watches {
    client: Client,
    pub(crate) clock: Clock,
    pub(super) status: Status,
    tasks: Tasks,
    /// Whether the rights are those of kube-scheduler.
    stands_in: bool,
    pub(crate) inputs: mpsc::Sender<Input>,
    /// The name of each watch that decisions wait for.
    pub(crate) names: Vec<Name>,
    /// Makes the watch of pods list them again.
    pub(crate) relist_pods: Arc<Notify>,
    /// Likewise for ResourceClaims.
    pub(crate) relist_claims: Arc<Notify>,
    /// Likewise for Nodes.
    pub(crate) relist_nodes: Arc<Notify>,
}

/// What can be watched.
pub(super) trait Object: Resource<DynamicType = ()> + DeserializeOwned + Send + 'static {}
impl<K> Object for K where K: Resource<DynamicType = ()> + DeserializeOwned + Send + 'static {}

/// An object's new state.
pub(super) enum State<K> {
    Read(K),
    /// With its JSON.
    Unreadable(String),
    Gone,
}

impl<K> State<K> {
    /// A node, claim or volume that cannot be read counts as absent, so that no pod is placed by it.
    pub(super) fn read(self) -> Option<K> {
        if let Self::Read(object) = self { Some(object) } else { None }
    }
}

impl Watches {
    pub(crate) fn new(
        client: Client,
        clock: Clock,
        service: &Service,
        inputs: mpsc::Sender<Input>,
        stands_in: bool,
    ) -> Self {
        Self {
            client,
            clock,
            status: service.status.clone(),
            tasks: service.tasks.clone(),
            inputs,
            stands_in,
            names: Vec::new(),
            relist_pods: Arc::default(),
            relist_claims: Arc::default(),
            relist_nodes: Arc::default(),
        }
    }

    pub(crate) fn pods(&mut self, names: Option<SchedulerNames>, rules: Arc<Rules>) {
        let (clock, mut with_extras) = (self.clock.clone(), FxHashSet::default());
        self.spawn(move |key, state: State<Slim<api::Pod>>| {
            let (extras, input) = match state {
                State::Read(pod) => (
                    Some(rules.extras(&pod)).filter(|extras| *extras != PodExtras::default()),
                    Input::of_pod(&pod, names, clock.now()),
                ),
                State::Unreadable(json) => (None, Input::of_unreadable_pod(key.clone(), &json)),
                State::Gone => (None, Input::Update(Update::PodGone(key.clone()))),
            };
            // Few pods have any, and the others are spared a second input.
            let had_extras = with_extras.remove(&key);
            with_extras.extend(extras.is_some().then(|| key.clone()));
            let extras =
                (had_extras || extras.is_some()).then_some(Input::Update(Update::PodExtras(key, extras)));
            extras.into_iter().chain([input])
        });
    }

    pub(crate) fn nodes(
        &mut self,
        policy: watch::Receiver<Policy>,
        malformed: Counter,
        whole: Option<WholeNodes>,
    ) {
        let clock = self.clock.clone();
        let inputs = move |key: Key, node: Option<Slim<api::Node>>| {
            let name = key.name.clone();
            let load = node.as_ref().and_then(|node| {
                Format::new(&policy.borrow()).read(node.annotations(), clock.now(), |error| {
                    tracing::debug!(node = %name, %error, "an annotation was skipped");
                    malformed.inc();
                })
            });
            // Load goes first, so that a new node is never judged without it.
            [Update::AnnotatedLoad(name, load)].into_iter().chain(Slim::updates(key, node)).map(Input::Update)
        };
        match whole {
            None => self.spawn(move |key, state| inputs(key, state.read())),
            Some(whole) => self.spawn(move |key: Key, state: State<WholeNode>| {
                let node = state.read();
                whole.set(&key.name, node.as_ref());
                inputs(key, node.map(|node| node.slim))
            }),
        }
    }

    /// Starts every watch but those of pods, Nodes, devices and gangs.
    pub(crate) fn others(&mut self) {
        self.selectors();
        self.budgets();
        self.storage();
        self.version();
    }

    fn budgets(&mut self) {
        self.spawn(|key, state| {
            let updates = match state {
                // It may cover any pod of its namespace, and allow nothing.
                State::Unreadable(_) => vec![Update::Budget(key, Some(DisruptionBudget::default()))],
                state => PodDisruptionBudget::updates(key, state.read()),
            };
            updates.into_iter().map(Input::Update)
        });
    }

    fn selectors(&mut self) {
        self.each::<Namespace>();
        self.each::<api::Service>();
        self.each::<ReplicationController>();
        self.each::<Slim<ReplicaSet>>();
        self.each::<Slim<StatefulSet>>();
    }

    fn storage(&mut self) {
        self.each::<PersistentVolumeClaim>();
        self.each::<PersistentVolume>();
        self.each::<StorageClass>();
        self.each::<CSINode>();
        self.each::<Slim<CSIDriver>>();
        self.each::<CSIStorageCapacity>();
        self.each::<VolumeAttachment>();
    }

    fn version(&mut self) {
        self.names.push(VERSION.into());
        self.tasks.spawn(VERSION, version::follow(self.client.clone(), self.inputs.clone()));
    }

    fn each<K: Convert>(&mut self) {
        self.spawn(|key, state: State<K>| K::updates(key, state.read()).into_iter().map(Input::Update));
    }

    fn spawn<K: Object, I: IntoIterator<Item = Input>>(
        &mut self,
        convert: impl FnMut(Key, State<K>) -> I + Send + 'static,
    ) {
        let name = Name::from(K::plural(&()));
        let watch = self.watch::<K>(self.status.required(&name));
        let watch = match name.as_str() {
            PODS => watch
                .fields("status.phase!=Succeeded,status.phase!=Failed")
                .relist_on(self.relist_pods.clone()),
            NODES => watch.relist_on(self.relist_nodes.clone()),
            CAPACITIES => watch.optional(),
            ATTACHMENTS if self.stands_in => watch.if_permitted(),
            _ => watch,
        };
        let is_served = (name == CAPACITIES).then_some(Update::HasCapacityApi as fn(bool) -> Update);
        self.follow(name, Need::Current, watch.events(), move |has| is_served.map(|tell| tell(has)), convert);
    }

    pub(super) fn watch<K: Object>(&self, check: Check) -> Watch<K> {
        Watch::new(Api::all(self.client.clone()), check).exact()
    }

    /// Passes on a watch's events. `availability` is told whether its API can be read.
    pub(super) fn follow<K: Object, I: IntoIterator<Item = Input>>(
        &mut self,
        name: Name,
        need: Need,
        events: impl Stream<Item = Event<K>> + Send + 'static,
        availability: impl Fn(bool) -> Option<Update> + Send + Sync + 'static,
        mut convert: impl FnMut(Key, State<K>) -> I + Send + 'static,
    ) {
        let inputs = self.inputs.clone();
        self.names.extend((need != Need::None).then(|| name.clone()));
        self.tasks.spawn(&name.clone(), async move {
            let (mut events, mut converted, mut has_begun) = (pin!(events), Vec::new(), false);
            while let Some(event) = events.next().await {
                let key = |(namespace, name)| Key::new(namespace, name);
                let synced = |is_served, since| {
                    availability(is_served)
                        .map(Input::Update)
                        .into_iter()
                        .chain([Input::Synced(name.clone(), since)])
                };
                match event {
                    Event::Applied(object) => {
                        converted.extend(convert(convert::key(object.meta()), State::Read(object)))
                    }
                    Event::Unreadable(id, json) => {
                        converted.extend(convert(key(id), State::Unreadable(json)))
                    }
                    Event::Deleted(id) => converted.extend(convert(key(id), State::Gone)),
                    Event::Behind if need == Need::Current => converted.push(Input::Behind(name.clone())),
                    // Only the first comes before anything has failed.
                    Event::Behind if std::mem::replace(&mut has_begun, true) => {
                        converted.push(Input::Synced(name.clone(), Instant::now()))
                    }
                    Event::Listed(since) => converted.extend(synced(true, since)),
                    Event::Absent => converted.extend(synced(false, Instant::now())),
                    _ => {}
                }
                for input in converted.drain(..) {
                    if inputs.send(input).await.is_err() {
                        return;
                    }
                }
            }
        });
    }
}

/// What decisions need of a watch.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    /// They stop while it is behind.
    Current,
    /// They wait at the start until it has listed or failed. Only some pods depend on it, and those wait.
    Tried,
    None,
}
