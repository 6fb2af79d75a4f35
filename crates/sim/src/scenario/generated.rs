//! Workloads that need no trace.

use std::f64::consts::TAU;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use plimsoll_load::estimate::Usage;

use super::{Constraints, GIB, Machine, Measured, Replica, Scenario, Use};
use crate::dice::log_normal;
use crate::trace::{Series, Trace};

pub(super) const STEP: Duration = Duration::from_mins(5);
pub(super) const HOUR: usize = 12;
pub(super) const DAY: usize = 24 * HOUR;

impl Scenario {
    /// A day of applications whose use drifts around a mean, drawn and replayed as a trace is.
    pub fn steady(nodes: Vec<Machine>, seed: u64) -> Self {
        let (mut rng, mut trace) = (Rng::with_seed(!seed), Trace::default());
        let cores: f64 = nodes.iter().map(|node| node.capacity.cpu / 1000.0).sum();
        for application in 0..(cores as usize / 2).clamp(8, 20_000) {
            let (cpu, memory) =
                (400.0 * log_normal(&mut rng, 0.0, 0.5), GIB * log_normal(&mut rng, 0.0, 0.5));
            for replica in 0..rng.usize(2..=10) {
                let mut drift = 0.0;
                let step = |_| {
                    drift = 0.98 * drift + log_normal(&mut rng, 0.0, 0.03).ln();
                    Use {
                        cpu: cpu * f64::exp(drift),
                        memory: memory * f64::exp(drift / 3.0),
                        ..Use::default()
                    }
                };
                let series = Series { steps: (0..DAY).map(step).collect(), ..Series::default() };
                trace.workloads.insert(format!("app{application}-{replica}"), series);
            }
        }
        Self::replay(&trace, nodes, STEP, seed)
    }

    /// Three days in which seven applications of ten are idle but for short bursts, and the others peak once
    /// a day, most of them in the afternoon.
    ///
    /// Requests are a third of the peak for the CPU, and all of it for memory, times a log-normal factor
    /// (σ 0.8), and fill 85% of the cluster. Applications arrive on the first day, and are rolled out again on
    /// the second. The third is measured.
    pub fn bursty(nodes: Vec<Machine>, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (mut requested, mut pods) = (Usage::default(), Vec::new());
        let capacity = nodes.iter().map(|node| node.capacity.usage()).sum();
        for application in 0.. {
            let peak = Usage {
                cpu: 1000.0 * log_normal(&mut rng, 0.0, 0.6),
                memory: 0.8 * GIB * log_normal(&mut rng, 0.0, 0.7),
            };
            let peaks_at = (rng.f64() < 0.3)
                .then(|| if rng.f64() < 0.7 { rng.usize(12 * HOUR..17 * HOUR) } else { rng.usize(..DAY) });
            let [cpu, memory] =
                [peak.cpu / 3.0, peak.memory].map(|basis| basis * log_normal(&mut rng, 0.0, 0.8));
            let (requests, replicas) = (Usage { cpu, memory }, rng.usize(2..=10));
            requested.add(requests, replicas as f64);
            if requested.of(capacity).cpu.max(requested.of(capacity).memory) >= 0.85 {
                break;
            }
            let [arrival, rollout] = [0, DAY].map(|day| day + rng.usize(..DAY));
            for replica in 0..replicas {
                let steps = days(&mut rng, peak, peaks_at);
                let replaced = STEP * rollout as u32 + Duration::from_secs(30) * replica as u32;
                for (revision, life) in (0..).zip([STEP * arrival as u32..replaced, replaced..Duration::MAX])
                {
                    pods.push(Replica {
                        name: format!("app{application}-{revision}-{replica}"),
                        application: Some(format!("app{application}")),
                        revision,
                        requests,
                        life,
                        constraints: Constraints::default(),
                        first_step: 0,
                        steps: steps.clone(),
                    });
                }
            }
        }
        pods.sort_by_key(|pod| pod.life.start);
        let day = STEP * DAY as u32;
        Self {
            seed,
            nodes,
            pods,
            step: STEP,
            duration: day * 3,
            measured: Measured::From(day * 2),
            has_io: false,
            autoscaler: None,
        }
    }
}

/// One replica's three days.
fn days(rng: &mut Rng, peak: Usage, peaks_at: Option<usize>) -> Arc<[Use]> {
    let mut is_bursting = false;
    let step = |step: usize| {
        let activity = if let Some(peaks_at) = peaks_at {
            let angle = TAU * (step as f64 - peaks_at as f64) / DAY as f64;
            0.1 + 0.9 * (3.0 * (angle.cos() - 1.0)).exp()
        } else {
            // Bursts last a quarter of an hour, and come about three times a day.
            is_bursting = rng.f64() < if is_bursting { 0.67 } else { 0.01 };
            if is_bursting { 1.0 } else { 0.02 }
        };
        let cpu = peak.cpu * activity * log_normal(rng, 0.0, 0.15);
        Use { cpu, memory: peak.memory * (0.6 + 0.4 * activity), ..Use::default() }
    };
    (0..3 * DAY).map(step).collect()
}
