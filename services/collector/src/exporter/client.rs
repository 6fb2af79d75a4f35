//! Requests to node-exporter, bare or behind kube-rbac-proxy.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use kube::config::AuthInfo;
use plimsoll_runtime::settings::Kubeconfig;
use reqwest::{Response, StatusCode};
use secrecy::ExposeSecret;

use plimsoll_client::https::{authorities, complaint, secret};

const DEADLINE: Duration = Duration::from_secs(5);
/// Those whose series are read. Another may take seconds to answer.
const COLLECTORS: [&str; 9] =
    ["cpu", "diskstats", "filesystem", "meminfo", "netclass", "netdev", "pressure", "rapl", "zfs"];
/// How long an exporter is taken to lack a collector.
const LACKS_FOR: Duration = Duration::from_mins(10);

/// How to reach each Node's exporter.
#[derive(Args, Clone, Debug)]
#[group(skip)]
#[expect(clippy::struct_field_names, reason = "the fields name the flags")]
pub(crate) struct Flags {
    /// node-exporter's port on each Node's InternalIP
    #[arg(long, env = "PLIMSOLL_EXPORTER_PORT", default_value_t = 9100, value_name = "PORT")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    exporter_port: u16,
    /// Over https, each request has a bearer token
    #[arg(long, env = "PLIMSOLL_EXPORTER_SCHEME", default_value = "http", value_name = "SCHEME")]
    exporter_scheme: Scheme,
    /// A file that holds that token [default: the token for the API server]
    #[arg(long, env = "PLIMSOLL_EXPORTER_TOKEN_FILE", value_name = "FILE")]
    exporter_token_file: Option<PathBuf>,
    /// A PEM file of the authorities that sign the exporters' certificates [default: the system's]
    #[arg(long, env = "PLIMSOLL_EXPORTER_CA_FILE", value_name = "FILE")]
    exporter_ca_file: Option<PathBuf>,
    /// Do not verify those certificates, which kube-rbac-proxy signs itself
    #[arg(long, env = "PLIMSOLL_EXPORTER_INSECURE_TLS", conflicts_with = "exporter_ca_file")]
    exporter_insecure_tls: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Scheme {
    Http,
    Https,
}

pub(super) struct Client {
    http: reqwest::Client,
    flags: Flags,
    /// Empty over plain HTTP.
    credentials: AuthInfo,
}

/// One exporter.
pub(super) struct Target {
    pub(super) url: String,
    /// What it is asked for. If this is empty, it gives all that it has.
    collectors: Vec<&'static str>,
    chosen_at: Instant,
}

impl Client {
    pub(super) async fn new(flags: &Flags, kubeconfig: &Kubeconfig) -> Result<Self> {
        let http = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .timeout(DEADLINE);
        let http = match (&flags.exporter_ca_file, flags.exporter_scheme) {
            (Some(path), _) => http.tls_certs_only(authorities("--exporter-ca-file", path)?),
            // An image may have no authorities at all, and looking for them would then fail.
            (None, Scheme::Http) => http.tls_certs_only([]),
            (None, Scheme::Https) => http.tls_danger_accept_invalid_certs(flags.exporter_insecure_tls),
        };
        let credentials = match flags.exporter_scheme {
            Scheme::Http => AuthInfo::default(),
            Scheme::Https => kubeconfig.config().await?.auth_info,
        };
        let client = Self { http: http.build()?, flags: flags.clone(), credentials };
        client.token().map(|_| client)
    }

    pub(super) fn target(&self, ip: IpAddr) -> Target {
        let scheme = if self.flags.exporter_scheme == Scheme::Https { "https" } else { "http" };
        let url = format!("{scheme}://{}/metrics", SocketAddr::new(ip, self.flags.exporter_port));
        Target { url, collectors: COLLECTORS.into(), chosen_at: Instant::now() }
    }

    /// A file is read for each request, since the kubelet renews it.
    fn token(&self) -> Result<Option<String>> {
        match (&self.flags.exporter_token_file, &self.credentials.token_file) {
            _ if self.flags.exporter_scheme == Scheme::Http => Ok(None),
            (Some(path), _) => secret(path).context("--exporter-token-file").map(Some),
            (None, Some(path)) => secret(path.as_ref()).map(Some),
            (None, None) => Ok(self.credentials.token.as_ref().map(|token| token.expose_secret().into())),
        }
    }

    /// An answer that is a success.
    pub(super) async fn get(&self, target: &mut Target) -> Result<Response> {
        if target.chosen_at.elapsed() > LACKS_FOR {
            (target.collectors, target.chosen_at) = (COLLECTORS.into(), Instant::now());
        }
        loop {
            let query: Vec<_> =
                target.collectors.iter().map(|name| format!("collect%5B%5D={name}")).collect();
            let mut request = self.http.get(format!("{}?{}", target.url, query.join("&")));
            if let Some(token) = self.token()? {
                request = request.bearer_auth(token);
            }
            let response = request.header("accept", "text/plain;version=0.0.4").send().await;
            let response = response.map_err(reqwest::Error::without_url).context(target.url.clone())?;
            let status = response.status();
            if status.is_success() {
                return Ok(response);
            }
            let words = complaint(response).await;
            if status != StatusCode::BAD_REQUEST || !target.ask_for_less(&words) {
                bail!("{} answered {status}: {words}", target.url);
            }
        }
    }
}

impl Target {
    /// node-exporter refuses a whole request for a collector that it lacks or has turned off, and names that one.
    fn ask_for_less(&mut self, refusal: &str) -> bool {
        let before = self.collectors.len();
        match refusal.rsplit_once("collector: ") {
            Some((_, name)) if self.collectors.contains(&name) => {
                self.collectors.retain(|asked| *asked != name)
            }
            _ if refusal.contains("HTTPS") => {}
            _ => self.collectors.clear(),
        }
        self.collectors.len() < before
    }
}
