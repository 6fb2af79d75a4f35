//! Judges the methods by each hour that ends, and predicts by the one that has lately been best.

use std::array::from_fn;

use super::learner::{Learner, Question};
use super::week::Week;
use super::{Band, DAY, HIGH, History, Hour, Method, Prediction};
use crate::{Signal, Time};

/// The hours in which an error's weight falls by a factor of e. No more than these are judged at once.
const RECENT: usize = 3 * DAY;

impl Method {
    fn best(errors: &[f32; Self::ALL.len()]) -> Self {
        Self::ALL
            .into_iter()
            .min_by(|a, b| errors[*a as usize].total_cmp(&errors[*b as usize]))
            .unwrap_or_default()
    }

    fn predict(self, week: &Week, ahead: usize, learner: &Learner) -> Band {
        match self {
            Self::JointHistory => week.profile[ahead],
            Self::HourOfDay => week.around(ahead),
            Self::Learned => learner.predict(&Question::new(week, ahead)),
        }
    }
}

/// How far off the prediction of an hour was, which was made as the hour began.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Miss {
    /// The CPU, in millicores, or memory, in bytes.
    pub signal: Signal,
    /// The method that the workload was using.
    pub method: Method,
    /// The distance between the two means.
    pub error: f64,
    /// The mean that was measured.
    pub used: f64,
}

/// What has been learnt from all workloads, for the CPU and for memory.
#[derive(Clone, Debug, Default)]
pub struct Forecaster([Learner; 2]);

impl Forecaster {
    /// Closes the hours that have ended, learns from them, and gives the history its predictions. It gets none
    /// until it spans a day, since it cannot know its daily peak, unless it is of a Job that has run to its end.
    pub fn update(&mut self, history: &mut History, now: Time) -> Vec<Miss> {
        history.advance(now);
        let (open, mut misses) = (history.open(), Vec::new());
        let unjudged = open.since(history.unjudged).unwrap_or(0).min(RECENT);
        for (hour, resource) in last_hours(open, unjudged) {
            let mut errors = history.errors[resource];
            self.study(history, hour, resource, |ahead, bands, truth| {
                if ahead == 0 {
                    let (signal, method) = ([Signal::Cpu, Signal::Memory][resource], Method::best(&errors));
                    let error = (bands[method as usize].mean - truth.mean).abs().into();
                    misses.push(Miss { signal, method, error, used: truth.mean.into() });
                }
                for (error, band) in errors.iter_mut().zip(bands) {
                    *error += (loss(band, truth) - *error) / (3 * RECENT) as f32;
                }
            });
            history.errors[resource] = errors;
        }
        history.unjudged = open;
        let is_known = history.hours().len() >= DAY || !history.runs().is_empty();
        let [cpu, memory] = from_fn(|resource| self.predict(history, resource).filter(|_| is_known));
        history.predictions = cpu.zip(memory).map(|both| Box::new(both.into()));
        misses
    }

    /// Learns from the last day of a history that was stored. What is learnt is not stored itself.
    pub fn rehearse(&mut self, history: &History) {
        for (hour, resource) in last_hours(history.open(), DAY) {
            self.study(history, hour, resource, |_, _, _| {});
        }
    }

    /// Predicts a past hour by each method, from its start, from some hours before and from most of a day before.
    /// `judge` gets the distance, the predictions and the truth, before that is learnt from.
    fn study(
        &mut self,
        history: &History,
        hour: Hour,
        resource: usize,
        mut judge: impl FnMut(usize, [Band; Method::ALL.len()], Band),
    ) {
        let Some(truth) = history.at(hour).map(|bands| bands[resource]) else { return };
        let (learner, turn) = (&mut self.0[resource], hour.since(Hour::default()).unwrap_or(0));
        for ahead in [0, 1 + turn % 5, 7 + turn % 17] {
            let origin = hour - ahead;
            let has_seen_a_day = origin - DAY >= history.open() - history.hours().len();
            if let Some(week) = has_seen_a_day.then(|| Week::before(origin, history, resource)).flatten() {
                judge(ahead, Method::ALL.map(|method| method.predict(&week, ahead, learner)), truth);
                learner.learn(&Question::new(&week, ahead), truth);
            }
        }
    }

    fn predict(&self, history: &History, resource: usize) -> Option<Prediction> {
        let (week, method) =
            (Week::before(history.open(), history, resource)?, Method::best(&history.errors[resource]));
        Some(Prediction { method, hours: from_fn(|ahead| method.predict(&week, ahead, &self.0[resource])) })
    }
}

/// Each of so many hours before `open`, the oldest first, with each resource.
fn last_hours(open: Hour, count: usize) -> impl Iterator<Item = (Hour, usize)> {
    (1..=count).rev().flat_map(move |back| [0, 1].map(|resource| (open - back, resource)))
}

/// The pinball loss at the 95th percentile: too low a figure costs 19 times as much as one that is too high.
fn loss(predicted: Band, truth: Band) -> f32 {
    let high = predicted.mean + HIGH * predicted.deviation;
    let [low, top] = [truth.mean - truth.deviation, truth.mean + truth.deviation]
        .map(|used| f32::max(0.95 * (used - high), 0.05 * (high - used)));
    low.midpoint(top)
}
