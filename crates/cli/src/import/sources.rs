//! Finds the plugins whose settings can be imported, and chooses among them. Nothing is merged.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::field::Field;
use super::objects::Object;
use super::report::{Lost, Report};

const SCHEDULER_GROUP: &str = "kubescheduler.config.k8s.io";
const DESCHEDULER_GROUP: &str = "descheduler";
const CRANE_POLICY: &str = "DynamicSchedulerPolicy";

const OF_THE_PROCESS: Lost = (
    &[
        "clientConnection",
        "delayCacheUntilActive",
        "enableContentionProfiling",
        "enableProfiling",
        "healthzBindAddress",
        "leaderElection",
        "metricsBindAddress",
        "parallelism",
    ],
    "it is about the old process, and not about load",
);
const NOT_LOAD: &str = "it is not about load";
const NO_SAMPLING: Lost = (&["percentageOfNodesToScore"], "Plimsoll scores every node");

/// What the user has chosen, where the files hold several.
#[derive(Default, clap::Args)]
pub(super) struct Choice {
    /// The profile to take from a configuration that has several. Repeatable, for a descheduler's
    #[arg(long, env = "PLIMSOLL_PROFILE", value_name = "NAME", value_delimiter = ',')]
    pub(super) profile: Vec<String>,
    /// The plugin to take, if the files have several that place by load
    #[arg(long, env = "PLIMSOLL_PLUGIN", value_name = "NAME")]
    pub(super) plugin: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Plugin {
    Dynamic,
    LoadAwareScheduling,
    TargetLoadPacking,
    LoadVariationRiskBalancing,
    LowRiskOverCommitment,
    Peaks,
    LowNodeLoad,
    MigrationController,
}

impl Plugin {
    const ALL: [Self; 8] = [
        Self::Dynamic,
        Self::LoadAwareScheduling,
        Self::TargetLoadPacking,
        Self::LoadVariationRiskBalancing,
        Self::LowRiskOverCommitment,
        Self::Peaks,
        Self::LowNodeLoad,
        Self::MigrationController,
    ];

    pub(super) fn name(self) -> String {
        format!("{self:?}")
    }

    fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|plugin| plugin.name() == name)
    }

    /// Whether it is a scheduler's, and not a descheduler's.
    fn places(self) -> bool {
        !matches!(self, Self::LowNodeLoad | Self::MigrationController)
    }
}

/// A plugin and its arguments, which are null if it has its defaults.
#[derive(Clone)]
pub(super) struct Source<'a> {
    pub(super) plugin: Plugin,
    pub(super) args: Field<'a>,
}

#[derive(Default)]
pub(super) struct Sources<'a> {
    found: Vec<Source<'a>>,
    /// The arguments of crane's plugin, which only name the file that has its policy.
    crane_pointer: Option<Field<'a>>,
    profiles: Vec<&'a str>,
    /// How often the descheduler looks.
    pub(super) interval: Option<Duration>,
}

