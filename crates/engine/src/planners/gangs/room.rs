//! Where a member that fits nowhere would fit, once other pods had gone.

use plimsoll_load::Time;

use super::lineup::Member;
use crate::cache::{Cache, NodeId, NodeSet, Txn};
use crate::framework::{Diagnosis, Nomination, PostFilterResult, Preemptor, Reason, SchedulerProfile};
use crate::model::{OwnerKind, Pod};

/// About how many nodes the members of one gang search for victims between them, apart from those that have none.
const SEARCHED: usize = 4096;
/// Each member of a gang this small searches them all.
const FEW: usize = 8;

/// What may be done to make room.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Means {
    Nothing,
    Evicting,
    /// Waiting for pods of no higher priority to end.
    Outwaiting,
}

pub(super) struct RoomMaker {
    means: Means,
    /// How many nodes are searched for victims at a time.
    window: usize,
    /// The nodes that have nothing to give to a member of this shape.
    spent: (usize, NodeSet),
    /// Every node, in the order in which they are waited for.
    emptiest: Vec<NodeId>,
    /// What the last search for victims that failed has come to.
    pub(super) failure: PostFilterResult,
}

impl RoomMaker {
    pub(super) fn new(means: Means, members: usize) -> Self {
        let window = if members <= FEW { usize::MAX } else { (SEARCHED / members).max(4) };
        Self {
            means,
            window,
            spent: (0, NodeSet::default()),
            emptiest: Vec::new(),
            failure: PostFilterResult::default(),
        }
    }

    /// Takes pods out of `txn` so that the member fits on the node that is returned, with the victims among them.
    pub(super) fn make(
        &mut self,
        txn: &mut Txn,
        profile: &SchedulerProfile,
        member: &Member,
        avoided: &NodeSet,
        now: Time,
    ) -> Option<(NodeId, Option<Nomination>)> {
        if self.means == Means::Nothing {
            return None;
        }
        let pod = &*profile.complete(txn, &member.pod);
        profile.filters.pre_filter(txn, pod).ok()?;
        if self.spent.0 != member.shape {
            self.spent = (member.shape, NodeSet::default());
        }
        let mut nodes = txn.nodes.all.difference(&self.spent.1).difference(avoided);
        for rejected in profile.filters.run_filters(txn, pod, nodes.clone()).rejected {
            if !rejected.reason.is_resolvable {
                nodes -= &rejected.nodes;
            }
        }
        if self.means == Means::Outwaiting {
            return self.outwait(txn, profile, pod, &nodes).map(|node| (node, None));
        }
        let nomination = self.search(txn, profile, pod, member, nodes, now)?;
        let node = txn.nodes.id(&nomination.node)?;
        for victim in &nomination.victims {
            txn.doom(victim);
            txn.remove_pod(&victim.pod.key);
        }
        nomination.awaited.iter().for_each(|pod| txn.remove_pod(pod));
        profile.reclaim(txn, pod, node);
        Some((node, Some(nomination)))
    }

    fn search(
        &mut self,
        txn: &mut Txn,
        profile: &SchedulerProfile,
        pod: &Pod,
        member: &Member,
        mut nodes: NodeSet,
        now: Time,
    ) -> Option<Nomination> {
        let (plugin, Member { nominated, recorded, .. }) = (profile.post_filter.as_ref()?, member);
        let txn = &mut txn.without(&txn.nominees.yielding_to(pod));
        while !nodes.is_empty() {
            let own = nominated.filter(|node| nodes.contains(*node));
            let window: NodeSet = nodes.iter().take(self.window).chain(own).collect();
            let mut diagnosis = Diagnosis::new(txn.nodes.all.clone());
            diagnosis.keep_only(Reason::unresolvable(""), &window);
            let (filters, nominated) = (&profile.filters, *nominated);
            let preemptor = Preemptor {
                pod,
                diagnosis: &diagnosis,
                filters,
                nominated,
                recorded,
                precedent: None,
                advice: None,
                now,
            };
            let mut result = plugin.post_filter(&mut txn.begin(), preemptor);
            self.failure.until = self.failure.until.into_iter().chain(result.until).min();
            self.failure.waits_on.append(&mut result.waits_on);
            if result.nomination.is_some() {
                return result.nomination;
            }
            // A remark counts nodes, and so is true only of a search of them all.
            self.failure.remark =
                result.remark.filter(|_| self.spent.1.is_empty() && window.len() == nodes.len());
            nodes -= &window;
            self.spent.1 |= &window;
        }
        None
    }

    /// The nodes that are held already go first, and then those with the fewest pods to wait for.
    fn outwait(
        &mut self,
        txn: &mut Txn,
        profile: &SchedulerProfile,
        pod: &Pod,
        nodes: &NodeSet,
    ) -> Option<NodeId> {
        let is_held = |cache: &Cache, node| {
            cache.gangs.held.as_ref().is_some_and(|it| it.nodes.contains(cache.nodes.name(node)))
        };
        if self.emptiest.is_empty() {
            self.emptiest.extend(txn.nodes.all.iter());
            self.emptiest.sort_by_cached_key(|node| (!is_held(txn, *node), txn.pods.on(*node).len()));
        }
        self.emptiest.iter().copied().filter(|node| nodes.contains(*node)).find(|&node| {
            let ending = txn.pods.on(node).iter().filter(|other| will_end(txn, other, pod));
            let mut trial = txn.without(&ending.map(|other| other.key.clone()).collect::<Vec<_>>());
            profile.reclaim(&mut trial, pod, node);
            let fits = profile.filters.fits(&trial, pod, NodeSet::only(node));
            if fits {
                trial.commit()
            } else {
                self.spent.1.insert(node)
            }
            fits
        })
    }
}

/// Whether a pod ends by itself in time, and gives way to `waiter`. A controller's replica runs until it is replaced.
fn will_end(cache: &Cache, pod: &Pod, waiter: &Pod) -> bool {
    let lasts = pod.is_replica() || pod.is_owned_by(OwnerKind::DaemonSet) || pod.is_owned_by(OwnerKind::Node);
    let gang_of = |pod: &Pod| cache.membership(&pod.key).map(|member| &member.gang);
    pod.is_terminating() || (!lasts && pod.priority <= waiter.priority && gang_of(pod) != gang_of(waiter))
}
