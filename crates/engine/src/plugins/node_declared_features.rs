//! What a pod needs its node's kubelet to be able to do.

use crate::cache::{Cache, ClusterEvent, EventKind};
use crate::framework::{Diagnosis, EventContext, Filter, Plugin, Reason};
use crate::model::Pod;

/// A node must declare each feature that the pod's spec uses, or its kubelet may refuse the pod.
#[derive(Debug)]
pub(crate) struct NodeDeclaredFeatures;

impl Plugin for NodeDeclaredFeatures {
    fn name(&self) -> &'static str {
        "NodeDeclaredFeatures"
    }

    fn events(&self) -> &'static [EventKind] {
        &[EventKind::NodeFeatures]
    }

    fn queueing_hint(&self, context: EventContext) -> bool {
        let EventContext { cache, pod, event: ClusterEvent::NodeFeatures(node), .. } = context else {
            return false;
        };
        context.admits_named(node)
            && cache.extras(pod).required_features.iter().all(|feature| cache.declares(node, feature))
    }
}

impl Filter for NodeDeclaredFeatures {
    fn filter(&self, cache: &Cache, pod: &Pod, diagnosis: &mut Diagnosis) {
        let lacking = cache.extras(pod).required_features.iter().map(|feature| {
            let text = format!("node(s) didn't match Pod's required features ({feature})");
            let nodes = diagnosis.remaining().filter(|node| !cache.declares(cache.nodes.name(node), feature));
            (Reason { text: text.into(), is_resolvable: false }, nodes)
        });
        diagnosis.reject_each(lacking.collect::<Vec<_>>());
    }
}
