//! What one node's sources have said besides their figures, and what follows for its windows.

use std::collections::BTreeMap;

use plimsoll_load::{Fraction, Sample, Signal, Source, Time};
use plimsoll_protos::v1;

#[derive(Default)]
pub(super) struct Sources {
    /// The machine that each last measured.
    machines: BTreeMap<Source, String>,
    /// The kubelet's figure for the disks, and when that expires.
    kubelet_disk: Option<(Fraction, Time)>,
}

/// Which a sample is of, compared with that of the node's windows.
#[derive(Debug, PartialEq)]
pub(super) enum Machine {
    Same,
    /// Another has taken the name, or the same has booted again.
    New,
    /// It comes late, from the one before.
    Past,
}

impl Sources {
    pub(super) fn restore(stored: &v1::Machines) -> Self {
        Self {
            machines: stored.known().map(|(source, id)| (source, id.into())).collect(),
            kubelet_disk: None,
        }
    }

    pub(super) fn store(&self) -> v1::Machines {
        v1::Machines::new(self.machines.iter().map(|(source, id)| (*source, id.as_str())))
    }

    /// `newest` is the end of the windows.
    pub(super) fn identify(
        &mut self,
        sample: &Sample,
        machine: Option<&str>,
        newest: Option<Time>,
    ) -> Machine {
        let Some(machine) = machine else { return Machine::Same };
        let origin = match self.machines.get(&sample.source) {
            Some(known) if known == machine => return Machine::Same,
            None => Machine::Same,
            // The kubelet's figures are some seconds old when they come.
            Some(_) if Some(sample.at + sample.period) <= newest => return Machine::Past,
            Some(_) => {
                self.kubelet_disk = None;
                Machine::New
            }
        };
        self.machines.insert(sample.source, machine.into());
        origin
    }

    /// Only the kubelet knows where its images are, so a fuller disk that it reports counts under any source.
    pub(super) fn add_kubelets_disks(&mut self, sample: &mut Sample) {
        let disk = &mut sample.values[Signal::Disk];
        if sample.source == Source::Kubelet {
            self.kubelet_disk = disk.map(|disk| (disk, sample.at + sample.period * 3));
        } else if let Some((kubelets, _)) =
            self.kubelet_disk.filter(|(_, expires_at)| sample.at <= *expires_at)
        {
            *disk = disk.map(|own| own.max(kubelets));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn sample(source: Source, second: i64, disk: f64) -> Sample {
        let values = Fraction::new(disk).map(|disk| (Signal::Disk, disk)).into_iter().collect();
        Sample {
            node: "a".into(),
            source,
            at: Time::from_millis(second * 1000),
            period: Duration::from_secs(10),
            values,
        }
    }

    #[test]
    fn a_machine_is_compared_with_its_own_sources_last_and_over_a_checkpoint() {
        let mut sources = Sources::default();
        let mut identify = |source, second, machine| {
            sources = Sources::restore(&sources.store());
            sources.identify(&sample(source, second, 0.0), machine, Some(Time::from_millis(100_000)))
        };
        assert_eq!(identify(Source::Host, 101, Some("first")), Machine::Same);
        assert_eq!(identify(Source::Kubelet, 101, Some("otherwise")), Machine::Same);
        assert_eq!(identify(Source::Host, 102, None), Machine::Same);
        assert_eq!(identify(Source::Host, 103, Some("second")), Machine::New);
        assert_eq!(identify(Source::Host, 50, Some("first")), Machine::Past);
        assert_eq!(identify(Source::Host, 104, Some("second")), Machine::Same);
    }

    #[test]
    fn the_kubelets_fuller_disk_counts_until_it_expires() {
        let mut sources = Sources::default();
        sources.add_kubelets_disks(&mut sample(Source::Kubelet, 100, 0.75));
        let disks = [(110, 0.25), (120, 1.0), (131, 0.25)].map(|(second, disk)| {
            let mut sample = sample(Source::Host, second, disk);
            sources.add_kubelets_disks(&mut sample);
            sample.values[Signal::Disk].map(Fraction::get)
        });
        assert_eq!(disks, [0.75, 1.0, 0.25].map(Some));
    }
}
