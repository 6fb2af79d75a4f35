//! The flags that services share. Each also has a `PLIMSOLL_*` variable.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, ValueEnum};
use url::Url;

use crate::bus::flags::{self as nats, FurtherServers};
pub use crate::files::read_small;
use crate::lease::Timing;
use crate::tls::TlsFolder;

/// The largest gRPC request that a service reads.
pub const MAX_REQUEST_BYTES: usize = 64 << 10;

/// The flags of every service. Each service gives the listeners their defaults; without one, a listener is off.
#[derive(Args, Clone, Debug)]
pub struct Common {
    /// Where gRPC listens, with health, reflection and status
    #[arg(long, env = "PLIMSOLL_GRPC_ADDR", value_name = "IP:PORT")]
    pub(crate) grpc_addr: Option<SocketAddr>,
    /// Where /livez, /readyz and /metrics listen
    #[arg(long, env = "PLIMSOLL_HTTP_ADDR", value_name = "IP:PORT")]
    pub(crate) http_addr: Option<SocketAddr>,
    // This comes first, because the next field takes the flag's value away.
    #[command(flatten)]
    pub(crate) further_nats_urls: FurtherServers,
    /// The NATS server, which must have JetStream, or several of one cluster with commas between them
    #[arg(long, env = "PLIMSOLL_NATS_URL", hide_env_values = true, value_name = "URL", value_parser = nats::first_server)]
    pub nats_url: Option<Url>,
    /// The user to connect to NATS as
    #[arg(long, env = "PLIMSOLL_NATS_USER", value_name = "NAME", requires = "nats_password", value_parser = nats::user)]
    pub(crate) nats_user: Option<String>,
    /// That user's password. Prefer the variable: other processes can read flags
    #[arg(
        long,
        env = "PLIMSOLL_NATS_PASSWORD",
        hide_env_values = true,
        value_name = "PASSWORD",
        requires = "nats_user"
    )]
    pub(crate) nats_password: Option<String>,
    #[command(flatten)]
    pub(crate) nats: nats::Flags,
    /// A folder with tls.crt, tls.key and ca.crt, which turns on mutual TLS for gRPC
    #[arg(long, env = "PLIMSOLL_TLS_DIR", value_name = "FOLDER")]
    pub tls_dir: Option<TlsFolder>,
    /// An OTLP/gRPC receiver for traces, such as Jaeger's [default: from OpenTelemetry's own variables]
    #[arg(long, env = "PLIMSOLL_OTLP_ENDPOINT", value_name = "URL", value_parser = http_url)]
    pub(crate) otlp_endpoint: Option<Url>,
    /// The form of log lines
    #[arg(long, env = "PLIMSOLL_LOG_FORMAT", default_value = "text")]
    pub(crate) log_format: LogFormat,
    /// What to log: a level, or a list such as `info,plimsoll_scheduler=debug`
    #[arg(long, env = "PLIMSOLL_LOG_LEVEL", default_value = "info", value_parser = log_level)]
    pub(crate) log_level: String,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

/// The flag of a service that reads the policy.
#[derive(Args, Clone, Debug)]
pub struct PolicyFile {
    /// The policy file, in YAML or JSON. Give every service the same one
    #[arg(long, env = "PLIMSOLL_POLICY", value_name = "FILE")]
    pub(crate) policy: Option<PathBuf>,
}

/// The flag of a service that talks to the API server.
#[derive(Args, Clone, Debug)]
pub struct Kubeconfig {
    /// The kubeconfig. Without it: $KUBECONFIG, ~/.kube/config, then the pod's service account
    #[arg(long, env = "PLIMSOLL_KUBECONFIG", value_name = "FILE")]
    pub(crate) kubeconfig: Option<PathBuf>,
}

/// The flags of a service that has one leader.
#[derive(Args, Clone, Debug)]
pub struct Election {
    /// Work only while holding a Lease, so that other replicas can stand by
    #[arg(long, env = "PLIMSOLL_LEADER_ELECT", default_value_t = true, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    pub(crate) leader_elect: bool,
    /// The namespace of the Lease. Without it: the namespace of the kubeconfig's context, or of the pod
    #[arg(long, env = "PLIMSOLL_LEADER_ELECT_NAMESPACE", value_name = "NAME")]
    pub(crate) leader_elect_namespace: Option<String>,
    #[arg(skip)]
    pub(crate) timing: Timing,
}

impl Election {
    /// For a service that has flags of its own for these.
    pub fn new(is_on: bool, namespace: Option<String>, timing: Timing) -> Self {
        Self { leader_elect: is_on, leader_elect_namespace: namespace, timing }
    }
}

/// Parses a flag that holds an HTTP or HTTPS address.
pub fn http_url(text: &str) -> Result<Url, String> {
    plimsoll_client::settings::http_url(text)
}

/// Parses a flag that holds the time between two rounds of work.
pub fn interval(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(100)..=Duration::from_mins(5);
    let interval = plimsoll_load::parse_duration(text).filter(|interval| allowed.contains(interval));
    interval.ok_or_else(|| "expected a duration from 100ms to 5m with its unit, such as 2s".into())
}

/// Parses a flag that holds the name of a Kubernetes object.
pub fn object_name(text: &str) -> Result<String, String> {
    let name = plimsoll_load::is_node_name(text).then(|| text.to_owned());
    name.ok_or_else(|| "expected lower-case letters, digits, `-` and `.`".into())
}

/// A bare word would be taken for a module's name, and a misspelt level would silence the log.
fn log_level(text: &str) -> Result<String, String> {
    let is_level = |level: &str| level.parse::<tracing::level_filters::LevelFilter>().is_ok();
    let valid = text.split(',').all(|part| part.rsplit('=').next().is_some_and(is_level));
    valid.then(|| text.to_owned()).ok_or_else(|| "expected error, warn, info, debug or trace".into())
}
