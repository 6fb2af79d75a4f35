use std::iter::repeat_n;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A whole number, or a gap, in four bytes: a snapshot has a hundred million of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(from = "Option<u32>", into = "Option<u32>")]
struct Figure(u32);

const GAP: Figure = Figure(u32::MAX);

impl From<Option<u32>> for Figure {
    fn from(figure: Option<u32>) -> Self {
        figure.map_or(GAP, Self)
    }
}

impl From<Figure> for Option<u32> {
    fn from(figure: Figure) -> Self {
        (figure != GAP).then_some(figure.0)
    }
}

/// A figure for each of some steps in a row.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Series {
    from: usize,
    values: Vec<Figure>,
}

impl Series {
    pub(crate) fn get(&self, step: usize) -> Option<f32> {
        let figure = *self.values.get(step.checked_sub(self.from)?)?;
        Option::<u32>::from(figure).map(|figure| figure as f32)
    }

    pub(super) fn span(&self) -> Range<usize> {
        self.from..self.from.saturating_add(self.values.len())
    }

    /// Of two figures for one step, as when two jobs scrape one target, the higher counts. A fault is left a gap.
    pub(super) fn raise(&mut self, step: usize, value: f64) {
        if !(0.0..1e9).contains(&value) {
            return;
        }
        if self.values.is_empty() {
            self.from = step;
        } else if step < self.from {
            self.values.splice(..0, repeat_n(GAP, self.from - step));
            self.from = step;
        }
        let index = step - self.from;
        self.values.resize(self.values.len().max(index + 1), GAP);
        self.values[index] = Option::from(self.values[index]).max(Some(value.round() as u32)).into();
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.values.shrink_to_fit();
    }
}
