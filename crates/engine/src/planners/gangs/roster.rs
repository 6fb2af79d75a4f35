//! Whether a gang is ready to be placed, and with which members.

use std::sync::Arc;

use crate::cache::{Cache, EvictionCost, Shortfall, Victim};
use crate::framework::{Decision, Outcome, Plugin, Wait};
use crate::model::{GangKey, Key, Pod, PodGroup};
use crate::plugins::GangMembers;

pub(crate) enum Readiness {
    /// It has its minimum, so further members are placed singly.
    Running,
    /// No node would help. The reason names no count that grows, or every new member would change every message.
    Waiting(String),
    Ready(Box<Roster>),
}

/// A gang that lacks its minimum, and has the members to reach it.
pub(crate) struct Roster {
    pub(crate) key: GangKey,
    pub(crate) group: PodGroup,
    pub(crate) shortfall: Shortfall,
    /// In the order of their names.
    pub(crate) pending: Vec<Arc<Pod>>,
    /// How many members hold a node.
    pub(crate) bound: usize,
    /// That of its lowest member.
    pub(crate) priority: i32,
}

/// A gang's group, unless that is missing or cannot be honoured.
pub(crate) fn group<'a>(cache: &'a Cache, key: &GangKey) -> Result<&'a PodGroup, String> {
    let api = key.api.group();
    match cache.gangs.get(key).and_then(|gang| gang.group.as_ref()) {
        Some(PodGroup { unsupported: Some(field), .. }) => {
            Err(format!("gang {key} has {field}, which is not supported by Plimsoll."))
        }
        Some(group) => Ok(group),
        None if cache.gangs.unreadable.contains(&key.api) => Err(format!(
            "gang {key} is waiting for its PodGroup: the API server has none in {api}, or the scheduler may not list them."
        )),
        None => Err(format!("gang {key} is waiting for its PodGroup in {api}, which does not exist.")),
    }
}

/// The same, unless it also has too few members, whatever their state.
fn quorate_group<'a>(cache: &'a Cache, key: &GangKey) -> Result<&'a PodGroup, String> {
    let group = group(cache, key)?;
    if cache.gangs.get(key).is_some_and(|gang| gang.most() >= group.minimum) {
        Ok(group)
    } else {
        Err(too_few(key, group))
    }
}

fn too_few(key: &GangKey, group: &PodGroup) -> String {
    format!(
        "gang {key} is waiting for members: it needs {} that are neither gated nor failed.",
        group.minimum
    )
}

/// `pending` gives a member that waits to be placed.
pub(crate) fn readiness(
    cache: &Cache,
    key: &GangKey,
    pending: impl Fn(&Key) -> Option<Arc<Pod>>,
) -> Readiness {
    let waiting = |why: &str| Readiness::Waiting(format!("gang {key} {why}"));
    let group = match quorate_group(cache, key) {
        Ok(group) => group,
        Err(reason) => return Readiness::Waiting(reason),
    };
    let members = || cache.gangs.get(key).into_iter().flat_map(|gang| &gang.members);
    let Some(shortfall) = cache.shortfall(key).filter(|shortfall| shortfall.members() > 0) else {
        return Readiness::Running;
    };
    let mut schedulers = members().filter_map(|pod| Some(&cache.membership(pod)?.scheduler));
    if let Some((one, other)) =
        schedulers.next().and_then(|one| Some((one, schedulers.find(|it| *it != one)?)))
    {
        let (one, other) = (one.min(other), one.max(other));
        return waiting(&format!("has members that name different schedulers: {one} and {other}."));
    }
    let (pending, mut rest): (Vec<_>, _) = (members().filter_map(pending).collect(), shortfall.clone());
    pending.iter().filter_map(|pod| cache.membership(&pod.key)).for_each(|member| rest.count(&member.role));
    if let Some(role) = rest.lacking_roles().next() {
        return waiting(&format!("is waiting for members in the role {role}."));
    }
    if rest.members() > 0 {
        return Readiness::Waiting(too_few(key, group));
    }
    if pending.iter().any(|pod| cache.extras(pod).extenders.are_consulted()) {
        return waiting(
            "has members that an extender must judge, which is not supported by Plimsoll for a gang.",
        );
    }
    let running = || cache.running_members(key).map(|(pod, ..)| pod);
    let priority = running().chain(&pending).map(|pod| pod.priority).min().unwrap_or(0);
    Readiness::Ready(Box::new(Roster {
        key: key.clone(),
        group: group.clone(),
        shortfall,
        bound: running().count(),
        pending,
        priority,
    }))
}

impl Readiness {
    /// The decision for a member of a gang that is waiting.
    pub(crate) fn refusal(cache: &Cache, pod: &Pod, message: String) -> Decision {
        let wait = Wait { awaits_gang: true, ..Wait::new(message, vec![GangMembers.name()]) };
        Decision::without_nodes(cache, pod, Outcome::Wait(wait))
    }
}

impl Roster {
    /// The bound members as victims, if their budgets let all of them go.
    pub(crate) fn stranded(&self, cache: &Cache) -> Option<Vec<Victim>> {
        let mut victims = Vec::<Victim>::new();
        for (pod, node, _) in cache.running_members(&self.key) {
            let spent = |budget: &Key| victims.iter().filter(|it| it.budget.as_ref() == Some(budget)).count();
            let budget = match cache.disruptions.cost(pod, false) {
                EvictionCost::Free => None,
                EvictionCost::Budget(budget) if spent(&budget) < cache.disruptions.left(&budget) => {
                    Some(budget)
                }
                _ => return None,
            };
            let (pod, node) = (pod.clone(), cache.nodes.name(node).clone());
            victims.push(Victim {
                pod,
                node,
                budget,
                breaks_budget: false,
                may_be_deleted: false,
                is_stranded: true,
            });
        }
        Some(victims)
    }
}
