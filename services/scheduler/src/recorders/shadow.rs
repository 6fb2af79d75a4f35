//! Sums up what Plimsoll would have done with the pods that other schedulers have placed.

use plimsoll_engine::model::Key;
use plimsoll_engine::{LoadData, Outcome, Review, Verdict};
use plimsoll_protos::{timestamp, v1};
use plimsoll_runtime::metrics::{Counter, Labelled, Registry, register};
use plimsoll_runtime::now;

const EXAMPLES: usize = 3;

pub(crate) struct Shadow {
    pub(crate) report: v1::GetShadowReportResponse,
    pub(crate) stacking: v1::GetStackingResponse,
    /// How many pods are behind the means of CPU.
    compared: u32,
    pods: Labelled<Counter, 2>,
}

impl Shadow {
    pub(crate) fn new(registry: &mut Registry) -> Self {
        let help = "Pods that other schedulers have placed, by what Plimsoll would have done";
        Self {
            report: v1::GetShadowReportResponse { since: Some(timestamp(now())), ..Default::default() },
            stacking: v1::GetStackingResponse::default(),
            compared: 0,
            pods: register(registry, "plimsoll_scheduler_shadow_pods", help),
        }
    }

    pub(crate) fn count(&mut self, pod: &Key, review: &Review) {
        let report = &mut self.report;
        report.pods += 1;
        report.without_data += u64::from(review.decision.load_data == LoadData::None);
        let (verdict, group) = match review.verdict {
            Verdict::Agreed => ("agreed", &mut report.agreed),
            Verdict::Differed => ("differed", &mut report.differed),
            Verdict::Held => ("held", &mut report.held),
            Verdict::Unsupported => ("unsupported", &mut report.unsupported),
            _ => ("unplaced", &mut report.unplaced),
        };
        add(group, pod);
        if review.excess.is_some() {
            add(&mut report.over_limit, pod);
            if matches!(&review.decision.outcome, Outcome::Place(place) if place.relaxed.is_none()) {
                add(&mut report.avoidable, pod);
            }
        }
        if let Some(levels) = review.cpu {
            self.compared = self.compared.saturating_add(1);
            for (mean, level) in [&mut report.actual_cpu, &mut report.proposed_cpu].into_iter().zip(levels) {
                let mean = mean.get_or_insert_default();
                *mean += (level - *mean) / f64::from(self.compared);
            }
        }
        if let Some(both) = review.stacking {
            let v1::GetStackingResponse { replicas, actual, proposed, .. } = &mut self.stacking;
            *replicas += 1;
            for (sum, stacking) in [actual, proposed].into_iter().zip(both) {
                let sum = sum.get_or_insert_default();
                sum.by_node += u64::from(stacking.by_node);
                sum.by_zone += u64::from(stacking.by_zone);
            }
        }
        let node = if review.excess.is_some() { "over_limit" } else { "within_limits" };
        self.pods.get_or_create(&[("verdict", verdict), ("actual", node)]).inc();
    }
}

fn add(group: &mut Option<v1::ShadowGroup>, pod: &Key) {
    let group = group.get_or_insert_default();
    group.pods += 1;
    group.examples.truncate(EXAMPLES - 1);
    group.examples.insert(0, pod.to_string());
}
