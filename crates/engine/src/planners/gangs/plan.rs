//! What becomes of a gang that is ready: its members are placed, or room is made for them, or they wait.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Roster;
use super::arrangement::{Arrangement, Arranger, Seat};
use super::lineup::{Member, members};
use super::room::Means;
use crate::cache::{Cache, Txn};
use crate::framework::{Decision, Nomination, Outcome, Plugin, Wait};
use crate::model::{Key, Name, Pod};
use crate::planners::Scheduling;
use crate::plugins::Gang;

pub(crate) struct GangPlan {
    /// The members to place now, in this order and each as it was tried. It is empty if the gang must wait.
    pub(crate) placed: Vec<(Arc<Pod>, Decision)>,
    /// Otherwise, the decision for every member.
    pub(crate) wait: Option<Decision>,
    /// The room that is to be made for each of the members that it needs.
    pub(crate) nominations: FxHashMap<Key, Nomination>,
    /// How many decisions that has taken.
    pub(crate) decisions: usize,
}

/// `txn` is left as it was.
pub(crate) fn plan(txn: &mut Txn, scheduling: &mut Scheduling, roster: &Roster) -> GangPlan {
    let (members, profiles) = (&members(txn, roster), scheduling.profiles);
    let mut arranger = Arranger { scheduling, members, shortfall: &roster.shortfall, decisions: 0 };
    let Arrangement { seats, stuck, held, .. } = arranger.arrange(txn, Means::Nothing);
    let (key, needed) = (&roster.key, roster.shortfall.members());
    let mut nominations = FxHashMap::default();
    let wait = match (stuck, held) {
        (None, None) => None,
        (None, Some((member, decision))) => Some(amend(decision, |wait| {
            let member = &members[member].pod.key.name;
            wait.message = format!(
                "{} Gang {key} fits, and waits as a whole because of its member {member}.",
                wait.message
            );
        })),
        (Some((member, decision)), _) => Some(amend(decision, |wait| {
            let (fitted, member) = (seats.len(), &members[member].pod);
            wait.message = format!(
                "{} Gang {key} needs room for {needed} member(s): {fitted} fit, and then {} does not.",
                wait.message, member.key.name
            );
            let has_leftovers =
                members.iter().any(|it| !profiles.of(txn, &it.pod).leftovers(txn, &it.pod, &[]).is_empty());
            let has_victims = txn.pods.lowest_priority().is_some_and(|lowest| lowest < roster.priority);
            let is_nominated = members.iter().any(|member| member.nominated.is_some());
            if (has_victims || is_nominated) && !(wait.is_error || member.never_preempts || has_leftovers) {
                nominations = nominate(arranger.arrange(txn, Means::Evicting), txn, members, wait);
            }
        })),
    };
    let placed = seats.into_iter().filter(|_| wait.is_none());
    let placed = placed.map(|seat| (members[seat.member].pod.clone(), seat.decision)).collect();
    GangPlan { placed, wait, nominations, decisions: arranger.decisions }
}

fn amend(mut decision: Decision, edit: impl FnOnce(&mut Wait)) -> Decision {
    if let Outcome::Wait(wait) = &mut decision.outcome {
        edit(wait);
        wait.waits_on.push(Gang.name());
        wait.waits_on.sort_unstable();
        wait.waits_on.dedup();
    }
    decision
}

/// Nobody is evicted unless all of the minimum then fits.
fn nominate(
    Arrangement { seats, stuck, eviction, .. }: Arrangement,
    cache: &Cache,
    members: &[Member],
    wait: &mut Wait,
) -> FxHashMap<Key, Nomination> {
    wait.waits_on.extend(eviction.waits_on);
    if stuck.is_some() {
        wait.message = format!("{} Preemption would make room for only {}.", wait.message, seats.len());
        wait.message.extend(eviction.remark.map(|remark| format!(" preemption: {remark}")));
        wait.until = wait.until.into_iter().chain(eviction.until.filter(|_| seats.is_empty())).min();
        return FxHashMap::default();
    }
    wait.until = eviction.until;
    let nominate = |Seat { member, node, nomination, .. }| {
        let Member { pod, recorded, .. }: &Member = &members[member];
        let node = cache.nodes.name(node).clone();
        let plain =
            || Nomination { node, victims: Vec::new(), awaited: Vec::new(), record: recorded.clone() };
        (pod.key.clone(), nomination.unwrap_or_else(plain))
    };
    seats.into_iter().map(nominate).collect()
}

/// The nodes that the gang would fit on once the pods of no higher priority had ended. `txn` is left as it was.
pub(crate) fn nodes_to_hold(
    txn: &mut Txn,
    scheduling: &mut Scheduling,
    roster: &Roster,
) -> Option<BTreeSet<Name>> {
    let members = &members(txn, roster);
    let mut arranger = Arranger { scheduling, members, shortfall: &roster.shortfall, decisions: 0 };
    let Arrangement { seats, stuck, .. } = arranger.arrange(txn, Means::Outwaiting);
    stuck.is_none().then(|| seats.iter().map(|seat| txn.nodes.name(seat.node).clone()).collect())
}
