//! Judges nodes for one pod's devices, and says which it would get.

use super::needs::Needs;
use super::offer::Offer;
use super::search::{Pick, search};
use crate::cache::{Cache, ClaimState, ExtendedClaim, Misfit, NodeId, NodeSet, Verdict};
use crate::framework::{Blocker, Blockers};
use crate::model::{
    AllocatedDevice, Allocation, DeviceClaim, DeviceConfig, DeviceId, Key, NodeSelector, NodeSelectorTerm,
    Operator, Pod, Reach, is_gpu_driver,
};

/// How many steps all nodes together may take. What has been judged is remembered, so the next attempt gets further.
const MAX_STEPS: usize = 4_000_000;

pub(crate) struct Allocator<'a> {
    cache: &'a Cache,
    pod: &'a Pod,
    pub(super) needs: Needs,
}

/// Whose devices count as free although they are still allocated.
#[derive(Clone, Copy, PartialEq)]
enum Releasing {
    Nobody,
    /// Those of pods that are on no node.
    Gone,
    /// Also those of pods that are about to be.
    Leaving,
}

impl<'a> Allocator<'a> {
    /// `None` if the pod needs no device, or has been refused as a whole.
    pub(crate) fn new(cache: &'a Cache, pod: &'a Pod) -> Option<Self> {
        Some(Self { cache, pod, needs: Needs::of(cache, pod).ok()?? })
    }

    /// Gives `visit` each node's verdict, or `None` for those that there were no steps left for.
    pub(crate) fn judge(
        &self,
        nodes: &NodeSet,
        mut visit: impl FnMut(NodeId, Option<Verdict>),
    ) -> Result<(), String> {
        let (Cache { devices, nominees, pods, .. }, mut steps) = (self.cache, 0);
        let mut judge = |node| (steps < MAX_STEPS).then(|| self.verdict(node, &mut steps)).transpose();
        // These verdicts depend on pods too, and so are not remembered.
        let unsettled = if devices.anticipates_release {
            nodes.clone()
        } else {
            let held =
                nominees.keys().filter_map(|key| pods.get(key)).filter(|(pod, _)| pod.may_need_devices());
            held.map(|(_, node)| node).filter(|node| nodes.contains(*node)).collect()
        };
        for node in unsettled.iter() {
            visit(node, judge(node)?);
        }
        devices.verdicts.recall(&self.needs.demand, nodes.difference(&unsettled).iter(), judge, visit)
    }

    pub(super) fn fits(&self, node: NodeId) -> bool {
        let mut fits = true;
        let judged =
            self.judge(&NodeSet::only(node), |_, it| fits = !matches!(it, Some(Verdict::Unfit { .. })));
        fits || judged.is_err()
    }

    fn verdict(&self, node: NodeId, steps: &mut usize) -> Result<Verdict, String> {
        let extended = self.extended_on(node).devices();
        let (claims, Some(offer)) = (self.claims(&extended), self.offer(node)) else {
            return Ok(Verdict::Fits { gpus: 0 });
        };
        let misfit = match self.search(&offer, &claims, steps)? {
            Ok(picks) => {
                let taken = picks.iter().filter(|pick| !pick.request.has_admin_access);
                let slices = taken.map(|pick| &offer.devices[pick.device].slice.spec);
                let gpus =
                    slices.filter(|it| is_gpu_driver(&it.driver) && matches!(it.reach, Reach::Node(_)));
                return Ok(Verdict::Fits { gpus: gpus.count().try_into().unwrap_or(u8::MAX) });
            }
            Err(misfit) if offer.devices.iter().any(|device| device.is_taken) => misfit,
            Err(misfit) => return Ok(Verdict::Unfit { misfit, is_resolvable: false }),
        };
        let lasting = self.search(&offer.emptied(), &claims, steps)?.err();
        Ok(Verdict::Unfit { misfit: lasting.unwrap_or(misfit), is_resolvable: lasting.is_none() })
    }

