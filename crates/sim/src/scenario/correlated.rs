//! Applications that have nothing to do with one another, and are busy at the same hours.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use plimsoll_load::estimate::Usage;

use super::generated::{DAY, HOUR, STEP};
use super::{Constraints, GIB, Machine, Measured, Replica, Scenario, Use};
use crate::dice::log_normal;

const DAYS: usize = 10;
const RHYTHMS: usize = 8;
/// The share of the cluster's CPU that is in use at the busiest moment.
const PEAK: f64 = 0.7;

impl Scenario {
    /// Ten days, of which the last three are measured. Each of eight rhythms is busy for two to six hours from its own time of
    /// day: every day, on five days of the week, or on two. It begins up to an hour late, and skips one day in ten.
    ///
    /// Six applications of ten follow a rhythm and idle otherwise, and the others are steady. They are added until the
    /// cluster's CPU peaks at 70%, or requests reach 85%. Arrivals are [steady](Self::with_steady_arrivals).
    pub fn correlated(nodes: Vec<Machine>, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let rhythms: Vec<_> =
            (0..RHYTHMS).map(|index| busy_steps(&mut rng, [7, 5, 5, 2][index % 4])).collect();
        let capacity: Usage = nodes.iter().map(|node| node.capacity.usage()).sum();
        let (mut pods, mut requested, mut total) = (Vec::new(), Usage::default(), vec![0.0; DAYS * DAY]);
        for application in 0.. {
            let peak = Usage {
                cpu: (1200.0 * log_normal(&mut rng, 0.0, 0.5)).min(3000.0),
                memory: GIB * log_normal(&mut rng, 0.0, 0.6),
            };
            let rhythm = (rng.f64() < 0.6).then(|| &rhythms[rng.usize(..RHYTHMS)]);
            let [cpu, memory] =
                [peak.cpu / 4.0, peak.memory].map(|basis| basis * log_normal(&mut rng, 0.0, 0.4));
            let replicas: Vec<_> = (0..rng.usize(1..=3))
                .map(|replica| Replica {
                    name: format!("app{application}-{replica}"),
                    application: Some(format!("app{application}")),
                    revision: 0,
                    requests: Usage { cpu, memory },
                    life: Duration::ZERO..Duration::MAX,
                    constraints: Constraints::default(),
                    first_step: 0,
                    steps: (0..DAYS * DAY).map(|step| used(&mut rng, peak, rhythm, step)).collect(),
                })
                .collect();
            for pod in &replicas {
                requested.add(pod.requests, 1.0);
                total.iter_mut().zip(&*pod.steps).for_each(|(sum, used)| *sum += used.cpu);
            }
            let requested = requested.of(capacity);
            if capacity.cpu <= 0.0
                || requested.cpu.max(requested.memory) >= 0.85
                || total.iter().any(|sum| *sum > PEAK * capacity.cpu)
            {
                break;
            }
            pods.extend(replicas);
        }
        let day = STEP * DAY as u32;
        let (duration, measured) = (day * DAYS as u32, Measured::From(day * 7));
        Self { seed, nodes, pods, step: STEP, duration, measured, has_io: false, autoscaler: None }
            .with_steady_arrivals()
    }
}

/// The stretches of one rhythm, which is busy on so many days of the week.
fn busy_steps(rng: &mut Rng, days_a_week: usize) -> Vec<Range<usize>> {
    let (start, length, weekday) = (rng.usize(..DAY), rng.usize(2 * HOUR..=6 * HOUR), rng.usize(..7));
    let stretch = |day: usize| {
        let start = day * DAY + start + rng.usize(..HOUR);
        ((day + weekday) % 7 < days_a_week && rng.f64() >= 0.1).then_some(start..start + length)
    };
    (0..DAYS).filter_map(stretch).collect()
}

fn used(rng: &mut Rng, peak: Usage, rhythm: Option<&Vec<Range<usize>>>, step: usize) -> Use {
    let activity = match rhythm {
        Some(stretches) if stretches.iter().any(|stretch| stretch.contains(&step)) => 1.0,
        Some(_) => 0.05,
        None => 0.35,
    };
    let cpu = peak.cpu * activity * log_normal(rng, 0.0, 0.12);
    Use { cpu, memory: peak.memory * (0.7 + 0.3 * activity), ..Use::default() }
}
