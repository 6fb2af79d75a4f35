//! Reads a snapshot's objects.

use std::sync::Arc;

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1 as api;
use kube_core::{ResourceExt, TypeMeta};
use plimsoll_client::from_slice;
use plimsoll_engine::Update;
use plimsoll_engine::model::{CLASS_RESOURCE_PREFIX, Key, Name, Operator, OwnerKind, Pod, PodVolume};
use plimsoll_kube::sizing::{self, Fact, VerticalPodAutoscaler};
use plimsoll_kube::{Prospects, Slim, convert};
use plimsoll_load::estimate::Usage;
use plimsoll_load::sizing::Sizer;
use plimsoll_load::{Time, is_left_out};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::devices;
use super::host::{Host, Standing};
use super::tenant::{Gang, Origin, Role, Tenant, Tie};
use super::track::Track;
use crate::{Error, Question, Snapshot};

pub(super) struct Inventory<'a> {
    pub(super) question: &'a Question,
    taken_at: Time,
    pub(super) hosts: Vec<Host>,
    pub(super) indexes: FxHashMap<Name, usize>,
    pub(super) tenants: Vec<Tenant>,
    /// What the engine is told of every other kind.
    pub(super) updates: Vec<Update>,
    pub(super) sizer: Sizer,
    /// The claims that only one node can mount at a time.
    single_node_claims: FxHashSet<Key>,
    prospects: Prospects,
    /// The UIDs of the pods that claims are reserved for.
    consumers: FxHashSet<Name>,
    /// The extended resources that a DeviceClass serves.
    served: FxHashSet<Name>,
    /// The objects from which the API server takes the defaults of new ones.
    pub(super) defaults: Vec<Value>,
}

impl<'a> Inventory<'a> {
    pub(super) fn read(snapshot: &Snapshot, question: &'a Question) -> Result<Self, Error> {
        let version = snapshot.server_version.as_deref().and_then(convert::minor_version);
        let mut inventory = Self {
            question,
            taken_at: snapshot.taken_at.0.into(),
            hosts: Vec::new(),
            indexes: FxHashMap::default(),
            tenants: Vec::new(),
            updates: version.map(Update::MinorVersion).into_iter().collect(),
            sizer: Sizer::advising(),
            single_node_claims: FxHashSet::default(),
            prospects: Prospects::default(),
            consumers: FxHashSet::default(),
            served: FxHashSet::default(),
            defaults: Vec::new(),
        };
        let unreadable = |index| move |error| Error::Object(format!("the snapshot's items[{index}]"), error);
        let mut pods = Vec::new();
        for (index, json) in snapshot.items.iter().map(|item| item.get().as_bytes()).enumerate() {
            match serde_json::from_slice::<TypeMeta>(json).map_err(unreadable(index))?.kind.as_str() {
                "Pod" => pods.push((index, json)),
                kind => inventory.add(kind, json).map_err(unreadable(index))?,
            }
        }
        for (index, json) in pods {
            let tenant = inventory.tenant(json).map_err(unreadable(index))?;
            inventory.tenants.extend(tenant);
        }
        if inventory.hosts.is_empty() {
            return Err(Error::Empty("nodes"));
        }
        inventory.tie_sharers();
        Ok(inventory)
    }

    /// No scheduler keeps such pods together, but they run only if they are.
    fn tie_sharers(&mut self) {
        let mut users = FxHashMap::<_, FxHashSet<_>>::default();
        for (index, Tenant { pod, .. }) in
            self.tenants.iter().enumerate().filter(|(_, it)| it.origin == Origin::Running)
        {
            for volume in &pod.volumes {
                if let PodVolume::Claim(name) = volume {
                    users.entry(Key::new(pod.key.namespace.clone(), name.clone())).or_default().insert(index);
                }
            }
        }
        users.retain(|claim, users| users.len() > 1 && self.single_node_claims.contains(claim));
        for index in users.into_values().flatten() {
            if self.tenants[index].role == Role::Moves {
                self.tenants[index].role = Role::Stays(Tie::SharedVolume);
            }
        }
    }

    pub(super) fn add(&mut self, kind: &str, json: &[u8]) -> serde_json::Result<()> {
        let updates = plimsoll_kube::object_updates(json, self.taken_at)?;
        if matches!(kind, "PriorityClass" | "StorageClass" | "LimitRange") {
            self.defaults.push(serde_json::from_slice(json)?);
        }
        match kind {
            "Node" => return self.tell(json).map(|node: Slim<api::Node>| self.add_host(&node, updates)),
            "HorizontalPodAutoscaler" => drop(self.tell::<HorizontalPodAutoscaler>(json)?),
            "VerticalPodAutoscaler" => drop(self.tell::<VerticalPodAutoscaler>(json)?),
            "PersistentVolumeClaim" => {
                let claim: api::PersistentVolumeClaim = from_slice(json)?;
                if !claim
                    .spec
                    .iter()
                    .flat_map(|spec| spec.access_modes.iter().flatten())
                    .any(|mode| mode.ends_with("Many"))
                {
                    self.single_node_claims.insert(convert::key(&claim.metadata));
                }
            }
            "LimitRange" => drop(self.tell::<api::LimitRange>(json)?),
            "ResourceQuota" => drop(self.tell::<api::ResourceQuota>(json)?),
            "ResourceClaim" | "ResourceClaimTemplate" | "PodGroup" => self.prospects.add(json)?,
            _ => {}
        }
        for update in &updates {
            self.consumers.extend(
                devices::claim(update).iter().flat_map(|claim| &claim.reserved_for).map(|it| it.uid.clone()),
            );
            if let Update::DeviceClass(class, resource) = update {
                self.served.insert(format!("{CLASS_RESOURCE_PREFIX}{class}").into());
                self.served.extend(resource.clone());
            }
        }
        self.updates.extend(updates);
        Ok(())
    }

