//! Instant queries over Prometheus's HTTP API.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use plimsoll_runtime::settings::{http_url, read_small};
use reqwest::Certificate;
use serde::Deserialize;
use url::Url;

use super::selector::Selector;

const DEADLINE: Duration = Duration::from_secs(20);
const MAX_BYTES: usize = 64 << 20;

/// How to reach Prometheus.
#[derive(Args, Clone, Debug)]
pub(crate) struct Server {
    /// Prometheus, or anything else that answers its query API
    #[arg(long = "prometheus-url", env = "PLIMSOLL_PROMETHEUS_URL", hide_env_values = true, value_parser = http_url)]
    url: Option<Url>,
    /// Labels that every series must match, such as `cluster="prod"`
    #[arg(
        long = "prometheus-selector",
        env = "PLIMSOLL_PROMETHEUS_SELECTOR",
        default_value = "",
        hide_default_value = true
    )]
    pub(super) selector: Selector,
    /// A file that holds a bearer token. It is read for each query
    #[arg(long = "prometheus-token-file", env = "PLIMSOLL_PROMETHEUS_TOKEN_FILE", value_name = "FILE")]
    #[arg(conflicts_with = "username")]
    token_file: Option<PathBuf>,
    /// The user for basic authentication
    #[arg(long = "prometheus-username", env = "PLIMSOLL_PROMETHEUS_USERNAME", requires = "password_file")]
    username: Option<String>,
    /// A file that holds that user's password. It is read for each query
    #[arg(long = "prometheus-password-file", env = "PLIMSOLL_PROMETHEUS_PASSWORD_FILE", value_name = "FILE")]
    #[arg(requires = "username")]
    password_file: Option<PathBuf>,
    /// A PEM file of the authorities to trust, in place of the system's
    #[arg(long = "prometheus-ca-file", env = "PLIMSOLL_PROMETHEUS_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

pub(super) type Labels = BTreeMap<String, String>;

/// One series of an answer.
#[derive(Debug, Deserialize)]
pub(super) struct Row {
    pub(super) metric: Labels,
    value: (f64, String),
}

impl Row {
    /// When the query was evaluated, in seconds by the server's clock.
    pub(super) fn evaluated_at(&self) -> f64 {
        self.value.0
    }

    pub(super) fn value(&self) -> f64 {
        self.value.1.parse().unwrap_or(f64::NAN)
    }
}

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
enum Answer {
    Success { data: Data },
    Error { error: String },
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Row>,
}

pub(super) struct Client {
    http: reqwest::Client,
    endpoint: Url,
    server: Server,
}

impl Client {
    pub(super) fn new(server: &Server) -> Result<Self> {
        let mut endpoint = server.url.clone().context("--source prometheus needs --prometheus-url")?;
        endpoint.set_path(&format!("{}/api/v1/query", endpoint.path().trim_end_matches('/')));
        let mut http =
            reqwest::Client::builder().timeout(DEADLINE).redirect(reqwest::redirect::Policy::none());
        if let Some(path) = &server.ca_file {
            let authorities =
                Certificate::from_pem_bundle(&read_small(path).context("--prometheus-ca-file")?);
            let authorities = authorities.ok().filter(|authorities| !authorities.is_empty());
            http = http.tls_certs_only(authorities.with_context(|| {
                format!("--prometheus-ca-file: {} holds no PEM certificate", path.display())
            })?);
        } else if endpoint.scheme() == "http" {
            // An image may have no authorities at all, and looking for them would then fail.
            http = http.tls_certs_only([]);
        }
        let client = Self { http: http.build()?, endpoint, server: server.clone() };
        client.request().map(|_| client)
    }

    fn request(&self) -> Result<reqwest::RequestBuilder> {
        let secret = |path: &Path| anyhow::Ok(String::from_utf8(read_small(path)?)?.trim().to_owned());
        let mut request = self.http.post(self.endpoint.clone());
        if let Some(path) = &self.server.token_file {
            request = request.bearer_auth(secret(path).context("--prometheus-token-file")?);
        }
        if let Some((username, path)) = self.server.username.as_ref().zip(self.server.password_file.as_ref())
        {
            request = request.basic_auth(username, Some(secret(path).context("--prometheus-password-file")?));
        }
        Ok(request)
    }

    /// Evaluates `query` at `time`, or else at the server's present.
    pub(super) async fn query(&self, query: &str, time: Option<f64>) -> Result<Vec<Row>> {
        let form: Vec<_> = [("query", query.to_owned())]
            .into_iter()
            .chain(time.map(|time| ("time", time.to_string())))
            .collect();
        let mut response = self.request()?.form(&form).send().await?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            ensure!(body.len() + chunk.len() <= MAX_BYTES, "the answer is larger than 64 MiB");
            body.extend_from_slice(&chunk);
        }
        match serde_json::from_slice(&body) {
            Ok(Answer::Success { data }) => Ok(data.result),
            Ok(Answer::Error { error }) => bail!("Prometheus refused the query: {error:.500}"),
            Err(_) => bail!("the answer ({}) is not that of Prometheus's query API", response.status()),
        }
    }
}
