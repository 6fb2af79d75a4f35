//! The mutating webhook that routes new pods to this scheduler. It refuses none.
//!
//! The API server chooses the namespaces, by the selector in the webhook's configuration.

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::post;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use plimsoll_runtime::lease::Pulse;
use plimsoll_runtime::metrics::{Counter, Labelled};
use plimsoll_runtime::{Check, Status};
use serde::Deserialize;
use serde_json::json;

use crate::convert;
use crate::slim::Slim;

const OPT_OUT: &str = "plimsoll.dev/opt-out";
/// The API server accepts objects of up to 3 MiB.
const MAX_REVIEW_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub(crate) struct Webhook {
    pub(crate) scheduler: String,
    pub(crate) own_namespace: String,
    pub(crate) pulse: Pulse,
    pub(crate) status: Status,
    pub(crate) permissions: Check,
    pub(crate) results: Labelled<Counter>,
}

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Deserialize)]
struct Request {
    uid: String,
    #[serde(default)]
    namespace: String,
    operation: String,
    object: Option<Slim<Pod>>,
}

impl Webhook {
    pub(crate) fn router(self) -> axum::Router {
        let answer = async move |body: Bytes| match plimsoll_kube::from_slice(&body) {
            Ok(Review { request }) => {
                ([(header::CONTENT_TYPE, "application/json")], self.answer(&request)).into_response()
            }
            Err(error) => {
                (StatusCode::BAD_REQUEST, format!("not an AdmissionReview of a Pod: {error}")).into_response()
            }
        };
        axum::Router::new().route("/route", post(answer)).layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES))
    }

    fn answer(&self, request: &Request) -> String {
        let mut response = json!({"uid": request.uid, "allowed": true});
        let reason = self.reason_to_skip(request);
        if reason.is_none() {
            let patch = json!([{"op": "add", "path": "/spec/schedulerName", "value": self.scheduler}]);
            response["patchType"] = "JSONPatch".into();
            response["patch"] = json!(ByteString(patch.to_string().into_bytes()));
        }
        self.results.get_or_create(&[("result", reason.unwrap_or("routed"))]).inc();
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
            .to_string()
    }

    fn reason_to_skip(&self, request: &Request) -> Option<&'static str> {
        let pod = request.object.as_ref().filter(|_| request.operation == "CREATE");
        let Some((slim @ Slim(pod, _), spec)) = pod.and_then(|slim| Some((slim, slim.0.spec.as_ref()?)))
        else {
            return Some("not_a_new_pod");
        };
        let opts_out = [pod.labels(), pod.annotations()]
            .iter()
            .any(|it| it.get(OPT_OUT).is_some_and(|it| it != "false"));
        let reasons = [
            ("system_namespace", ["kube-system", &self.own_namespace].contains(&request.namespace.as_str())),
            ("opted_out", opts_out),
            (
                "names_a_scheduler",
                spec.scheduler_name.as_deref().is_some_and(|name| name != "default-scheduler"),
            ),
            ("has_a_node", spec.node_name.is_some()),
            ("daemon_set", pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet")),
            ("resource_claims", spec.resource_claims.iter().flatten().next().is_some()),
            ("gang", convert::gang_mark(pod).is_some()),
            ("unsupported", convert::extras(slim).unsupported.is_some()),
            ("no_leader", !(self.pulse.beats() && self.status.is_ready() && self.permissions.passes())),
        ];
        reasons.into_iter().find_map(|(reason, holds)| holds.then_some(reason))
    }
}
