//! Tries members one after another, each seeing those before it, and takes it all back.

use super::lineup::{Lineup, Member};
use super::room::{Means, RoomMaker};
use crate::cache::{Cache, NodeId, NodeSet, Shortfall, Txn};
use crate::framework::{AsMember, Decision, Nomination, Outcome, PostFilterResult, Wait};
use crate::model::{Life, Pod};
use crate::planners::Scheduling;

/// Further lineups are tried until there have been so many decisions for each member, and at least so many in all.
const DECISIONS_EACH: usize = 3;
const DECISIONS: usize = 512;

/// A node for one member.
pub(super) struct Seat {
    /// An index into the members.
    pub(super) member: usize,
    pub(super) node: NodeId,
    pub(super) decision: Decision,
    /// The pods that must go first.
    pub(super) nomination: Option<Nomination>,
}

pub(super) struct Arrangement {
    pub(super) seats: Vec<Seat>,
    /// The first member that has found no node, unless the gang has its minimum all the same.
    pub(super) stuck: Option<(usize, Decision)>,
    /// The first that a load limit would hold. It has a seat nevertheless.
    pub(super) held: Option<(usize, Decision)>,
    pub(super) eviction: PostFilterResult,
}

pub(super) struct Arranger<'a, 's> {
    pub(super) scheduling: &'a mut Scheduling<'s>,
    pub(super) members: &'a [Member],
    pub(super) shortfall: &'a Shortfall,
    pub(super) decisions: usize,
}

impl Arranger<'_, '_> {
    /// The first arrangement that reaches the minimum, or else the one that seats the most. `txn` is left as it was.
    pub(super) fn arrange(&mut self, txn: &mut Txn, means: Means) -> Arrangement {
        let txn = &mut txn.begin();
        self.members.iter().for_each(|member| txn.unnominate(&member.pod.key));
        let limit = self.decisions + DECISIONS.max(DECISIONS_EACH * self.members.len());
        let mut lineup = Lineup::first(txn, self.scheduling.profiles, self.members);
        let mut best = self.try_out(&mut txn.begin(), &lineup, means);
        let mut outcome = best.outcome();
        while let Some((stuck, anchor)) = outcome.filter(|_| self.decisions < limit)
            && let Some(next) = lineup.next(txn, &self.members[stuck], anchor)
        {
            let arrangement = self.try_out(&mut txn.begin(), &next, means);
            (lineup, outcome) = (next, arrangement.outcome());
            if outcome.is_none() || arrangement.seats.len() > best.seats.len() {
                best = arrangement;
            }
        }
        best
    }

    fn try_out(&mut self, txn: &mut Txn, lineup: &Lineup, means: Means) -> Arrangement {
        let (mut shortfall, mut room) =
            (self.shortfall.clone(), RoomMaker::new(means, self.shortfall.members()));
        let (mut seats, mut stuck, mut held) = (Vec::new(), None, None);
        let order = lineup.order(self.members);
        for (place, &index) in order.iter().enumerate() {
            let member = &self.members[index];
            if shortfall.members() > order.len() - place {
                break;
            } else if !shortfall.wants(&member.role) {
                continue;
            }
            let mut decision = self.decide(txn, member, lineup, false);
            if matches!(&decision.outcome, Outcome::Wait(wait) if wait.is_held) {
                held.get_or_insert((
                    index,
                    std::mem::replace(&mut decision, self.decide(txn, member, lineup, true)),
                ));
            }
            match self.seat(txn, member, &mut decision, &mut room, lineup) {
                Some((node, nomination)) => {
                    shortfall.count(&member.role);
                    seats.push(Seat { member: index, node, decision, nomination });
                }
                None => drop(stuck.get_or_insert((index, decision))),
            }
        }
        Arrangement { seats, stuck: stuck.filter(|_| shortfall.members() > 0), held, eviction: room.failure }
    }

    fn decide(&mut self, txn: &mut Txn, member: &Member, lineup: &Lineup, is_unheld: bool) -> Decision {
        let Member { pod, nominated, .. } = member;
        let mut among = (lineup.is_tight || !lineup.avoided.is_empty())
            .then(|| txn.nodes.all.difference(&lineup.avoided));
        if let Some(among) = among.as_mut().filter(|_| lineup.is_tight) {
            let diagnosis =
                self.scheduling.profiles.of(txn, pod).filters.run_filters(txn, pod, among.clone());
            let fullest = diagnosis
                .remaining()
                .iter()
                .min_by(|a, b| slack(txn, pod, *a).total_cmp(&slack(txn, pod, *b)));
            *among = fullest.map_or_else(|| among.clone(), NodeSet::only);
        }
        self.decisions += 1;
        self.scheduling.decide_as(
            txn,
            pod,
            Some(AsMember { nominated: *nominated, among: among.as_ref(), is_unheld }),
        )
    }

    /// Charges the member to the node that it was given, or that room can be made on.
    fn seat(
        &self,
        txn: &mut Txn,
        member: &Member,
        decision: &mut Decision,
        room: &mut RoomMaker,
        lineup: &Lineup,
    ) -> Option<(NodeId, Option<Nomination>)> {
        let (profile, now, mut txn) =
            (self.scheduling.profiles.of(txn, &member.pod), self.scheduling.now, txn.begin());
        let (node, nomination) = match &decision.outcome {
            Outcome::Place(place) => (txn.nodes.id(&place.node)?, None),
            Outcome::Wait(wait) if wait.is_error => return None,
            Outcome::Wait(_) => room.make(&mut txn, profile, member, &lineup.avoided, now)?,
        };
        if let Err(error) = profile.reserve(&mut txn, &member.pod, node) {
            decision.outcome = Outcome::Wait(Wait::error(error));
            return None;
        }
        let life = Life { bound_at: Some(now), ..member.pod.life };
        txn.assume(Pod { life, ..(*member.pod).clone() }.into(), node);
        txn.commit();
        Some((node, nomination))
    }
}

impl Arrangement {
    /// `None` if it has succeeded. Otherwise the member that is stuck, and where the first went.
    fn outcome(&self) -> Option<(usize, Option<NodeId>)> {
        Some((self.stuck.as_ref()?.0, self.seats.first().map(|seat| seat.node)))
    }
}

/// How many like the pod the node has room for, by the scarcest of its requests.
fn slack(cache: &Cache, pod: &Pod, node: NodeId) -> f64 {
    pod.needs()
        .map(|(resource, amount)| cache.free(resource, node) as f64 / amount as f64)
        .fold(f64::INFINITY, f64::min)
}