impl<'a> Sources<'a> {
    /// Takes what the object has of settings. Returns whether it is of a kind that has any.
    pub(super) fn take(&mut self, object: &'a Object, choice: &Choice, report: &mut Report) -> Result<bool> {
        let field = object.field();
        match (object.kind.as_str(), object.kind.strip_suffix("Args").and_then(Plugin::named)) {
            (CRANE_POLICY, _) => {
                check_group(&field, "scheduler.policy.crane.io")?;
                self.found.push(Source { plugin: Plugin::Dynamic, args: field });
            }
            ("KubeSchedulerConfiguration", _) => {
                check_group(&field, SCHEDULER_GROUP)?;
                let rules =
                    (&["extenders", "podInitialBackoffSeconds", "podMaxBackoffSeconds"][..], NOT_LOAD);
                let reads = ["apiVersion", "kind", "metadata", "profiles"];
                report.account_for(&field, &reads, &[OF_THE_PROCESS, NO_SAMPLING, rules])?;
                if let Some(profile) = self.profile(&field, "schedulerName", choice, report)? {
                    report.account_for(
                        &profile,
                        &["schedulerName", "plugins", "pluginConfig"],
                        &[NO_SAMPLING],
                    )?;
                    self.take_plugins(&profile, NOT_LOAD, report)?;
                }
            }
            ("DeschedulerConfiguration", _) => self.take_descheduler(&field, choice, report)?,
            (_, Some(plugin)) => self.add(plugin, field)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn take_descheduler(&mut self, file: &Field<'a>, choice: &Choice, report: &mut Report) -> Result<()> {
        const EVERY_NODE: Lost = (&["nodeSelector"], "rebalancing covers every node");
        const CAPS: Lost = (
            &["maxNoOfPodsToEvictPerNamespace", "maxNoOfPodsToEvictPerNode", "maxNoOfPodsToEvictTotal"],
            "rebalancing.maxMoves bounds the moves",
        );
        check_group(file, DESCHEDULER_GROUP)?;
        let reads = ["apiVersion", "kind", "metadata", "profiles", "deschedulingInterval"];
        let dry_run = (&["dryRun"][..], "imported rebalancing is always a dry run");
        report.account_for(file, &reads, &[OF_THE_PROCESS, EVERY_NODE, CAPS, dry_run])?;
        let interval = file.get("deschedulingInterval");
        self.interval = interval.duration()?;
        if interval.is_set() {
            report.approximated(&interval, "it counts only towards rebalancing.after");
        }
        if let Some(profile) = self.profile(file, "name", choice, report)? {
            report.account_for(&profile, &["name", "plugins", "pluginConfig"], &[EVERY_NODE])?;
            self.take_plugins(&profile, "Plimsoll moves pods only for load", report)?;
        }
        Ok(())
    }

    /// The only profile, or the one that the user has chosen. `key` holds a profile's name.
    fn profile(
        &mut self,
        file: &Field<'a>,
        key: &str,
        choice: &Choice,
        report: &mut Report,
    ) -> Result<Option<Field<'a>>> {
        let (list, mut profiles) = (file.get("profiles"), Vec::new());
        for profile in list.items()? {
            let unnamed = if key == "name" { "koord-descheduler" } else { "default-scheduler" };
            profiles.push((profile.get(key).text()?.unwrap_or(unnamed), profile));
        }
        let names: Vec<_> = profiles.iter().map(|(name, _)| *name).collect();
        self.profiles.extend(&names);
        let (mut chosen, others): (Vec<_>, Vec<_>) = profiles
            .into_iter()
            .partition(|(name, _)| names.len() == 1 || choice.profile.iter().any(|chosen| chosen == name));
        // The user's choice may be meant for another file.
        if chosen.len() > 1 || (chosen.is_empty() && !names.is_empty() && choice.profile.is_empty()) {
            let names = names.join(", ");
            return Err(list.error(format_args!("there are several ({names}): choose one with --profile")));
        }
        for (name, other) in others {
            report.dropped(&other, format!("the profile {name} was not chosen"));
        }
        Ok(chosen.pop().map(|(name, profile)| {
            let profile = profile.called(&format!("profile {name}"));
            if profile.get(key).is_set() {
                report.dropped(&profile.get(key), "a policy has no name");
            }
            profile
        }))
    }

    /// `foreign` says why any other plugin is dropped.
    fn take_plugins(&mut self, profile: &Field<'a>, foreign: &str, report: &mut Report) -> Result<()> {
        let (points, mut arguments) = (enabled_at(profile, foreign, report)?, BTreeMap::new());
        for entry in profile.get("pluginConfig").items()? {
            entry.has_only(&["name", "args"])?;
            let name = entry.name()?;
            if Plugin::named(name).is_none() {
                report.dropped(&entry, format!("{name}: {foreign}"));
            } else if arguments.insert(name, entry.get("args")).is_some() {
                return Err(entry.error(format_args!("{name} has arguments twice")));
            }
        }
        let places = |name: &&str| Plugin::named(name).is_some_and(Plugin::places);
        let has_one_in_force = points.keys().any(places);
        for plugin in Plugin::ALL {
            let name = plugin.name();
            let (points, args) = (points.get(name.as_str()), arguments.remove(name.as_str()));
            let is_stated = args.is_some();
            let args = args.unwrap_or_else(|| Field { value: &Value::Null, ..profile.clone() }).called(&name);
            match (plugin, points) {
                (_, None) if !is_stated => continue,
                (_, None) if has_one_in_force => {
                    report.dropped(&args, "the plugin is not enabled");
                    continue;
                }
                (Plugin::MigrationController, _) => {}
                (_, None) => {
                    report.warn(format!("{args}: the plugin is not enabled, so it was not in force."))
                }
                (Plugin::Dynamic | Plugin::LoadAwareScheduling, Some(points))
                    if !filters(profile, &name, points) =>
                {
                    report
                        .warn(format!("{args}: its filter is not enabled, so its limits were not in force."));
                }
                _ => {}
            }
            self.add(plugin, args)?;
        }
        Ok(())
    }

    fn add(&mut self, plugin: Plugin, args: Field<'a>) -> Result<()> {
        check_group(&args, if plugin.places() { SCHEDULER_GROUP } else { DESCHEDULER_GROUP })?;
        let kind = format!("{}Args", plugin.name());
        args.get("kind").read(&kind, |stated| (*stated == kind).then_some(()))?;
        if plugin == Plugin::Dynamic {
            args.has_only(&["apiVersion", "kind", "policyConfigPath"])?;
            self.crane_pointer = Some(args);
        } else {
            self.found.push(Source { plugin, args });
        }
        Ok(())
    }

    /// The one plugin that places by load, if there is any.
    pub(super) fn placing(&self, choice: &Choice, report: &mut Report) -> Result<Option<Source<'a>>> {
        if let Some(absent) = choice.profile.iter().find(|name| !self.profiles.contains(&name.as_str())) {
            bail!(
                "--profile {absent}: the files have no such profile (they have: {})",
                self.profiles.join(", ")
            );
        }
        let is_there = |plugin: &Plugin| {
            self.found.iter().any(|source| source.plugin == *plugin)
                || (*plugin == Plugin::Dynamic && self.crane_pointer.is_some())
        };
        let plugins: Vec<_> =
            Plugin::ALL.into_iter().filter(|plugin| plugin.places()).filter(is_there).collect();
        let names = plugins.iter().map(|plugin| plugin.name()).collect::<Vec<_>>().join(", ");
        let plugin = match (&choice.plugin, &plugins[..]) {
            (None, []) => return Ok(None),
            (None, [only]) => *only,
            (None, _) => bail!("several plugins place by load ({names}): choose one with --plugin"),
            (Some(name), _) => match Plugin::named(name).filter(|plugin| plugins.contains(plugin)) {
                Some(plugin) => plugin,
                None => bail!("--plugin {name}: the files have no such plugin (they have: {names})"),
            },
        };
        for other in self.found.iter().filter(|other| other.plugin.places() && other.plugin != plugin) {
            report.dropped(&other.args, "another plugin was chosen");
        }
        let args = self.only(plugin)?;
        if let Some(pointer) = self.crane_pointer.as_ref().map(|args| args.get("policyConfigPath")) {
            match (plugin, &args) {
                (Plugin::Dynamic, Some(policy)) => report.kept(&pointer, format!("taken to mean {policy}")),
                (Plugin::Dynamic, None) => {
                    let path = pointer.text()?.unwrap_or("the file that it names");
                    return Err(
                        pointer.error(format_args!("crane's {CRANE_POLICY} is in {path}: give that too"))
                    );
                }
                _ => report.dropped(&pointer, "another plugin was chosen"),
            }
        }
        Ok(args.map(|args| Source { plugin, args }))
    }

