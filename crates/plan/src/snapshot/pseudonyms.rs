//! Replaces the names in a snapshot.
//!
//! Names are tied to each other: a ReplicaSet's is its Deployment's and a hash, and a selector repeats a label. So each
//! word is replaced by the same other word wherever it stands, and the punctuation stays.

use rustc_hash::FxHashMap;
use serde_json::Value;
use serde_json::value::to_raw_value;

use super::Snapshot;
use crate::Error;
use crate::prices::INSTANCE_TYPES;

/// The words of the names that mean something to Kubernetes or to a plan.
const VOCABULARY: &str = "agentpool amazonaws amd arch autoscaler aws azure beta bind cinder class cloud cluster com \
    completed compute config control controller cpu csi default dev deviceclass disabled disk disrupted disruption disrupt do domain down \
    ebs eks ephemeral evict failure false fargate gang gce gke google gpu group hash hostname hugepages instance io is k8s \
    karpenter koordinator kubelet kubernetes limits linux master measure memory metadata mirror move name no node \
    nodegroup nodepool not nvidia openstack opt os out overloaded pd plane plimsoll pod pods portworx provisioner pv pxd ready \
    region requests resource revision role rollouts safe scale scheduler scheduling selected sh sigs size storage \
    spec storageclass system task template to topology true type unreachable unschedulable virtual vmware volcano volume vsphere \
    windows x zone \
    Container ContainerResource Deferred DiskPressure Evicted Infeasible MemoryPressure NetworkUnavailable OOMKilled \
    PIDPressure Pod PodResizeInProgress PodResizePending PodScheduled Ready Resource ToBeDeletedByClusterAutoscaler";

/// The fields whose values are Kubernetes' own words, times or amounts.
const PLAIN: &str = "accessModes action apiVersion averageValue bindMountOptions creationTimestamp declaredFeatures \
    deletionTimestamp divisor effect finishedAt kind lastTransitionTime maximumVolumeSize nodeAffinityPolicy \
    nodeTaintsPolicy operator phase preemptionPolicy protocol qosClass restartPolicy startTime startedAt status \
    updateMode volumeBindingMode volumeMode whenUnsatisfiable";

/// The fields that hold labels.
const LABELS: [&str; 5] = ["annotations", "labels", "matchLabels", "nodeSelector", "selector"];

/// The fields that hold an amount of each resource.
const AMOUNTS: &str = "allocatable allocatedResources capacity default defaultRequest hard limits max \
    maxLimitRequestRatio min overhead requests used";

const DEVICES: &str = "DeviceTaintRule ResourceClaim ResourceClaimTemplate ResourceSlice";

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

#[derive(Default)]
struct Pseudonyms(FxHashMap<String, String>);

impl Snapshot {
    /// Replaces every name, label and address. Instance types stay, for the sake of prices.
    pub fn replace_names(&mut self) -> Result<(), Error> {
        let (mut names, malformed) =
            (Pseudonyms::default(), |error: serde_json::Error| Error::Malformed(error.to_string()));
        names.spare(VOCABULARY);
        for item in self.items.iter().filter(|item| INSTANCE_TYPES.iter().any(|key| item.get().contains(key)))
        {
            let object: Value = serde_json::from_str(item.get()).map_err(malformed)?;
            let kinds = INSTANCE_TYPES.iter().filter_map(|key| object["metadata"]["labels"][key].as_str());
            kinds.for_each(|kind| names.spare(kind));
        }
        for item in std::mem::take(&mut self.items) {
            let mut object: Value = serde_json::from_str(item.get()).map_err(malformed)?;
            // Selectors are programs, whose words cannot be replaced. Devices say nothing without them.
            if object["kind"].as_str().is_some_and(|kind| is_in(DEVICES, kind)) {
                continue;
            }
            if let Some(Value::Object(spec)) = object.get_mut("spec") {
                spec.remove("selectors");
            }
            if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
                // It is JSON, with the names of containers inside.
                annotations.remove(plimsoll_load::sizing::Record::KEY);
            }
            names.walk("", &mut object);
            self.items.push(to_raw_value(&object).map_err(malformed)?);
        }
        self.history.nodes.iter_mut().for_each(|node| names.replace(&mut node.name));
        for pod in &mut self.history.pods {
            let own = [&mut pod.namespace, &mut pod.name].into_iter();
            let own = own.chain(pod.workload.iter_mut().map(|workload| &mut workload.name));
            let own = own.chain(pod.stays.iter_mut().map(|stay| &mut stay.node));
            own.chain(pod.containers.iter_mut().map(|it| &mut it.name)).for_each(|name| names.replace(name));
        }
        Ok(())
    }
}

impl Pseudonyms {
    fn spare(&mut self, text: &str) {
        self.0.extend(text.split(|it: char| !it.is_alphanumeric()).map(|word| (word.into(), word.into())));
    }

    fn replace(&mut self, text: &mut String) {
        // A small number may be compared with another, and names nothing.
        if text.len() <= 6 && text.parse::<i32>().is_ok() {
            return;
        }
        let mut replaced = String::new();
        for piece in text.split_inclusive(|it: char| !it.is_alphanumeric()) {
            let word = piece.trim_end_matches(|it: char| !it.is_alphanumeric());
            let next = self.0.len();
            replaced.push_str(self.0.entry(word.into()).or_insert_with(|| match word.len() {
                0 => String::new(),
                // The minute in a Job's name tells that it is a CronJob's.
                8.. if word.bytes().all(|byte| byte.is_ascii_digit()) => format!("{next:08}"),
                _ => format!("w{next:05}"),
            }));
            replaced.push_str(&piece[word.len()..]);
        }
        *text = replaced;
    }

    fn walk(&mut self, field: &str, value: &mut Value) {
        match value {
            Value::String(_) if is_in(PLAIN, field) || is_in(AMOUNTS, field) => {}
            Value::String(text) if field == "hostIP" => *text = self.address(text),
            Value::String(text) => self.replace(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.walk(field, item)),
            Value::Object(fields) => {
                let version = fields.get("apiVersion").and_then(Value::as_str).unwrap_or_default();
                let is_custom = !field.is_empty() && version.contains('.') && !version.contains(".k8s.io/");
                let is_map = fields.values().all(Value::is_string);
                let (has_labels, has_amounts) =
                    (is_map && LABELS.contains(&field), is_map && is_in(AMOUNTS, field));
                for (mut key, mut value) in std::mem::take(fields) {
                    if has_labels || has_amounts {
                        self.replace(&mut key);
                    }
                    // A metric's target is an amount too.
                    if !has_amounts && field != "target" {
                        self.walk(if has_labels || is_custom { "" } else { &key }, &mut value);
                    }
                    fields.insert(key, value);
                }
            }
            _ => {}
        }
    }

    /// Ports on two addresses do not clash, so each address gets another of its own.
    fn address(&mut self, address: &str) -> String {
        let next = std::net::Ipv4Addr::from_bits((10 << 24) + self.0.len() as u32);
        if address == "0.0.0.0" {
            address.into()
        } else {
            self.0.entry(address.into()).or_insert_with(|| next.to_string()).clone()
        }
    }
}
