//! Instant queries over Prometheus's HTTP API.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use plimsoll_runtime::settings::{http_url, read_small};
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Identity, Response};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout, timeout_at};
use url::Url;

use super::answer::{self, Row};
use super::selector::Selector;
use crate::https::{authorities, secret};

/// For the head of an answer, and again for its body, which may have had to wait its turn.
const DEADLINE: Duration = Duration::from_secs(20);
const LATE: &str = "Prometheus did not answer within 20 s";
const MAX_BYTES: usize = 64 << 20;
/// VictoriaMetrics answers for 30 s ago unless it is told otherwise. Other servers pass over this.
const FRESHNESS: (&str, &str) = ("latency_offset", "3s");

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
    /// A PEM file with a client's certificate
    #[arg(long = "prometheus-cert-file", env = "PLIMSOLL_PROMETHEUS_CERT_FILE", value_name = "FILE")]
    #[arg(requires = "key_file")]
    cert_file: Option<PathBuf>,
    /// A PEM file with its key
    #[arg(long = "prometheus-key-file", env = "PLIMSOLL_PROMETHEUS_KEY_FILE", value_name = "FILE")]
    #[arg(requires = "cert_file")]
    key_file: Option<PathBuf>,
    /// A header for each query, such as "X-Scope-OrgID: prod". Repeatable; in the variable, one on each line
    #[arg(long = "prometheus-header", env = "PLIMSOLL_PROMETHEUS_HEADER", hide_env_values = true)]
    #[arg(value_name = "NAME: VALUE", value_parser = headers)]
    headers: Vec<Headers>,
}

#[derive(Clone, Debug)]
struct Headers(Vec<(HeaderName, HeaderValue)>);

fn headers(text: &str) -> Result<Headers, &'static str> {
    let header = |line: &str| {
        let (name, value) = line.split_once(':')?;
        let mut value = HeaderValue::from_str(value.trim()).ok()?;
        value.set_sensitive(true);
        Some((name.trim().parse().ok()?, value))
    };
    let headers = text.trim().lines().map(header).collect::<Option<_>>();
    headers.map(Headers).ok_or(r#"expected "NAME: VALUE", such as "X-Scope-OrgID: prod""#)
}

pub(super) struct Client {
    http: reqwest::Client,
    endpoint: Url,
    server: Server,
}

/// An answer whose body is still to be read. Many can wait while only one is in memory.
pub(super) struct Pending(Response);

impl Client {
    pub(super) fn new(server: &Server) -> Result<Self> {
        let mut endpoint = server.url.clone().context("--source prometheus needs --prometheus-url")?;
        endpoint.set_path(&format!("{}/api/v1/query", endpoint.path().trim_end_matches('/')));
        let mut http = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .default_headers(server.headers.iter().flat_map(|headers| headers.0.clone()).collect());
        if let Some(path) = &server.ca_file {
            http = http.tls_certs_only(authorities("--prometheus-ca-file", path)?);
        } else if endpoint.scheme() == "http" {
            // An image may have no authorities at all, and looking for them would then fail.
            http = http.tls_certs_only([]);
        }
        if let Some((certificate, key)) = server.cert_file.as_ref().zip(server.key_file.as_ref()) {
            let read = || {
                anyhow::Ok(Identity::from_pem(&[read_small(certificate)?, read_small(key)?].join(&b'\n'))?)
            };
            http = http.identity(read().context("--prometheus-cert-file and --prometheus-key-file")?);
        }
        let client = Self { http: http.build()?, endpoint, server: server.clone() };
        client.request().map(|_| client)
    }

    /// Reads a client's certificate again, since the one in use may have been renewed.
    pub(super) fn renew(&mut self) {
        if self.server.cert_file.is_some()
            && let Ok(renewed) = Self::new(&self.server)
        {
            *self = renewed;
        }
    }

    fn request(&self) -> Result<reqwest::RequestBuilder> {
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

    /// Has `query` evaluated at `time`, or else at the server's present.
    pub(super) async fn ask(&self, query: &str, time: Option<f64>) -> Result<Pending> {
        let time = time.map(|time| time.to_string());
        let form =
            [("query", query), FRESHNESS].into_iter().chain(time.as_deref().map(|time| ("time", time)));
        let request = self.request()?.form(&form.collect::<Vec<_>>());
        Ok(Pending(timeout(DEADLINE, request.send()).await.context(LATE)??))
    }
}

impl Pending {
    /// Gives each series to `take`, and returns how many there are.
    pub(super) async fn read(mut self, take: impl FnMut(Row)) -> Result<usize> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
        let _turn = ONE_AT_A_TIME.lock().await;
        let (mut body, deadline) = (Vec::new(), Instant::now() + DEADLINE);
        while let Some(chunk) = timeout_at(deadline, self.0.chunk()).await.context(LATE)?? {
            ensure!(body.len() + chunk.len() <= MAX_BYTES, "the answer is larger than 64 MiB");
            body.extend_from_slice(&chunk);
        }
        answer::read(self.0.status(), &body, take)
    }
}
