//! A scenario's nodes and pods as the engine knows them.

use plimsoll_engine::model::{
    Effect, Key, Life, Name, Node, Owner, OwnerKind, Pod, PodExtras, Requests, Resources, Taint,
};
use plimsoll_engine::{Engine, Update};
use plimsoll_load::Time;
use plimsoll_load::estimate::{DEFAULT_CPU, DEFAULT_MEMORY, Usage};

use crate::scenario::{Machine, Replica};

pub(crate) fn node(machine: &Machine) -> Node {
    let resources = [("cpu", machine.capacity.cpu), ("memory", machine.capacity.memory), ("pods", 110.0)];
    let resources = Resources::from(resources.map(|(name, amount)| (name.into(), amount as i64)));
    let taint = Taint::new("node-role.kubernetes.io/control-plane".into(), Effect::NoSchedule);
    Node {
        name: machine.name.as_str().into(),
        labels: machine.all_labels().collect(),
        taints: machine.is_control_plane.then_some(taint).into_iter().chain(machine.taints.clone()).collect(),
        allocatable: resources.clone(),
        capacity: resources,
        ..Node::default()
    }
}

pub(crate) fn key(index: usize) -> Key {
    Key::new("default", index.to_string())
}

pub(crate) fn index_of(pod: &Pod) -> Option<usize> {
    pod.key.name.parse().ok()
}

pub(crate) fn requests(amounts: Usage) -> Requests {
    let (cpu, memory) = (amounts.cpu.ceil() as i64, amounts.memory.ceil() as i64);
    let stated = |amount, default| if amount > 0 { amount } else { default };
    Requests {
        cpu,
        memory,
        nonzero_cpu: stated(cpu, DEFAULT_CPU),
        nonzero_memory: stated(memory, DEFAULT_MEMORY),
        ..Requests::default()
    }
}

/// Makes the pod of this index, and tells the engine of its ReplicaSet, from which it is spread by default.
pub(crate) fn create(index: usize, replica: &Replica, now: Time, engine: &mut Engine) -> Pod {
    let mut pod = Pod {
        key: key(index),
        uid: format!("{index}@{}", now.millis() / 1000).into(),
        requests: requests(replica.requests),
        images: vec![replica.application.as_ref().unwrap_or(&replica.name).into()],
        node_selector: replica.constraints.node_selector.iter().cloned().collect(),
        tolerations: replica.constraints.tolerations.clone(),
        may_move: true,
        life: Life { waiting_since: now, ..Life::default() },
        ..Pod::default()
    };
    // Many traces have one pod for each application, which would never move without its owner's leave.
    let mut extras = PodExtras::default();
    extras.may_interrupt_service = true;
    engine.apply(Update::PodExtras(key(index), Some(extras)));
    if let Some(application) = &replica.application {
        let labels = [("app", application.clone()), ("pod-template-hash", replica.revision.to_string())];
        let name = Name::from(format!("{application}-{}", replica.revision));
        let selector = Some(labels.iter().cloned().collect());
        engine.apply(Update::Controller(OwnerKind::ReplicaSet, Key::new("default", name.clone()), selector));
        (pod.labels, pod.owner) =
            (labels.into_iter().collect(), Some(Owner { kind: OwnerKind::ReplicaSet, name }));
    }
    pod
}
