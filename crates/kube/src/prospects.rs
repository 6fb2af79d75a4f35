//! The claims and groups that a pod would have, if it is only being tried out.

use std::sync::Arc;

use k8s_openapi::api::resource::v1::ResourceClaimTemplate;
use kube_core::TypeMeta;
use plimsoll_engine::model::{DeviceClaim, GangKey, Key, Pod, PodClaim, PodExtras, PodGroup};
use plimsoll_engine::{DeviceUpdate, GangUpdate, Update};
use plimsoll_load::Time;
use rustc_hash::FxHashMap;

use crate::convert;
use crate::snapshot::object_updates;

/// ResourceClaims, their templates, and PodGroups. They need not be in any cluster.
#[derive(Clone, Debug, Default)]
pub struct Prospects {
    templates: FxHashMap<Key, Arc<DeviceClaim>>,
    claims: FxHashMap<Key, Arc<DeviceClaim>>,
    groups: FxHashMap<GangKey, PodGroup>,
}

impl Prospects {
    /// Takes in an object, which states its `apiVersion` and `kind`. One of any other kind is passed over.
    pub fn add(&mut self, json: &[u8]) -> serde_json::Result<()> {
        match serde_json::from_slice::<TypeMeta>(json)?.kind.as_str() {
            "ResourceClaimTemplate" => {
                let ResourceClaimTemplate { metadata, spec } = plimsoll_client::from_slice(json)?;
                self.templates.insert(convert::key(&metadata), convert::device_claim(&spec.spec).into());
            }
            "ResourceClaim" | "PodGroup" => {
                object_updates(json, Time::default())?.into_iter().for_each(|it| self.note(it))
            }
            _ => {}
        }
        Ok(())
    }

    fn note(&mut self, update: Update) {
        match update {
            Update::Devices(DeviceUpdate::Claim(key, Some(claim))) => {
                drop(self.claims.insert(key, claim.devices.clone()))
            }
            Update::Gangs(GangUpdate::Group(key, Some(group))) => drop(self.groups.insert(key, group)),
            _ => {}
        }
    }

    /// Gives a pod the claims that it would have if it were made anew.
    pub fn imagine_claims(&self, pod: &Pod, extras: &mut PodExtras) {
        for entry in &mut extras.resource_claims {
            let find = |all: &FxHashMap<Key, Arc<DeviceClaim>>, name: &str| {
                all.get(&Key::new(pod.key.namespace.clone(), name)).cloned()
            };
            let imagined = match &*entry {
                PodClaim::Awaited(template) => find(&self.templates, template).map(PodClaim::Imagined),
                PodClaim::Generated(claim) => find(&self.claims, claim).map(PodClaim::Imagined),
                PodClaim::Named(claim) => {
                    find(&self.claims, claim).map(|it| PodClaim::ImaginedShared(claim.clone(), it))
                }
                _ => None,
            };
            if let Some(imagined) = imagined {
                *entry = imagined;
            }
        }
    }

    /// The group of a gang.
    pub fn group(&self, gang: &GangKey) -> Option<&PodGroup> {
        self.groups.get(gang)
    }
}
