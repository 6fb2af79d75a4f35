//! The coming day of one node: what a pod would cost there, when it peaks, and for how long it is overloaded.

use std::array::from_fn;
use std::time::Duration;

use multiversion::multiversion;

use super::curve::Curve;
use super::{DAY, Forecast, HIGH, Horizon, Hour, pair, usage};
use crate::Time;
use crate::estimate::Usage;

/// An hour costs e to the power of this times its load, so ten points more load cost 2.2 times as much.
const STEEPNESS: f32 = 8.0;
/// Memory is steady, so it is safe until it is nearly full, and worse than the CPU beyond that. Its cost meets the CPU's
/// at `BRINK`, and is so many times as steep.
const MEMORY_SLOPE: f32 = 3.0;
const BRINK: f32 = 0.9;
/// What the node's weighted mean load costs, against its hours. By this, a node that is kept short of CPU work
/// because its pods are unsteady gets the pods that mostly need memory.
const EVENNESS: f32 = 2.3;
/// How many deviations of what varies independently are added to an hour's load.
const CAUTION: f32 = 2.2;
/// The deviation of a load that seems certain, as a fraction of the node.
const DOUBT: f32 = 0.02;

/// How many deviations above its mean a load seldom is, even if it comes in bursts.
const SELDOM: f32 = 3.0;

/// The highest figure of the coming day.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Peak {
    /// The 95th percentile of the busiest hour, as a fraction of the node.
    pub value: f64,
    /// When that hour begins, or now if it has.
    pub at: Time,
}

/// What is expected of a node in one hour, in fractions of it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct ComingHour {
    /// When it begins, or now if it has.
    pub at: Time,
    /// Over the hour.
    pub mean: Usage,
    /// The 95th percentile.
    pub high: Usage,
}

#[derive(Clone, Debug, Default)]
struct Resource {
    pods: Curve,
    /// The fraction of the node that one millicore or byte is.
    unit: f32,
    /// What runs besides those pods, as a fraction.
    rest: f32,
    /// By how much the node is above its forecast at present.
    surplus: f32,
    /// For each hour, the fraction that is expected to be in use, as of the last observation.
    means: [f32; DAY],
}

/// The sum of the forecasts of a node's pods, and what runs outside them.
#[derive(Clone, Debug, Default)]
pub struct NodeForecast([Resource; 2]);

impl NodeForecast {
    /// Adds a pod that will run for so long, or with `None` for the whole day.
    pub fn add(&mut self, pod: &Forecast, remaining: Option<Duration>, horizon: &Horizon) {
        self.add_shares(pod, &horizon.shares_within(remaining));
    }

    /// Takes a pod away for the whole day.
    pub fn remove(&mut self, pod: &Forecast) {
        self.add_shares(pod, &[-1.0; DAY]);
    }

    fn add_shares(&mut self, pod: &Forecast, shares: &[f32; DAY]) {
        for (own, curve) in self.0.iter_mut().zip(&pod.curves) {
            own.pods.add(curve, shares);
        }
    }

    /// Ties the pods to their node, once they have been added. `present` is the fraction of it that is in use, and
    /// `rest` the fraction that will be by anything else than these pods.
    pub fn anchor(&mut self, capacity: Usage, present: Usage, rest: Usage, horizon: &Horizon) {
        let unit = Usage { cpu: 1.0, memory: 1.0 }.of(capacity);
        for ((own, unit), rest) in self.0.iter_mut().zip(pair(unit)).zip(pair(rest)) {
            (own.unit, own.rest) = (unit, rest);
        }
        self.observe(present, horizon);
    }

    /// Takes in what fraction of the node is in use. A part of what the forecast has missed of that will last.
    pub fn observe(&mut self, present: Usage, horizon: &Horizon) {
        let hour = Hour::of(horizon.now).of_day();
        for (own, present) in self.0.iter_mut().zip(pair(present)) {
            let means = horizon.mean(|day, hour| own.unit * own.pods.days[day][hour]);
            own.surplus = present - own.rest - means[hour];
            own.means = own.base(&means, horizon);
        }
    }

