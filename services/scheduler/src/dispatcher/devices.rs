//! Reserves ResourceClaims for a pod, and releases them. Each call can be made again without harm.

use k8s_openapi::api::resource::v1 as api;
use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::{Request, Resource};
use plimsoll_client::Lenient;
use plimsoll_engine::model::{Allocation, Key, Name, Pod, ResourceClaim};
use plimsoll_engine::{ClaimRelease, ClaimReservation};
use plimsoll_kube::{Slim, convert};
use serde_json::{Value, json};

use super::writer::Writer;
use crate::binding::{AllocationWrite, ObservedPod, Reserved, WriteError};

/// How often a claim is read again because someone else has written to it.
const MAX_CONFLICTS: usize = 8;
const EXTENDED_STATUS: &str = "extendedResourceClaimStatus";

type Object = Lenient<Slim<api::ResourceClaim>>;

fn read(object: Object) -> ResourceClaim {
    convert::resource_claim(&object.into_inner())
}

/// The same devices for the same requests.
fn is_same(a: &Allocation, b: &Allocation) -> bool {
    let [a, b] =
        [a, b].map(|allocation| allocation.results.iter().map(|result| (&result.request, &result.device)));
    a.eq(b)
}

fn overtaken(claim: &Key, what: &str) -> WriteError {
    WriteError::Refused { code: 422, message: format!("ResourceClaim {claim} {what}") }
}

impl Writer {
    fn claims(&self, claim: &Key) -> Api<Object> {
        Api::namespaced(self.binds.client.clone(), &claim.namespace)
    }

    async fn get_claim(&self, claim: &Key) -> Result<ResourceClaim, WriteError> {
        self.call(self.claims(claim).get(&claim.name)).await.map(read)
    }

    /// Stops at the first claim that fails.
    pub(super) async fn reserve_devices(
        &self,
        observed: &ObservedPod,
        reservations: &[ClaimReservation],
    ) -> Reserved {
        let (mut allocations, mut result) = (Vec::new(), Ok(None));
        for reservation in reservations {
            let mut write = AllocationWrite::NotMade;
            if let Ok(earlier) = result {
                result = self.reserve(&observed.pod, reservation, &mut write).await.map(|it| it.or(earlier));
            }
            allocations.extend(reservation.allocates.then(|| (reservation.claim.clone(), write)));
        }
        Reserved { allocations, result }
    }

    /// Returns the pod's version afterwards, if it was written to. `write` is kept up to date even if a step fails.
    async fn reserve(
        &self,
        pod: &Pod,
        wanted: &ClaimReservation,
        write: &mut AllocationWrite,
    ) -> Result<Option<Name>, WriteError> {
        let (key, mut known) = (&wanted.claim, ResourceClaim::default());
        (known.uid, known.version, known.is_protected) =
            (wanted.uid.clone(), wanted.version.clone(), wanted.is_protected);
        known.allocation = (!wanted.allocates).then(|| wanted.allocation.clone());
        if let Some(extended) = &wanted.extended {
            let [claim, _] = convert::extended_claim(key, pod, extended);
            known = self.create_claim(key, pod, &claim).await?;
        }
        let (uid, mut conflicts) = (known.uid.clone(), 0);
        let written = loop {
            if known.uid != uid || known.is_deleted {
                return Err(overtaken(key, "has been deleted"));
            }
            if known.allocation.as_ref().is_some_and(|own| !is_same(own, &wanted.allocation)) {
                return Err(overtaken(key, "has been given other devices"));
            }
            match self.write_reservation(pod, wanted, known, write).await {
                Err(error) if error.code() == Some(409) && conflicts < MAX_CONFLICTS => conflicts += 1,
                written => break written?,
            }
            known = self.get_claim(key).await?;
        };
        if !written.allocation.is_some_and(|own| is_same(&own, &wanted.allocation)) {
            return Err(overtaken(key, "has been given other devices"));
        }
        *write = AllocationWrite::Accepted(written.version);
        let Some(extended) = &wanted.extended else { return Ok(None) };
        let [_, status] = convert::extended_claim(key, pod, extended);
        self.name_extended_claim(pod, status).await.map(Some)
    }

