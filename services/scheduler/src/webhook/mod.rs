//! The mutating webhooks for new pods. They refuse none.
//!
//! The API server chooses the namespaces, by the selectors in the webhooks' configuration.

mod route;
mod size;

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation};
use k8s_openapi::ByteString;
use kube::Resource;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
pub(crate) use route::Route;
use serde::de::DeserializeOwned;
use serde_json::Value;
pub(crate) use size::Size;

/// The API server accepts objects of up to 3 MiB.
const MAX_REVIEW_BYTES: usize = 4 << 20;

pub(crate) fn router(route: Route, size: Size) -> axum::Router {
    let route = async move |body: Bytes| {
        respond(read(&body).and_then(|request| review(&request, route.patch(&request))))
    };
    let size = async move |body: Bytes| match read(&body) {
        Ok(request) => respond(review(&request, size.patch(&request).await)),
        Err(error) => respond(Err(error)),
    };
    axum::Router::new()
        .route("/route", post(route))
        .route("/size", post(size))
        .layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES))
}

fn read<K: Resource + DeserializeOwned>(body: &[u8]) -> anyhow::Result<AdmissionRequest<K>> {
    Ok(plimsoll_client::from_slice::<AdmissionReview<K>>(body)?.try_into()?)
}

fn review<K: Resource>(request: &AdmissionRequest<K>, patch: Vec<PatchOperation>) -> anyhow::Result<String> {
    let response = AdmissionResponse::from(request);
    let response = if patch.is_empty() { response } else { response.with_patch(Patch(patch))? };
    let mut review = serde_json::to_value(response.into_review())?;
    // kube writes the patch as an array of bytes, where the API's schema has base64.
    if let Some(patch) = review["response"].get_mut("patch") {
        *patch = serde_json::to_value(ByteString(serde_json::from_value(patch.take())?))?;
    }
    Ok(review.to_string())
}

fn respond(review: anyhow::Result<String>) -> Response {
    match review {
        Ok(review) => ([(header::CONTENT_TYPE, "application/json")], review).into_response(),
        Err(error) => {
            (StatusCode::BAD_REQUEST, format!("not an AdmissionReview of a Pod: {error}")).into_response()
        }
    }
}

/// Sets a field, whether or not it is there.
fn set<'a>(path: impl IntoIterator<Item = &'a str>, value: impl Into<Value>) -> PatchOperation {
    PatchOperation::Add(AddOperation { path: PointerBuf::from_tokens(path), value: value.into() })
}