    fn tell<K: Fact>(&mut self, json: &[u8]) -> serde_json::Result<K> {
        let object: K = from_slice(json)?;
        K::tell(&mut self.sizer.cluster, &convert::key(object.meta()), Some(&object));
        Ok(object)
    }

    fn add_host(&mut self, object: &Slim<api::Node>, updates: Vec<Update>) {
        let says = |key| object.annotations().get(key).is_some_and(|value| value == "true");
        let standing = if is_left_out(|key| object.labels().get(key).map(String::as_str)) {
            Standing::Held(NOT_MEASURED)
        } else if ["control-plane", "master"]
            .iter()
            .any(|it| object.labels().contains_key(&format!("node-role.kubernetes.io/{it}")))
        {
            Standing::Held("it is of the control plane")
        } else if says("cluster-autoscaler.kubernetes.io/scale-down-disabled")
            || says("karpenter.sh/do-not-disrupt")
        {
            Standing::Held("it has asked not to be removed")
        } else {
            Standing::Free
        };
        let mut extras = None;
        for update in updates {
            match update {
                Update::NodeExtras(_, own) => extras = own,
                Update::Node(name, Some(node)) if !self.indexes.contains_key(&name) => {
                    self.indexes.insert(name, self.hosts.len());
                    let created_at =
                        object.creation_timestamp().map_or_else(Time::default, |time| time.0.into());
                    self.hosts.push(Host {
                        created_at,
                        ..Host::new(node, extras.take(), standing, &self.question.policy)
                    });
                }
                _ => {}
            }
        }
    }

    /// `None` for a pod that is on its way out, or is not yet for any scheduler to place.
    pub(super) fn tenant(&self, json: &[u8]) -> serde_json::Result<Option<Tenant>> {
        let (object, containers) = (from_slice::<Slim<api::Pod>>(json)?, sizing::pod(&from_slice(json)?));
        let mut pod = convert::pod(&object, self.taken_at);
        let is_gated =
            object.spec.iter().flat_map(|spec| spec.scheduling_gates.iter().flatten()).next().is_some();
        let owner = pod.owner.as_ref().map(|owner| owner.kind);
        let is_daemon = matches!(owner, Some(OwnerKind::DaemonSet | OwnerKind::Node));
        let node = containers.node.as_deref().or_else(|| named_node(&pod).filter(|_| is_daemon));
        let home = node.and_then(|node| self.indexes.get(node).copied());
        if is_gated || pod.life.ends_at.is_some() || (node.is_some() && home.is_none()) {
            return Ok(None);
        }
        if pod.uid.is_empty() {
            pod.uid = pod.key.to_string().into();
        }
        let (mut extras, origin) = (
            self.question.rules.extras(&object),
            if containers.node.is_some() { Origin::Running } else { Origin::Waiting },
        );
        self.prospects.imagine_claims(&pod, &mut extras);
        let gang = extras.gang.take().map(|it| Gang {
            group: self.prospects.group(&it.gang).cloned(),
            key: it.gang,
            role: it.role,
        });
        let needs_devices = pod.has_resource_claims
            || pod.requests.other.iter().any(|(resource, _)| self.served.contains(resource));
        let scheduler = object.spec.as_ref().and_then(|spec| spec.scheduler_name.as_deref());
        let is_ours = |name: &str| {
            ["default-scheduler", "plimsoll"].contains(&name)
                || self.question.rules.profiles().any(|it| it.name == name)
        };
        let ties = [
            (Tie::OtherScheduler, !scheduler.is_none_or(is_ours)),
            (Tie::Unsupported, convert::unsupported(&object).is_some()),
            (Tie::Extender, extras.extenders.are_consulted()),
            (Tie::NoController, owner.is_none() && home.is_some()),
            (Tie::Devices, home.is_some() && (pod.has_resource_claims || self.consumers.contains(&pod.uid))),
            (Tie::Gang, home.is_some() && gang.is_some()),
            (Tie::Asked, convert::asks_to_stay(&object) && home.is_some()),
            (
                Tie::NodeLeftOut,
                home.is_some_and(|home| self.hosts[home].standing == Standing::Held(NOT_MEASURED)),
            ),
        ];
        let tie = ties.into_iter().find_map(|(tie, holds)| holds.then_some(tie));
        let pod = Arc::new(pod);
        Ok(Some(Tenant {
            sized: pod.clone(),
            pod,
            extras,
            gang,
            needs_devices,
            containers,
            unsized_for: None,
            origin,
            role: if is_daemon { Role::Daemon } else { tie.map_or(Role::Moves, Role::Stays) },
            home,
            pool: None,
            choices: 0,
            track: Track::default(),
            mean: Usage::default(),
            is_measured: false,
        }))
    }
}

const NOT_MEASURED: &str = "Plimsoll does not measure its kind of node";

/// The node that a DaemonSet has made a pod for.
fn named_node(pod: &Pod) -> Option<&str> {
    match pod.node_affinity.as_ref()?.0.first()?.name.first()? {
        Operator::In(names) => names.first().map(Name::as_str),
        _ => None,
    }
}
