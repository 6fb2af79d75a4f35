use std::ops::Range;

use plimsoll_load::estimate::Usage;

/// Millicores and bytes, in each measured step.
#[derive(Clone, Debug, Default)]
pub(crate) struct Track(pub(crate) [Vec<f32>; 2]);

pub(crate) fn pair(usage: Usage) -> [f32; 2] {
    [usage.cpu as f32, usage.memory as f32]
}

pub(crate) fn usage([cpu, memory]: [f32; 2]) -> Usage {
    Usage { cpu: cpu.into(), memory: memory.into() }
}

impl Track {
    pub(crate) fn filled(steps: usize, value: f32) -> Self {
        Self([vec![value; steps], vec![value; steps]])
    }

    pub(crate) fn at(&self, step: usize) -> [f32; 2] {
        [self.0[0][step], self.0[1][step]]
    }

    pub(crate) fn set(&mut self, step: usize, [cpu, memory]: [f32; 2]) {
        (self.0[0][step], self.0[1][step]) = (cpu, memory);
    }

    pub(crate) fn add_at(&mut self, step: usize, [cpu, memory]: [f32; 2]) {
        self.0[0][step] += cpu;
        self.0[1][step] += memory;
    }

    /// Adds a share of each resource of another, as far as both go.
    pub(crate) fn add(&mut self, other: &Self, shares: [f32; 2]) {
        for ((own, other), share) in self.0.iter_mut().zip(&other.0).zip(shares) {
            own.iter_mut().zip(other).for_each(|(own, other)| *own += share * other);
        }
    }

    pub(crate) fn mean(&self, steps: Range<usize>) -> Usage {
        let mean =
            |values: &[f32]| values.iter().map(|it| f64::from(*it)).sum::<f64>() / values.len().max(1) as f64;
        Usage { cpu: mean(&self.0[0][steps.clone()]), memory: mean(&self.0[1][steps]) }
    }

    /// The amounts that only this share of the steps are above.
    pub(crate) fn high(&self, steps: Range<usize>, share: f64) -> Usage {
        usage(
            self.0
                .each_ref()
                .map(|values| quantile(&mut values[steps.clone()].to_vec(), 1.0 - share).unwrap_or(0.0)),
        )
    }
}

pub(crate) fn quantile(values: &mut [f32], share: f64) -> Option<f32> {
    let index = (values.len().checked_sub(1)? as f64 * share).round() as usize;
    Some(*values.select_nth_unstable_by(index, f32::total_cmp).1)
}
