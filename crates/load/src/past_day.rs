//! A node's CPU and memory over the last 24 hours, for people to look at. No decision reads it.

use std::time::Duration;

use crate::time::millis;
use crate::{Fraction, NodeLoad, Signal, Time};

const STEPS: usize = 144;

/// The highest `average` of a node's CPU and of its memory in each step. Since it is the highest, a sample may come
/// twice, as it does when a shard changes hands.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PastDay {
    /// The number of the last step since 1970.
    last: i64,
    /// The oldest first, in thousandths.
    steps: Vec<[Option<u16>; 2]>,
}

impl PastDay {
    /// How long each step is.
    pub const STEP: Duration = Duration::from_mins(10);

    /// Takes in a node's latest figures.
    pub fn add(&mut self, load: &NodeLoad) {
        self.note(
            load.sampled_at,
            [Signal::Cpu, Signal::Memory].map(|signal| Some(load.signals[signal]?.average)),
        );
    }

    /// Takes in the CPU and the memory at some time. What lies a day before the newest is dropped.
    pub fn note(&mut self, at: Time, figures: [Option<Fraction>; 2]) {
        let step = at.millis().div_euclid(millis(Self::STEP));
        if self.steps.is_empty() {
            (self.last, self.steps) = (step, vec![[None; 2]; STEPS]);
        } else if step > self.last {
            self.steps.drain(..(step - self.last).min(STEPS as i64) as usize);
            self.steps.resize(STEPS, [None; 2]);
            self.last = step;
        }
        let Some(own) = self.steps.iter_mut().rev().nth((self.last - step) as usize) else { return };
        for (own, figure) in own.iter_mut().zip(figures) {
            *own = figure.map(|figure| (1000.0 * figure.get()).round() as u16).max(*own);
        }
    }

    /// When each step begins, with its CPU and its memory, from the first that has either.
    pub fn steps(&self) -> impl Iterator<Item = (Time, [Option<f64>; 2])> {
        let numbered = (self.last + 1 - STEPS as i64..).zip(&self.steps);
        numbered.skip_while(|(_, figures)| **figures == [None; 2]).map(|(step, figures)| {
            let at = Time::from_millis(step.saturating_mul(millis(Self::STEP)));
            (at, figures.map(|figure| figure.map(|figure| f64::from(figure) / 1000.0)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(readings: &[(i64, f64)]) -> Vec<(i64, Option<f64>)> {
        let mut day = PastDay::default();
        for (minute, cpu) in readings {
            day.note(Time::from_millis(minute * 60_000), [Fraction::new(*cpu).ok(), None]);
        }
        day.steps().map(|(at, [cpu, _])| (at.millis() / 60_000, cpu)).collect()
    }

    #[test]
    fn a_step_keeps_its_highest_figure_in_any_order_and_a_silent_one_has_none() {
        let steps = day(&[(3, 0.2), (25, 0.5), (7, 0.4), (25, 0.5), (8, 0.3)]);
        assert_eq!(steps, [(0, Some(0.4)), (10, None), (20, Some(0.5))]);
    }

    #[test]
    fn what_is_a_day_old_goes() {
        assert_eq!(day(&[(0, 0.9), (1430, 0.1)]).len(), 144);
        assert_eq!(day(&[(0, 0.9), (1440, 0.1), (5, 0.9)]), [(1440, Some(0.1))]);
        assert_eq!(day(&[(0, 0.9), (1_000_000, 0.1)]), [(1_000_000, Some(0.1))]);
    }
}
