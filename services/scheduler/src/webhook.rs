//! The mutating webhook that routes new pods to this scheduler. It refuses none.
//!
//! The API server chooses the namespaces, by the selector in the webhook's configuration.

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::post;
use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview, Operation};
use plimsoll_kube::{Slim, convert};
use plimsoll_runtime::lease::LeaderLiveness;
use plimsoll_runtime::metrics::{Counter, Labelled};
use plimsoll_runtime::{Check, Status};

use crate::watches::DeviceResources;

const OPT_OUT: &str = "plimsoll.dev/opt-out";
/// The API server accepts objects of up to 3 MiB.
const MAX_REVIEW_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub(crate) struct Webhook {
    pub(crate) scheduler: String,
    pub(crate) own_namespace: String,
    pub(crate) leader: LeaderLiveness,
    pub(crate) status: Status,
    pub(crate) permissions: Check,
    pub(crate) devices: DeviceResources,
    pub(crate) results: Labelled<Counter>,
}

type Request = AdmissionRequest<Slim<Pod>>;

impl Webhook {
    pub(crate) fn router(self) -> axum::Router {
        let answer = async move |body: Bytes| match self.answer(&body) {
            Ok(review) => ([(header::CONTENT_TYPE, "application/json")], review).into_response(),
            Err(error) => {
                (StatusCode::BAD_REQUEST, format!("not an AdmissionReview of a Pod: {error}")).into_response()
            }
        };
        axum::Router::new().route("/route", post(answer)).layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES))
    }

    fn answer(&self, review: &[u8]) -> anyhow::Result<String> {
        let request: Request = plimsoll_client::from_slice::<AdmissionReview<_>>(review)?.try_into()?;
        let (mut response, reason) = (AdmissionResponse::from(&request), self.reason_to_skip(&request));
        if reason.is_none() {
            let path = PointerBuf::from_tokens(["spec", "schedulerName"]);
            let route = PatchOperation::Add(AddOperation { path, value: self.scheduler.as_str().into() });
            response = response.with_patch(Patch(vec![route]))?;
        }
        self.results.get_or_create(&[("result", reason.unwrap_or("routed"))]).inc();
        let mut review = serde_json::to_value(response.into_review())?;
        // kube writes the patch as an array of bytes, where the API's schema has base64.
        if let Some(patch) = review["response"].get_mut("patch") {
            *patch = serde_json::to_value(ByteString(serde_json::from_value(patch.take())?))?;
        }
        Ok(review.to_string())
    }

    fn reason_to_skip(&self, request: &Request) -> Option<&'static str> {
        let pod = request.object.as_ref().filter(|_| request.operation == Operation::Create);
        let Some((pod, spec)) = pod.and_then(|pod| Some((pod, pod.spec.as_ref()?))) else {
            return Some("not_a_new_pod");
        };
        let namespace = request.namespace.as_deref().unwrap_or_default();
        let opts_out = [pod.labels(), pod.annotations()]
            .iter()
            .any(|marks| marks.get(OPT_OUT).is_some_and(|value| value != "false"));
        let needs_devices = convert::requested_resources(pod).any(|resource| self.devices.contains(resource));
        let reasons = [
            ("system_namespace", ["kube-system", &self.own_namespace].contains(&namespace)),
            ("opted_out", opts_out),
            (
                "names_a_scheduler",
                spec.scheduler_name.as_deref().is_some_and(|name| name != "default-scheduler"),
            ),
            ("has_a_node", spec.node_name.is_some()),
            ("daemon_set", pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet")),
            ("resource_claims", spec.resource_claims.iter().flatten().next().is_some()),
            ("gang", convert::gang_mark(pod).is_some()),
            ("unsupported", needs_devices || convert::extras(pod).unsupported.is_some()),
            ("no_leader", !(self.leader.beats() && self.status.is_ready() && self.permissions.passes())),
        ];
        reasons.into_iter().find_map(|(reason, holds)| holds.then_some(reason))
    }
}
