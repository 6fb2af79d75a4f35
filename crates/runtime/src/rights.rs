//! Asks the API server whether a service may make its writes, so that a missing right shows before it is needed.

use std::time::Duration;

use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::api::PostParams;
use kube::{Api, Client};

use crate::Check;
use crate::kubernetes::{CallError, call};

/// A verb, an API group, and a resource with any subresource, such as `pods/binding`.
pub type Right = [&'static str; 3];

/// Keeps `check` in step with whether the client has all of `rights` in every namespace.
pub async fn review(client: Client, rights: &[Right], check: Check) {
    let reviews = Api::all(client);
    loop {
        match missing(&reviews, rights).await {
            Ok(missing) => check.list("it may not", missing, "it may make all of its writes"),
            Err(error) => check.fail(format!("cannot ask for its rights: {error}")),
        }
        tokio::time::sleep(Duration::from_secs(if check.passes() { 60 } else { 2 })).await;
    }
}

async fn missing(reviews: &Api<SelfSubjectAccessReview>, rights: &[Right]) -> Result<Vec<String>, CallError> {
    let mut missing = Vec::new();
    for &[verb, group, path] in rights {
        let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
        let [group, resource, subresource] = [group, resource, subresource].map(|it| Some(it.into()));
        let attributes = ResourceAttributes {
            verb: Some(verb.into()),
            group,
            resource,
            subresource,
            ..Default::default()
        };
        let spec =
            SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
        let review = SelfSubjectAccessReview { spec, ..Default::default() };
        if !call(reviews.create(&PostParams::default(), &review)).await?.status.is_some_and(|it| it.allowed) {
            missing.push(format!("{verb} {path}"));
        }
    }
    Ok(missing)
}
