//! What has been heard of the load of GPUs.

use std::collections::BTreeMap;

use plimsoll_load::gpu::GpuLoad;
use plimsoll_load::{Fraction, Time};
use rustc_hash::FxHashMap;

use crate::model::Name;

/// By node, and then by GPU.
#[derive(Debug, Default)]
pub(crate) struct GpuLoads(FxHashMap<Name, BTreeMap<Name, GpuLoad>>);

impl GpuLoads {
    pub(super) fn set(&mut self, node: Name, gpu: Name, load: Option<GpuLoad>) {
        let gpus = self.0.entry(node).or_default();
        match load {
            Some(load) => gpus.insert(gpu, load),
            None => gpus.remove(&gpu),
        };
    }

    pub(super) fn expire(&mut self, now: Time) {
        self.0.retain(|_, gpus| {
            gpus.retain(|_, load| now <= load.expires_at);
            !gpus.is_empty()
        });
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The mean of a figure over those of a node's GPUs that have it.
    pub(crate) fn mean(&self, node: &str, figure: fn(&GpuLoad) -> Option<Fraction>) -> Option<f64> {
        let known = self.0.get(node)?.values().filter_map(figure);
        let (sum, count) = known.fold((0.0, 0.0), |(sum, count), value| (sum + value.get(), count + 1.0));
        (count > 0.0).then(|| sum / count)
    }
}
