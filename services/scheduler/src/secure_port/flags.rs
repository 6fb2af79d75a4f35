//! kube-scheduler's flags for its secure port.

use std::net::{AddrParseError, IpAddr, Ipv4Addr};
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use plimsoll_kube::config::GoDuration;

use crate::pflag::GoFlag;

#[derive(Args, Clone, Debug)]
#[group(skip)]
#[command(next_help_heading = "kube-scheduler's secure port")]
pub(crate) struct Flags {
    /// The address of the secure port
    #[arg(long, default_value = "0.0.0.0", value_name = "IP", value_parser = address)]
    pub(super) bind_address: IpAddr,
    /// The port for HTTPS, or 0 for none [default: 10259 in place of kube-scheduler, or else 0]
    #[arg(long, value_name = "PORT")]
    pub(crate) secure_port: Option<u16>,
    /// Let another process listen on the same port
    #[arg(long, go_bool(), default_value = "false")]
    pub(super) permit_port_sharing: bool,
    #[command(flatten)]
    pub(super) tls: TlsFlags,
    #[command(flatten)]
    pub(super) authentication: AuthenticationFlags,
    #[command(flatten)]
    pub(super) authorization: AuthorizationFlags,
}

#[derive(Args, Clone, Debug)]
pub(super) struct TlsFlags {
    /// A PEM file with the port's certificate. Without it the certificate is self-signed
    #[arg(long, value_name = "FILE", requires = "tls_private_key_file")]
    pub(super) tls_cert_file: Option<PathBuf>,
    /// A PEM file with its key
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    pub(super) tls_private_key_file: Option<PathBuf>,
    /// Where a self-signed certificate is kept, as kube-scheduler.crt and kube-scheduler.key
    #[arg(long, value_name = "FOLDER")]
    pub(super) cert_dir: Option<PathBuf>,
    /// The oldest version of TLS to accept. None before 1.2 ever is
    #[arg(long, value_name = "VERSION")]
    pub(super) tls_min_version: Option<TlsVersion>,
    /// The cipher suites to accept in TLS 1.2, by Go's names
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub(super) tls_cipher_suites: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, ValueEnum)]
pub(super) enum TlsVersion {
    #[value(name = "VersionTLS10")]
    V10,
    #[value(name = "VersionTLS11")]
    V11,
    #[value(name = "VersionTLS12")]
    V12,
    #[value(name = "VersionTLS13")]
    V13,
}

#[derive(Args, Clone, Debug)]
pub(super) struct AuthenticationFlags {
    /// The kubeconfig for TokenReviews. Without it: the pod's service account, or else tokens count for nothing
    #[arg(long = "authentication-kubeconfig", id = "authentication_kubeconfig", value_name = "FILE")]
    #[expect(clippy::doc_markdown, reason = "it is the text of the help")]
    pub(super) kubeconfig: Option<PathBuf>,
    /// A PEM file of the authorities that sign clients' certificates [default: those of the API server]
    #[arg(long, value_name = "FILE")]
    pub(super) client_ca_file: Option<PathBuf>,
    /// Do not ask the API server for its authorities
    #[arg(long = "authentication-skip-lookup", go_bool(), default_value = "false")]
    pub(super) skip_lookup: bool,
    /// Start even if they cannot be read
    #[arg(long = "authentication-tolerate-lookup-failure", go_bool(), default_value = "true")]
    pub(super) tolerate_lookup_failure: bool,
    /// How long the answer for a token is kept
    #[arg(long = "authentication-token-webhook-cache-ttl", default_value = "10s", value_name = "DURATION")]
    pub(super) token_ttl: GoDuration,
}

#[derive(Args, Clone, Debug)]
pub(super) struct AuthorizationFlags {
    /// The kubeconfig for SubjectAccessReviews. Without it: the pod's service account, or else only
    /// system:masters passes
    #[arg(long = "authorization-kubeconfig", id = "authorization_kubeconfig", value_name = "FILE")]
    #[expect(clippy::doc_markdown, reason = "it is the text of the help")]
    pub(super) kubeconfig: Option<PathBuf>,
    /// The paths that are open to everyone. One may end in `*`
    #[arg(long = "authorization-always-allow-paths", default_value = "/healthz,/readyz,/livez")]
    #[arg(value_name = "PATHS", value_delimiter = ',', value_parser = open_path)]
    pub(super) open_paths: Vec<String>,
    /// How long a permission is kept
    #[arg(
        long = "authorization-webhook-cache-authorized-ttl",
        default_value = "10s",
        value_name = "DURATION"
    )]
    pub(super) allowed_ttl: GoDuration,
    /// How long a refusal is kept
    #[arg(
        long = "authorization-webhook-cache-unauthorized-ttl",
        default_value = "10s",
        value_name = "DURATION"
    )]
    pub(super) denied_ttl: GoDuration,
}

fn address(text: &str) -> Result<IpAddr, AddrParseError> {
    if text.trim().is_empty() { Ok(Ipv4Addr::UNSPECIFIED.into()) } else { text.trim().parse() }
}

fn open_path(text: &str) -> Result<String, &'static str> {
    let is_plain = !text.strip_suffix('*').unwrap_or(text).contains('*');
    is_plain.then(|| text.into()).ok_or("a path may have `*` only at its end")
}