    async fn write_reservation(
        &self,
        pod: &Pod,
        wanted: &ClaimReservation,
        mut known: ResourceClaim,
        write: &mut AllocationWrite,
    ) -> Result<ResourceClaim, WriteError> {
        let (claims, name, params) = (self.claims(&wanted.claim), &wanted.claim.name, PatchParams::default());
        let consumer = json!({"resource": "pods", "name": *pod.key.name, "uid": *pod.uid});
        // The server merges consumers, so the pods that share a claim need not take turns.
        let mut patch = json!({"metadata": {"uid": *known.uid}, "status": {"reservedFor": [consumer]}});
        if known.allocation.is_none() {
            if !wanted.allocates {
                return Err(overtaken(&wanted.claim, "has lost its devices"));
            }
            if !known.is_protected {
                let metadata =
                    json!({"resourceVersion": *known.version, "finalizers": [convert::CLAIM_FINALIZER]});
                known = read(
                    self.call(claims.patch(name, &params, &Patch::Strategic(json!({"metadata": metadata}))))
                        .await?,
                );
            }
            patch["metadata"]["resourceVersion"] = known.version.as_str().into();
            patch["status"]["allocation"] = convert::allocation_status(&wanted.allocation);
        }
        let result = self.call(claims.patch_status(name, &params, &Patch::Strategic(patch))).await;
        if !result.as_ref().is_err_and(|error| error.is_definite() || error.code() == Some(409)) {
            *write = AllocationWrite::Unanswered(known.version);
        }
        result.map(read)
    }

    /// Makes the claim for a pod's extended resources, or finds the one that an earlier try has made.
    async fn create_claim(&self, key: &Key, pod: &Pod, claim: &Value) -> Result<ResourceClaim, WriteError> {
        let create = async {
            let claims = Request::new(api::ResourceClaim::url_path(&(), Some(&key.namespace)));
            let request = claims.create(&PostParams::default(), claim.to_string().into_bytes());
            self.binds.client.request(request.map_err(kube::Error::BuildRequest)?).await
        };
        let claim = match self.call(create).await {
            Err(error) if error.code() == Some(409) => self.get_claim(key).await?,
            created => read(created?),
        };
        Some(claim)
            .filter(|it| it.owner_uid.as_ref() == Some(&pod.uid))
            .ok_or_else(|| overtaken(key, "is another pod's"))
    }

    /// Tells the kubelet which container gets which devices. Returns the pod's version afterwards.
    async fn name_extended_claim(&self, pod: &Pod, status: Value) -> Result<Name, WriteError> {
        let patch = Patch::Merge(json!({"metadata": {"uid": *pod.uid}, "status": {EXTENDED_STATUS: status}}));
        let write = async {
            let pods = Request::new(k8s_openapi::api::core::v1::Pod::url_path(&(), Some(&pod.key.namespace)));
            let request = pods.patch_subresource("status", &pod.key.name, &PatchParams::default(), &patch);
            self.binds.client.request::<Value>(request.map_err(kube::Error::BuildRequest)?).await
        };
        let written = self.call(write).await?;
        if written["status"][EXTENDED_STATUS].is_null() {
            let message = "the API server has the feature gate DRAExtendedResource off".into();
            return Err(WriteError::Refused { code: 422, message });
        }
        Ok(written["metadata"]["resourceVersion"].as_str().unwrap_or_default().into())
    }

    pub(super) async fn release_devices(
        &self,
        pod: &Pod,
        releases: &[ClaimRelease],
    ) -> Result<(), WriteError> {
        for release in releases {
            match self.release(pod, release).await {
                Err(error) if error.code() == Some(404) => {}
                result => result?,
            }
        }
        Ok(())
    }

    async fn release(
        &self,
        pod: &Pod,
        ClaimRelease { claim: key, deallocates, deletes, .. }: &ClaimRelease,
    ) -> Result<(), WriteError> {
        let (claim, claims, params) = (self.get_claim(key).await?, self.claims(key), PatchParams::default());
        let is_shared = claim.reserved_for.iter().any(|consumer| consumer.uid != pod.uid);
        let patch = if *deallocates && !is_shared && claim.allocation.is_some() {
            let status = json!({"allocation": null, "reservedFor": null, "devices": null});
            Some(Patch::Merge(json!({"metadata": {"resourceVersion": *claim.version}, "status": status})))
        } else {
            let withdrawal = json!({"status": {"reservedFor": [{"$patch": "delete", "uid": *pod.uid}]}});
            claim
                .reserved_for
                .iter()
                .any(|consumer| consumer.uid == pod.uid)
                .then_some(Patch::Strategic(withdrawal))
        };
        if let Some(patch) = patch {
            self.call(claims.patch_status(&key.name, &params, &patch)).await?;
        }
        if *deletes && !is_shared && claim.owner_uid.as_ref() == Some(&pod.uid) {
            let metadata =
                json!({"uid": *claim.uid, "$deleteFromPrimitiveList/finalizers": [convert::CLAIM_FINALIZER]});
            self.call(claims.patch(&key.name, &params, &Patch::Strategic(json!({"metadata": metadata}))))
                .await?;
            let this_one = Preconditions { uid: Some(claim.uid.into()), resource_version: None };
            self.call(claims.delete(&key.name, &DeleteParams::default().preconditions(this_one))).await?;
        }
        Ok(())
    }
}
