use super::Filter;
use crate::cluster::Cluster;
use crate::model::Pod;

pub(crate) const UNSUPPORTED: &str = "Unsupported";

/// A restriction that cannot be honoured must not be ignored, so its pod waits.
pub(super) struct Unsupported;

impl Filter for Unsupported {
    fn name(&self) -> &'static str {
        UNSUPPORTED
    }

    fn precheck(&self, cluster: &Cluster, pod: &Pod) -> Result<(), String> {
        cluster.extras(pod).unsupported.clone().map_or(Ok(()), Err)
    }
}
