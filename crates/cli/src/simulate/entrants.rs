//! The names that `--contenders` takes.

use std::ffi::OsStr;

use clap::ValueEnum;
use clap::builder::{EnumValueParser, PossibleValue, TypedValueParser};
use plimsoll_sim::Contender;

/// In the order of [`Contender::standard`], and then the others. Each also goes by its name in reports.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Entrant {
    /// kube-scheduler's default profile
    #[value(aliases = ["requests only", "requests-only", "kube-scheduler"])]
    Requests,
    /// The preset classic
    Classic,
    /// A model of crane-scheduler
    #[value(alias = "crane (model)")]
    Crane,
    /// A model of Koordinator
    #[value(alias = "koordinator (model)")]
    Koordinator,
    /// The default policy, where pods are not measured
    #[value(alias = "nodes only")]
    NodesOnly,
    /// The default policy
    Adaptive,
    /// The same without forecasts
    #[value(alias = "no forecasts")]
    NoForecasts,
    /// The same with rebalancing
    Rebalancing,
    /// The same with requests sized, and under --autoscale with the strategy pack and rebalancing
    Sizing,
    /// kube-scheduler with a model of the Vertical Pod Autoscaler
    #[value(alias = "vpa (model)")]
    Vpa,
}

impl Entrant {
    /// One for each, however often it is named.
    pub(super) fn contenders(entrants: impl Iterator<Item = Self>) -> Vec<Contender> {
        let all = Contender::standard().into_iter().chain([
            Contender::without_forecasts(),
            Contender::rebalancing(),
            Contender::sizing(),
            Contender::vpa(),
        ]);
        let mut all: Vec<_> = all.map(Some).collect();
        entrants.filter_map(|entrant| all[entrant as usize].take()).collect()
    }
}

/// Reads a name whatever its letter case, and whatever spaces follow the list's commas.
#[derive(Clone)]
pub(super) struct Trimmed;

impl TypedValueParser for Trimmed {
    type Value = Entrant;

    fn parse_ref(
        &self,
        command: &clap::Command,
        arg: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<Entrant, clap::Error> {
        EnumValueParser::new().parse_ref(command, arg, value.to_string_lossy().trim().to_lowercase().as_ref())
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(Entrant::value_variants().iter().filter_map(ValueEnum::to_possible_value)))
    }
}
