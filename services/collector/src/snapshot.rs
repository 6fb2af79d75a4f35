//! A node's counters at one moment, and the readings that two such moments give.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use plimsoll_load::{PerSignal, Sample, Signal};

/// Linux's counters of time can step back by some seconds, as when a CPU is plugged in. That is no reset.
pub(crate) const STEP_BACK_SECONDS: f64 = 3.0;

/// Unchecked fractions. `None` was not offered by the source; NaN was offered, and is faulty.
pub type Readings = PerSignal<Option<f64>>;

/// What one read of a node found.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub(crate) cpu: Option<CpuTime>,
    pub(crate) memory: Option<f64>,
    pub(crate) disk: Option<f64>,
    /// Each device's counter, in seconds of full use.
    pub(crate) busy: BTreeMap<(Signal, String), f64>,
    /// The joules that each of RAPL's packages, and their memory, have drawn.
    pub(crate) energy: BTreeMap<String, f64>,
}

/// The time that all CPUs together have spent, in seconds.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CpuTime {
    pub(crate) busy: f64,
    pub(crate) idle: f64,
    /// How many counters went into the sums. Sums of different counters cannot be compared.
    pub(crate) counters: usize,
}

impl Snapshot {
    /// The readings for the time that has `elapsed` since the `earlier` snapshot.
    pub fn since(&self, earlier: &Self, elapsed: Duration) -> Readings {
        let mut readings = Readings::default();
        readings[Signal::Memory] = self.memory;
        readings[Signal::Disk] = self.disk;
        readings[Signal::Cpu] = self.cpu.zip(earlier.cpu).and_then(|(new, old)| {
            if new.counters == old.counters {
                cpu(growth(new.busy, old.busy), growth(new.idle, old.idle))
            } else {
                Some(f64::NAN)
            }
        });
        for (key @ (signal, _), new) in &self.busy {
            // A new device has no rate yet, but a fault is one from the start.
            if let Some(old) = earlier.busy.get(key).or(new.is_nan().then_some(new)) {
                let rate = growth(*new, *old) / elapsed.as_secs_f64();
                readings[*signal] = worst(readings[*signal].into_iter().chain([rate]));
            }
        }
        readings
    }

    /// The mean power since the `earlier` snapshot. The counters wrap every few minutes, and then say nothing.
    fn watts_since(&self, earlier: &Self, elapsed: Duration) -> Option<f64> {
        let zones = self.energy.iter().map(|(zone, joules)| Some(sound(joules - earlier.energy.get(zone)?)));
        let watts = zones.sum::<Option<f64>>()? / elapsed.as_secs_f64();
        (watts > 0.0).then_some(watts)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.cpu.is_none() && self.memory.is_none() && self.disk.is_none() && self.busy.is_empty()
    }
}

/// What a source has found for a stretch of time.
#[derive(Clone, Debug, Default)]
pub(crate) struct Measurement {
    pub(crate) period: Duration,
    pub(crate) readings: Readings,
    pub(crate) watts: Option<f64>,
}

/// The last snapshot of a node, which the next is compared with.
#[derive(Default)]
pub(crate) struct Meter(Option<(Snapshot, Instant)>);

impl Meter {
    /// For the time since the last snapshot.
    pub(crate) fn advance(&mut self, snapshot: Snapshot, at: Instant) -> Option<Measurement> {
        let measurement = self.0.as_ref().and_then(|(earlier, then)| {
            let period = Some(at.duration_since(*then)).filter(|period| *period <= Sample::MAX_PERIOD)?;
            let (readings, watts) = (snapshot.since(earlier, period), snapshot.watts_since(earlier, period));
            Some(Measurement { period, readings, watts })
        });
        self.0 = Some((snapshot, at));
        measurement
    }
}

/// The seconds that a counter has gained, or NaN if it has been reset.
fn growth(new: f64, old: f64) -> f64 {
    let is_step_back = new > 0.0 && (0.0..=STEP_BACK_SECONDS).contains(&(old - new));
    if is_step_back { 0.0 } else { sound(new - old) }
}

/// The busy share of a stretch of CPU time. Counters that stand still say nothing.
pub(crate) fn cpu(busy: f64, idle: f64) -> Option<f64> {
    (busy != 0.0 || idle != 0.0).then(|| sound(busy) / sound(busy + idle))
}

/// The share of `total` that is not `free`.
pub(crate) fn used(free: f64, total: f64) -> f64 {
    sound(1.0 - sound(free) / sound(total))
}

/// NaN in place of what no counter or size can be, so that the fault spreads to whatever is made of it.
pub(crate) fn sound(value: f64) -> f64 {
    if value.is_finite() && value >= 0.0 { value } else { f64::NAN }
}

/// The greatest value, or NaN if any is: the faulty one may be the busiest.
pub(crate) fn worst(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    values.into_iter().reduce(|worst, value| if value.is_nan() || value > worst { value } else { worst })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn snapshot(busy: f64, idle: f64, disks: [f64; 2]) -> Snapshot {
        let disks =
            ["sda", "sdb"].into_iter().zip(disks).map(|(name, it)| ((Signal::DiskIo, name.into()), it));
        Snapshot {
            cpu: Some(CpuTime { busy, idle, counters: 8 }),
            busy: disks.collect(),
            ..Snapshot::default()
        }
    }

    fn readings(later: &Snapshot) -> [Option<f64>; 2] {
        let readings = later.since(&snapshot(100.0, 100.0, [50.0, 50.0]), Duration::from_secs(2));
        [readings[Signal::Cpu], readings[Signal::DiskIo]]
    }

    #[test]
    fn readings_are_the_growth_of_the_counters() {
        assert_eq!(readings(&snapshot(103.0, 101.0, [50.5, 51.0])), [Some(0.75), Some(0.5)]);
    }

    #[test]
    fn a_reset_or_faulty_counter_never_reads_as_idle() {
        for fault in [0.0, f64::NAN, -1.0, f64::INFINITY] {
            for idle in [1.0, 104.0, 1000.0] {
                let readings = readings(&snapshot(fault, idle, [fault, 50.0]));
                assert!(readings.iter().all(|it| it.unwrap().is_nan()), "{fault}: {readings:?}");
            }
        }
    }

    #[test]
    fn a_small_step_back_is_no_reset() {
        assert_eq!(readings(&snapshot(104.0, 99.5, [49.99, 51.0])), [Some(1.0), Some(0.5)]);
    }

    #[test]
    fn power_is_the_sum_of_the_zones_unless_one_has_wrapped() {
        let energy = |joules: [f64; 2]| Snapshot {
            energy: ["0", "1"].map(String::from).into_iter().zip(joules).collect(),
            ..Snapshot::default()
        };
        let watts = |later| energy(later).watts_since(&energy([500.0, 900.0]), Duration::from_secs(2));
        assert_eq!([watts([600.0, 940.0]), watts([1600.0, 40.0])], [Some(70.0), None]);
    }

    #[test]
    fn frozen_cpu_counters_are_unknown() {
        assert_eq!(readings(&snapshot(100.0, 100.0, [50.0, 50.0]))[0], None);
    }
}
