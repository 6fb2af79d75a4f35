//! Plans as extenders see them, and may change them.

use super::planner::{Plan, Planner};
use super::search::{Rules, search_within};
use crate::cache::{Cache, NodeSet, Txn};
use crate::framework::{Advice, EXTENDER, Inquiry, PostFilterResult, Proposal};

/// The best of the planner's candidates that extenders let stand, or else what the attempt comes to.
pub(super) fn approved(
    planner: &mut Planner,
    nodes: &NodeSet,
    advice: &Advice,
) -> Result<Plan, Box<PostFilterResult>> {
    let refusal = |remark| PostFilterResult {
        remark: Some(remark),
        waits_on: vec![EXTENDER],
        ..PostFilterResult::default()
    };
    let Some(answer) = &advice.plans else {
        let proposals = planner.candidates.iter().map(|plan| propose(&planner.txn, plan)).collect();
        return Err(PostFilterResult {
            inquiry: Some(Inquiry::Plans(proposals)),
            ..PostFilterResult::default()
        }
        .into());
    };
    let proposals = answer.as_ref().map_err(|error| refusal(error.clone()))?;
    let plans: Vec<_> =
        proposals.iter().filter_map(|each| adopt(&mut planner.txn, planner.rules, nodes, each)).collect();
    let why = if proposals.is_empty() {
        "an extender has ruled out every node."
    } else {
        "the victims that an extender has chosen may not be evicted, or would not make room."
    };
    Ok(planner.cheapest(&plans).ok_or_else(|| refusal(why.into()))?)
}

fn propose(cache: &Cache, plan: &Plan) -> Proposal {
    let residents = cache.pods.on(plan.node).iter().filter(|pod| !cache.nominees.contains(&pod.key));
    Proposal {
        node: cache.nodes.name(plan.node).clone(),
        victims: plan.removals.iter().map(|removal| removal.blocker.pod.clone()).collect(),
        violations: plan.victims().filter(|victim| victim.breaks_budget).count(),
        residents: residents.cloned().collect(),
    }
}

/// The plan that evicts just the proposal's victims, if they may all go and that makes room.
fn adopt(txn: &mut Txn, rules: Rules, nodes: &NodeSet, proposal: &Proposal) -> Option<Plan> {
    let node = txn.nodes.id(&proposal.node).filter(|node| nodes.contains(*node))?;
    // Breaking a budget has to be the last resort, and only the first search can have shown that.
    let rules = Rules { may_break_budgets: rules.may_break_budgets && proposal.violations > 0, ..rules };
    Some(Plan { node, removals: search_within(txn, rules, node, &proposal.victims)? })
}
