//! Pods that ask for what Plimsoll cannot do.

use crate::cache::Cache;
use crate::framework::{Diagnosis, Filter, Plugin, Reason};
use crate::model::Pod;

/// A restriction that cannot be honoured must not be ignored, so its pod waits.
#[derive(Debug)]
pub(crate) struct Unsupported;

impl Plugin for Unsupported {
    fn name(&self) -> &'static str {
        "Unsupported"
    }
}

impl Filter for Unsupported {
    fn pre_filter(&self, cache: &Cache, pod: &Pod) -> Result<(), String> {
        cache.extras(pod).unsupported.clone().map_or(Ok(()), Err)
    }

    /// This comes before `NodeResourcesFit`, which would say that such a node has too little.
    fn filter(&self, cache: &Cache, pod: &Pod, diagnosis: &mut Diagnosis) {
        for (resource, _) in pod.requests.other.iter().filter(|(it, _)| cache.has_device_class(it)) {
            let text = format!(
                "node(s) would need dynamic resource allocation for {resource} of a DeviceClass \
                 (not supported by Plimsoll)"
            );
            let reason = Reason { text: text.into(), is_resolvable: false };
            diagnosis.reject_if(reason, |node| cache.is_dynamic(resource, node));
        }
    }
}