    fn search<'c>(
        &self,
        offer: &Offer,
        claims: &[&'c DeviceClaim],
        steps: &mut usize,
    ) -> Result<Result<Vec<Pick<'c>>, Misfit>, String> {
        search(offer, claims, steps).map_err(|(claim, (class, selector, error))| {
            let owner = match (class, self.needs.unallocated.get(claim)) {
                (Some(class), _) => format!("class {class}"),
                (None, claim) => format!("claim {}", claim.unwrap_or(&self.pod.key)),
            };
            format!("{owner}: selector #{selector}: {error}")
        })
    }

    /// The requests for extended resources that no device plugin on the node serves.
    pub(super) fn extended_on(&self, node: NodeId) -> ExtendedClaim {
        let requests = self.needs.demand.extended.requests.iter();
        ExtendedClaim {
            requests: requests.filter(|(it, _)| self.cache.is_dynamic(&it.resource, node)).cloned().collect(),
        }
    }

    fn claims<'c>(&'c self, extended: &'c DeviceClaim) -> Vec<&'c DeviceClaim> {
        self.needs.demand.claims.iter().map(|claim| &**claim).chain([extended]).collect()
    }

    /// What the node has for this pod, once the nominees that it does not outrank have had their share.
    fn offer(&self, node: NodeId) -> Option<Offer<'a>> {
        let Cache { devices, nominees, pods, .. } = self.cache;
        let is_ahead = |other: &Pod| {
            other.may_need_devices() && other.priority >= self.pod.priority && other.key != self.pod.key
        };
        let mut kept = Vec::new();
        for nominee in pods.on(node).iter().filter(|other| nominees.contains(&other.key) && is_ahead(other)) {
            let Some(theirs) = Allocator::new(self.cache, nominee) else { continue };
            // A claim that the two share needs its devices only once.
            if theirs.needs.unallocated.iter().any(|claim| self.needs.includes(claim)) {
                continue;
            }
            let (offer, extended) =
                (theirs.offer_with(node, Releasing::Leaving, &kept)?, theirs.extended_on(node).devices());
            let picks = search(&offer, &theirs.claims(&extended), &mut 0)
                .ok()
                .and_then(Result::ok)
                .unwrap_or_default();
            let taken = picks.iter().filter(|pick| !pick.request.has_admin_access);
            kept.extend(taken.map(|pick| offer.devices[pick.device].id.clone()));
        }
        self.offer_with(
            node,
            if devices.anticipates_release { Releasing::Gone } else { Releasing::Nobody },
            &kept,
        )
    }

    fn offer_with(&self, node: NodeId, releasing: Releasing, kept: &[DeviceId]) -> Option<Offer<'a>> {
        let Cache { devices, nodes, .. } = self.cache;
        let is_releasing = |claim: &Key| {
            releasing != Releasing::Nobody
                && !self.needs.includes(claim)
                && is_deserted(self.cache, claim, |pod| {
                    releasing == Releasing::Leaving && self.cache.disruptions.is_leaving(pod)
                })
        };
        let is_taken = |device: &DeviceId| {
            kept.contains(device) || !devices.claims.holders(device).iter().all(is_releasing)
        };
        Some(Offer::on(devices, nodes.get(node)?, is_taken))
    }

    /// What each unallocated claim would get on the node, and after those the claim for extended resources.
    pub(super) fn allocate(&self, node: NodeId) -> Result<Vec<Allocation>, String> {
        let extended = self.extended_on(node).devices();
        let (claims, offer) = (self.claims(&extended), self.offer(node).ok_or("the node is gone")?);
        let picks =
            self.search(&offer, &claims, &mut 0)?.map_err(|_| "the node no longer has the devices")?;
        let each = claims.iter().enumerate();
        Ok(each
            .map(|(index, claim)| self.allocation(&offer, claim, picks.iter().filter(|it| it.claim == index)))
            .collect())
    }

    fn allocation<'p>(
        &self,
        offer: &Offer,
        claim: &DeviceClaim,
        picks: impl Iterator<Item = &'p Pick<'p>> + Clone,
    ) -> Allocation {
        let results = picks.clone().map(|Pick { request, device, .. }| AllocatedDevice {
            request: request.name.clone(),
            device: offer.devices[*device].id.clone(),
            has_admin_access: request.has_admin_access,
            is_share: false,
            stated_tolerations: request.stated_tolerations.clone(),
        });
        let mut requests: Vec<_> = picks.clone().map(|pick| pick.request).collect();
        requests.dedup_by_key(|request| &request.name);
        let of_classes = requests.iter().flat_map(|request| {
            let entries =
                self.cache.devices.classes.get(&request.class).into_iter().flat_map(|class| &class.config);
            entries.map(|it| DeviceConfig {
                is_from_class: true,
                requests: vec![request.name.clone()],
                opaque: it.clone(),
            })
        });
        let is_used = |config: &&DeviceConfig| {
            config.requests.is_empty() || requests.iter().any(|request| request.is_among(&config.requests))
        };
        Allocation {
            results: results.collect(),
            config: of_classes.chain(claim.config.iter().filter(is_used).cloned()).collect(),
            nodes: common_reach(picks.map(|pick| &offer.devices[pick.device].slice.spec.reach)),
        }
    }

    /// The pods that hold the devices which the pod could otherwise use on the node.
    pub(super) fn blockers(&self, node: NodeId) -> Option<Blockers> {
        let (extended, Cache { devices, pods, .. }) = (self.extended_on(node).devices(), self.cache);
        let (claims, offer) = (self.claims(&extended), self.offer(node)?);
        let requests = || claims.iter().flat_map(|claim| claim.requests.iter().flatten());
        let missed =
            offer.devices.iter().filter(|device| requests().any(|it| offer.is_missed_by(it, device)));
        let mut blockers = Blockers { pods: Vec::new(), needed: 1 };
        for claim in missed.flat_map(|device| devices.claims.holders(&device.id)) {
            let consumers = devices.claims.get(claim).into_iter().flat_map(ClaimState::consumers);
            for (pod, node) in
                consumers.filter_map(|consumer| pods.get(&claim.sibling(consumer.pod.as_ref()?)))
            {
                if blockers.pods.iter().all(|known| known.pod.key != pod.key) {
                    blockers.pods.push(Blocker { pod: pod.clone(), node, amount: 1 });
                }
            }
        }
        Some(blockers)
    }
}

