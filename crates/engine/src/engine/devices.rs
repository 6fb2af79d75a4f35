//! Keeps devices charged while a write of their allocation may still take effect.

use plimsoll_load::Time;

use super::Engine;
use crate::NodeGpus;
use crate::cache::ClaimWrite;
use crate::model::{DeviceId, Key};
use crate::plugins::GpuCounter;

impl Engine {
    /// Says that an allocation is about to be written. Its devices then stay charged until the write has ended and
    /// its outcome has been seen, or the claim is gone, whatever becomes of the pod.
    pub fn claim_write_sent(&mut self, claim: &Key, now: Time) {
        self.count_write(claim, ClaimWrite::Sent(now));
    }

    /// Says that such a write has been refused, or was not made after all.
    pub fn claim_write_refused(&mut self, claim: &Key) {
        self.count_write(claim, ClaimWrite::Refused);
    }

    /// Says that such a write has given the claim this resourceVersion. Once the claim has been seen at that version or
    /// a later one, it is believed even if it has no allocation.
    pub fn claim_write_accepted(&mut self, claim: &Key, version: &str) {
        // Versions that are not numbers have no order, and leave the write in doubt.
        if let Ok(version) = version.parse() {
            self.count_write(claim, ClaimWrite::ShownFrom(version));
        }
    }

    /// Says that it is not known whether such a write has taken effect, or yet will. It can only while the claim has
    /// the resourceVersion `precondition`, so the claim is believed once it has been seen at a later one.
    pub fn claim_write_unanswered(&mut self, claim: &Key, precondition: &str) {
        if let Ok(version) = precondition.parse::<u64>() {
            self.count_write(claim, ClaimWrite::ShownFrom(version.saturating_add(1)));
        }
    }

    fn count_write(&mut self, claim: &Key, write: ClaimWrite) {
        let events = self.cache.devices.count_write(&self.cache.nodes, claim, write);
        self.notice_devices(events);
    }

    pub(super) fn node_gpus(&self, node: &str) -> Option<NodeGpus> {
        let ((all, free), loads) = (
            GpuCounter::new(&self.cache).on(self.cache.nodes.existing(node)?),
            &self.cache.devices.gpu_loads,
        );
        (all > 0).then(|| NodeGpus {
            offered: all as u32,
            held: (all - free) as u32,
            busy: loads.mean(node, |load| Some(load.busy)),
            memory: loads.mean(node, |load| load.memory),
        })
    }

    /// The devices that have been given to several claims, each with those claims. Two schedulers can do that.
    pub fn duplicate_devices(&self) -> impl Iterator<Item = (&DeviceId, &[Key])> {
        self.cache.devices.claims.duplicates()
    }
}
