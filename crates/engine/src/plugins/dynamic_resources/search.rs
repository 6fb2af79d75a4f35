//! Chooses devices for all of a pod's requests on one node.
//!
//! It takes the first devices that will do, and backtracks. Before each choice it counts whether the rest can still
//! be met, so that only constraints and alternatives ever lead it into a dead end.

use super::needs::MAX_RESULTS;
use super::offer::{Failure, Offer};
use crate::cache::{Cause, Misfit};
use crate::model::{DeviceClaim, DeviceRequest};

/// How many steps the search of one node may take.
const MAX_STEPS: usize = 300_000;

/// One device for one request.
#[derive(Clone, Copy)]
pub(super) struct Pick<'a> {
    /// An index into the claims.
    pub(super) claim: usize,
    pub(super) request: &'a DeviceRequest,
    /// An index into the offer.
    pub(super) device: usize,
}

/// One of a request's alternatives that could be met if it were alone.
struct Alternative<'a> {
    request: &'a DeviceRequest,
    eligible: Vec<usize>,
    count: usize,
}

struct Want<'a> {
    claim: usize,
    index: usize,
    alternatives: Vec<Alternative<'a>>,
}

impl Want<'_> {
    fn misfit(&self, cause: Cause) -> Misfit {
        Misfit { claim: self.claim as u16, request: self.index as u16, cause }
    }
}

/// A selector's failure comes with the index of its claim.
pub(super) fn search<'a>(
    offer: &Offer,
    claims: &[&'a DeviceClaim],
    steps: &mut usize,
) -> Result<Result<Vec<Pick<'a>>, Misfit>, (usize, Failure)> {
    let mut wants = Vec::new();
    for (claim, spec) in claims.iter().enumerate() {
        for (index, requests) in spec.requests.iter().enumerate() {
            let (mut want, mut first_cause) = (Want { claim, index, alternatives: Vec::new() }, None);
            for request in requests {
                match offer.eligible(request, steps) {
                    Ok(Ok(eligible)) => {
                        let count = request.count.unwrap_or(eligible.len());
                        want.alternatives.push(Alternative { request, eligible, count });
                    }
                    Ok(Err(cause)) => first_cause = first_cause.or(Some(cause)),
                    Err(failure) if want.alternatives.is_empty() => return Err((claim, failure)),
                    Err(_) => {}
                }
            }
            if want.alternatives.is_empty() {
                return Ok(Err(want.misfit(first_cause.unwrap_or(Cause::Class))));
            }
            wants.push(want);
        }
    }
    // What selectors have cost is remembered, and so is not held against the search.
    let limit = *steps + MAX_STEPS;
    let mut search = Search { offer, claims, picks: Vec::new(), steps, limit, obstacle: None };
    Ok(if search.meet(&wants) {
        Ok(search.picks)
    } else {
        let misfit = search.obstacle.unwrap_or(Misfit { claim: 0, request: 0, cause: Cause::Rivalry });
        Err(if search.is_exhausted() { Misfit { cause: Cause::Exhausted, ..misfit } } else { misfit })
    })
}

struct Search<'a, 's> {
    offer: &'s Offer<'s>,
    claims: &'s [&'a DeviceClaim],
    picks: Vec<Pick<'a>>,
    steps: &'s mut usize,
    limit: usize,
    /// The first constraint that ruled a device out, or else the first dead end.
    obstacle: Option<Misfit>,
}