/// Whether the claim controller will clear the allocation, because each pod that it is reserved for is on no node
/// or passes `is_going`.
pub(super) fn is_deserted(cache: &Cache, claim: &Key, is_going: impl Fn(&Pod) -> bool) -> bool {
    let mut consumers =
        cache.devices.claims.get(claim).into_iter().flat_map(ClaimState::consumers).peekable();
    consumers.peek().is_some()
        && consumers.all(|consumer| {
            consumer.pod.as_ref().is_some_and(|name| {
                cache
                    .pods
                    .get(&claim.sibling(name))
                    .is_none_or(|(pod, _)| pod.uid != consumer.uid || is_going(pod))
            })
        })
}

/// A slice's selector has just one term, so their requirements add up.
fn common_reach<'a>(reaches: impl Iterator<Item = &'a Reach>) -> Option<NodeSelector> {
    let mut common = NodeSelectorTerm::default();
    for reach in reaches {
        let terms = match reach {
            Reach::Node(name) => {
                let term = NodeSelectorTerm {
                    name: vec![Operator::In(vec![name.clone()])],
                    ..NodeSelectorTerm::default()
                };
                return Some(NodeSelector(vec![term]));
            }
            Reach::Selected(NodeSelector(terms)) => &terms[..],
            Reach::AllNodes => &[],
        };
        for NodeSelectorTerm { labels, name } in terms {
            add_new(&mut common.labels.0, &labels.0);
            add_new(&mut common.name, name);
        }
    }
    (!common.is_empty()).then(|| NodeSelector(vec![common]))
}

fn add_new<T: Clone + PartialEq>(list: &mut Vec<T>, items: &[T]) {
    for item in items {
        if !list.contains(item) {
            list.push(item.clone());
        }
    }
}
