//! Makes room for a pod that fits nowhere, at the cost of pods of lower priority.

mod dead_ends;
mod ledger;
mod planner;
mod search;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use dead_ends::DeadEnds;
use ledger::Ledger;
pub(crate) use ledger::Toll;
use planner::{NO_VICTIMS, Obstacles, Plan, Planner};
use plimsoll_load::policy::Budgets;
use plimsoll_load::{Policy, Time};
use rustc_hash::FxHashMap;
use search::{Rules, STUCK_AFTER};

use crate::cluster::{Cluster, NodeId, NodeSet};
use crate::decision::unavailable;
use crate::filters::Rejected;
use crate::load::{Loads, gate};
use crate::model::{Key, Name, Pod};

/// Stands among the filters that have rejected a pod, when a budget is what keeps it from preempting.
pub(crate) const BUDGET: &str = "DisruptionBudget";
/// Likewise, for any pod that has searched for a plan.
pub(crate) const PREEMPTION: &str = "DefaultPreemption";

/// How many plans a pod may carry out in a row. Each further one waits twice as long as the last.
const FREE_ROUNDS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_mins(1);

/// Room that is being made for a pod.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Nomination {
    /// The node.
    pub node: Name,
    /// The pods to evict, in this order. Tell the engine how each eviction ends.
    pub victims: Vec<Victim>,
    /// The pods that it waits for besides, which are terminating or were chosen before.
    pub awaited: Vec<Key>,
    /// The UIDs of all that were chosen for it. Store them before the first eviction.
    pub record: Vec<Name>,
}

/// A pod that is to be evicted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Victim {
    /// The pod.
    pub pod: Arc<Pod>,
    /// Its node, which need not be the nominated one.
    pub node: Name,
    /// The budget that its eviction counts against.
    pub budget: Option<Key>,
    /// Whether that budget does not allow it, so that it has to be deleted.
    pub breaks_budget: bool,
    /// Whether it is to be deleted if anything but a budget refuses its eviction.
    pub may_be_deleted: bool,
}

/// How an eviction has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Eviction {
    /// The pod is terminating.
    Accepted,
    /// The pod was gone already, or no answer came.
    Unknown,
    /// The API server said no.
    Refused {
        /// Whether it did so because of a budget.
        by_budget: bool,
    },
    /// It was never asked for.
    Cancelled,
}

/// Why something other than a budget has refused an eviction, in the server's words.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// Authorization or admission has said no, and will again.
    Denied(Name),
    /// The server, or a webhook that it calls, has failed for now.
    Failed(Name),
}

/// What preemption has come to for one attempt.
#[derive(Clone, Debug, Default)]
pub(crate) struct Verdict {
    pub(crate) nomination: Option<Nomination>,
    /// Why there is none, for the pod's message.
    pub(crate) remark: Option<String>,
    pub(crate) until: Option<Time>,
    /// What the pod waits on, besides its filters.
    pub(crate) waits_on: Vec<&'static str>,
    /// Whether a search has found no plan, and would find none for any pod like this one.
    pub(crate) is_dead_end: bool,
}

impl Verdict {
    fn remark(text: impl Into<String>) -> Self {
        Self { remark: Some(text.into()), ..Self::default() }
    }
}

/// The plans that a pod has carried out without getting a node.
#[derive(Debug, Default)]
struct History {
    rounds: u32,
    /// Whether the latest plan has yet to evict anyone.
    is_open: bool,
    paused_until: Time,
}

#[derive(Debug, Default)]
pub(crate) struct Preemption {
    pub(crate) ledger: Ledger,
    histories: FxHashMap<Key, History>,
}

/// A pod that the filters have kept off every node.
pub(crate) struct Preemptor<'a> {
    pub(crate) pod: &'a Pod,
    pub(crate) rejected: &'a [Rejected],
    pub(crate) nominated: Option<NodeId>,
    /// The dead end that a pod like it has just come to.
    pub(crate) precedent: Option<&'a Verdict>,
}

