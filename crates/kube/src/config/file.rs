//! The file as a whole.

use plimsoll_engine::config::Profile;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::checks::{at_least, between, once};
use super::document::{self, API_VERSION};
use super::error::{Result, each, refuse, within};
use super::profile::ProfileFile;
use super::{
    ClientConnection, ConfigError, Extender, FeatureGates, GoDuration, LeaderElection, Rules, extender,
};

const KIND: &str = "KubeSchedulerConfiguration";

/// A checked `KubeSchedulerConfiguration`. It serializes with its defaults, and without private keys.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SchedulerConfig {
    api_version: &'static str,
    kind: &'static str,
    /// How to reach the API server.
    pub client_connection: ClientConnection,
    /// Which Lease to compete for.
    pub leader_election: LeaderElection,
    #[serde(flatten)]
    file: File,
    #[serde(skip)]
    rules: Rules,
    #[serde(skip)]
    gates: FeatureGates,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct File {
    #[serde(skip_serializing)]
    client_connection: ClientConnection,
    #[serde(skip_serializing)]
    leader_election: LeaderElection,
    parallelism: i32,
    percentage_of_nodes_to_score: i32,
    enable_profiling: bool,
    enable_contention_profiling: bool,
    delay_cache_until_active: bool,
    pod_initial_backoff_seconds: i64,
    pod_max_backoff_seconds: i64,
    profiles: Vec<ProfileFile>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    extenders: Vec<Extender>,
}

impl Default for File {
    fn default() -> Self {
        Self {
            client_connection: ClientConnection::default(),
            leader_election: LeaderElection::default(),
            parallelism: 16,
            percentage_of_nodes_to_score: 0,
            enable_profiling: true,
            enable_contention_profiling: true,
            delay_cache_until_active: false,
            pod_initial_backoff_seconds: 1,
            pod_max_backoff_seconds: 10,
            profiles: Vec::new(),
            extenders: Vec::new(),
        }
    }
}

impl Default for SchedulerConfig {
    fn default() -> Self {
        Self::with_gates(&FeatureGates::default())
    }
}

impl SchedulerConfig {
    /// Reads a file in YAML or JSON, as a kube-scheduler with these gates would.
    pub fn read(text: &str, gates: &FeatureGates) -> std::result::Result<Self, ConfigError> {
        let mut file = File::read(text)?;
        let rules = file.complete(Some(gates))?;
        Ok(Self::new(file, rules, gates))
    }

    /// The configuration of a kube-scheduler that has no file.
    pub fn with_gates(gates: &FeatureGates) -> Self {
        let mut file = File::default();
        let rules = file.complete(Some(gates)).unwrap_or_default();
        Self::new(file, rules, gates)
    }

    fn new(file: File, rules: Rules, gates: &FeatureGates) -> Self {
        Self {
            api_version: API_VERSION,
            kind: KIND,
            client_connection: file.client_connection.clone(),
            leader_election: file.leader_election.clone(),
            file,
            rules,
            gates: gates.clone(),
        }
    }

    /// What it says of placement.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// What it sets that makes no difference to Plimsoll, each as a sentence for the log.
    pub fn notes(&self) -> Vec<String> {
        let (file, default) = (&self.file, File::default());
        let samples = file.percentage_of_nodes_to_score != 0
            || file.profiles.iter().any(|profile| profile.percentage_of_nodes_to_score.is_some());
        let tuning = [
            (samples, "percentageOfNodesToScore is ignored: every node that fits is scored"),
            (file.parallelism != default.parallelism, "parallelism is ignored: one thread decides"),
            (
                file.delay_cache_until_active,
                "delayCacheUntilActive is ignored: a standby keeps its caches full",
            ),
            (
                file.profiles.iter().any(ProfileFile::tunes_preemption),
                "the arguments of DefaultPreemption are ignored: the search for victims has its own bounds",
            ),
        ];
        let tuning = tuning.into_iter().filter(|(is_set, _)| *is_set).map(|(_, note)| note.into());
        tuning
            .chain(self.gates.without_effect().map(|gate| format!("the feature gate {gate} is ignored")))
            .collect()
    }
}

