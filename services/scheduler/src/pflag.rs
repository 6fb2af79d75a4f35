//! The spellings of Go's pflag, where they differ from clap's.

use std::ffi::OsString;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, Command};

pub(crate) trait GoFlag {
    /// `--name`, or `--name=` and any of Go's words for true and false.
    fn go_bool(self) -> Self;
}

impl GoFlag for Arg {
    fn go_bool(self) -> Self {
        let words = PossibleValuesParser::new([
            PossibleValue::new("true").aliases(["True", "TRUE", "t", "T", "1"]),
            PossibleValue::new("false").aliases(["False", "FALSE", "f", "F", "0"]),
        ]);
        self.action(ArgAction::Set)
            .value_parser(words.map(|word| word.starts_with(['t', 'T', '1'])))
            .value_name("BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
    }
}

/// Kubernetes's programs read `_` in a flag's name as `-`, and take `--name=` for no value at all. `command` says
/// which flags have a default, since an empty list is not the same as a default one.
pub(crate) fn respell(command: &Command, args: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut respelt: Vec<OsString> = Vec::new();
    for arg in args {
        let Some(flag) = arg.to_str().and_then(|arg| arg.strip_prefix("--")) else {
            respelt.push(arg);
            continue;
        };
        let (name, value) = flag.split_at(flag.find('=').unwrap_or(flag.len()));
        let name = name.replace('_', "-");
        let flag = format!("--{name}{value}");
        if value == "=" && command.get_arguments().any(|known| may_be_unset(known, &name)) {
            respelt.retain(|earlier| !earlier.as_encoded_bytes().starts_with(flag.as_bytes()));
        } else {
            respelt.push(flag.into());
        }
    }
    respelt
}

fn may_be_unset(known: &Arg, name: &str) -> bool {
    let is_kube_schedulers = known.get_help_heading().is_some() || name == "kubeconfig";
    let mut names = known.get_long().into_iter().chain(known.get_all_aliases().into_iter().flatten());
    names.any(|known| known == name) && is_kube_schedulers && known.get_default_values().is_empty()
}
