//! One extender's address, certificates and deadline.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use axum::http::{Request, StatusCode, Uri, header};
use k8s_openapi::ByteString;
use kube::client::Body;
use kube::config::KubeConfigOptions;
use kube::{Client, Config};
use plimsoll_kube::config::{Extender, ExtenderTls};
use plimsoll_runtime::settings::read_small;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tracing::{Instrument, info_span};

/// An answer may repeat its question, and have so much more.
const MAX_EXTRA_BYTES: usize = 16 << 20;
const LONGEST: Duration = Duration::from_mins(10);

pub(super) struct Connection {
    pub(super) config: Extender,
    /// As under kube-scheduler, a `urlPrefix` that is no URL fails only the calls.
    route: Option<(Client, Uri)>,
}

impl Connection {
    pub(super) async fn new(config: &Extender) -> Result<Self> {
        let prefix = config.url_prefix.parse::<Uri>().ok();
        let prefix = prefix.filter(|prefix| matches!(prefix.scheme_str(), Some("http" | "https")));
        let host =
            prefix.as_ref().and_then(|prefix| Some((prefix.scheme_str()?, prefix.authority()?.as_str())));
        let client = client(config, host.unwrap_or(("http", "unused.invalid"))).await.context("tlsConfig")?;
        Ok(Self { config: config.clone(), route: prefix.map(|prefix| (client, prefix)) })
    }

    /// The error is a sentence for the pod's owner.
    pub(super) async fn call<T: DeserializeOwned + Default>(
        &self,
        verb: &str,
        question: &impl Serialize,
    ) -> Result<T> {
        // To Go, a negative timeout is none.
        let timeout =
            Some(self.config.http_timeout).filter(|it| !it.get().is_zero()).unwrap_or(LONGEST.into());
        let answer = tokio::time::timeout(timeout.get(), self.post(verb, question));
        let answer = answer.instrument(info_span!("extender", url = self.url(verb))).await;
        answer.unwrap_or_else(|_| Err(anyhow!("no answer within {timeout}")))
    }

    /// Names it as the cause of an error.
    pub(super) fn blame(&self, verb: &str, error: &anyhow::Error) -> String {
        format!("the extender at {} has failed: {:.1000}", self.url(verb), format!("{error:#}"))
    }

    /// Without any password, since pods' owners read it.
    fn url(&self, verb: &str) -> String {
        let prefix = self.config.url_prefix.trim_end_matches('/');
        match prefix.split_once("://").zip(prefix.rsplit_once('@')) {
            Some(((scheme, _), (_, rest))) => format!("{scheme}://{rest}/{verb}"),
            None => format!("{prefix}/{verb}"),
        }
    }

    async fn post<T: DeserializeOwned + Default>(&self, verb: &str, question: &impl Serialize) -> Result<T> {
        let (client, prefix) =
            self.route.as_ref().context("its urlPrefix is not an http:// or https:// URL")?;
        let body = serde_json::to_vec(question)?;
        let limit = 2 * body.len() + MAX_EXTRA_BYTES;
        let request = Request::post(format!("{}/{verb}", prefix.path().trim_end_matches('/')))
            .header(header::CONTENT_TYPE, "application/json")
            .body(Body::from(body))?;
        let response = client.send(request).await.map_err(|error| root_cause(&error.into()))?;
        ensure!(response.status() == StatusCode::OK, "it has answered {}", response.status());
        let body = axum::body::to_bytes(axum::body::Body::new(response.into_body()), limit).await;
        let body = body.map_err(|error| root_cause(&error.into())).context("its answer cannot be read")?;
        let answer: Option<T> =
            serde_json::from_slice(&body).context("its answer is not the JSON that is expected")?;
        Ok(answer.unwrap_or_default())
    }
}

/// Each layer of the client repeats the words of those below it.
fn root_cause(error: &anyhow::Error) -> anyhow::Error {
    anyhow!("{}", error.root_cause())
}

/// `tlsConfig` has the fields of a kubeconfig, so kube's client knows what to do with them.
async fn client(extender: &Extender, (scheme, authority): (&str, &str)) -> Result<Client> {
    let ExtenderTls {
        insecure, server_name, ca_file, ca_data, cert_file, cert_data, key_file, key_data, ..
    } = &extender.tls_config;
    let (ca, cert, key) = (pem(ca_data, ca_file)?, pem(cert_data, cert_file)?, pem(key_data, key_file)?);
    ensure!(!*insecure || ca.is_none(), "insecure cannot be used with an authority");
    let is_unverified = *insecure || (extender.enable_https && ca.is_none());
    if is_unverified && scheme == "https" {
        tracing::warn!("the certificate of an extender is not checked: give it tlsConfig.caFile");
    }
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (name, password) = user.split_once(':').unzip();
    let (cert, key) = cert.zip(key).unzip();
    let kubeconfig = json!({
        "clusters": [{"name": "it", "cluster": {
            "server": format!("{scheme}://{host}"),
            "certificate-authority-data": ca,
            "insecure-skip-tls-verify": is_unverified,
            "tls-server-name": Some(server_name).filter(|name| !name.is_empty()),
        }}],
        "users": [{"name": "it", "user": {
            "client-certificate-data": cert, "client-key-data": key, "username": name, "password": password,
        }}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "current-context": "it",
    });
    let mut config =
        Config::from_custom_kubeconfig(serde_json::from_value(kubeconfig)?, &KubeConfigOptions::default())
            .await?;
    ensure!(
        config.root_cert.as_ref().is_none_or(|roots| !roots.is_empty()),
        "the authority holds no PEM certificate"
    );
    if is_unverified || scheme == "http" {
        // The machine need not have authorities of its own.
        config.root_cert.get_or_insert_default();
    }
    (config.default_retry, config.proxy_url, config.read_timeout) = (false, None, None);
    Ok(config.try_into()?)
}

fn pem(data: &ByteString, file: &str) -> Result<Option<ByteString>> {
    if data.0.is_empty() && !file.is_empty() {
        return Ok(Some(ByteString(read_small(Path::new(file))?)));
    }
    Ok(Some(data.clone()).filter(|data| !data.0.is_empty()))
}
