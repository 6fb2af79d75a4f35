//! Searches the nodes, and chooses among their plans.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_load::Time;

use super::search::{Failure, Removal, Rules, is_last_resort, search};
use crate::cache::{NodeId, NodeSet, Refusal, Txn};
use crate::model::Key;

/// The search of one attempt ends at so many plans, or so many steps.
const MAX_PLANS: usize = 100;
const MAX_STEPS: usize = 20_000;
/// Room that others are freeing is waited for, unless evicting gives room this much sooner.
const PATIENCE: Duration = Duration::from_mins(1);

pub(super) const NO_VICTIMS: &str = "No preemption victims found for incoming pod";
const TOO_LONG: &str = "node(s) were beyond the bound of the search";

/// The pods that have to go for the preemptor to fit on a node.
#[derive(Clone, Debug)]
pub(super) struct Plan {
    pub(super) node: NodeId,
    pub(super) removals: Vec<Removal>,
}

impl Plan {
    pub(super) fn victims(&self) -> impl Iterator<Item = &Removal> {
        self.removals.iter().filter(|removal| removal.cost.is_some())
    }

    fn ready_at(&self) -> Time {
        self.removals.iter().map(|removal| removal.leaves_at).max().unwrap_or_default()
    }

    fn broken_budgets(&self) -> Vec<Key> {
        self.victims().filter(|victim| victim.breaks_budget).filter_map(Removal::budget).collect()
    }
}

/// Why no node has a plan.
#[derive(Debug, Default)]
pub(super) struct Obstacles {
    /// How many nodes failed for each reason.
    pub(super) reasons: BTreeMap<String, usize>,
    pub(super) is_blocked_by_budget: bool,
    /// Whether some node lacks a plan only for now. Nothing worse is done meanwhile.
    may_pass: bool,
}

pub(super) struct Planner<'a> {
    pub(super) txn: Txn<'a>,
    pub(super) rules: Rules<'a>,
    pub(super) nominated: Option<NodeId>,
    /// The plans that the latest search to find any has chosen from.
    pub(super) candidates: Vec<Plan>,
}

