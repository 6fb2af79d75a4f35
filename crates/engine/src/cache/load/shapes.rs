//! The kinds of pod that one owner has, such as a head and its workers, told apart by their requests.

use plimsoll_load::estimate::Usage;

use crate::model::Pod;

/// How many are remembered for one owner. The oldest gives way.
const MAX_SHAPES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    cpu: i64,
    memory: i64,
}

impl Shape {
    fn of(pod: &Pod) -> Self {
        Self { cpu: pod.requests.cpu, memory: pod.requests.memory }
    }
}

/// The shapes that have been measured, each with the mean use of its pods when it last had any.
#[derive(Debug, Default)]
pub(super) struct Shapes(Vec<(Shape, Usage)>);

impl Shapes {
    /// Takes the latest reading of each of the owner's pods.
    pub(super) fn learn(&mut self, pods: &mut [(&Pod, Usage)]) {
        pods.sort_unstable_by_key(|(pod, _)| Shape::of(pod));
        for siblings in pods.chunk_by(|a, b| Shape::of(a.0) == Shape::of(b.0)) {
            let (shape, mut mean) = (Shape::of(siblings[0].0), Usage::default());
            mean.add(siblings.iter().map(|(_, usage)| *usage).sum(), 1.0 / siblings.len() as f64);
            self.0.retain(|(known, _)| *known != shape);
            self.0.push((shape, mean));
            self.0.drain(..self.0.len().saturating_sub(MAX_SHAPES));
        }
    }

    /// What is typical of the pod's siblings, given what is of all the owner's pods. `None` if it has none.
    pub(super) fn typical(&self, pod: &Pod, of_all: Usage) -> Option<Usage> {
        let own = self.0.iter().find(|(shape, _)| *shape == Shape::of(pod));
        match self.0.len() {
            0 => Some(of_all),
            // A day's history says more than the latest readings.
            1 => own.map(|_| of_all),
            _ => own.map(|(_, mean)| *mean),
        }
    }
}
