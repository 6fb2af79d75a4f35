//! What has been counted in some stretch of time. Two stretches add up.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use crate::profile::Workload;

const EXAMPLES: usize = 3;
/// Once there are twice as many workloads, only so many of the hottest stay.
const WORKLOADS: usize = 150;
/// Switching is worth it if it avoids this share of the heat.
const WORTHWHILE: f64 = 0.2;

/// The pods that other schedulers have placed, and the heat of the nodes meanwhile.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Tally {
    /// The pods that were reviewed. Each is in one of the next five groups.
    pub pods: u64,
    /// Plimsoll would have taken the same node, or one as good.
    pub agreed: Group,
    /// It would have taken another.
    pub differed: Group,
    /// It would have kept the pod waiting for load to fall.
    pub held: Group,
    /// The pod needs something that Plimsoll lacks.
    pub unsupported: Group,
    /// It would have found no node, for some other reason.
    pub unplaced: Group,
    /// The pods that went to a node which was over a limit.
    pub over_limit: Group,
    /// Those of them for which Plimsoll had a node within its limits.
    pub avoidable: Group,
    /// The pods that were reviewed while no node had load data.
    pub without_data: u64,
    /// The pods that there was no time to review.
    pub passed_over: u64,
    /// The running pods whose [`Diversion`](super::Diversion) gave way to later ones.
    pub forgotten: u64,
    /// The pods for which the CPU was known of both the node that was taken and Plimsoll's choice.
    pub compared: u64,
    /// The sums of those two levels.
    pub cpu: [f64; 2],
    /// The pods that had a replica with a node already, and for which Plimsoll had a node too.
    pub replicas: u64,
    /// How they were stacked, and how Plimsoll would have stacked them.
    pub stacked: [Stacked; 2],
    /// The hours for which any node's load was known.
    pub watched: f64,
    /// Of all nodes, whoever was the cause.
    pub heat: Heat,
    /// The part of that which is put down to the pods of other schedulers. It lacks the coolest workloads.
    pub workloads: BTreeMap<Workload, Heat>,
    /// The hot node-hours that were put down to pods by their requests, for want of a reading.
    pub unmeasured: f64,
}

/// Pods that have something in common.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Group {
    /// How many.
    pub pods: u64,
    /// The latest few, the latest first.
    pub examples: Vec<String>,
}

/// How many pods went beside their replicas.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stacked {
    /// To a node that had one.
    pub by_node: u64,
    /// To a zone that had more of them than some other zone.
    pub by_zone: u64,
}

/// Node-hours above 90% of the CPU or of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Heat {
    /// As they were measured.
    pub hot: f64,
    /// Those of them that Plimsoll's choices would have avoided.
    pub avoided: f64,
    /// Those that its choices would have added on other nodes.
    pub added: f64,
}

/// The answer to "is it worth switching?".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Worth {
    /// No pod has been reviewed.
    TooEarly,
    /// There has been no load data.
    Blind,
    /// Nothing would have been gained.
    No,
    /// Something would, but little heat.
    Little,
    /// A good part of the heat would have been avoided.
    Yes,
}

impl Tally {
    /// Puts heat down to a workload. It is no part of [`heat`](Self::heat) until it is added there too.
    pub fn blame(&mut self, workload: Workload, heat: Heat) {
        *self.workloads.entry(workload).or_default() += heat;
        if self.workloads.len() > 2 * WORKLOADS {
            self.workloads = self.hottest().take(WORKLOADS).map(|(it, heat)| (it.clone(), heat)).collect();
        }
    }

    /// The workloads, those with the most heat first.
    pub fn hottest(&self) -> impl Iterator<Item = (&Workload, Heat)> {
        let mut workloads: Vec<_> = self.workloads.iter().map(|(workload, heat)| (workload, *heat)).collect();
        workloads.sort_by(|(_, a), (_, b)| (b.hot + b.added).total_cmp(&(a.hot + a.added)));
        workloads.into_iter()
    }

