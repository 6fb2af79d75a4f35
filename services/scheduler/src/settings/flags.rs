//! Plimsoll's own flags.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use clap::builder::Resettable;
use clap::{Command, CommandFactory, FromArgMatches, Parser};
use plimsoll_runtime::settings::{Common, PolicyFile, http_url, object_name};
use plimsoll_runtime::tls::TlsFolder;
use url::Url;

use super::election::ElectionFlags;
use super::kube_flags::KubeFlags;
use crate::{pflag, secure_port};

/// Places pods by the real load of nodes.
///
/// Started under the name kube-scheduler, or with --config, it takes kube-scheduler's place: its scheduler names, its
/// Lease and its secure port.
#[derive(Debug, Parser)]
#[command(name = "plimsoll-scheduler", version, args_override_self = true)]
#[command(mut_arg("grpc_addr", |arg| arg.default_value("127.0.0.1:7440")))]
#[command(mut_arg("http_addr", |arg| arg.default_value("127.0.0.1:7441")))]
#[command(mut_arg("log_format", |arg| arg.visible_alias("logging-format")))]
pub struct Settings {
    /// The `schedulerName` of the pods to place. The Lease is named after it [default: plimsoll]
    #[arg(long, env = "PLIMSOLL_SCHEDULER_NAME", value_name = "NAME", value_parser = object_name)]
    pub(super) scheduler_name: Option<String>,
    /// Further names that its pods may have as `schedulerName`, such as the one that an operator always sets
    #[arg(long, env = "PLIMSOLL_SCHEDULER_ALIAS", value_name = "NAME", value_parser = object_name, value_delimiter = ',')]
    pub(super) scheduler_alias: Vec<String>,
    /// The configuration file of the kube-scheduler that runs beside this one, for its rules of placement
    #[arg(long, env = "PLIMSOLL_SCHEDULER_CONFIG", value_name = "FILE")]
    pub(super) scheduler_config: Option<PathBuf>,
    /// An aggregator's gRPC address, for live load. Without it, load comes from annotations
    #[arg(long, env = "PLIMSOLL_AGGREGATOR_URL", value_name = "URL", value_parser = http_url)]
    pub(crate) aggregator_url: Option<Url>,
    /// Place and move nothing. Record where each pod that another scheduler places would have gone
    #[arg(long, env = "PLIMSOLL_SHADOW", conflicts_with = "webhook_addr")]
    pub(crate) shadow: bool,
    /// Where the webhooks listen that route and size new pods. Without it there are none
    #[arg(long, env = "PLIMSOLL_WEBHOOK_ADDR", value_name = "IP:PORT", requires = "webhook_tls_dir")]
    pub(crate) webhook_addr: Option<SocketAddr>,
    /// A folder with the webhook's tls.crt, tls.key and ca.crt
    #[arg(long, env = "PLIMSOLL_WEBHOOK_TLS_DIR", value_name = "FOLDER")]
    pub(crate) webhook_tls_dir: Option<TlsFolder>,
    /// The kinds of pod that the webhook routes besides the plain ones
    #[arg(long, env = "PLIMSOLL_WEBHOOK_ROUTES", value_name = "KIND", value_delimiter = ',')]
    pub(crate) webhook_routes: Vec<Routed>,
    /// A PodTemplate in the scheduler's namespace, from which placeholders and markers are made
    #[arg(long, env = "PLIMSOLL_PLACEHOLDER_TEMPLATE", value_name = "NAME", value_parser = object_name)]
    pub(crate) placeholder_template: Option<String>,
    #[command(flatten)]
    pub(crate) policy: PolicyFile,
    /// The kubeconfig. Without it: $KUBECONFIG, ~/.kube/config, then the pod's service account
    #[arg(long, env = "PLIMSOLL_KUBECONFIG", value_name = "FILE")]
    pub(super) kubeconfig: Option<PathBuf>,
    /// The flags of every service.
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub(super) election: ElectionFlags,
    #[command(flatten)]
    pub(super) kube: KubeFlags,
    #[command(flatten)]
    pub(crate) secure: secure_port::Flags,
    #[arg(skip)]
    is_named_kube_scheduler: bool,
}

/// Pods that two schedulers cannot safely share between them.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Routed {
    /// Those that need dynamic resource allocation
    Devices,
    /// The members of gangs
    Gangs,
}

impl Settings {
    /// Reads the process's command line, in kube-scheduler's spellings too. It exits if that is wrong.
    pub fn from_command_line() -> Self {
        let args: Vec<OsString> = pflag::respell(&Self::command(), std::env::args_os());
        let name = args.first().and_then(|program| Path::new(program).file_name());
        let parse = |command: Command| Self {
            is_named_kube_scheduler: name.is_some_and(|name| name == "kube-scheduler"),
            ..Self::from_arg_matches(&command.get_matches_from(&args)).unwrap_or_else(|error| error.exit())
        };
        let settings = parse(Self::command());
        if !settings.stands_in() {
            return settings;
        }
        // A static pod shares its host's network, where it should take no port that kube-scheduler did not.
        let without_default =
            |command: Command, id| command.mut_arg(id, |arg| arg.default_value(Resettable::Reset));
        parse(["grpc_addr", "http_addr"].into_iter().fold(Self::command(), without_default))
    }

    pub(super) fn stands_in(&self) -> bool {
        self.is_named_kube_scheduler || self.kube.config.is_some()
    }
}
