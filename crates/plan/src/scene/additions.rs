//! The workloads that a question adds, with the defaults that the API server would give them.

use std::sync::Arc;

use plimsoll_engine::model::{Key, NodeSelector, NodeSelectorTerm, Operator, Pod, Requests};
use plimsoll_engine::{StorageUpdate, Update};
use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use super::catalogue::Catalogue;
use super::inventory::Inventory;
use super::tenant::{Origin, Role, Tenant};
use crate::Error;

/// Every cluster has them, whether or not its snapshot could list them.
const SYSTEM_CLASSES: [(&str, i32); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

impl Inventory<'_> {
    /// A workload that exists already is replaced, as by `kubectl apply`.
    pub(super) fn make_additions(&mut self) -> Result<(), Error> {
        let (pods, others): (Vec<_>, Vec<_>) =
            self.question.additions.iter().partition(|object| object["kind"] == "Pod");
        let title = |object: &Value| {
            format!("the new {} {}", object["kind"].as_str().unwrap_or_default(), object["metadata"]["name"])
        };
        // A claim needs its class, wherever in the manifest that stands.
        let (claims, others): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|object| object["kind"] == "PersistentVolumeClaim");
        others.into_iter().try_for_each(|object| {
            self.add_object(object).map_err(|error| Error::Object(title(object), error))
        })?;
        for claim in claims {
            let objects = self.admit_claim(claim.clone());
            objects.iter().try_for_each(|object| {
                self.add_object(object).map_err(|error| Error::Object(title(claim), error))
            })?;
        }
        let (mut added, mut keys) = (Vec::new(), FxHashSet::default());
        for mut pod in pods.into_iter().cloned() {
            self.admit_pod(&mut pod)?;
            let tenant =
                self.tenant(pod.to_string().as_bytes()).map_err(|error| Error::Object(title(&pod), error))?;
            let refuse = |why| Error::Question(format!("{} {why}", title(&pod)));
            let tenant = tenant.filter(|it| it.origin == Origin::Waiting);
            let tenant = tenant.ok_or_else(|| {
                refuse("names a node or has a scheduling gate, so no scheduler would place it")
            })?;
            if !keys.insert(tenant.pod.key.clone()) {
                return Err(refuse("is given twice"));
            }
            added.push(tenant);
        }
        let replaced: FxHashSet<_> = added.iter().map(|tenant| tenant.workload().clone()).collect();
        self.tenants.retain(|tenant| !replaced.contains(tenant.workload()));
        for tenant in added.into_iter().map(|tenant| Tenant { origin: Origin::New, ..tenant }) {
            if tenant.role == Role::Daemon {
                self.add_daemons(&tenant);
            } else {
                self.tenants.push(tenant);
            }
        }
        Ok(())
    }

    fn add_object(&mut self, object: &Value) -> serde_json::Result<()> {
        self.add(object["kind"].as_str().unwrap_or_default(), object.to_string().as_bytes())
    }

    fn defaults(&self, kind: &'static str) -> impl Iterator<Item = &Value> {
        self.defaults.iter().filter(move |object| object["kind"] == kind)
    }

    fn admit_pod(&self, pod: &mut Value) -> Result<(), Error> {
        let (namespace, named) =
            (pod["metadata"]["namespace"].clone(), pod["spec"]["priorityClassName"].clone());
        let class = self.defaults("PriorityClass").find(|class| match named.as_str() {
            None | Some("") => class["globalDefault"] == true,
            Some(name) => class["metadata"]["name"] == name,
        });
        let built_in =
            || SYSTEM_CLASSES.iter().find(|(name, _)| named == *name).map(|(_, value)| json!(value));
        let priority = class.map(|class| class["value"].clone()).or_else(built_in);
        if let Some(name) = named.as_str().filter(|name| !name.is_empty() && priority.is_none()) {
            return Err(Error::Question(format!(
                "a new pod names the PriorityClass {name}, which the cluster does not have"
            )));
        }
        let Some(spec) = pod.get_mut("spec").and_then(Value::as_object_mut) else { return Ok(()) };
        spec.extend(priority.map(|priority| ("priority".into(), priority)));
        let ranges = self.defaults("LimitRange").filter(|range| range["metadata"]["namespace"] == namespace);
        let ranges = ranges.filter_map(|range| range["spec"]["limits"].as_array()).flatten();
        let defaults: Vec<_> =
            ranges.filter_map(|range| range["defaultRequest"].as_object()).flatten().collect();
        let containers = spec.get_mut("containers").and_then(Value::as_array_mut).into_iter().flatten();
        for container in containers
            .filter(|it| it.is_object() && (it["resources"].is_object() || it["resources"].is_null()))
        {
            let mut requests = container["resources"]["requests"].as_object().cloned().unwrap_or_default();
            for (resource, amount) in &defaults {
                requests.entry(*resource).or_insert_with(|| (*amount).clone());
            }
            container["resources"]["requests"] = requests.into();
        }
        Ok(())
    }

    /// The claim, and its volume if its class would make that at once. Nothing for one that exists, and keeps its volume.
    fn admit_claim(&self, mut claim: Value) -> Vec<Value> {
        let text = |field: &str| claim["metadata"][field].as_str().unwrap_or_default().to_owned();
        let key = Key::new(text("namespace"), text("name"));
        if self
            .updates
            .iter()
            .any(|it| matches!(it, Update::Storage(StorageUpdate::Claim(other, _)) if *other == key))
        {
            return Vec::new();
        }
        let class = self.defaults("StorageClass").find(|class| match &claim["spec"]["storageClassName"] {
            Value::Null => {
                class["metadata"]["annotations"]["storageclass.kubernetes.io/is-default-class"] == "true"
            }
            name => class["metadata"]["name"] == *name,
        });
        let (Some(class), Some(Value::Object(spec))) = (class, claim.get_mut("spec")) else {
            return vec![claim];
        };
        spec.insert("storageClassName".into(), class["metadata"]["name"].clone());
        if class["volumeBindingMode"] == "WaitForFirstConsumer" {
            return vec![claim];
        }
        spec.insert("volumeName".into(), key.to_string().into());
        if let Some(Value::Object(metadata)) = claim.get_mut("metadata") {
            metadata.insert("annotations".into(), json!({"pv.kubernetes.io/bind-completed": "yes"}));
        }
        vec![
            claim,
            json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": key.to_string()}}),
        ]
    }

    /// Adds a pod for each node that the DaemonSet selects and tolerates, whether or not that has room.
    fn add_daemons(&mut self, template: &Tenant) {
        let catalogue = Catalogue::new(&self.hosts, &self.updates, self.question);
        for home in catalogue.choices(&Pod { requests: Requests::default(), ..(*template.pod).clone() }) {
            let (mut pod, node) = ((*template.pod).clone(), &self.hosts[home].node.name);
            pod.key.name = format!("{}-{node}", template.workload().name).into();
            pod.uid = pod.key.to_string().into();
            let term = NodeSelectorTerm {
                name: vec![Operator::In(vec![node.clone()])],
                ..NodeSelectorTerm::default()
            };
            pod.node_affinity = Some(NodeSelector(vec![term]));
            let pod = Arc::new(pod);
            self.tenants.push(Tenant { sized: pod.clone(), pod, home: Some(home), ..template.clone() });
        }
    }
}
