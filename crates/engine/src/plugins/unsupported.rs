//! Pods that ask for what Plimsoll cannot do.

use crate::cache::Cache;
use crate::framework::{Filter, Plugin};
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
}
