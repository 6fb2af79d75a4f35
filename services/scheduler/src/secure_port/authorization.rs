//! Decides whether a caller may have a path.

use anyhow::Result;
use axum::http::Method;
use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::authorization::v1::{
    NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::api::PostParams;
use kube::{Api, Client};
use plimsoll_runtime::kubernetes::call;
use serde_json::json;

use super::flags::AuthorizationFlags;
use super::refusal::Refusal;
use super::reviews::{self, ReviewError, Reviews};

pub(super) struct Authorizer {
    flags: AuthorizationFlags,
    client: Option<Client>,
    decisions: Reviews<bool>,
}

impl Authorizer {
    pub(super) async fn new(flags: &AuthorizationFlags) -> Result<Self> {
        let client = reviews::client("--authorization-kubeconfig", flags.kubeconfig.as_deref()).await?;
        if client.is_none() {
            tracing::warn!(
                "without --authorization-kubeconfig, only system:masters may read a path that is not open"
            );
        }
        Ok(Self { flags: flags.clone(), client, decisions: Reviews::new() })
    }

    pub(super) async fn admit(&self, user: UserInfo, method: &Method, path: &str) -> Result<(), Refusal> {
        let is_master = user.groups.iter().flatten().any(|group| group == "system:masters");
        if is_master || self.flags.open_paths.iter().any(|open| covers(open, path)) {
            return Ok(());
        }
        let (name, verb) = (user.username.unwrap_or_default(), method.as_str().to_lowercase());
        let forbidden = Refusal::Forbidden(format!("forbidden: User {name:?} cannot {verb} path {path:?}"));
        let Some(client) = &self.client else { return Err(forbidden) };
        let spec = SubjectAccessReviewSpec {
            user: Some(name),
            uid: user.uid,
            groups: user.groups,
            extra: user.extra,
            non_resource_attributes: Some(NonResourceAttributes {
                path: Some(path.into()),
                verb: Some(verb),
            }),
            resource_attributes: None,
        };
        let question = json!(spec).to_string();
        let ask = async {
            let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
            let answer = call(Api::all(client.clone()).create(&PostParams::default(), &review)).await?;
            let is_allowed = answer.status.is_some_and(|status| status.allowed);
            Ok((is_allowed, if is_allowed { self.flags.allowed_ttl } else { self.flags.denied_ttl }.get()))
        };
        match self.decisions.answer(&question, ask).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(forbidden),
            Err(ReviewError::Busy) => Err(Refusal::Busy),
            Err(ReviewError::Failed(error)) => {
                tracing::warn!(%error, "a caller's rights could not be checked");
                Err(Refusal::Undecided)
            }
        }
    }
}

/// The first slash of either may be left out.
fn covers(open: &str, path: &str) -> bool {
    let [open, path] = [open, path].map(|path| path.strip_prefix('/').unwrap_or(path));
    open.strip_suffix('*').map_or(open == path, |prefix| path.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_path_covers_those_below_it_only_with_a_star() {
        assert!(covers("/metrics", "/metrics") && covers("metrics", "/metrics"));
        assert!(!covers("/metrics", "/metrics/resources") && !covers("", "/metrics"));
        assert!(covers("/metrics/*", "/metrics/resources") && !covers("/metrics/*", "/metrics"));
    }
}
