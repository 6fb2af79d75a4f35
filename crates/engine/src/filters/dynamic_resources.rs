use super::Filter;
use crate::cluster::Cluster;
use crate::model::Pod;

/// The scheduler is what allocates devices. A pod that is bound without them can never start.
pub(super) struct DynamicResources;

impl Filter for DynamicResources {
    fn name(&self) -> &'static str {
        "DynamicResources"
    }

    fn precheck(&self, _: &Cluster, pod: &Pod) -> Result<(), String> {
        if pod.has_resource_claims {
            return Err(
                "the pod has resourceClaims, and dynamic resource allocation is not supported by Plimsoll"
                    .into(),
            );
        }
        Ok(())
    }
}