impl<'a> Search<'a, '_> {
    fn is_exhausted(&self) -> bool {
        *self.steps > self.limit
    }

    fn meet(&mut self, wants: &[Want<'a>]) -> bool {
        let Some(want) = wants.first() else { return true };
        let held = self.picks.iter().filter(|pick| pick.claim == want.claim).count();
        want.alternatives.iter().any(|alternative| {
            if held + alternative.count > MAX_RESULTS {
                self.obstacle.get_or_insert(want.misfit(Cause::TooMany));
                return false;
            }
            self.pick(wants, alternative.request, &alternative.eligible, alternative.count)
        })
    }

    /// Takes so many more of `devices` for the first of `wants`, and then meets the others.
    fn pick(
        &mut self,
        wants: &[Want<'a>],
        request: &'a DeviceRequest,
        devices: &[usize],
        count: usize,
    ) -> bool {
        if count == 0 {
            return self.meet(&wants[1..]);
        }
        let usable = self.usable(&wants[0], request, devices);
        if usable.len() < count
            || !self.are_enough(wants, (!request.has_admin_access).then_some((&usable, count)))
        {
            self.obstacle.get_or_insert(wants[0].misfit(Cause::Rivalry));
            return false;
        }
        for (place, &device) in usable[..=usable.len() - count].iter().enumerate() {
            if self.is_exhausted() {
                break;
            }
            self.picks.push(Pick { claim: wants[0].claim, request, device });
            if self.pick(wants, request, &usable[place + 1..], count - 1) {
                return true;
            }
            self.picks.pop();
        }
        false
    }

    /// Those of `devices` that the picks so far leave to a request.
    fn usable(&mut self, want: &Want, request: &DeviceRequest, devices: &[usize]) -> Vec<usize> {
        *self.steps += devices.len() * (1 + self.picks.len() / 16);
        let is_picked = |device: usize| {
            let mut same = self.picks.iter().filter(|pick| pick.device == device);
            same.any(|pick| !request.has_admin_access || pick.claim == want.claim)
        };
        let mut usable: Vec<_> = devices.iter().copied().filter(|device| !is_picked(*device)).collect();
        let constraints = self.claims[want.claim].constraints.iter().enumerate();
        for (index, constraint) in constraints.filter(|(_, it)| request.is_among(&it.requests)) {
            let value = |device: usize| self.offer.devices[device].device().attribute(&constraint.attribute);
            let bound = self
                .picks
                .iter()
                .filter(|it| it.claim == want.claim && it.request.is_among(&constraint.requests));
            let (others, before) = (bound.map(|pick| value(pick.device)).collect::<Vec<_>>(), usable.len());
            usable.retain(|device| {
                let own = value(*device);
                own.is_some() && others.iter().all(|other| (*other == own) != constraint.is_distinct)
            });
            *self.steps += before;
            if usable.len() < before && self.obstacle.is_none() {
                self.obstacle = Some(want.misfit(Cause::Constraint(index as u16)));
            }
        }
        usable
    }

    /// Whether the later `wants` can each have their fewest devices, beside what the first still needs of its own.
    fn are_enough(&mut self, wants: &[Want], first: Option<(&Vec<usize>, usize)>) -> bool {
        if wants.len() == 1 {
            return true;
        }
        let mut needs = Vec::from_iter(first.map(|(usable, count)| (usable.clone(), count)));
        for want in &wants[1..] {
            let each = want.alternatives.iter().flat_map(|it| self.usable(want, it.request, &it.eligible));
            let (usable, fewest) = (each.collect(), want.alternatives.iter().map(|it| it.count).min());
            if self.is_exhausted() {
                return false;
            }
            if want.alternatives.iter().all(|it| !it.request.has_admin_access) {
                needs.push((usable, fewest.unwrap_or(0)));
            }
        }
        let mut owners = vec![None; self.offer.devices.len()];
        let mut each_device =
            needs.iter().enumerate().flat_map(|(need, (_, count))| std::iter::repeat_n(need, *count));
        each_device.all(|need| self.assign(need, &needs, &mut owners, &mut vec![false; needs.len()]))
    }

    /// Finds one more device for a need, by moving other needs on to other devices if it must.
    fn assign(
        &mut self,
        need: usize,
        needs: &[(Vec<usize>, usize)],
        owners: &mut [Option<usize>],
        asked: &mut [bool],
    ) -> bool {
        let devices = &needs[need].0;
        *self.steps += devices.len();
        asked[need] = true;
        let found = devices.iter().find(|device| owners[**device].is_none()).or_else(|| {
            devices.iter().find(|device| {
                let owner = owners[**device].filter(|owner| !asked[*owner] && !self.is_exhausted());
                owner.is_some_and(|owner| self.assign(owner, needs, owners, asked))
            })
        });
        found.map(|device| owners[*device] = Some(need)).is_some()
    }
}
