//! The selectors of Services and controllers, which say whom a pod is spread from by default.

use rustc_hash::FxHashMap;

use super::replace;
use crate::model::{Key, Name, OwnerKind, Pod, Selector};

/// The labels in which a StatefulSet's pods differ.
const INDIVIDUAL: [&str; 3] =
    ["statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "controller-revision-hash"];

#[derive(Debug, Default)]
pub(crate) struct Owners {
    /// By namespace, then by name.
    services: FxHashMap<Name, FxHashMap<Name, Selector>>,
    controllers: FxHashMap<(OwnerKind, Key), Selector>,
}

impl Owners {
    pub(crate) fn set_service(&mut self, key: Key, selector: Option<Selector>) {
        let services = self.services.entry(key.namespace.clone()).or_default();
        replace(services, key.name, selector);
        if services.is_empty() {
            self.services.remove(&key.namespace);
        }
    }

    pub(crate) fn set_controller(&mut self, kind: OwnerKind, key: Key, selector: Option<Selector>) {
        replace(&mut self.controllers, (kind, key), selector);
    }

    /// Selects the pods that share all of the pod's Services, and its controller.
    pub(crate) fn siblings(&self, pod: &Pod) -> Selector {
        let services = self.services.get(&pod.key.namespace).into_iter().flat_map(FxHashMap::values);
        let controller =
            pod.owner.as_ref().and_then(|it| self.controllers.get(&(it.kind, pod.key.sibling(&it.name))));
        let selectors = services.filter(|selector| selector.matches(&pod.labels)).chain(controller);
        Selector(selectors.flat_map(|selector| selector.0.iter().cloned()).collect())
    }

    /// The same, even while the pod's controller has yet to come through its own watch.
    pub(crate) fn replicas(&self, pod: &Pod) -> Selector {
        let siblings = self.siblings(pod);
        if !siblings.is_empty() || !pod.is_replica() {
            return siblings;
        }
        pod.labels.iter().filter(|(key, _)| !INDIVIDUAL.contains(&key.as_str())).cloned().collect()
    }
}