    /// The steady load at which the day would cost as much. `weights` are those of the two resources.
    pub fn level(&self, weights: Usage, horizon: &Horizon) -> f64 {
        let (mut cost, mut size) = (0.0, 0.0);
        for ((own, weight), slope) in self.0.iter().zip(pair(weights)).zip([1.0, MEMORY_SLOPE]) {
            let base = own.base(&own.margins(&[0.0; DAY]), horizon);
            let costs =
                horizon.mean(|day, hour| cost_of(base[hour] + own.unit * own.pods.days[day][hour], slope));
            cost += weight * slope * total(&costs, &horizon.hours);
            size += weight * horizon.hours.iter().sum::<f32>();
        }
        self.level_that_costs(cost / size, weights, &horizon.hours)
    }

    /// The steady load at which a pod that runs for so long would raise the day's cost as much as it does here.
    /// So a lower figure is a lower rise, and it can be weighed against other loads.
    pub fn level_met_by(
        &self,
        pod: &Forecast,
        remaining: Option<Duration>,
        weights: Usage,
        horizon: &Horizon,
    ) -> f64 {
        let shares = horizon.shares_within(remaining);
        let hours = from_fn(|hour| horizon.hours[hour] * shares[hour]);
        let (mut rise, mut size) = (0.0, 0.0);
        for (resource, (weight, slope)) in pair(weights).into_iter().zip([1.0, MEMORY_SLOPE]).enumerate() {
            let [rises, sizes] = rises(&self.0[resource], &pod.curves[resource], slope, horizon);
            rise += weight * total(&rises, &hours);
            size += weight * STEEPNESS * total(&sizes, &hours);
        }
        self.level_that_costs(rise / size, weights, &hours)
    }

    /// Blends what a unit of load costs in `hours` with what the node's mean load in them costs, and turns that back
    /// into a load. It is 0 for a cost that is no number, as when neither resource has a weight.
    fn level_that_costs(&self, cost: f32, weights: Usage, hours: &[f32; DAY]) -> f64 {
        let weights = pair(weights);
        let loads = self.0.iter().zip(weights).map(|(own, weight)| weight * total(&own.means, hours));
        let mean = loads.sum::<f32>() / (weights.iter().sum::<f32>() * hours.iter().sum::<f32>());
        (((cost + EVENNESS * cost_of(mean, 1.0)) / (1.0 + EVENNESS)).ln() / STEEPNESS).max(0.0).into()
    }

    /// That of the CPU, and that of memory. Of hours that are about as busy, the first is named.
    pub fn peaks(&self, horizon: &Horizon) -> [Peak; 2] {
        self.0.each_ref().map(|own| {
            let highs = own.highs(HIGH, horizon);
            let value = highs.into_iter().fold(0.0, f32::max);
            let busiest = (0..DAY).filter(|hour| highs[*hour] > value - 0.005);
            Peak {
                value: value.into(),
                at: busiest.map(|hour| horizon.start_of(hour)).min().unwrap_or(horizon.now),
            }
        })
    }

    /// Each hour, the present one first.
    pub fn hours(&self, horizon: &Horizon) -> Vec<ComingHour> {
        let [means, highs] =
            [0.0, HIGH].map(|deviations| self.0.each_ref().map(|own| own.highs(deviations, horizon)));
        let coming = |hour: usize| ComingHour {
            at: horizon.start_of(hour),
            mean: usage(means.map(|hours| hours[hour].max(0.0))),
            high: usage(highs.map(|hours| hours[hour].max(0.0))),
        };
        (0..DAY).map(|ahead| coming((Hour::of(horizon.now) + ahead).of_day())).collect()
    }

    /// The fractions that even the bursts of the busiest hour seldom pass.
    pub fn ceiling(&self, horizon: &Horizon) -> Usage {
        usage(self.0.each_ref().map(|own| own.highs(SELDOM, horizon).into_iter().fold(0.0, f32::max)))
    }

    /// The fractions that are expected to be in use in the hour that holds `time`.
    pub fn mean_at(&self, time: Time) -> Usage {
        usage(self.0.each_ref().map(|own| own.means[Hour::of(time).of_day()]))
    }

    /// How many hours of [overload](Self::overload_at) are expected above these fractions, over both resources.
    pub fn overload(&self, lines: Usage, horizon: &Horizon) -> f64 {
        let watched = self.0.iter().zip(pair(lines)).filter(|(_, line)| *line <= 1.0);
        let hours = watched.map(|(own, line)| {
            let base = own.base(&[0.0; DAY], horizon);
            let deviations = own
                .pods
                .variance
                .map(|variance| (DOUBT * DOUBT + own.unit * own.unit * variance.max(0.0)).sqrt());
            let severities = horizon.mean(|day, hour| {
                severity(base[hour] + own.unit * own.pods.days[day][hour] - line, deviations[hour])
            });
            total(&severities, &horizon.hours)
        });
        hours.sum::<f32>().into()
    }

