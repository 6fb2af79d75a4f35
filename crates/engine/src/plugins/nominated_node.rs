//! The node that a pod's `nominatedNodeName` names.

use crate::cache::NodeSet;
use crate::framework::{Diagnosis, NarrowContext, Plugin, Reason, SoftFilter};

const PASSED_OVER: Reason = Reason::unresolvable("node(s) were passed over for the pod's nominated node");

/// A pod takes its nominated node if it fits there. Room may have been made on it, and autoscalers count on that.
#[derive(Debug)]
pub(crate) struct NominatedNode;

impl Plugin for NominatedNode {
    fn name(&self) -> &'static str {
        "NominatedNode"
    }
}

impl SoftFilter for NominatedNode {
    fn narrow(&self, NarrowContext { nominated, .. }: NarrowContext, diagnosis: &mut Diagnosis) {
        if let Some(node) = nominated.filter(|node| diagnosis.remaining().contains(*node)) {
            diagnosis.keep_only(PASSED_OVER, &NodeSet::only(node));
        }
    }
}
