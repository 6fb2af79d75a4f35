//! A stand-in for the API server: versions, preconditions and a watch.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use plimsoll_engine::model::{Key, Name, Placement, Pod, Requests};

use crate::binding::{Event, EvictionError, ObservedPod, Removal, Report, WriteError};

/// Each has room for one pod.
pub(super) const NODES: [&str; 2] = ["a", "b"];
pub(super) const MILLICORES: i64 = 1000;

pub(super) struct Stored {
    pub(super) pod: Arc<Pod>,
    pub(super) node: Option<Name>,
    pub(super) report: Option<Report>,
    version: u32,
}

#[derive(Default)]
pub(super) struct Server {
    pub(super) pods: BTreeMap<Key, Stored>,
    /// What the watch has yet to deliver.
    pub(super) events: VecDeque<Event<u32>>,
    version: u32,
}

pub(super) fn refusal(code: u16) -> WriteError {
    WriteError::Refused { code, message: format!("status {code}") }
}

impl Server {
    /// Replaces any pod of that name.
    pub(super) fn create(&mut self, key: &Key, priority: i32) {
        let requests = Requests { cpu: MILLICORES, ..Requests::default() };
        let pod = Pod {
            key: key.clone(),
            uid: self.version.to_string().into(),
            priority,
            requests,
            ..Pod::default()
        };
        self.pods.insert(key.clone(), Stored { pod: pod.into(), node: None, report: None, version: 0 });
        self.update(key, |_| {});
    }

    pub(super) fn delete(&mut self, key: &Key) {
        if self.pods.remove(key).is_some() {
            self.events.push_back(Event::Gone(key.clone()));
        }
    }

    pub(super) fn update(&mut self, key: &Key, change: impl FnOnce(&mut Stored)) {
        let Some(stored) = self.pods.get_mut(key) else { return };
        change(stored);
        self.version += 1;
        stored.version = self.version;
        let (pod, report) = (stored.pod.clone(), stored.report.clone());
        self.events.push_back(match stored.node.clone() {
            Some(node) => Event::Placed(Placement { pod, node }),
            None => Event::Pending(ObservedPod {
                pod,
                version: stored.version.to_string().into(),
                generation: None,
                nominated: report.as_ref().and_then(|report| report.nominated.clone()),
                victims: report.iter().flat_map(|report| report.victims.clone()).collect(),
                report,
            }),
        });
    }

    fn precondition(&self, observed: &ObservedPod) -> Result<&Stored, WriteError> {
        let stored = self.pods.get(&observed.pod.key).ok_or_else(|| refusal(404))?;
        if stored.version.to_string() == observed.version { Ok(stored) } else { Err(refusal(409)) }
    }

    pub(super) fn bind(&mut self, observed: &ObservedPod, node: &Name) -> Result<(), WriteError> {
        self.precondition(observed)?;
        assert!(self.pods.values().all(|other| other.node.as_ref() != Some(node)), "{node} is overcommitted");
        self.update(&observed.pod.key, |stored| stored.node = Some(node.clone()));
        Ok(())
    }

    pub(super) fn report(&mut self, observed: &ObservedPod, report: &Report) -> Result<Name, WriteError> {
        if self.precondition(observed)?.report.as_ref() != Some(report) {
            self.update(&observed.pod.key, |stored| stored.report = Some(report.clone()));
        }
        Ok(self.pods[&observed.pod.key].version.to_string().into())
    }

    pub(super) fn evict(&mut self, pod: &Pod) -> Result<Removal, EvictionError> {
        self.pods.get(&pod.key).filter(|stored| stored.pod.uid == pod.uid).ok_or(EvictionError::Gone)?;
        self.delete(&pod.key);
        Ok(Removal::Evicted)
    }
}
