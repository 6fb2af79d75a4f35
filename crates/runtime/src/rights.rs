//! Asks the API server whether a service has the rights that it uses, so that a missing right shows before it is needed.

use std::time::Duration;

use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::api::PostParams;
use kube::{Api, Client};

use crate::Check;
use crate::kubernetes::{CallError, call};

/// A verb, an API group, and a resource with any subresource: `["create", "", "pods/binding"]`.
pub type Right = [&'static str; 3];

/// Keeps `check` in step with whether the client has all of `rights` in every namespace.
pub async fn review(client: Client, rights: &[Right], check: Check) {
    loop {
        match missing(&client, rights).await {
            Ok(missing) => check.list("it may not", missing, "it has every right that it uses"),
            Err(error) => check.fail(format!("cannot ask for its rights: {error}")),
        }
        tokio::time::sleep(Duration::from_secs(if check.passes() { 60 } else { 2 })).await;
    }
}

async fn missing(client: &Client, rights: &[Right]) -> Result<Vec<String>, CallError> {
    let mut missing = Vec::new();
    for &right @ [verb, _, resource] in rights {
        if !allows(client.clone(), right, None).await? {
            missing.push(format!("{verb} {resource}"));
        }
    }
    Ok(missing)
}

/// Whether the client has a right in one namespace, or else in all.
pub async fn allows(client: Client, right: Right, namespace: Option<&str>) -> Result<bool, CallError> {
    let [verb, group, path] = right;
    let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
    let attributes = ResourceAttributes {
        verb: Some(verb.into()),
        group: Some(group.into()),
        resource: Some(resource.into()),
        subresource: Some(subresource.into()),
        namespace: namespace.map(Into::into),
        ..ResourceAttributes::default()
    };
    let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
    let review = SelfSubjectAccessReview { spec, ..Default::default() };
    let answer = call(Api::all(client).create(&PostParams::default(), &review)).await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}
