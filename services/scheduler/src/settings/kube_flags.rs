//! kube-scheduler's flags, but for those of its election and its secure port.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use crate::pflag::GoFlag;

/// They tune what Plimsoll does not have: Go's runtime, klog, HTTP/2, or older versions of itself.
const IGNORED: [&str; 19] = [
    "allow-metric-labels",
    "allow-metric-labels-manifest",
    "disabled-metrics",
    "emulated-version",
    "http2-max-streams-per-connection",
    "kube-api-content-type",
    "log-flush-frequency",
    "log-json-info-buffer-size",
    "log-text-info-buffer-size",
    "min-compatibility-version",
    "pod-max-in-unschedulable-pods-duration",
    "requestheader-allowed-names",
    "requestheader-extra-headers-prefix",
    "requestheader-group-headers",
    "requestheader-uid-headers",
    "requestheader-username-headers",
    "show-hidden-metrics-for-version",
    "v",
    "vmodule",
];
const IGNORED_SWITCHES: [&str; 6] = [
    "contention-profiling",
    "disable-http2-serving",
    "log-json-split-stream",
    "log-text-split-stream",
    "permit-address-sharing",
    "profiling",
];
/// To ignore these would lock out callers who rely on them.
const REFUSED: [(&str, &str); 2] = [
    ("requestheader-client-ca-file", "Plimsoll does not authenticate callers through a front proxy"),
    ("tls-sni-cert-key", "Plimsoll has one certificate for every name: give it with --tls-cert-file"),
];

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "In place of kube-scheduler")]
pub(super) struct KubeFlags {
    /// kube-scheduler's configuration file. With it, --kubeconfig and --kube-api-* are ignored
    #[arg(long, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// Write the configuration to this file, with its defaults, and exit
    #[arg(long, value_name = "FILE")]
    pub(super) write_config_to: Option<PathBuf>,
    /// The API server's address, instead of the one in the kubeconfig
    #[arg(long, value_name = "URL")]
    pub(super) master: Option<String>,
    /// Feature gates, such as `StorageCapacityScoring=true`
    #[arg(long, value_name = "GATES")]
    pub(super) feature_gates: Vec<String>,
    /// How many bindings, statuses and preemptions may be sent in a second [default: no limit]
    #[arg(long, value_name = "NUMBER", allow_negative_numbers = true)]
    pub(super) kube_api_qps: Option<f32>,
    /// How many may be sent at once under that limit [default: 100]
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(i32).range(0..))]
    pub(super) kube_api_burst: Option<i32>,
    #[command(flatten)]
    pub(super) ignored: Ignored,
}

/// The flags that were given, of those that make no difference.
#[derive(Clone, Debug)]
pub(super) struct Ignored(pub(super) Vec<&'static str>);

impl Args for Ignored {
    fn augment_args(command: Command) -> Command {
        let flag = |name: &'static str| Arg::new(name).long(name).hide(true).action(ArgAction::Set);
        let refused = REFUSED.map(|(name, why)| flag(name).value_parser(move |_: &str| Err::<(), _>(why)));
        let ignored = IGNORED.map(|name| flag(name).short((name == "v").then_some('v')));
        command.args(ignored).args(IGNORED_SWITCHES.map(|name| flag(name).go_bool())).args(refused)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Ignored {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(
            IGNORED.into_iter().chain(IGNORED_SWITCHES).filter(|name| matches.contains_id(name)).collect(),
        ))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|ignored| *self = ignored)
    }
}
