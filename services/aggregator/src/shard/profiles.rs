//! One workload's profile with those of its containers, and their stored form.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_load::Time;
use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::{Reading, UsageProfile, Workload};
use plimsoll_protos::{Invalid, v1};
use prost::Message;

/// With 64 shards, this allows for over 60,000 workloads.
pub(super) const MAX_WORKLOADS: usize = 1024;
/// With so many, the largest profile still fits its stream.
const MAX_CONTAINERS: usize = 12;
/// Where there is no room, a container or a workload that has been silent for this long gives way to a new one.
pub(super) const IDLE: Duration = Duration::from_mins(10);

#[derive(Debug, Default, PartialEq)]
pub(super) struct Profiles {
    pub(super) pods: UsageProfile,
    /// By name.
    containers: BTreeMap<String, UsageProfile>,
}

impl Profiles {
    pub(super) fn decode(payload: &[u8]) -> Result<(Workload, Self), Invalid> {
        let (workload, pods) = v1::Profile::decode(payload)?.restore()?;
        let containers = v1::ContainerProfiles::decode(payload)?.restore().unwrap_or_else(|error| {
            tracing::warn!(%workload, %error, "the profiles of its containers were skipped");
            BTreeMap::new()
        });
        Ok((workload, Self { pods, containers: containers.into_iter().take(MAX_CONTAINERS).collect() }))
    }

    pub(super) fn encode(&self, workload: &Workload, epoch: u64) -> Vec<u8> {
        let pods = v1::Profile::new(workload, &self.pods, epoch);
        [pods.encode_to_vec(), v1::ContainerProfiles::new(&self.containers).encode_to_vec()].concat()
    }

    /// Takes in one container's part of a `reading` that `pods` has taken. Returns whether there was room.
    pub(super) fn add_container(&mut self, reading: &Reading, name: String, usage: Usage) -> bool {
        if self.containers.len() >= MAX_CONTAINERS && !self.containers.contains_key(&name) {
            let silent =
                self.containers.iter().filter(|(_, profile)| reading.at.since(profile.sampled_at) > IDLE);
            let Some((idlest, _)) = silent.min_by_key(|(_, profile)| profile.sampled_at) else {
                return false;
            };
            self.containers.remove(&idlest.clone());
        }
        let profile = self.containers.entry(name).or_default();
        profile.add(&Reading { usage, ..reading.clone() });
        profile.pods.clear();
        true
    }

    /// Drops the pods that have gone, and the containers that no pod has had for as long as a workload is kept.
    pub(super) fn forget_departed(&mut self, workload: &Workload) {
        self.pods.forget_departed();
        self.containers.retain(|_, profile| !workload.is_forgotten(profile.sampled_at, self.pods.sampled_at));
    }

    /// Brings every time that is later back to `now`.
    pub(super) fn rewind(&mut self, now: Time) {
        self.pods.pods.clear();
        for profile in self.containers.values_mut().chain([&mut self.pods]) {
            profile.map_times(|time| time.min(now));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_profiles_fit_their_stream_and_come_back_whole() {
        let (mut profiles, usage) = (Profiles::default(), Usage { cpu: 1.5, memory: 1.5 });
        let reading = |pod: usize| {
            let at = Time::from_millis(1_800_000_000_999);
            let (uid, period) = (format!("{pod:064}"), Duration::from_millis(1));
            let started_at = at - Duration::from_secs(2 * pod as u64);
            Reading { uid, revision: "r".repeat(64), started_at, at, period, usage }
        };
        for reading in (0..600).map(reading) {
            profiles.pods.add(&reading);
            let taken = (0..20).filter(|name| profiles.add_container(&reading, format!("{name:063}"), usage));
            assert_eq!(taken.count(), MAX_CONTAINERS);
        }
        for profile in profiles.containers.values_mut().chain([&mut profiles.pods]) {
            profile.peaks.fill(usage);
        }
        let workload = Workload::of(&"n".repeat(63), &"p".repeat(253), None, "");
        let stored = profiles.encode(&workload, u64::MAX);
        assert!(stored.len() < (64 << 10) - 100, "{}", stored.len());
        assert_eq!(Profiles::decode(&stored).unwrap(), (workload, profiles));
    }
}
