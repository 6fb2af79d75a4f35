//! An autoregressive model, and a small neural net that corrects it. Both learn online, from all workloads.

use std::array::from_fn;

use super::week::Week;
use super::{Band, DAY};

const INPUTS: usize = 12;
const UNITS: usize = 16;
const RATE: f32 = 0.003;
/// The share of the time for which use is less than one deviation above its mean.
const BELOW: f32 = 0.85;
/// No input or target counts as more deviations than this, so that one wild workload cannot spoil the others' model.
const FURTHEST: f32 = 4.0;

/// Where the model starts: a blend of the last hours and the profile, as unsteady as the last day and the profile.
const PRIOR: [[f32; INPUTS]; 2] = [
    [0.0, 0.0, 0.5, 0.1, 0.4, 0.4, 0.2, 0.1, -0.3, 0.0, 0.0, 0.0],
    [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.4, 0.5, 0.0],
];

/// The mean and the deviation of an hour, on the scale of a [`Question`].
type Answer = [f32; 2];

/// One hour of one workload, on a scale on which all workloads are alike.
pub(super) struct Question {
    inputs: [f32; INPUTS],
    centre: f32,
    unit: f32,
}

impl Question {
    pub(super) fn new(week: &Week, ahead: usize) -> Self {
        let centre = week.overall.mean;
        let unit = (week.overall.deviation + 0.05 * centre).max(f32::EPSILON);
        let level = |band: Band| ((band.mean - centre) / unit).clamp(-FURTHEST, FURTHEST);
        let spread = |band: Band| (band.deviation / unit).min(FURTHEST);
        let (nearness, last, day) =
            (1.0 / (1.0 + ahead as f32 / 3.0), week.yesterday[DAY - 1], week.last(DAY));
        let inputs = [
            1.0,
            nearness,
            level(last) * nearness,
            level(week.last(4)),
            level(day),
            level(week.profile[ahead]),
            level(week.around(ahead)),
            level(week.yesterday[ahead]),
            level(week.profile[DAY - 1]) * nearness,
            spread(day),
            spread(week.profile[ahead]),
            spread(last) * nearness,
        ];
        Self { inputs, centre, unit }
    }

    /// The slope of the loss in each part of an answer: squared error for the mean, pinball loss for the deviation.
    fn slopes(&self, [mean, deviation]: Answer, truth: Band) -> Answer {
        let (actual, spread) = ((truth.mean - self.centre) / self.unit, truth.deviation / self.unit);
        let below = [actual - spread, actual + spread].into_iter().filter(|used| *used <= mean + deviation);
        [(mean - actual).clamp(-FURTHEST, FURTHEST), FURTHEST * (below.count() as f32 / 2.0 - BELOW)]
    }
}

#[derive(Clone, Debug)]
pub(super) struct Learner {
    linear: [[f32; INPUTS]; 2],
    hidden: [[f32; INPUTS]; UNITS],
    output: [[f32; UNITS]; 2],
}

impl Default for Learner {
    /// The net starts by correcting nothing. Its units need only differ from one another.
    fn default() -> Self {
        let scatter = |index: usize| 0.7 * ((index * index) as f32).sin();
        let hidden = from_fn(|unit| from_fn(|input| scatter(1 + unit * INPUTS + input)));
        Self { linear: PRIOR, hidden, output: [[0.0; UNITS]; 2] }
    }
}

impl Learner {
    pub(super) fn predict(&self, question: &Question) -> Band {
        let (_, _, [mean, deviation]) = self.think(question);
        Band::new(question.centre + mean * question.unit, deviation * question.unit)
    }

    /// One step of gradient descent, for the model on its own error and for the net on what is left.
    pub(super) fn learn(&mut self, question: &Question, truth: Band) {
        let (inputs, (plain, activations, corrected)) = (&question.inputs, self.think(question));
        let rate = RATE / (1.0 + dot(inputs, inputs) / 8.0);
        for (weights, slope) in self.linear.iter_mut().zip(question.slopes(plain, truth)) {
            descend(weights, inputs, rate * slope);
        }
        let slopes = question.slopes(corrected, truth);
        for (unit, weights) in self.hidden.iter_mut().enumerate().filter(|(unit, _)| activations[*unit] > 0.0)
        {
            descend(weights, inputs, rate * dot(&slopes, &self.output.map(|output| output[unit])));
        }
        for (weights, slope) in self.output.iter_mut().zip(slopes) {
            descend(weights, &activations, rate * slope);
        }
    }

    /// The model's answer, the net's activations, and the answer as the net corrects it.
    fn think(&self, Question { inputs, .. }: &Question) -> (Answer, [f32; UNITS], Answer) {
        let plain = self.linear.each_ref().map(|weights| dot(weights, inputs));
        let activations = self.hidden.each_ref().map(|weights| dot(weights, inputs).max(0.0));
        (plain, activations, from_fn(|part| plain[part] + dot(&self.output[part], &activations)))
    }
}

fn dot<const N: usize>(a: &[f32; N], b: &[f32; N]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Weights are bounded, so that no series of inputs can make them infinite.
fn descend<const N: usize>(weights: &mut [f32; N], inputs: &[f32; N], step: f32) {
    for (weight, input) in weights.iter_mut().zip(inputs) {
        *weight = (*weight - step * input).clamp(-FURTHEST, FURTHEST);
    }
}