impl Planner<'_> {
    pub(super) fn plan(&mut self, nodes: &NodeSet) -> Result<Plan, Obstacles> {
        let now = self.rules.now;
        // A nominee is asked again as each of its victims goes, and no other node need be searched for that.
        if let Some(node) = self.nominated.filter(|node| nodes.contains(*node))
            && let Ok(plan) = self.try_node(node, Rules { may_evict: false, ..self.rules }, &mut 0)
            && plan.ready_at() <= now + PATIENCE
        {
            return Ok(plan);
        }
        let plan = match self.best(nodes, self.rules) {
            // A node may have no network, or no DNS, without such a pod.
            Err(obstacles) if self.rules.pod.is_system_critical() && !obstacles.may_pass => {
                self.rules.is_desperate = true;
                return self.best(nodes, self.rules);
            }
            result => result?,
        };
        if plan.victims().next().is_some() || self.resumes(&plan) || plan.ready_at() <= now + PATIENCE {
            return Ok(plan);
        }
        let horizon = plan.ready_at() - PATIENCE;
        let sooner = self.best(nodes, Rules { horizon, may_break_budgets: false, ..self.rules });
        Ok(sooner.ok().filter(|sooner| sooner.ready_at() <= horizon).unwrap_or(plan))
    }

    fn best(&mut self, nodes: &NodeSet, rules: Rules) -> Result<Plan, Obstacles> {
        let (mut plans, mut obstacles, mut steps) = (Vec::new(), Obstacles::default(), 0);
        let mut guarded = Vec::new();
        for (node, is_hopeless) in self.most_promising_first(nodes) {
            // Those are searched only for the reason to give.
            if plans.len() == MAX_PLANS || (is_hopeless && !plans.is_empty()) {
                break;
            }
            match self.try_node(node, Rules { may_break_budgets: false, ..rules }, &mut steps) {
                Ok(plan) => plans.push(plan),
                Err(failure) if failure.may_pass() => {
                    obstacles.may_pass = true;
                    obstacles.add(self.explain(node, failure));
                }
                Err(failure) if failure.met_budget => guarded.push(node),
                Err(failure) => obstacles.add(self.explain(node, failure)),
            }
        }
        // Breaking a budget is the last resort. For a pod that may not, this finds the budget to name.
        if plans.is_empty() {
            steps = 0;
            let may_break = rules.may_break_budgets && !obstacles.may_pass;
            for node in guarded {
                match self.try_node(node, Rules { may_break_budgets: true, ..rules }, &mut steps) {
                    Ok(plan) => match plan.broken_budgets().first().filter(|_| !may_break) {
                        Some(budget) => {
                            obstacles.is_blocked_by_budget = true;
                            obstacles.add(format!(
                                "node(s) had victims that PodDisruptionBudget {budget} protects"
                            ));
                        }
                        None => plans.push(plan),
                    },
                    Err(failure) => obstacles.add(self.explain(node, failure)),
                }
            }
        }
        let best = self.cheapest(&plans).ok_or(obstacles)?;
        self.candidates = plans;
        Ok(best)
    }

    pub(super) fn cheapest(&self, plans: &[Plan]) -> Option<Plan> {
        plans.iter().min_by_key(|plan| self.cost(plan)).cloned()
    }

    fn try_node(&mut self, node: NodeId, rules: Rules, steps: &mut usize) -> Result<Plan, Failure> {
        if *steps >= MAX_STEPS {
            return Err(Failure { is_exhausted: true, ..Failure::default() });
        }
        search(&mut self.txn, rules, node, steps).map(|removals| Plan { node, removals })
    }

    fn explain(&self, node: NodeId, failure: Failure) -> String {
        let has_victims = self.txn.pods.on(node).iter().any(|pod| self.rules.may_be_victim(&self.txn, pod));
        if let Some(Refusal::Denied(words) | Refusal::Failed(words)) = failure.refusal {
            return format!("node(s) had victims whose eviction was refused ({words})");
        }
        match failure.reason {
            _ if failure.is_exhausted => TOO_LONG.into(),
            Some(reason) if has_victims => reason.text.into(),
            _ => NO_VICTIMS.into(),
        }
    }

    /// The search may end before it has seen every node. Each comes with whether it is hopeless: whether the
    /// pods that cannot go leave too little CPU or memory.
    fn most_promising_first(&self, nodes: &NodeSet) -> Vec<(NodeId, bool)> {
        let Rules { pod, now, .. } = self.rules;
        let promise = |node| {
            let (mut has_nominee, mut is_emptying, mut cheapest) = (false, false, None);
            let (mut cpu, mut memory) = (pod.requests.cpu, pod.requests.memory);
            for other in self.txn.pods.on(node) {
                let is_nominee = self.txn.nominees.contains(&other.key);
                has_nominee |= is_nominee;
                if self.txn.disruptions.leaves_at(other, now).is_some() {
                    is_emptying = true;
                } else if self.rules.may_be_victim(&self.txn, other) && !is_nominee {
                    let is_member = self.txn.membership(&other.key).is_some();
                    cheapest = cheapest
                        .into_iter()
                        .chain([(other.priority, is_member, other.life.grace_period)])
                        .min();
                } else {
                    cpu = cpu.saturating_add(other.requests.cpu);
                    memory = memory.saturating_add(other.requests.memory);
                }
            }
            let all = &self.txn.nodes.allocatable;
            let is_hopeless = (pod.requests.cpu > 0 && cpu > *all.cpu.get(node))
                || (pod.requests.memory > 0 && memory > *all.memory.get(node));
            let order =
                (self.nominated != Some(node), has_nominee || !is_emptying, cheapest.is_none(), cheapest);
            (is_hopeless, order, self.load(node), node)
        };
        let mut nodes: Vec<_> = nodes.iter().map(promise).collect();
        nodes.sort_unstable();
        nodes.into_iter().map(|(is_hopeless, .., node)| (node, is_hopeless)).collect()
    }

    fn load(&self, node: NodeId) -> Reverse<i64> {
        Reverse((self.txn.load.columns.score.get(node) * 100.0) as i64)
    }

    /// Whether it goes on with the pod's standing plan, for which pods have already been evicted.
    fn resumes(&self, plan: &Plan) -> bool {
        self.nominated == Some(plan.node)
            && plan.removals.iter().any(|removal| self.rules.recorded.contains(&removal.blocker.pod.uid))
    }

    /// Each part decides only between plans that are equal in those before it.
    fn cost(&self, plan: &Plan) -> impl Ord + use<> {
        let priorities = || plan.victims().map(|victim| i64::from(victim.blocker.pod.priority));
        let harm = priorities()
            .max()
            .map(|top| (!self.resumes(plan), top, priorities().count(), priorities().sum::<i64>()));
        let oldest = plan.victims().filter_map(|victim| victim.blocker.pod.life.started_at).min();
        (
            plan.victims().filter(|victim| is_last_resort(&victim.blocker.pod)).count(),
            plan.broken_budgets().len(),
            harm,
            plan.ready_at().since(self.rules.now).as_secs(),
            plan.victims().filter(|victim| victim.is_needed).count(),
            self.nominated != Some(plan.node),
            self.load(plan.node),
            Reverse(oldest.unwrap_or(Time::MAX)),
        )
    }
}

impl Obstacles {
    fn add(&mut self, reason: String) {
        *self.reasons.entry(reason).or_default() += 1;
    }
}
