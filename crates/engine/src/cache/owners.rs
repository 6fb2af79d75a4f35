//! The selectors of Services and controllers, which say whom a pod is spread from by default.

use rustc_hash::FxHashMap;

use super::maps::replace;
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
        let controller = self.controller(pod);
        let selectors = services.filter(|selector| selector.matches(&pod.labels)).chain(controller);
        Selector(selectors.flat_map(|selector| selector.0.iter().cloned()).collect())
    }

    /// Selects the pods of its workload. Unlike [`siblings`](Self::siblings), it is not narrowed by a Service for
    /// the pod alone, and does not need the controller to have come through its watch yet.
    pub(crate) fn replicas(&self, pod: &Pod) -> Selector {
        let mut selector = match self.controller(pod) {
            Some(selector) => return selector.clone(),
            None if pod.is_replica() => pod.labels.iter().cloned().collect(),
            None => self.siblings(pod),
        };
        selector.0.retain(|requirement| !INDIVIDUAL.contains(&requirement.key.as_str()));
        selector
    }

    fn controller(&self, pod: &Pod) -> Option<&Selector> {
        let owner = pod.owner.as_ref()?;
        self.controllers.get(&(owner.kind, pod.key.sibling(&owner.name)))
    }
}
