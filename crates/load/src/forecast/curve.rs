//! The coming day of one pod.

use std::array::from_fn;
use std::time::Duration;

use super::week::days_before;
use super::{Band, DAY, DAYS, HIGH, History, Method, Moments, Prediction, pair, usage};
use crate::Time;
use crate::estimate::Usage;

/// One resource, by the hour of the day in UTC. Curves add up.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Curve {
    /// The mean of each hour, if it goes as it last did on each weekday.
    pub(super) days: [[f32; DAY]; DAYS],
    /// What varies besides, independently of other pods.
    pub(super) variance: [f32; DAY],
}

impl Curve {
    /// Whichever method has made the prediction, the days differ around it as they really did. A model that has
    /// lately been right about one workload knows nothing of which others it bursts with.
    fn of(history: &History, resource: usize, prediction: &Prediction) -> Self {
        let mut curve = Self::default();
        let yesterday = (1..=DAY).filter_map(|back| history.at(history.open() - back));
        let within_hours: Moments =
            yesterday.map(|bands| (Band::new(0.0, bands[resource].deviation), 1.0)).collect();
        for (ahead, predicted) in prediction.hours.iter().enumerate() {
            let hour = history.open() + ahead;
            let days = || days_before(hour, history, resource);
            let means: Moments =
                days().map(|(_, band, weight)| (Band::new(band.mean, 0.0), weight)).collect();
            let usual = means.band().unwrap_or_default();
            curve.days.iter_mut().for_each(|day| day[hour.of_day()] = predicted.mean);
            for (earlier, band, _) in days() {
                curve.days[earlier.weekday()][hour.of_day()] =
                    (predicted.mean + band.mean - usual.mean).max(0.0);
            }
            // Seven days say little of one hour's variance, so all of yesterday has half the say.
            let own = (predicted.deviation.powi(2) - usual.deviation.powi(2)).max(0.0);
            curve.variance[hour.of_day()] =
                within_hours.band().map_or(own, |band| own.midpoint(band.deviation.powi(2)));
        }
        curve
    }

    /// Adds each hour's share of `other`.
    pub(super) fn add(&mut self, other: &Self, shares: &[f32; DAY]) {
        let rows = self.days.iter_mut().chain([&mut self.variance]);
        for (own, other) in rows.zip(other.days.iter().chain([&other.variance])) {
            for ((own, other), share) in own.iter_mut().zip(other).zip(shares) {
                *own += share * other;
            }
        }
    }
}

/// What one pod of a workload will use.
#[derive(Clone, Debug, PartialEq)]
pub struct Forecast {
    pub(super) curves: [Curve; 2],
    peak: [f32; 2],
    mean: [f32; 2],
    method: Option<Method>,
    run: Option<Duration>,
    made_at: Time,
}

impl History {
    /// The coming day, once a [`Forecaster`](super::Forecaster) has made predictions for it.
    pub fn forecast(&self) -> Option<Forecast> {
        self.predictions.as_ref().map(|predictions| Forecast::of(self, predictions))
    }
}

impl Forecast {
    fn of(history: &History, predictions: &[Prediction; 2]) -> Self {
        let peak = |prediction: &Prediction| {
            prediction.hours.iter().map(|band| band.mean + HIGH * band.deviation).fold(0.0, f32::max)
        };
        Self {
            curves: from_fn(|resource| Curve::of(history, resource, &predictions[resource])),
            peak: predictions.each_ref().map(peak),
            mean: predictions
                .each_ref()
                .map(|it| it.hours.iter().map(|band| band.mean).sum::<f32>() / DAY as f32),
            method: Some(predictions[0].method),
            run: history.runs().iter().max().copied(),
            made_at: history.open().start(),
        }
    }

    /// That of a pod of which nothing is known but one figure.
    pub fn flat(usage: Usage) -> Self {
        let curves = pair(usage).map(|amount| Curve { days: [[amount; DAY]; DAYS], variance: [0.0; DAY] });
        Self { curves, peak: pair(usage), mean: pair(usage), method: None, run: None, made_at: Time::MAX }
    }

    /// The 95th percentile of its busiest hour, for each resource.
    pub fn peak(&self) -> Usage {
        usage(self.peak)
    }

    /// The mean of its day.
    pub fn mean(&self) -> Usage {
        usage(self.mean)
    }

    /// When its first hour began.
    pub fn made_at(&self) -> Time {
        self.made_at
    }

    /// The method that has predicted its CPU. `None` if it is flat.
    pub fn method(&self) -> Option<Method> {
        self.method
    }

    /// How much longer a Job's pod of this age will run. `None` for one that has outlasted the earlier runs, and for
    /// any other pod.
    pub fn remaining(&self, age: Duration) -> Option<Duration> {
        self.run?.checked_sub(age).filter(|remaining| !remaining.is_zero())
    }
}
