//! The CPU of a pool's containers, hour by hour, and the sizes at which a node that is full of them seldom overloads.
//!
//! An autoscaler leaves the scheduler little choice, so the node is taken to hold any mix of the pool's pods.

use std::array::from_fn;

use super::demand::Week;
use crate::forecast::{Band, Moments, WEEK};

/// The fraction of a node above which it is overloaded.
const OVERLOAD: f64 = 0.9;
/// The share of the time for which a node with a random mix may be. Placement and rebalancing avoid most of that.
const RISK: f64 = 0.013;
/// The part of the variance between mixes that is left once pods have been placed by their forecasts.
const MIXED: f64 = 0.5;
/// An hour counts e times as much for each so large a share of the pool's peak that it is busier.
const BUSY: f64 = 0.15;
/// A container's margin is so many times its variance over the node's CPU, since one large burst is worse than many
/// small ones. What varies within an hour counts for more than what varies between hours, which is foreseen.
const BURSTS: f64 = 28.0;
const SWINGS: f64 = 4.0;
/// A margin is at most so many standard deviations.
const WIDEST: f64 = 3.0;
/// The least and the most that a pool's factor is.
const FACTORS: (f64, f64) = (1.0 / OVERLOAD, 3.0);

/// What is known of a pool once its containers have been added up.
#[derive(Clone, Debug)]
pub(super) struct Joint {
    /// The millicores of its mean node.
    node: f64,
    /// The sum of the means in each hour, the latest first.
    totals: [f64; WEEK],
    /// How many pods were measured in each.
    measured: [f64; WEEK],
}

/// What each hour counts for, with and without regard to how busy it was.
pub(super) struct Emphasis {
    node: f64,
    busy: [f32; WEEK],
    all: [f32; WEEK],
}

/// The sums from which the variance of a random mix follows.
pub(super) struct Mix {
    shares: f64,
    squared_shares: f64,
    /// For each hour: of the variances, of the squared means, and of the means times the shares.
    hours: [[f64; 3]; WEEK],
}

impl Joint {
    pub(super) fn new(node: f64) -> Self {
        Self { node: node.max(1000.0), totals: [0.0; WEEK], measured: [0.0; WEEK] }
    }

    pub(super) fn add(&mut self, week: &Week, pods: f64) {
        for (hour, (band, is_measured)) in week.hours().enumerate() {
            self.totals[hour] += pods * f64::from(band.mean);
            self.measured[hour] += if is_measured { pods } else { 0.0 };
        }
    }

    pub(super) fn peak(&self) -> f64 {
        self.totals.into_iter().fold(0.0, f64::max)
    }

    pub(super) fn emphasis(&self) -> Emphasis {
        let peak = self.peak().max(f64::MIN_POSITIVE);
        let weights: [_; WEEK] =
            from_fn(|hour| self.measured[hour] * ((self.totals[hour] / peak - 1.0) / BUSY).exp());
        Emphasis {
            node: self.node,
            busy: weights.map(|weight| weight as f32),
            all: self.measured.map(|weight| weight as f32),
        }
    }

    /// How many times its share each container must request.
    pub(super) fn factor(&self, mix: &Mix) -> f64 {
        let (mut low, mut high) = FACTORS;
        for _ in 0..10 {
            let middle = low.midpoint(high);
            if self.risk(mix, middle) > RISK { low = middle } else { high = middle }
        }
        high
    }

    /// The share of the week for which a full node would have been overloaded.
    fn risk(&self, mix: &Mix, factor: f64) -> f64 {
        let shares = mix.shares.max(f64::MIN_POSITIVE);
        let part = self.node / (factor * shares);
        let hours = self.totals.iter().zip(&mix.hours).zip(&self.measured).map(
            |((total, [variances, squares, products]), weight)| {
                let rate = total / shares;
                let variance = part
                    * (variances
                        + MIXED * (squares - 2.0 * rate * products + rate * rate * mix.squared_shares));
                let deviations = (OVERLOAD * self.node - part * total) / variance.max(1.0).sqrt();
                // The logistic curve is like the normal distribution's at this scale, with a longer tail as bursts have.
                weight / (1.0 + (1.7 * deviations).exp())
            },
        );
        hours.sum::<f64>() / self.measured.iter().sum::<f64>().max(f64::MIN_POSITIVE)
    }
}

impl Emphasis {
    /// What a container adds to the load of a node at the times when that matters.
    pub(super) fn share(&self, week: &Week) -> f64 {
        let bands = || week.hours().map(|(band, _)| band);
        let means = |weights| pooled(bands().map(|band| Band::new(band.mean, 0.0)), weights);
        let (busy, all) = (means(&self.busy), means(&self.all));
        // That a burst has missed the few busy hours so far is mostly luck.
        let bursts = pooled(bands().map(|band| Band::new(0.0, band.deviation)), &self.all).deviation;
        let margin = |deviation: f32, steepness: f64| {
            f64::from(deviation) * (steepness * f64::from(deviation) / self.node).min(WIDEST)
        };
        f64::from(busy.mean.max(all.mean)) + margin(bursts, BURSTS) + margin(busy.deviation, SWINGS)
    }
}

fn pooled(bands: impl Iterator<Item = Band>, weights: &[f32; WEEK]) -> Band {
    bands.zip(weights.iter().copied()).collect::<Moments>().band().unwrap_or_default()
}

impl Default for Mix {
    fn default() -> Self {
        Self { shares: 0.0, squared_shares: 0.0, hours: [[0.0; 3]; WEEK] }
    }
}

impl Mix {
    pub(super) fn add(&mut self, week: &Week, share: f64, pods: f64) {
        self.shares += pods * share;
        self.squared_shares += pods * share * share;
        for ([variances, squares, products], (band, _)) in self.hours.iter_mut().zip(week.hours()) {
            let (used, deviation) = (f64::from(band.mean), f64::from(band.deviation));
            *variances += pods * deviation * deviation;
            *squares += pods * used * used;
            *products += pods * used * share;
        }
    }
}
