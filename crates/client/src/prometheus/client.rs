//! Queries over Prometheus's HTTP API.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Identity, Response};
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout, timeout_at};
use url::Url;

use super::answer;
use super::selector::Selector;
use crate::https::{authorities, secret};
use crate::settings::{http_url, read_small};

const MAX_BYTES: usize = 64 << 20;
/// VictoriaMetrics answers for 30 s ago unless it is told otherwise. Other servers pass over this.
const FRESHNESS: (&str, &str) = ("latency_offset", "3s");

/// How to reach Prometheus.
#[derive(Args, Clone, Debug)]
#[non_exhaustive]
pub struct Server {
    /// Prometheus, or anything else that answers its query API
    #[arg(long = "prometheus-url", env = "PLIMSOLL_PROMETHEUS_URL", hide_env_values = true, value_parser = http_url)]
    pub url: Option<Url>,
    /// Labels that every series must match, such as `cluster="prod"`
    #[arg(
        long = "prometheus-selector",
        env = "PLIMSOLL_PROMETHEUS_SELECTOR",
        default_value = "",
        hide_default_value = true
    )]
    pub selector: Selector,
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

/// The way to one server.
pub struct Client {
    /// For the head of an answer, and again for its body, which may have had to wait its turn.
    pub deadline: Duration,
    http: reqwest::Client,
    url: Url,
    server: Server,
}

/// An answer whose body is still to be read. Many can wait while only one is in memory.
pub struct Pending(Response, Duration);

fn late(deadline: Duration) -> String {
    format!("Prometheus did not answer within {} s", deadline.as_secs_f64())
}

impl Client {
    /// Reads the files that the flags name.
    pub fn new(server: &Server) -> Result<Self> {
        let url = server.url.clone().context("--source prometheus needs --prometheus-url")?;
        let mut http = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .default_headers(server.headers.iter().flat_map(|headers| headers.0.clone()).collect());
        if url.host_str() == Some("127.0.0.1") {
            // A forwarded port is not to be reached through the user's proxy.
            http = http.no_proxy();
        }
        if let Some(path) = &server.ca_file {
            http = http.tls_certs_only(authorities("--prometheus-ca-file", path)?);
        } else if url.scheme() == "http" {
            // An image may have no authorities at all, and looking for them would then fail.
            http = http.tls_certs_only([]);
        }
        if let Some((certificate, key)) = server.cert_file.as_ref().zip(server.key_file.as_ref()) {
            let read = || {
                anyhow::Ok(Identity::from_pem(&[read_small(certificate)?, read_small(key)?].join(&b'\n'))?)
            };
            http = http.identity(read().context("--prometheus-cert-file and --prometheus-key-file")?);
        }
        let client =
            Self { deadline: Duration::from_secs(20), http: http.build()?, url, server: server.clone() };
        client.request("query").map(|_| client)
    }

    /// Reads a client's certificate again, since the one in use may have been renewed.
    pub fn renew(&mut self) {
        if self.server.cert_file.is_some()
            && let Ok(renewed) = Self::new(&self.server)
        {
            self.http = renewed.http;
        }
    }

    fn request(&self, endpoint: &str) -> Result<reqwest::RequestBuilder> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/api/v1/{endpoint}", self.url.path().trim_end_matches('/')));
        let mut request = self.http.post(url);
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
    pub async fn ask(&self, query: &str, time: Option<f64>) -> Result<Pending> {
        let time = time.map(|time| time.to_string());
        let form =
            [("query", query), FRESHNESS].into_iter().chain(time.as_deref().map(|time| ("time", time)));
        self.send("query", &form.collect::<Vec<_>>()).await
    }

    /// Has it evaluated from one second since 1970 to another, in steps of so many.
    pub async fn ask_range(&self, query: &str, [start, end, step]: [u64; 3]) -> Result<Pending> {
        let [start, end, step] = [start, end, step].map(|seconds| seconds.to_string());
        // VictoriaMetrics would move the times to suit its cache.
        let form = [
            ("query", query),
            ("start", &start),
            ("end", &end),
            ("step", &step),
            ("nocache", "1"),
            FRESHNESS,
        ];
        self.send("query_range", &form).await
    }

    async fn send(&self, endpoint: &str, form: &[(&str, &str)]) -> Result<Pending> {
        let response = timeout(self.deadline, self.request(endpoint)?.form(form).send()).await;
        Ok(Pending(response.with_context(|| late(self.deadline))??, self.deadline))
    }
}

impl Pending {
    /// Gives each series to `take`, and returns how many there are.
    pub async fn read<Row: DeserializeOwned>(mut self, take: impl FnMut(Row)) -> Result<usize> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
        let _turn = ONE_AT_A_TIME.lock().await;
        let (mut body, deadline) = (Vec::new(), Instant::now() + self.1);
        while let Some(chunk) = timeout_at(deadline, self.0.chunk()).await.with_context(|| late(self.1))?? {
            ensure!(body.len() + chunk.len() <= MAX_BYTES, "the answer is larger than 64 MiB");
            body.extend_from_slice(&chunk);
        }
        answer::read(self.0.status(), &body, take)
    }
}
