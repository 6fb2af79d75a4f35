//! A pod's claims: those that have their devices, and what the others ask for.

use std::sync::Arc;

use crate::cache::{Cache, ClaimState, Demand, ExtendedClaim};
use crate::model::{
    Allocation, DeviceClaim, DeviceRequest, ExtendedRequest, Key, Name, Pod, PodClaim, PodExtras,
};

/// The API's limits for one claim.
pub(super) const MAX_RESULTS: usize = 32;
const MAX_CONSUMERS: usize = 256;

#[derive(Default)]
pub(super) struct Needs {
    pub(super) allocated: Vec<(Key, Arc<Allocation>)>,
    /// The names of the demand's claims.
    pub(super) unallocated: Vec<Key>,
    pub(super) demand: Demand,
    /// Whether an earlier attempt has left a claim for its extended resources.
    has_leftover: bool,
}

impl Needs {
    /// `None` if the pod needs no device. An error says why its claims cannot be used yet.
    pub(super) fn of(cache: &Cache, pod: &Pod) -> Result<Option<Self>, String> {
        if !pod.may_need_devices() {
            return Ok(None);
        }
        let (extras, mut needs) = (cache.extras(pod), Self::default());
        needs.demand.extended = extended(cache, pod, extras);
        if !pod.has_resource_claims && needs.demand.extended.requests.is_empty() {
            return Ok(None);
        }
        if let Some(resource) = cache.devices.unreadable.first() {
            return Err(format!(
                "the pod needs devices, and Plimsoll cannot read {resource}: the API server lacks resource.k8s.io/v1, \
                 or the scheduler's role lacks the right"
            ));
        }
        if pod.has_resource_claims && extras.resource_claims.is_empty() {
            return Err("the pod has resourceClaims, and their names are not known".into());
        }
        for (index, claim) in extras.resource_claims.iter().enumerate() {
            needs.add(cache, pod, index, claim)?;
        }
        needs.has_leftover = leftovers(cache, pod).next().is_some();
        Ok(Some(needs))
    }

    fn add(&mut self, cache: &Cache, pod: &Pod, index: usize, entry: &PodClaim) -> Result<(), String> {
        let (key, devices) = match entry {
            PodClaim::Named(name) => (pod.key.sibling(name), usable(cache, pod, name, false)?),
            PodClaim::Generated(name) => (pod.key.sibling(name), usable(cache, pod, name, true)?),
            PodClaim::Imagined(devices) => {
                (pod.key.sibling(&format!("{}#{index}", pod.key.name).into()), devices)
            }
            PodClaim::ImaginedShared(name, devices) => (pod.key.sibling(name), devices),
            PodClaim::Awaited(_) => {
                return Err(format!("pod \"{}\": ResourceClaim not created yet", pod.key));
            }
            PodClaim::Unneeded => return Ok(()),
        };
        if self.includes(&key) {
            return Ok(());
        }
        if let Some(allocation) = cache.devices.claims.standing_allocation(&key) {
            self.allocated.push((key, allocation.clone()));
        } else {
            self.unallocated.push(key);
            self.demand.claims.push(devices.clone());
        }
        Ok(())
    }

    pub(super) fn includes(&self, claim: &Key) -> bool {
        self.unallocated.contains(claim) || self.allocated.iter().any(|(key, _)| key == claim)
    }

    /// Refuses what no node could give.
    pub(super) fn check(&self, cache: &Cache) -> Result<(), String> {
        if self.has_leftover {
            return Err("cannot schedule extended resource claim".into());
        }
        for (key, claim) in self.unallocated.iter().zip(&self.demand.claims) {
            if let Some(field) = &claim.unsupported {
                return Err(format!("ResourceClaim {key} has {field}, which is not supported by Plimsoll"));
            }
            if let Some(DeviceRequest { name, class, .. }) = claim
                .requests
                .iter()
                .flatten()
                .find(|request| !cache.devices.classes.contains_key(&request.class))
            {
                return Err(format!("request {name}: device class {class} does not exist"));
            }
            let fewest = |options: &Vec<DeviceRequest>| options.iter().map(|it| it.count.unwrap_or(1)).min();
            let least = claim.requests.iter().filter_map(fewest).fold(0, usize::saturating_add);
            if least > MAX_RESULTS {
                return Err(format!(
                    "claim {key}: number of requested devices {least} exceeds the claim limit of {MAX_RESULTS}"
                ));
            }
        }
        Ok(())
    }
}