    /// A plugin's arguments. An installation may hold the same twice, as crane's does for its two programs.
    pub(super) fn only(&self, plugin: Plugin) -> Result<Option<Field<'a>>> {
        let mut all = self.found.iter().filter(|source| source.plugin == plugin).map(|source| &source.args);
        let Some(first) = all.next() else { return Ok(None) };
        for other in all {
            ensure!(other.value == first.value, "{first} differs from {other}: give only one of them");
        }
        Ok(Some(first.clone()))
    }
}

/// Whether a plugin that is enabled at these points runs as a filter.
fn filters(profile: &Field, plugin: &str, points: &[&str]) -> bool {
    let mut disabled = profile.value["plugins"]["filter"]["disabled"].as_array().into_iter().flatten();
    points.contains(&"filter")
        || (points.contains(&"multiPoint")
            && !disabled.any(|entry| entry["name"] == plugin || entry["name"] == "*"))
}

/// The extension points at which each plugin is enabled.
fn enabled_at<'a>(
    profile: &Field<'a>,
    foreign: &str,
    report: &mut Report,
) -> Result<BTreeMap<&'a str, Vec<&'a str>>> {
    let (plugins, mut points) = (profile.get("plugins"), BTreeMap::<_, Vec<_>>::new());
    plugins.has_only(&[
        "multiPoint",
        "preEnqueue",
        "queueSort",
        "preFilter",
        "filter",
        "postFilter",
        "preScore",
        "score",
        "reserve",
        "permit",
        "preBind",
        "bind",
        "postBind",
        "deschedule",
        "balance",
        "evict",
    ])?;
    for (point, set) in plugins.entries()? {
        report.account_for(&set, &["enabled"], &[(&["disabled"], foreign)])?;
        for entry in set.get("enabled").items()? {
            let name = entry.name()?;
            let weight =
                (&["weight"][..], "Plimsoll ranks in tiers, so a plugin's weight does not carry over");
            if Plugin::named(name).is_some() {
                report.account_for(&entry, &["name"], &[weight])?;
            } else {
                entry.has_only(&["name", "weight"])?;
                if !points.contains_key(name) {
                    report.dropped(&entry, format!("{name}: {foreign}"));
                }
            }
            points.entry(name).or_default().push(point);
        }
    }
    Ok(points)
}

/// Any version will do, and so will none.
fn check_group(object: &Field, group: &str) -> Result<()> {
    let is_of_group = |version: &Value| (version.as_str()?.split_once('/')?.0 == group).then_some(());
    object.get("apiVersion").read(&format!("a version of {group}"), is_of_group).map(drop)
}
