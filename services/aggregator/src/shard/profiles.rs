//! One workload's profile with the histories of its containers, and their stored form.

use std::time::Duration;

use plimsoll_load::Time;
use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::{Reading, UsageProfile, Workload};
use plimsoll_load::sizing::Histories;
use plimsoll_protos::{Invalid, v1};
use prost::Message;

/// With 64 shards, this allows for over 60,000 workloads.
pub(super) const MAX_WORKLOADS: usize = 1024;
/// With so many, their histories take under half of a message.
const MAX_CONTAINERS: usize = 12;
/// What the stream accepts, less the headers.
const MAX_BYTES: usize = (64 << 10) - 256;
/// Where there is no room, a container or a workload that has been silent for this long gives way to a new one.
pub(super) const IDLE: Duration = Duration::from_mins(10);

#[derive(Debug, Default, PartialEq)]
pub(super) struct Profiles {
    pub(super) pods: UsageProfile,
    containers: Histories,
}

impl Profiles {
    pub(super) fn decode(payload: &[u8]) -> Result<(Workload, Self), Invalid> {
        Self::restore(&v1::Profile::decode(payload)?, &v1::ContainerProfiles::decode(payload)?)
    }

    pub(super) fn restore(
        pods: &v1::Profile,
        containers: &v1::ContainerProfiles,
    ) -> Result<(Workload, Self), Invalid> {
        let (workload, pods) = pods.restore()?;
        let containers = containers.restore().unwrap_or_else(|error| {
            tracing::warn!(%workload, %error, "the histories of its containers were skipped");
            Histories::new()
        });
        Ok((workload, Self { pods, containers: containers.into_iter().take(MAX_CONTAINERS).collect() }))
    }

    /// If it would not fit its stream, some pods' latest readings are left out.
    pub(super) fn encode(&self, workload: &Workload, epoch: u64) -> Vec<u8> {
        let (mut pods, containers) =
            (v1::Profile::new(workload, &self.pods, epoch), v1::ContainerProfiles::new(&self.containers));
        while pods.encoded_len() + containers.encoded_len() > MAX_BYTES && !pods.pods.is_empty() {
            pods.pods.truncate(pods.pods.len() * 9 / 10);
        }
        [pods.encode_to_vec(), containers.encode_to_vec()].concat()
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
        self.containers.entry(name).or_default().add(&Reading { usage, ..reading.clone() });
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
        self.map_times(|time| time.min(now));
    }

    pub(super) fn map_times(&mut self, map: impl Fn(Time) -> Time) {
        self.pods.map_times(&map);
        for history in self.containers.values_mut() {
            history.map_times(&map);
        }
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_load::forecast::{Band, WEEK};
    use plimsoll_load::sizing::ContainerHistory;

    use super::*;

    #[test]
    fn the_largest_profiles_fit_their_stream_and_lose_only_some_latest_readings() {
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
        profiles.pods.peaks.fill(usage);
        for history in profiles.containers.values_mut() {
            history.cpu = [Some(Band::new(4e9, 4e9)); WEEK].into();
            history.memory = [1.5; ContainerHistory::DAYS].into();
        }
        let workload = Workload::of(&"n".repeat(63), &"p".repeat(253), None, "");
        let stored = profiles.encode(&workload, u64::MAX);
        assert!(stored.len() < (64 << 10) - 100, "{}", stored.len());
        let (same, restored) = Profiles::decode(&stored).unwrap();
        assert!(restored.pods.pods.len() > 300, "{}", restored.pods.pods.len());
        profiles.pods.pods.retain(|uid, _| restored.pods.pods.contains_key(uid));
        assert_eq!((same, restored), (workload, profiles));
    }
}