impl Rules {
    /// Reads the file of a kube-scheduler, for a scheduler of this name that runs beside it.
    ///
    /// Its pods get the profile of its own name, or else that of `default-scheduler`, or else the only one.
    pub fn read_for(scheduler: &str, text: &str) -> std::result::Result<Self, ConfigError> {
        let mut rules = File::read(text)?.complete(None)?;
        let (default, has) =
            (Profile::default().name, |name: &&str| rules.profiles().any(|each| each.name == *name));
        let own = [scheduler, &default].into_iter().find(has);
        let (first, others) = (&mut rules.configuration.profile, &mut rules.configuration.other_profiles);
        if own.is_none() && !others.is_empty() {
            return refuse(
                "profiles",
                format!("there are several: expected one to be named {scheduler} or {default}"),
            );
        }
        if let Some(own) = others.iter_mut().find(|profile| Some(profile.name.as_str()) == own) {
            std::mem::swap(first, own);
        }
        Ok(rules)
    }
}

impl File {
    fn read(text: &str) -> Result<Self> {
        let fields = document::parse(text)?;
        for (field, expected) in [("kind", KIND), ("apiVersion", API_VERSION)] {
            if fields.get(field).is_none_or(serde_json::Value::is_null) {
                return refuse(field, format!("it is missing: expected {expected}"));
            }
        }
        document::read(fields, KIND)
    }

    /// Checks it, and fills in its defaults. With no `gates` they are not known.
    fn complete(&mut self, gates: Option<&FeatureGates>) -> Result<Rules> {
        within("clientConnection", self.client_connection.complete())?;
        within("leaderElection", self.leader_election.complete())?;
        at_least("parallelism", self.parallelism, 1)?;
        between("percentageOfNodesToScore", self.percentage_of_nodes_to_score, 0..=100)?;
        at_least("podInitialBackoffSeconds", self.pod_initial_backoff_seconds, 1)?;
        if self.pod_max_backoff_seconds < self.pod_initial_backoff_seconds {
            let (max, initial) = (self.pod_max_backoff_seconds, self.pod_initial_backoff_seconds);
            let problem =
                format!("{max} is not allowed: expected at least podInitialBackoffSeconds, {initial}");
            return refuse("podMaxBackoffSeconds", problem);
        }
        extender::complete(&mut self.extenders)?;
        let mut profiles = self.resolve_profiles(gates)?.into_iter();
        let mut rules = Rules { extenders: self.extenders.clone(), ..Rules::default() };
        rules.configuration.profile = profiles.next().unwrap_or_default();
        rules.configuration.other_profiles = profiles.collect();
        rules.configuration.backoff.initial = GoDuration::from_secs(self.pod_initial_backoff_seconds).get();
        rules.configuration.backoff.max = GoDuration::from_secs(self.pod_max_backoff_seconds).get();
        Ok(rules)
    }

    fn resolve_profiles(&mut self, gates: Option<&FeatureGates>) -> Result<Vec<Profile>> {
        document::or_default(&mut self.profiles, [ProfileFile::default()]);
        if let [only] = &mut self.profiles[..] {
            only.scheduler_name.get_or_insert_with(|| Profile::default().name.into());
        }
        let ignored: Vec<_> =
            self.extenders.iter().flat_map(Extender::ignored_resources).map(Into::into).collect();
        let (mut names, mut first) = (FxHashSet::default(), None);
        each("profiles", &mut self.profiles, |profile| {
            let Some(name) = profile.scheduler_name.clone().filter(|name| !name.is_empty()) else {
                return refuse("schedulerName", "it is missing: only a lone profile has a default name");
            };
            once(&mut names, "schedulerName", name)?;
            if !first.get_or_insert_with(|| profile.plugins.clone()).sorts_like(&profile.plugins) {
                return refuse(
                    "plugins.queueSort",
                    "it must be the same in every profile, as they share one queue",
                );
            }
            profile.resolve(gates, &ignored)
        })
    }
}