    /// What the evidence says.
    pub fn worth(&self) -> Worth {
        let (Heat { hot, added, .. }, gain) = (self.heat, self.heat.gain());
        if self.pods == 0 {
            Worth::TooEarly
        } else if self.without_data == self.pods && hot == 0.0 {
            Worth::Blind
        } else if gain > WORTHWHILE * hot {
            Worth::Yes
        } else if gain > 0.0 || (self.avoidable.pods > 0 && hot + added == 0.0) {
            Worth::Little
        } else {
            Worth::No
        }
    }
}

/// Adds a later stretch.
impl AddAssign<&Self> for Tally {
    fn add_assign(&mut self, later: &Self) {
        for (sum, count) in [
            (&mut self.pods, later.pods),
            (&mut self.without_data, later.without_data),
            (&mut self.passed_over, later.passed_over),
            (&mut self.forgotten, later.forgotten),
            (&mut self.compared, later.compared),
            (&mut self.replicas, later.replicas),
        ] {
            *sum = sum.saturating_add(count);
        }
        for (sum, group) in [
            (&mut self.agreed, &later.agreed),
            (&mut self.differed, &later.differed),
            (&mut self.held, &later.held),
            (&mut self.unsupported, &later.unsupported),
            (&mut self.unplaced, &later.unplaced),
            (&mut self.over_limit, &later.over_limit),
            (&mut self.avoidable, &later.avoidable),
        ] {
            sum.add(group.pods, &group.examples);
        }
        for (sum, stacked) in self.stacked.iter_mut().zip(later.stacked) {
            sum.by_node = sum.by_node.saturating_add(stacked.by_node);
            sum.by_zone = sum.by_zone.saturating_add(stacked.by_zone);
        }
        self.cpu = [0, 1].map(|whose| self.cpu[whose] + later.cpu[whose]);
        self.watched += later.watched;
        self.unmeasured += later.unmeasured;
        self.heat += later.heat;
        for (workload, heat) in &later.workloads {
            self.blame(workload.clone(), *heat);
        }
    }
}

impl Group {
    /// Adds later pods, with the names of the latest.
    pub fn add(&mut self, pods: u64, examples: &[String]) {
        self.pods = self.pods.saturating_add(pods);
        self.examples = examples.iter().chain(&self.examples).take(EXAMPLES).cloned().collect();
    }
}

impl Heat {
    /// From its fields.
    pub fn new(hot: f64, avoided: f64, added: f64) -> Self {
        Self { hot, avoided, added }
    }

    /// How many fewer hot node-hours there would have been. It is negative if there would have been more.
    pub fn gain(self) -> f64 {
        self.avoided - self.added
    }
}

impl AddAssign for Heat {
    fn add_assign(&mut self, other: Self) {
        *self = Self::new(self.hot + other.hot, self.avoided + other.avoided, self.added + other.added);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heat_that_only_moves_elsewhere_is_no_reason_to_switch() {
        let worth = |pods, without_data, heat| Tally { pods, without_data, heat, ..Tally::default() }.worth();
        assert_eq!(worth(0, 0, Heat::new(5.0, 0.0, 0.0)), Worth::TooEarly);
        assert_eq!(worth(3, 3, Heat::default()), Worth::Blind);
        assert_eq!(worth(3, 0, Heat::default()), Worth::No);
        assert_eq!(worth(3, 0, Heat::new(5.0, 5.0, 5.0)), Worth::No);
        assert_eq!(worth(3, 0, Heat::new(5.0, 5.0, 4.5)), Worth::Little);
        assert_eq!(worth(3, 0, Heat::new(5.0, 3.0, 0.5)), Worth::Yes);
    }

    #[test]
    fn of_countless_workloads_the_hottest_stay() {
        let (mut tally, job) =
            (Tally::default(), |index: u32| Workload::of("ci", &index.to_string(), None, ""));
        for index in 0..10_000 {
            tally.blame(job(index), Heat::new(if index == 7 { 2.0 } else { 1.0 }, 0.0, 0.0));
        }
        assert!(tally.workloads.len() <= 2 * WORKLOADS);
        assert_eq!(tally.hottest().next(), Some((&job(7), Heat::new(2.0, 0.0, 0.0))));
    }
}
