//! What a request may be, whatever its container uses.

use std::time::Duration;

use super::known::Known;
use super::pool::Pool;
use super::{Exemption, Namespace, Pod, Range, Request, Resource};
use crate::Time;

/// For how long a workload that has run out of memory gets at least what it declares.
const HELD: Duration = Duration::from_hours(168);
/// The share of its limit that a request may be raised to. Were they equal, the pod might change its class.
const OF_LIMIT: f64 = 0.95;
/// The share of the largest node that a pod may be raised to. The rest is for DaemonSets.
const OF_NODE: f64 = 0.8;

/// They always hold what is declared.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    pub(super) least: i64,
    pub(super) most: i64,
    pub(super) exemption: Option<Exemption>,
    /// Whether `least` is what it is because the workload has run out of memory.
    pub(super) is_held: bool,
}

impl Bounds {
    pub(super) fn clamp(self, amount: i64) -> i64 {
        amount.clamp(self.least, self.most)
    }

    /// An exempt request is what its owner has declared.
    pub(super) fn applied(self, declared: i64) -> Self {
        if self.exemption.is_some() { Self { least: declared, most: declared, ..self } } else { self }
    }

    /// `size` is the workload's present one. The exemption has not been [applied](Bounds::applied).
    pub(super) fn of(
        pod: &Pod,
        request: &Request,
        namespace: Option<&Namespace>,
        pool: Option<&Pool>,
        known: &Known,
        size: i64,
        now: Time,
    ) -> Self {
        let (resource, declared, none) = (request.resource, pod.declared(request), Namespace::default());
        let namespace = namespace.unwrap_or(&none);
        let own = [pod.exemption, request.exemption, (declared == 0).then_some(Exemption::NoRequest)];
        let exemption = own.into_iter().chain([namespace.exemption(&pod.workload, request)]).flatten().min();

        // What holds for a pod is divided between its containers as they have declared.
        let sum = |amount: &dyn Fn(&Request) -> i64| {
            pod.requests_for(resource).map(|it| amount(it) as f64).sum::<f64>()
        };
        let all = sum(&|it| pod.declared(it));
        let share = if all > 0.0 { declared as f64 / all } else { 1.0 };
        let besides = resource.of(pod.overhead);

        let (mut least, mut most) = (resource.least() as f64, f64::INFINITY);
        let mut obey = |Range { min, max, ratio }: Range, limit: f64, share: f64| {
            least = least
                .max(share * f64::max(min.unwrap_or(0) as f64, ratio.map_or(0.0, |ratio| limit / ratio)));
            most = most.min(max.map_or(f64::INFINITY, |max| share * max as f64));
        };
        for range in namespace.limit_ranges.values() {
            obey(range.container[resource as usize], request.limit.unwrap_or(0) as f64, 1.0);
            obey(range.pod[resource as usize], sum(&|it| it.limit.unwrap_or(0)), share);
        }
        let largest = pool.map(|pool| resource.of(pool.largest)).filter(|it| *it > 0.0);
        // A quota must keep room for one more pod, or no rollout could begin. It never takes a raise back.
        let of_quota = namespace.allowance(resource, resource.of(known.requested)).map(|allowance| {
            let each = allowance / (known.replicas.max(1) + 1) as f64;
            (share * (each - besides)).max(size as f64)
        });
        let caps = [
            request.limit.map(|limit| OF_LIMIT * limit as f64),
            largest.map(|largest| share * (OF_NODE * largest - besides)),
            of_quota,
        ];
        let most = resource.round_down(caps.into_iter().flatten().fold(most, f64::min));

        let is_held = resource == Resource::Memory
            && known.out_of_memory_at > Time::default()
            && now < known.out_of_memory_at + HELD;
        let least = if is_held { declared } else { least.ceil() as i64 };
        // What is not declared is bounded too, for the sake of advice.
        let least = if declared == 0 { least.min(most.max(0)) } else { least.min(declared) };
        Self { least, most: most.max(declared), exemption, is_held }
    }
}
