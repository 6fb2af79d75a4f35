//! Whether one node is hot and because of whom, and whether it would be under Plimsoll's choices.

use std::sync::Arc;

use plimsoll_load::estimate::Usage;
use plimsoll_load::trial::{Heat, Tally};
use plimsoll_load::{Policy, Time};

use crate::cache::{Cache, NodeId};
use crate::model::Pod;

/// The share of its CPU or memory above which a node is hot.
const HOT: f64 = 0.9;
/// From here on a node's pods get less CPU than they want, and nothing says how much less.
const SATURATED: f64 = 0.98;
/// They are taken to want this much of what they get.
const WANTED: f64 = 1.25;

#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub(super) cache: &'a Cache,
    pub(super) policy: &'a Policy,
    pub(super) now: Time,
}

impl<'a> View<'a> {
    /// Each with its reading, if it has one.
    fn residents(self, node: NodeId) -> impl Iterator<Item = (&'a Pod, Option<Usage>)> {
        let Self { cache, now, .. } = self;
        let bound = cache.pods.on(node).iter().filter(|pod| !cache.nominees.contains(&pod.key));
        bound.map(move |pod| (&**pod, cache.load.measured(pod, now)))
    }
}

/// A node that has fresh figures. Amounts are millicores and bytes.
#[derive(Debug)]
pub(super) struct Site {
    node: NodeId,
    capacity: Usage,
    /// The fractions of it that are in use.
    real: Usage,
    /// What the diverted pods on it use.
    leaving: Usage,
    /// What it has gained since the first of those came.
    rise: Option<Usage>,
    /// The pods that would be here, with what they would use.
    guests: Vec<(Arc<Pod>, Usage)>,
    /// What a pod without a reading uses for each unit that it requests. Few nodes need it worked out.
    rate: Option<Usage>,
}

impl Site {
    pub(super) fn of(View { cache, policy, now }: View, node: NodeId) -> Option<Self> {
        Some(Self {
            node,
            real: cache.load.in_use(&cache.nodes.get(node)?.name, policy, now)?,
            capacity: cache.load.states.get(node).capacity,
            leaving: Usage::default(),
            rise: None,
            guests: Vec::new(),
            rate: None,
        })
    }

    /// Takes off a pod that came when `before` was in use, the earliest first. Returns what it would use elsewhere.
    pub(super) fn release(&mut self, view: View, pod: &Pod, before: Usage) -> Usage {
        let risen = times(self.real.above(before), self.capacity);
        // Or an idle pod with large requests would be credited with heat that was there before it.
        let most = self.rise.get_or_insert(risen).above(self.leaving);
        let used =
            view.cache.load.measured(pod, view.now).unwrap_or_else(|| self.by_requests(view, pod).min(most));
        self.leaving.add(used, 1.0);
        self.wanted(used)
    }

    pub(super) fn receive(&mut self, pod: Arc<Pod>, used: Usage) {
        self.guests.push((pod, used));
    }

    /// Counts it as having been so for `hours`.
    pub(super) fn add_to(
        mut self,
        view: View,
        tally: &mut Tally,
        hours: f64,
        is_theirs: impl Fn(&Pod) -> bool,
    ) {
        let coming: Usage = self.guests.iter().map(|(_, used)| *used).sum();
        let mut proposed = self.wanted(self.real.above(self.leaving.of(self.capacity)));
        proposed.add(coming.of(self.capacity), 1.0);
        if let Some(short) = shortage(self.real) {
            let heat = |hours| Heat::new(hours, if shortage(proposed).is_none() { hours } else { 0.0 }, 0.0);
            tally.heat += heat(hours);
            // Pods are read at other moments than their node, and may add up to more.
            let measured = view.residents(self.node).filter_map(|(_, reading)| reading).sum();
            let all = short(self.used().max(measured));
            for (pod, reading) in view.residents(self.node).filter(|(pod, _)| is_theirs(pod)) {
                let hours = hours * short(reading.unwrap_or_else(|| self.by_requests(view, pod))) / all;
                if hours > 0.0 {
                    tally.blame(pod.workload(), heat(hours));
                    tally.unmeasured += if reading.is_none() { hours } else { 0.0 };
                }
            }
        } else if let Some(short) = shortage(proposed) {
            tally.heat += Heat::new(0.0, 0.0, hours);
            for (pod, used) in self.guests.iter().filter(|(_, used)| short(*used) > 0.0) {
                tally.blame(pod.workload(), Heat::new(0.0, 0.0, hours * short(*used) / short(coming)));
            }
        }
    }

    fn used(&self) -> Usage {
        times(self.real, self.capacity)
    }

    /// What would be used if the node's CPU set no limit.
    fn wanted(&self, used: Usage) -> Usage {
        Usage { cpu: used.cpu * if self.real.cpu >= SATURATED { WANTED } else { 1.0 }, ..used }
    }

    /// The pods without a reading divide what the others leave unexplained.
    fn by_requests(&mut self, view: View, pod: &Pod) -> Usage {
        let (node, used) = (self.node, self.used());
        let rate = self.rate.get_or_insert_with(|| {
            let (mut measured, mut requested) = <(Usage, Usage)>::default();
            for (pod, reading) in view.residents(node) {
                match reading {
                    Some(reading) => measured.add(reading, 1.0),
                    None => requested.add(requests(pod), 1.0),
                }
            }
            used.above(measured).of(requested)
        });
        times(*rate, requests(pod))
    }
}

/// If a node with these fractions in use is hot, picks whichever of the CPU and memory it is shorter of.
fn shortage(load: Usage) -> Option<fn(Usage) -> f64> {
    let short: fn(Usage) -> f64 = if load.memory > load.cpu { |it| it.memory } else { |it| it.cpu };
    (short(load) > HOT).then_some(short)
}

fn requests(pod: &Pod) -> Usage {
    Usage { cpu: pod.requests.nonzero_cpu as f64, memory: pod.requests.nonzero_memory as f64 }
}

fn times(a: Usage, b: Usage) -> Usage {
    Usage { cpu: a.cpu * b.cpu, memory: a.memory * b.memory }
}