impl Preemption {
    pub(crate) fn consider(
        &self,
        cluster: &mut Cluster,
        loads: &Loads,
        policy: &Policy,
        preemptor: &Preemptor,
        now: Time,
    ) -> Verdict {
        let Preemptor { pod, rejected, nominated, precedent } = *preemptor;
        // A pod that fits somewhere, and waits only for load, evicts nobody. It keeps room that is coming.
        let is_held = rejected.iter().any(|it| it.filter == gate::FILTER);
        if !policy.preemption.enabled || cluster.nodes.all.is_empty() || (is_held && nominated.is_none()) {
            return Verdict::default();
        }
        if pod.never_preempts {
            return Verdict::remark("not eligible due to preemptionPolicy=Never.");
        }
        let mut nodes = cluster.nodes.all.clone();
        rejected.iter().filter(|it| !it.reason.is_curable).for_each(|it| nodes -= &it.nodes);
        if nominated.is_none() && cluster.pods.lowest_priority().is_none_or(|lowest| lowest >= pod.priority) {
            return Verdict::remark(tally(cluster, &nodes, [(NO_VICTIMS, nodes.len())]));
        }

        let pause = self.histories.get(&pod.key).filter(|history| now < history.paused_until);
        if let Some(precedent) = precedent.filter(|_| nominated.is_none() && pause.is_none()) {
            return Verdict { is_dead_end: false, ..precedent.clone() };
        }
        let is_insistent = pod.priority > policy.preemption.break_budgets_above;
        let recorded = cluster.nominees.victims(&pod.key).to_vec();
        let rules = Rules {
            pod,
            ledger: &self.ledger,
            recorded: &recorded,
            now,
            horizon: Time::MAX,
            may_evict: !is_held && pause.is_none(),
            may_break_budgets: policy.preemption.budgets == Budgets::BestEffort || is_insistent,
            may_delete: is_insistent,
            is_desperate: false,
        };
        let verdict = match (Planner { cluster, loads, rules, nominated }.plan(&nodes), pause) {
            (Ok(plan), _) => Verdict {
                until: plan.removals.iter().map(|removal| removal.leaves_at + STUCK_AFTER).min(),
                nomination: Some(nominate(cluster, &plan, &rules)),
                ..Verdict::default()
            },
            (Err(_), _) if is_held => Verdict::default(),
            (Err(_), Some(History { rounds, paused_until, .. })) => Verdict {
                until: Some(*paused_until),
                ..Verdict::remark(format!(
                    "backing off until {paused_until}, because {rounds} rounds of evictions have not made lasting room; \
                     another scheduler may be refilling it."
                ))
            },
            (Err(Obstacles { reasons, is_blocked_by_budget, .. }), None) => Verdict {
                waits_on: is_blocked_by_budget.then_some(BUDGET).into_iter().collect(),
                is_dead_end: nominated.is_none(),
                ..Verdict::remark(tally(
                    cluster,
                    &nodes,
                    reasons.iter().map(|(reason, count)| (reason.as_str(), *count)),
                ))
            },
        };
        Verdict { waits_on: [&[PREEMPTION], &verdict.waits_on[..]].concat(), ..verdict }
    }

    /// Enters a plan's victims, so that no other plan counts on them staying or spends their budgets again.
    pub(crate) fn commit(&mut self, preemptor: &Key, victims: &[Victim]) {
        for victim in victims {
            self.ledger.doom(victim);
            self.histories.entry(preemptor.clone()).or_default().is_open = true;
        }
    }

    pub(crate) fn settle(&mut self, preemptor: &Key, victim: &Victim, eviction: Eviction, now: Time) {
        self.ledger.settle(victim, eviction, now);
        if let Some(history) =
            self.histories.get_mut(preemptor).filter(|it| it.is_open && eviction == Eviction::Accepted)
        {
            (history.is_open, history.rounds) = (false, history.rounds + 1);
            if let Some(excess) = history.rounds.checked_sub(FREE_ROUNDS) {
                history.paused_until =
                    now + victim.pod.life.grace_period + FIRST_PAUSE * (1 << excess.min(12));
            }
        }
    }

    pub(crate) fn forget(&mut self, preemptor: &Key) {
        self.histories.remove(preemptor);
    }
}

fn tally<'a>(
    cluster: &Cluster,
    searched: &NodeSet,
    reasons: impl IntoIterator<Item = (&'a str, usize)>,
) -> String {
    let all = cluster.nodes.all.len();
    let reasons =
        reasons.into_iter().chain([("Preemption is not helpful for scheduling", all - searched.len())]);
    unavailable(all, reasons.filter(|(_, nodes)| *nodes > 0))
}

fn nominate(cluster: &Cluster, plan: &Plan, rules: &Rules) -> Nomination {
    let recorded = rules.recorded;
    let victim = |removal: &search::Removal| Victim {
        pod: removal.blocker.pod.clone(),
        node: cluster.nodes.name(removal.blocker.node).clone(),
        budget: removal.budget(),
        breaks_budget: removal.breaks_budget,
        may_be_deleted: rules.may_delete,
    };
    let mut victims: Vec<_> = plan.victims().map(victim).collect();
    // Those that may be refused go first, so that a refusal finds the fewest gone for nothing.
    victims.sort_by_key(|victim| (victim.breaks_budget, victim.budget.is_none()));
    let pods = || plan.removals.iter().map(|removal| (removal.toll.is_some(), &removal.blocker.pod));
    let mut record: Vec<_> = pods()
        .filter(|(is_new, pod)| *is_new || recorded.contains(&pod.uid))
        .map(|(_, pod)| pod.uid.clone())
        .collect();
    record.sort_unstable();
    Nomination {
        node: cluster.nodes.name(plan.node).clone(),
        // An unchanged plan keeps its record, so that the pod is not patched again as each victim goes.
        record: if victims.is_empty() && !record.is_empty() { recorded.to_vec() } else { record },
        victims,
        awaited: pods().filter(|(is_new, _)| !is_new).map(|(_, pod)| pod.key.clone()).collect(),
    }
}
