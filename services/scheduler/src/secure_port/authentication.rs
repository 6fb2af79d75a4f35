//! Finds out who calls: by a certificate, or else by a token.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::http::{HeaderMap, header};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, UserInfo};
use kube::api::PostParams;
use kube::{Api, Client};
use plimsoll_runtime::Service;
use plimsoll_runtime::kubernetes::call;
use rustls::DistinguishedName;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use webpki::EndEntityCert;

use super::authorities::Authorities;
use super::flags::AuthenticationFlags;
use super::refusal::Refusal;
use super::reviews::{self, ReviewError, Reviews};

const COMMON_NAME: &[u64] = &[2, 5, 4, 3];
const ORGANIZATION: &[u64] = &[2, 5, 4, 10];

pub(super) struct Authenticator {
    pub(super) authorities: Authorities,
    client: Option<Client>,
    tokens: Reviews<Option<UserInfo>>,
    ttl: Duration,
}

impl Authenticator {
    pub(super) async fn new(flags: &AuthenticationFlags, service: &Service) -> Result<Self> {
        let client = reviews::client("--authentication-kubeconfig", flags.kubeconfig.as_deref()).await?;
        if client.is_none() {
            tracing::warn!("without --authentication-kubeconfig, a caller with a token is anonymous");
        }
        let authorities = Authorities::new(flags, client.clone(), service).await?;
        Ok(Self { authorities, client, tokens: Reviews::new(), ttl: flags.token_ttl.get() })
    }

    /// A caller without credentials is anonymous. One whose credentials all fail is refused.
    pub(super) async fn user(
        &self,
        chain: &[CertificateDer<'_>],
        headers: &HeaderMap,
    ) -> Result<UserInfo, Refusal> {
        match (self.certified_user(chain), self.client.as_ref().zip(bearer_token(headers))) {
            (Ok(Some(user)), _) => Ok(user),
            (_, Some((client, token))) => self.token_user(client, token).await,
            (Ok(None), None) => Ok(user("system:anonymous".into(), vec!["system:unauthenticated".into()])),
            (Err(error), None) => {
                tracing::debug!("a client's certificate was refused: {error:#}");
                Err(Refusal::Unauthorized)
            }
        }
    }

    /// The common name is the user, and each organization a group.
    fn certified_user(&self, chain: &[CertificateDer<'_>]) -> Result<Option<UserInfo>> {
        let Some((own, intermediates)) = chain.split_first() else { return Ok(None) };
        let verifier = WebPkiClientVerifier::builder_with_provider(
            Arc::new(self.authorities.roots()?),
            default_provider().into(),
        )
        .build()?;
        verifier.verify_client_cert(own, intermediates, UnixTime::now())?;
        let subject = subject(own).context("its subject cannot be read")?;
        let values =
            |kind| subject.iter().filter(move |(its, _)| its == kind).map(|(_, value)| value.clone());
        let groups = values(ORGANIZATION).chain(["system:authenticated".into()]).collect();
        Ok(values(COMMON_NAME).next_back().filter(|name| !name.is_empty()).map(|name| user(name, groups)))
    }

    async fn token_user(&self, client: &Client, token: &str) -> Result<UserInfo, Refusal> {
        let ask = async {
            let spec = TokenReviewSpec { token: Some(token.into()), audiences: None };
            let review = TokenReview { spec, ..TokenReview::default() };
            let answer = call(Api::all(client.clone()).create(&PostParams::default(), &review)).await?;
            let status = answer.status.filter(|status| status.authenticated == Some(true));
            Ok((status.and_then(|status| status.user), self.ttl))
        };
        match self.tokens.answer(token, ask).await {
            Ok(user) => user.ok_or(Refusal::Unauthorized),
            Err(ReviewError::Busy) => Err(Refusal::Busy),
            Err(ReviewError::Failed(error)) => {
                tracing::warn!(%error, "a token could not be checked");
                Err(Refusal::Unauthorized)
            }
        }
    }
}

fn user(name: String, groups: Vec<String>) -> UserInfo {
    UserInfo { username: Some(name), groups: Some(groups), ..UserInfo::default() }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let mut words = headers.get(header::AUTHORIZATION)?.to_str().ok()?.trim().split(' ');
    words.next().filter(|scheme| scheme.eq_ignore_ascii_case("bearer"))?;
    words.next().filter(|token| !token.is_empty())
}

/// Each attribute of a certificate's subject that is text, with its object identifier.
fn subject(certificate: &CertificateDer<'_>) -> Option<Vec<(Vec<u64>, String)>> {
    let name = DistinguishedName::in_sequence(EndEntityCert::try_from(certificate).ok()?.subject());
    let attribute = |reader: yasna::BERReader| {
        reader.read_sequence(|pair| Ok((pair.next().read_oid()?, pair.next().read_tagged_der()?)))
    };
    let sets =
        yasna::parse_ber(name.as_ref(), |name| name.collect_sequence_of(|set| set.collect_set_of(attribute)));
    let attributes = sets.ok()?.into_iter().flatten();
    Some(
        attributes
            .filter_map(|(kind, value)| Some((kind.components().clone(), value.as_str()?.into())))
            .collect(),
    )
}