impl ExtendedClaim {
    pub(super) fn devices(&self) -> DeviceClaim {
        let request = |(request, class): &(ExtendedRequest, Name)| {
            let (name, class, count) = (request.name.clone(), class.clone(), Some(request.count));
            vec![DeviceRequest { name, class, count, ..DeviceRequest::default() }]
        };
        DeviceClaim { requests: self.requests.iter().map(request).collect(), ..DeviceClaim::default() }
    }
}

/// What the claim of this name asks for, if the pod can use it.
fn usable<'a>(
    cache: &'a Cache,
    pod: &Pod,
    name: &Name,
    is_generated: bool,
) -> Result<&'a Arc<DeviceClaim>, String> {
    let key = pod.key.sibling(name);
    let found = cache.devices.claims.get(&key).and_then(|state| Some((state, state.observed.as_ref()?)));
    let (state, claim) = found.ok_or_else(|| format!("could not find ResourceClaim \"{key}\""))?;
    if claim.is_deleted {
        return Err(format!("resourceclaim {name:?} is being deleted"));
    }
    if is_generated && claim.owner_uid.as_ref() != Some(&pod.uid) {
        return Err(format!("ResourceClaim {key} was not created for pod {} (pod is not owner)", pod.key));
    }
    if state.consumers().filter(|other| other.uid != pod.uid).count() >= MAX_CONSUMERS {
        return Err("resourceclaim in use".into());
    }
    Ok(&claim.devices)
}

/// The pod's requests for the extended resources that a class serves.
fn extended(cache: &Cache, pod: &Pod, extras: &PodExtras) -> ExtendedClaim {
    let mut requests = Vec::new();
    for (resource, total) in &pod.requests.other {
        let Some(class) = cache.devices.class_for(resource) else { continue };
        let own = extras.extended_requests.iter().filter(|request| request.resource == *resource);
        let before = requests.len();
        requests.extend(own.map(|request| (request.clone(), class.clone())));
        // A pod that was built without its containers is taken to have one.
        if requests.len() == before {
            let (name, resource) = (format!("request-{before}").into(), resource.clone());
            let count = usize::try_from(*total).unwrap_or(usize::MAX);
            requests.push((
                ExtendedRequest { name, resource, count, ..ExtendedRequest::default() },
                class.clone(),
            ));
        }
    }
    ExtendedClaim { requests }
}

/// The claim that is made for a pod's extended resources. Its name is fixed, so that making it twice makes one.
pub(super) fn extended_key(pod: &Pod) -> Key {
    let stem = format!("{:.200}", pod.key.name.as_str());
    pod.key
        .sibling(&format!("{}-extended-resources-{:.8}", stem.trim_end_matches('.'), pod.uid.as_str()).into())
}

/// The claims that any scheduler has made for the pod's extended resources.
pub(super) fn leftovers<'a>(cache: &'a Cache, pod: &Pod) -> impl Iterator<Item = Key> + use<'a> {
    let (claims, own) = (&cache.devices.claims, extended_key(pod));
    let is_unseen = claims.get(&own).is_some_and(|state| state.observed.is_none());
    claims.extended_for(&pod.uid).iter().cloned().chain(is_unseen.then_some(own))
}

/// The claims that the pod names, as far as they exist.
pub(super) fn named<'a>(cache: &'a Cache, pod: &'a Pod) -> impl Iterator<Item = (Key, &'a ClaimState)> {
    names(cache, pod).filter_map(|name| {
        let key = pod.key.sibling(name);
        cache.devices.claims.get(&key).map(|state| (key, state))
    })
}

fn names<'a>(cache: &'a Cache, pod: &Pod) -> impl Iterator<Item = &'a Name> + use<'a> {
    cache.extras(pod).resource_claims.iter().filter_map(|claim| match claim {
        PodClaim::Named(name) | PodClaim::Generated(name) => Some(name),
        _ => None,
    })
}

/// Whether a claim is the pod's. Every scheduler names one for extended resources after the start of its pod's name.
pub(super) fn concerns(cache: &Cache, pod: &Pod, claim: &Key) -> bool {
    let is_made_for_it = || {
        let stem = &pod.key.name[..pod.key.name.floor_char_boundary(32)];
        !pod.requests.other.is_empty() && claim.name.starts_with(stem)
    };
    claim.namespace == pod.key.namespace
        && (names(cache, pod).any(|name| *name == claim.name) || is_made_for_it())
}
