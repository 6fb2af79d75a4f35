//! A model of the Vertical Pod Autoscaler with its default settings, in the mode `InPlaceOrRecreate`.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_engine::model::{Name, Pod};
use plimsoll_load::Time;
use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::Workload;
use rustc_hash::FxHashMap;

use super::{Resized, Resizer};
use crate::scenario::MIB;
use crate::world::{Measured, Past, World};

/// The half-life of a sample, and the time over which a pod's peak of memory is one sample.
const DAY: Duration = Duration::from_hours(24);
const MARGIN: f64 = 1.15;
const LEAST: Usage = Usage { cpu: 25.0, memory: 250.0 * MIB };
/// The width of a histogram's first bucket, and how many times as wide each next one is.
const FIRST_BUCKET: Usage = Usage { cpu: 10.0, memory: 1e7 };
const GROWTH: f64 = 1.05;
/// A pod that is within the bounds is changed once it is so old, and so far from the target.
const LONG_LIVED: (Duration, f64) = (Duration::from_hours(12), 0.1);

/// The weight in each bucket.
#[derive(Clone, Default)]
struct Histogram(Vec<f64>);

impl Histogram {
    /// `amount` is in widths of the first bucket.
    fn add(&mut self, amount: f64, weight: f64) {
        let bucket = ((amount * (GROWTH - 1.0) + 1.0).log(GROWTH) as usize).min(500);
        self.0.resize(self.0.len().max(bucket + 1), 0.0);
        self.0[bucket] += weight;
    }

    /// The end of the bucket that holds it.
    fn percentile(&self, share: f64) -> f64 {
        let (enough, mut sum) = (share * self.0.iter().sum::<f64>(), 0.0);
        let bucket = self.0.iter().position(|weight| {
            sum += weight;
            sum >= enough
        });
        (GROWTH.powi(bucket.unwrap_or(0) as i32 + 1) - 1.0) / (GROWTH - 1.0)
    }
}

#[derive(Default)]
struct Model {
    since: Time,
    cpu: Histogram,
    /// Each pod's peak in each of its days, with the start of that.
    peaks: Vec<(Time, f64)>,
    /// The lower bound, the target and the upper bound.
    recommended: Option<[Usage; 3]>,
}

impl Model {
    fn recommend(&mut self, passed: Duration, now: Time) {
        let kept = |time: Duration| 0.5_f64.powf(time.div_duration_f64(DAY));
        for weight in &mut self.cpu.0 {
            *weight *= kept(passed);
        }
        let mut memory = Histogram::default();
        for (at, peak) in &self.peaks {
            memory.add(peak / FIRST_BUCKET.memory, kept(now.since(*at)));
        }
        // With little history the bounds are wide.
        let days = now.since(self.since).div_duration_f64(DAY).max(1e-6);
        let estimates = [(0.5, (1.0 + 0.001 / days).powi(-2)), (0.9, 1.0), (0.95, 1.0 + 1.0 / days)];
        self.recommended = Some(estimates.map(|(share, factor)| {
            let cpu = MARGIN * factor * FIRST_BUCKET.cpu * self.cpu.percentile(share);
            Usage { cpu, memory: MARGIN * factor * FIRST_BUCKET.memory * memory.percentile(share) }.max(LEAST)
        }));
    }
}

pub(super) struct Vpa {
    /// No request changes before this.
    from: Time,
    last_round: Time,
    models: Vec<Model>,
    indexes: FxHashMap<Workload, usize>,
    /// For each pod's index: its UID, the index of its model, and that of its present peak there.
    pods: FxHashMap<usize, (Name, usize, usize)>,
}

impl Vpa {
    pub(super) fn new(from: Time) -> Self {
        let (last_round, models, indexes, pods) = Default::default();
        Self { from, last_round, models, indexes, pods }
    }

    fn recommended(&self, pod: &Pod) -> Option<[Usage; 3]> {
        self.models[*self.indexes.get(&pod.workload())?].recommended.filter(|_| self.last_round >= self.from)
    }
}

impl Resizer for Vpa {
    fn observe(&mut self, past: &Past) {
        for Measured { index, pod, usage, .. } in &past.pods {
            let known = self.pods.get(index).filter(|(uid, ..)| *uid == pod.uid);
            let (model, peak) = known.map_or_else(
                || {
                    let model = self.indexes.entry(pod.workload()).or_insert_with(|| {
                        self.models.push(Model { since: past.until, ..Model::default() });
                        self.models.len() - 1
                    });
                    (*model, usize::MAX)
                },
                |(_, model, peak)| (*model, *peak),
            );
            let Model { cpu, peaks, .. } = &mut self.models[model];
            cpu.add(usage.cpu / FIRST_BUCKET.cpu, 1.0);
            if let Some((_, most)) = peaks.get_mut(peak).filter(|(at, _)| past.until < *at + DAY) {
                *most = most.max(usage.memory);
            } else {
                self.pods.insert(*index, (pod.uid.clone(), model, peaks.len()));
                peaks.push((past.until, usage.memory));
            }
        }
    }

    fn admit(&mut self, _: usize, pod: &Pod, _: Time) -> Usage {
        self.recommended(pod).map_or(pod.requests.usage(), |[_, target, _]| target)
    }

    fn round(&mut self, world: &World, now: Time) -> Vec<(usize, Resized)> {
        let passed = now.since(std::mem::replace(&mut self.last_round, now));
        for model in &mut self.models {
            model.recommend(passed, now);
        }
        let mut rooms: BTreeMap<_, _> =
            world.hosts.iter().map(|(index, host)| (*index, host.machine.capacity.usage())).collect();
        let running = || world.pods().filter_map(|(index, pod, node)| Some((index, pod, node?)));
        for (_, pod, node) in running() {
            rooms.entry(node).or_default().add(pod.requests.usage(), -1.0);
        }
        let changed = running().filter_map(|(index, pod, node)| {
            let ([lower, target, upper], requests) = (self.recommended(pod)?, pod.requests.usage());
            let (over, under) = (requests.above(target).of(requests), target.above(requests).of(requests));
            let is_off = over.cpu + over.memory + under.cpu + under.memory >= LONG_LIVED.1;
            let is_old = pod.life.started_at.is_some_and(|at| now.since(at) >= LONG_LIVED.0);
            if requests.max(lower).min(upper) == requests && !(is_old && is_off) {
                return None;
            }
            let room = rooms.entry(node).or_default();
            room.add(requests, 1.0);
            if target.above(*room) != Usage::default() {
                return Some((index, Resized::Evicted));
            }
            room.add(target, -1.0);
            Some((index, Resized::InPlace(target)))
        });
        changed.collect()
    }
}
