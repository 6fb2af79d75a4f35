//! Makes room for a pod that fits nowhere, at the cost of pods of lower priority.

mod gangs;
mod planner;
mod proposals;
mod search;
#[cfg(test)]
mod tests;

use planner::{NO_VICTIMS, Obstacles, Plan, Planner};
use plimsoll_load::Time;
use plimsoll_load::policy::{Budgets, Preemption};
use search::{Removal, Rules, STUCK_AFTER};

use crate::cache::{Cache, EventKind, NodeSet, Pause, Txn, Victim};
use crate::framework::message::unavailable;
use crate::framework::{Nomination, Plugin, PostFilter, PostFilterResult, Preemptor};

#[derive(Debug)]
pub(crate) struct DefaultPreemption(pub(crate) Preemption);

impl Plugin for DefaultPreemption {
    fn name(&self) -> &'static str {
        "DefaultPreemption"
    }

    fn events(&self) -> &'static [EventKind] {
        &[EventKind::EvictionEnded]
    }
}

/// What a pod waits on when a budget is all that keeps it from preempting.
#[derive(Debug)]
pub(crate) struct DisruptionBudgets;

impl Plugin for DisruptionBudgets {
    fn name(&self) -> &'static str {
        "DisruptionBudget"
    }

    fn events(&self) -> &'static [EventKind] {
        &[EventKind::DisruptionBudget]
    }
}

impl PostFilter for DefaultPreemption {
    fn post_filter(&self, txn: &mut Txn, preemptor: Preemptor) -> PostFilterResult {
        let Preemptor { pod, diagnosis, nominated, precedent, now, .. } = preemptor;
        // A pod that fits somewhere, and is only held, evicts nobody. It keeps room that is coming.
        if txn.nodes.all.is_empty() || (diagnosis.is_held() && nominated.is_none()) {
            return PostFilterResult::default();
        }
        if pod.never_preempts {
            return remark("not eligible due to preemptionPolicy=Never.".into());
        }
        let mut nodes = txn.nodes.all.clone();
        for rejected in diagnosis.rejected.iter().filter(|rejected| !rejected.reason.is_resolvable) {
            nodes -= &rejected.nodes;
        }
        if nominated.is_none() && txn.pods.lowest_priority().is_none_or(|lowest| lowest >= pod.priority) {
            return remark(tally(txn, &nodes, [(NO_VICTIMS, nodes.len())]));
        }
        let pause = txn.preemptors.pause(&pod.key, now);
        if let Some(precedent) = precedent
            && nominated.is_none()
            && pause.is_none()
        {
            return PostFilterResult { is_dead_end: false, ..precedent.clone() };
        }
        if pod.may_need_devices() {
            txn.anticipate_release();
        }
        let mut result = self.plan(txn, preemptor, &nodes, pause);
        result.waits_on.insert(0, self.name());
        result
    }
}

impl DefaultPreemption {
    fn plan(
        &self,
        txn: &mut Txn,
        preemptor: Preemptor,
        nodes: &NodeSet,
        pause: Option<Pause>,
    ) -> PostFilterResult {
        let Preemptor { pod, diagnosis, filters, nominated, recorded, advice, now, .. } = preemptor;
        let is_insistent = pod.priority > self.0.break_budgets_above;
        let rules = Rules {
            pod,
            filters,
            recorded,
            now,
            horizon: Time::MAX,
            may_evict: !diagnosis.is_held() && pause.is_none(),
            may_break_budgets: self.0.budgets == Budgets::BestEffort || is_insistent,
            may_delete: is_insistent,
            is_desperate: false,
            is_local: advice.is_some(),
        };
        let mut planner = Planner { txn: txn.begin(), rules, nominated, candidates: Vec::new() };
        let plan = match (planner.plan(nodes), advice) {
            (Ok(plan), Some(advice)) if plan.victims().next().is_some() => {
                match proposals::approved(&mut planner, nodes, advice) {
                    Ok(plan) => Ok(plan),
                    Err(result) => return *result,
                }
            }
            (plan, _) => plan,
        };
        drop(planner);
        match (plan, pause) {
            (Ok(plan), _) => PostFilterResult {
                until: plan.removals.iter().map(|removal| removal.leaves_at + STUCK_AFTER).min(),
                nomination: Some(nominate(txn, &plan, &rules)),
                ..PostFilterResult::default()
            },
            (Err(_), _) if diagnosis.is_held() => PostFilterResult::default(),
            (Err(_), Some(Pause { until, rounds })) => PostFilterResult {
                until: Some(until),
                ..remark(format!(
                    "backing off until {until}, because {rounds} rounds of evictions have not made lasting room; \
                     another scheduler may be refilling it."
                ))
            },
            (Err(Obstacles { reasons, is_blocked_by_budget, .. }), None) => PostFilterResult {
                waits_on: if is_blocked_by_budget { vec![DisruptionBudgets.name()] } else { Vec::new() },
                is_dead_end: nominated.is_none(),
                ..remark(tally(txn, nodes, reasons.iter().map(|(reason, count)| (reason.as_str(), *count))))
            },
        }
    }
}

fn remark(text: String) -> PostFilterResult {
    PostFilterResult { remark: Some(text), ..PostFilterResult::default() }
}

fn tally<'a>(
    cache: &Cache,
    searched: &NodeSet,
    reasons: impl IntoIterator<Item = (&'a str, usize)>,
) -> String {
    let all = cache.nodes.all.len();
    let reasons =
        reasons.into_iter().chain([("Preemption is not helpful for scheduling", all - searched.len())]);
    unavailable(all, reasons.filter(|(_, nodes)| *nodes > 0))
}

fn nominate(cache: &Cache, plan: &Plan, rules: &Rules) -> Nomination {
    let recorded = rules.recorded;
    let victim = |removal: &Removal| Victim {
        pod: removal.blocker.pod.clone(),
        node: cache.nodes.name(removal.blocker.node).clone(),
        budget: removal.budget(),
        breaks_budget: removal.breaks_budget,
        may_be_deleted: rules.may_delete,
        is_stranded: false,
    };
    let mut victims: Vec<_> = plan.victims().map(victim).collect();
    // Those that may be refused go first, so that a refusal finds the fewest gone for nothing.
    victims.sort_by_key(|victim| (victim.breaks_budget, victim.budget.is_none()));
    let pods = || plan.removals.iter().map(|removal| (removal.cost.is_some(), &removal.blocker.pod));
    let mut record: Vec<_> = pods()
        .filter(|(is_new, pod)| *is_new || recorded.contains(&pod.uid))
        .map(|(_, pod)| pod.uid.clone())
        .collect();
    record.sort_unstable();
    Nomination {
        node: cache.nodes.name(plan.node).clone(),
        // An unchanged plan keeps its record, so that the pod is not patched again as each victim goes.
        record: if victims.is_empty() && !record.is_empty() { recorded.to_vec() } else { record },
        victims,
        awaited: pods().filter(|(is_new, _)| !is_new).map(|(_, pod)| pod.key.clone()).collect(),
    }
}
