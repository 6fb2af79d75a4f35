//! Settles what the flags and the configuration file say together.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use plimsoll_engine::model::Name;
use plimsoll_kube::config::{ConfigError, FeatureGates, Rules, SchedulerConfig};
use plimsoll_runtime::kubernetes;
use plimsoll_runtime::settings::{Election, read_small};

use super::Settings;
use super::election::election;

const SECURE_PORT: u16 = 10259;

/// What this scheduler is to do.
pub(crate) struct Duties {
    pub(crate) names: SchedulerNames,
    pub(crate) rules: Arc<Rules>,
    pub(crate) election: Election,
    /// It has the flags' overrides. Beside kube-scheduler, it has nothing else.
    pub(crate) config: SchedulerConfig,
    /// Whether it is in kube-scheduler's place.
    pub(crate) stands_in: bool,
    pub(crate) secure_port: Option<u16>,
}

/// The `schedulerName`s of its pods. They last as long as the process, as the labels of metrics must.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SchedulerNames {
    pub(crate) first: &'static str,
    others: &'static [&'static str],
}

impl SchedulerNames {
    pub(crate) fn new<'a>(first: &str, others: impl IntoIterator<Item = &'a str>) -> Self {
        let keep = |name: &str| &*name.to_owned().leak();
        Self { first: keep(first), others: others.into_iter().map(keep).collect::<Vec<_>>().leak() }
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = &'static str> {
        [self.first].into_iter().chain(self.others.iter().copied())
    }

    /// That of the pods with this [profile](plimsoll_engine::model::PodExtras::profile).
    pub(crate) fn of(self, profile: Option<&Name>) -> &'static str {
        profile.and_then(|profile| self.iter().find(|name| profile == name)).unwrap_or(self.first)
    }
}

impl Duties {
    pub(crate) fn of(settings: &Settings) -> Result<Self> {
        let (stands_in, mut config) = (settings.stands_in(), configuration(settings)?);
        let (names, rules) = if stands_in {
            refuse_own_flags(settings)?;
            let rules = config.rules().clone();
            let others = rules.configuration.other_profiles.iter().map(|profile| profile.name.as_str());
            (SchedulerNames::new(&rules.configuration.profile.name, others), rules)
        } else {
            let name = settings.scheduler_name.as_deref().unwrap_or("plimsoll");
            ensure!(
                settings.scheduler_alias.iter().all(|alias| alias != name && alias != "default-scheduler"),
                "--scheduler-alias can be neither the scheduler's own name nor default-scheduler"
            );
            let rules = match &settings.scheduler_config {
                Some(path) => read("--scheduler-config", path, |text| Rules::read_for(name, text))?,
                None => config.rules().clone(),
            };
            if name == "default-scheduler" && !settings.shadow {
                tracing::warn!(
                    "this does not share kube-scheduler's Lease: start it as kube-scheduler, or with --config"
                );
            }
            // One in shadow must not keep the Lease from one that places pods.
            config.leader_election.resource_name =
                if settings.shadow { format!("{name}-shadow") } else { name.into() };
            config.leader_election.resource_namespace.clear();
            (SchedulerNames::new(name, settings.scheduler_alias.iter().map(String::as_str)), rules)
        };
        settings.election.override_in(&mut config.leader_election);
        Ok(Self {
            names,
            rules: rules.into(),
            election: election(&config.leader_election, stands_in)?,
            config,
            stands_in,
            secure_port: settings
                .secure
                .secure_port
                .or(stands_in.then_some(SECURE_PORT))
                .filter(|port| *port != 0),
        })
    }

    /// Writes the configuration if that is all that is asked for, and says whether it is.
    pub(crate) fn write_config(&self, settings: &Settings) -> Result<bool> {
        let Some(path) = &settings.kube.write_config_to else { return Ok(false) };
        std::fs::write(path, serde_saphyr::to_string(&self.config)?)
            .with_context(|| format!("--write-config-to: cannot write {}", path.display()))?;
        Ok(true)
    }

    /// How to reach the API server.
    pub(crate) async fn connection(&self, settings: &Settings) -> Result<kube::Config> {
        let (path, master) = (&self.config.client_connection.kubeconfig, settings.kube.master.as_deref());
        let source =
            if settings.kube.config.is_some() { "clientConnection.kubeconfig" } else { "--kubeconfig" };
        match master {
            _ if !path.is_empty() => kubernetes::read_config(&PathBuf::from(path), master)
                .await
                .with_context(|| format!("{source} {path}")),
            Some(master) => kubernetes::anonymous_config(master).context("--master"),
            None if self.stands_in => kubernetes::in_cluster_config()
                .with_context(|| format!("this is not a pod with a service account: give {source}")),
            None => kubernetes::infer_config().await,
        }
    }
}

/// The file, or else what the flags that it replaces say. Whatever is ignored is logged.
fn configuration(settings: &Settings) -> Result<SchedulerConfig> {
    let kube = &settings.kube;
    let gates: FeatureGates =
        kube.feature_gates.join(",").parse().map_err(|why| anyhow!("--feature-gates: {why}"))?;
    let config = if let Some(path) = &kube.config {
        for (flag, is_given) in [
            ("--kubeconfig", settings.kubeconfig.is_some()),
            ("--kube-api-qps", kube.kube_api_qps.is_some()),
            ("--kube-api-burst", kube.kube_api_burst.is_some()),
        ] {
            if is_given {
                tracing::warn!(
                    "{flag} is ignored, as by kube-scheduler: with --config, clientConnection counts"
                );
            }
        }
        read("--config", path, |text| SchedulerConfig::read(text, &gates))?
    } else {
        let mut config = SchedulerConfig::with_gates(&gates);
        let connection = &mut config.client_connection;
        connection.kubeconfig = settings.kubeconfig.iter().map(|path| path.to_string_lossy()).collect();
        (connection.qps, connection.burst) =
            (kube.kube_api_qps.unwrap_or(0.0), kube.kube_api_burst.unwrap_or(0));
        config
    };
    let flags = kube.ignored.0.iter().map(|flag| format!("--{flag} is ignored"));
    flags.chain(config.notes()).for_each(|note| tracing::info!("{note}"));
    Ok(config)
}

fn read<T>(flag: &str, path: &Path, parse: impl FnOnce(&str) -> Result<T, ConfigError>) -> Result<T> {
    let bytes = read_small(path).context(flag.to_owned())?;
    let text = plimsoll_load::text::decode(&bytes).context("it is not text in UTF-8 or UTF-16");
    text.and_then(|text| Ok(parse(&text)?)).with_context(|| format!("{flag} {}", path.display()))
}

fn refuse_own_flags(settings: &Settings) -> Result<()> {
    for (flag, is_given, why) in [
        (
            "--scheduler-name",
            settings.scheduler_name.is_some(),
            "its names are those of the profiles in --config",
        ),
        ("--scheduler-alias", !settings.scheduler_alias.is_empty(), "give each name a profile in --config"),
        ("--scheduler-config", settings.scheduler_config.is_some(), "give the file with --config"),
        ("--shadow", settings.shadow, "it would hold kube-scheduler's Lease and place nothing"),
        ("--webhook-addr", settings.webhook_addr.is_some(), "every pod is its own already"),
    ] {
        ensure!(!is_given, "{flag} cannot be used in place of kube-scheduler: {why}");
    }
    Ok(())
}
