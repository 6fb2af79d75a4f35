//! Pods that claim devices.

use crate::cache::Cache;
use crate::framework::{Filter, Plugin};
use crate::model::Pod;

/// The scheduler is what allocates devices. A pod that is bound without them can never start.
#[derive(Debug)]
pub(crate) struct DynamicResources;

impl Plugin for DynamicResources {
    fn name(&self) -> &'static str {
        "DynamicResources"
    }
}

impl Filter for DynamicResources {
    fn pre_filter(&self, _: &Cache, pod: &Pod) -> Result<(), String> {
        if pod.has_resource_claims {
            return Err(
                "the pod has resourceClaims, and dynamic resource allocation is not supported by Plimsoll"
                    .into(),
            );
        }
        Ok(())
    }
}
