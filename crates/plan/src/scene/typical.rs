use super::period::Period;

/// What one pod of a workload has used, for the steps in which another has no figure of its own.
pub(super) struct Typical {
    steps: Vec<Mean>,
    /// By the hour of the day: in the earlier history, and in the later.
    hours: [[Mean; 2]; 24],
    all: Mean,
}

#[derive(Clone, Copy, Default)]
struct Mean {
    sums: [f64; 2],
    count: f64,
}

impl Mean {
    fn add(&mut self, [cpu, memory]: [f32; 2]) {
        self.sums = [self.sums[0] + f64::from(cpu), self.sums[1] + f64::from(memory)];
        self.count += 1.0;
    }

    fn get(self) -> Option<[f32; 2]> {
        (self.count > 0.0).then(|| self.sums.map(|sum| (sum / self.count) as f32))
    }
}

impl Typical {
    /// Takes every figure of every pod, with its step.
    pub(super) fn of(figures: impl Iterator<Item = (usize, [f32; 2])>, period: &Period) -> Self {
        let mut typical = Self {
            steps: vec![Mean::default(); period.len()],
            hours: Default::default(),
            all: Mean::default(),
        };
        figures.for_each(|(step, amounts)| typical.steps[step].add(amounts));
        for (step, amounts) in
            typical.steps.iter().enumerate().filter_map(|(step, own)| Some((step, own.get()?)))
        {
            typical.hours[period.hour_of_day(step)][usize::from(period.later().contains(&step))].add(amounts);
            typical.all.add(amounts);
        }
        typical
    }

    pub(super) fn is_known(&self) -> bool {
        self.all.get().is_some()
    }

    /// The later history is to judge, so it stands in only where the earlier has nothing. At a time of day that has never
    /// been seen, a pod may need all that it requests.
    pub(super) fn at(&self, step: usize, requested: [f32; 2], period: &Period) -> [f32; 2] {
        let by_hour = || self.hours[period.hour_of_day(step)].into_iter().find_map(Mean::get);
        self.steps[step].get().or_else(by_hour).unwrap_or_else(|| {
            let [cpu, memory] = self.all.get().unwrap_or_default();
            [cpu.max(requested[0]), memory.max(requested[1])]
        })
    }
}