    /// How much a moment at these fractions counts as overload: about 0 under the line, 1 a little over it, and 1 more
    /// for each further tenth of the node, so that a partial cure has a worth too.
    pub fn overload_at(load: Usage, lines: Usage) -> f64 {
        pair(load)
            .into_iter()
            .zip(pair(lines))
            .map(|(load, line)| severity(load - line, DOUBT))
            .sum::<f32>()
            .into()
    }
}

impl Resource {
    /// For each hour, the fraction that is so many deviations above the mean.
    fn highs(&self, deviations: f32, horizon: &Horizon) -> [f32; DAY] {
        let (days, base) = (&self.pods.days, self.base(&[0.0; DAY], horizon));
        let means = horizon.mean(|day, hour| days[day][hour]);
        let joint = horizon.mean(|day, hour| (days[day][hour] - means[hour]).powi(2));
        from_fn(|hour| {
            let deviation = (joint[hour] + self.pods.variance[hour]).max(0.0).sqrt();
            base[hour] + self.unit * (means[hour] + deviations * deviation)
        })
    }

    /// For each hour, the fraction that is added for what varies, with a pod's variance besides.
    #[inline]
    fn margins(&self, more: &[f32; DAY]) -> [f32; DAY] {
        let mut margins = *more;
        for (margin, own) in margins.iter_mut().zip(self.pods.variance) {
            *margin = CAUTION * self.unit * (*margin + own).max(0.0).sqrt();
        }
        margins
    }

    /// For each hour, the fraction that is the same on every day, and `more`.
    #[inline]
    fn base(&self, more: &[f32; DAY], horizon: &Horizon) -> [f32; DAY] {
        from_fn(|hour| self.rest + self.surplus * horizon.lingering[hour] + more[hour])
    }
}

/// For each hour, by how much the pod raises the cost, and the fraction of the node that it uses.
#[multiversion(targets("x86_64+avx2"))]
fn rises(node: &Resource, pod: &Curve, slope: f32, horizon: &Horizon) -> [[f32; DAY]; 2] {
    /// A pod that uses nothing must still tell one node from another.
    const LEAST: f32 = 1e-6;
    let (before, after) = (node.margins(&[0.0; DAY]), node.margins(&pod.variance));
    let (base, mut rises, mut sizes) = (node.base(&before, horizon), [0.0; DAY], [0.0; DAY]);
    for ((weights, others), own) in horizon.days.iter().zip(&node.pods.days).zip(&pod.days) {
        for hour in 0..DAY {
            let (cost, used) =
                (cost_of(base[hour] + node.unit * others[hour], slope), LEAST + node.unit * own[hour]);
            rises[hour] += weights[hour] * cost * growth(slope * (used + (after[hour] - before[hour])));
            sizes[hour] += weights[hour] * used;
        }
    }
    [rises, sizes]
}

#[inline]
fn severity(excess: f32, deviation: f32) -> f32 {
    // The logistic curve is within 0.01 of the normal distribution's at this scale.
    let chance = 1.0 / (2.0 + growth(-1.7 / STEEPNESS * excess / deviation));
    chance * (1.0 + 10.0 * excess.max(0.0))
}

/// By what share of itself a cost grows with this much more load. Unlike `exp_m1`, it vectorises.
#[inline]
fn growth(load: f32) -> f32 {
    // Beyond these bounds the series turns back, or a product of two costs overflows.
    let small = STEEPNESS / 32.0 * load.clamp(-30.0 / STEEPNESS, 30.0 / STEEPNESS);
    let doubled = |growth: f32| growth * (2.0 + growth);
    doubled(doubled(doubled(doubled(doubled(small + small * small / 2.0)))))
}

#[inline]
fn cost_of(load: f32, slope: f32) -> f32 {
    1.0 + growth(BRINK + slope * (load - BRINK))
}

fn total(values: &[f32; DAY], hours: &[f32; DAY]) -> f32 {
    // Eight sums at a time vectorise, where one would wait for each addition.
    let mut sums = [0.0; 8];
    for (values, hours) in values.as_chunks::<8>().0.iter().zip(hours.as_chunks::<8>().0) {
        (0..8).for_each(|lane| sums[lane] += values[lane] * hours[lane]);
    }
    sums.iter().sum()
}
