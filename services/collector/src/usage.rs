//! A pod's use is that of its living containers, or else its total, or else it is not known.

use std::time::Duration;

use plimsoll_load::Time;
use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::Reading;

/// No container that lives is further behind the others. cAdvisor reads an idle one every 15 to 30 s.
const LAG: Duration = Duration::from_secs(35);
/// The millicores that a pod's own cgroup may use while its containers use none.
const OVERHEAD: f64 = 50.0;

/// What a source says of one container, or of a pod's own cgroup.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cgroup {
    /// When it was last read.
    pub(crate) at: Option<Time>,
    pub(crate) started_at: Option<Time>,
    /// The time since the reading before. It is zero if there is no new one.
    pub(crate) period: Duration,
    /// Millicores.
    pub(crate) cpu: Option<f64>,
    /// Bytes of working set.
    pub(crate) memory: Option<f64>,
}

impl Cgroup {
    fn usage(&self) -> Option<Usage> {
        let usage = Usage { cpu: self.cpu?, memory: self.memory? };
        (!self.period.is_zero() && usage.cpu >= 0.0 && usage.memory >= 0.0).then_some(usage)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PodCgroups {
    pub(crate) total: Cgroup,
    /// By name.
    pub(crate) containers: Vec<(String, Cgroup)>,
}

/// A reading that has neither UID nor revision yet, with each container's part of it if those are known.
#[derive(Debug)]
pub(crate) struct PodReading {
    pub(crate) reading: Reading,
    pub(crate) containers: Vec<(String, Usage)>,
}

impl PodCgroups {
    fn cgroups(&self) -> impl Iterator<Item = &Cgroup> {
        self.containers.iter().map(|(_, cgroup)| cgroup).chain([&self.total])
    }

    /// Whether the source has read any of it again since the last time.
    pub(crate) fn is_new(&self) -> bool {
        self.cgroups().any(|cgroup| !cgroup.period.is_zero())
    }

    /// `None` if that would be doubtful.
    pub(crate) fn reading(mut self) -> Option<PodReading> {
        let newest = self.cgroups().filter_map(|cgroup| cgroup.at).max()?;
        let lives = |cgroup: &Cgroup| cgroup.at.is_none_or(|at| newest.since(at) <= LAG);
        self.containers.retain(|(_, cgroup)| lives(cgroup));
        // Some set-ups drop the start time. Such a pod counts as an old one, which teaches no warm-up.
        let started_at =
            self.cgroups().filter_map(|cgroup| cgroup.started_at).max().unwrap_or(Time::from_millis(1));
        let reading = |usage, period| Reading { started_at, at: newest, period, usage, ..Reading::default() };

        let total = self.total.usage().filter(|total| lives(&self.total) && *total != Usage::default());
        let sum = self.containers.iter().map(|(_, cgroup)| cgroup.usage()).sum::<Option<Usage>>();
        // Under gVisor or Kata the work is done in the sandbox, and the containers' cgroups are empty.
        let is_elsewhere = |sum: Usage| {
            total.is_some_and(|total| {
                (sum.memory == 0.0 && total.memory > 0.0) || (sum.cpu == 0.0 && total.cpu > OVERHEAD)
            })
        };
        let Some(sum) = sum.filter(|sum| *sum != Usage::default() && !is_elsewhere(*sum)) else {
            return Some(PodReading { reading: reading(total?, self.total.period), containers: Vec::new() });
        };
        let period = self.containers.iter().map(|(_, cgroup)| cgroup.period).max()?;
        // One that has ended may still be listed, with nothing in it.
        let parts = self.containers.into_iter().filter_map(|(name, cgroup)| {
            cgroup.usage().filter(|usage| *usage != Usage::default()).map(|usage| (name, usage))
        });
        Some(PodReading { reading: reading(sum, period), containers: parts.collect() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cgroup(seconds_behind: i64, cpu: f64, memory: f64) -> Cgroup {
        let at = Some(Time::from_millis(1_000_000 - seconds_behind * 1000));
        Cgroup { at, started_at: None, period: Duration::from_secs(30), cpu: Some(cpu), memory: Some(memory) }
    }

    /// The millicores, the bytes, and how many containers are known.
    fn read(total: Cgroup, containers: &[Cgroup]) -> Option<(f64, f64, usize)> {
        let containers = containers.iter().map(|cgroup| (String::new(), *cgroup)).collect();
        let PodReading { reading, containers } = PodCgroups { total, containers }.reading()?;
        Some((reading.usage.cpu, reading.usage.memory, containers.len()))
    }

    #[test]
    fn living_containers_are_summed() {
        let containers =
            [cgroup(0, 100.0, 10.0), cgroup(29, 0.0, 5.0), cgroup(90, 900.0, 3000.0), cgroup(0, 0.0, 0.0)];
        assert_eq!(read(cgroup(3, 110.0, 16.0), &containers), Some((100.0, 15.0, 2)));
    }

    #[test]
    fn the_total_stands_in_for_containers_that_give_nothing_or_are_in_doubt() {
        let (sound, not_read_again) =
            (cgroup(0, 100.0, 10.0), Cgroup { period: Duration::ZERO, ..cgroup(5, 9.0, 9.0) });
        for containers in
            [&[][..], &[cgroup(0, 0.0, 0.0)], &[sound, not_read_again], &[sound, cgroup(0, f64::NAN, 1.0)]]
        {
            assert_eq!(read(cgroup(0, 2000.0, 64.0), containers), Some((2000.0, 64.0, 0)));
            assert_eq!(read(Cgroup::default(), containers), None);
        }
        assert_eq!(read(cgroup(0, 2000.0, 64.0), &[cgroup(0, 0.0, 1.0)]), Some((2000.0, 64.0, 0)));
    }
}
