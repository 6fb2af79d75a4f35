//! The GPUs of a node, or of several.

use plimsoll_protos::v1;
use serde::Serialize;

use crate::spell::percent;

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Gpus {
    pub(crate) offered: u32,
    pub(crate) held: u32,
    /// The means over those that are measured.
    pub(crate) busy: Option<f64>,
    pub(crate) memory: Option<f64>,
}

impl From<v1::NodeGpus> for Gpus {
    fn from(v1::NodeGpus { offered, held, busy, memory, .. }: v1::NodeGpus) -> Self {
        Self { offered, held, busy, memory }
    }
}

impl Gpus {
    /// `None` if there are none.
    pub(super) fn total(all: &[Self]) -> Option<Self> {
        let mean = |figure: fn(&Self) -> Option<f64>| {
            let weighted = all
                .iter()
                .filter_map(|it| Some((figure(it)? * f64::from(it.offered), f64::from(it.offered))));
            weighted.reduce(|a, b| (a.0 + b.0, a.1 + b.1)).map(|(sum, count)| sum / count.max(1.0))
        };
        let sum = |count: fn(&Self) -> u32| all.iter().map(count).fold(0, u32::saturating_add);
        (!all.is_empty()).then(|| Self {
            offered: sum(|it| it.offered),
            held: sum(|it| it.held),
            busy: mean(|it| it.busy),
            memory: mean(|it| it.memory),
        })
    }

    /// The share of them that pods hold.
    pub(crate) fn requested(self) -> f64 {
        f64::from(self.held) / f64::from(self.offered.max(1))
    }

    pub(crate) fn spell(self) -> String {
        let load = match (self.busy, self.memory) {
            (None, _) => "their load is not known".into(),
            (busy, None) => format!("they are {} busy", percent(busy)),
            (busy, memory) => {
                format!("they are {} busy, with {} of their memory in use", percent(busy), percent(memory))
            }
        };
        format!("{} of {} are held, and {load}", self.held, self.offered)
    }
}
