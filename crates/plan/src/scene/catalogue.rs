use plimsoll_engine::model::{Name, Pod, PodAffinity, PodExtras};
use plimsoll_engine::{Engine, Update};
use plimsoll_load::Policy;
use rustc_hash::FxHashMap;

use super::devices;
use super::host::Host;
use crate::Question;

/// Every available node, empty. It tells which could take a pod, whatever other pods there are.
pub(crate) struct Catalogue {
    engine: Engine,
    indexes: FxHashMap<Name, usize>,
}

impl Catalogue {
    pub(super) fn new(hosts: &[Host], updates: &[Update], question: &Question) -> Self {
        let mut engine = Engine::configured(question.rules.configuration.clone(), Policy::default(), 0);
        for update in updates.iter().filter(|update| devices::claim(update).is_none()) {
            engine.apply(update.clone());
        }
        let mut indexes = FxHashMap::default();
        for (index, Host { node, extras, .. }) in
            hosts.iter().enumerate().filter(|(_, host)| host.is_available())
        {
            engine.apply(Update::NodeExtras(node.name.clone(), extras.clone()));
            engine.apply(Update::Node(node.name.clone(), Some(node.clone())));
            indexes.insert(node.name.clone(), index);
        }
        Self { engine, indexes }
    }

    pub(super) fn introduce(&mut self, pod: &Pod, extras: &PodExtras) {
        self.engine.apply(Update::PodExtras(pod.key.clone(), Some(extras.clone())));
    }

    pub(crate) fn choices(&self, pod: &Pod) -> Vec<usize> {
        let (alone, mut choices) = (Pod { affinity: PodAffinity::default(), ..pod.clone() }, Vec::new());
        self.engine.visit_totals(&alone, |node, _| choices.extend(self.indexes.get(node)));
        choices
    }
}
