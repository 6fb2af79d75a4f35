//! Pods that come one at a time, all through a run, as they do where workloads are rolled out often.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::{Replica, Scenario};

/// A pod that would have come in this first part of a run comes at any time in it.
const OPENING: Duration = Duration::from_hours(12);
const LIFE: RangeInclusive<Duration> = Duration::from_hours(12)..=Duration::from_hours(36);

impl Scenario {
    /// The same work, with new times for its pods. The first pod of each replica comes within 12 hours, or in the first half of
    /// a shorter run, and each is replaced after 12 to 36 hours. The seed draws the times.
    pub fn with_steady_arrivals(mut self) -> Self {
        let (mut rng, pods) = (Rng::with_seed(self.seed ^ 0x5eed), std::mem::take(&mut self.pods));
        let steps = |time: Duration| time.min(self.duration).div_duration_f64(self.step) as usize;
        let (opening, life) = (steps(OPENING.min(self.duration / 2)), LIFE);
        let life = [life.start(), life.end()].map(|time| (time.div_duration_f64(self.step) as usize).max(1));
        for chain in successions(&pods) {
            let (first, last) = (steps(chain[0].life.start), chain[chain.len() - 1].life.end);
            let pod_in =
                |step| chain[chain.partition_point(|pod| steps(pod.life.start) <= step).saturating_sub(1)];
            let end = steps(last).max(first + 1);
            let mut start = if first < opening { rng.usize(..opening.min(end)) } else { first };
            let (first_step, used): (_, Arc<[_]>) =
                (start, (start..end).map(|step| pod_in(step).used_in(step)).collect());
            while start < end {
                let next = start + rng.usize(life[0]..=life[1]);
                let life = self.step * start as u32..if next < end { self.step * next as u32 } else { last };
                let name = format!("{}@{start}", pod_in(start).name);
                self.pods.push(Replica {
                    name,
                    life,
                    first_step,
                    steps: used.clone(),
                    ..pod_in(start).clone()
                });
                start = next;
            }
        }
        self.pods.sort_by_key(|pod| pod.life.start);
        self
    }
}

/// Joins each pod to one of its application that ends as it begins. `pods` are in the order of their creation.
fn successions(pods: &[Replica]) -> Vec<Vec<&Replica>> {
    let (mut chains, mut ending) = (Vec::<Vec<_>>::new(), BTreeMap::<_, Vec<usize>>::new());
    for pod in pods {
        let application = pod.application.as_ref().unwrap_or(&pod.name);
        let chain = ending.get_mut(&(application, pod.life.start)).and_then(Vec::pop).unwrap_or_else(|| {
            chains.push(Vec::new());
            chains.len() - 1
        });
        chains[chain].push(pod);
        ending.entry((application, pod.life.end)).or_default().push(chain);
    }
    chains
}
