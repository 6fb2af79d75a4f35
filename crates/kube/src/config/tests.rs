use std::time::Duration;

use plimsoll_engine::config::{PluginName, Profile, ScoringStrategy};
use serde_json::json;

use super::{ConfigError, FeatureGates, Rules, SchedulerConfig};

const HEAD: &str = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n";

fn read(body: &str) -> Result<SchedulerConfig, ConfigError> {
    SchedulerConfig::read(&format!("{HEAD}{body}"), &FeatureGates::default())
}

fn profile(fields: &str) -> Profile {
    read(&format!("profiles: [{{{fields}}}]")).unwrap().rules().configuration.profile.clone()
}

#[test]
fn an_empty_file_means_the_defaults_and_so_does_what_is_shown_of_it() {
    let config = read("").unwrap();
    assert_eq!(config, SchedulerConfig::default());
    assert_eq!(config.rules().configuration.profile.arguments, Profile::default().arguments);
    assert_eq!(config.notes(), [""; 0]);
    let shown = serde_json::to_string(&config).unwrap();
    assert_eq!(SchedulerConfig::read(&shown, &FeatureGates::default()).unwrap(), config);
}

#[test]
fn the_ways_in_which_people_type_a_file_make_no_difference() {
    let clean = read("parallelism: 8\nleaderElection: {leaderElect: false}").unwrap();
    let body = "parallelism: 8.0 # half\nleaderElection:\n  leaderElect: no\n  leaseDuration: 0s\nclientConnection:\nprofiles:\n";
    for text in [format!("---\n# ours\n{HEAD}{body}---\n"), format!("{HEAD}{body}").replace('\n', "\r\n")] {
        assert_eq!(SchedulerConfig::read(&text, &FeatureGates::default()).as_ref(), Ok(&clean), "{text}");
    }
    assert_eq!(read("parallelism: 010\nleaderElection: {leaderElect: false}").as_ref(), Ok(&clean));
    assert_eq!(clean.notes(), ["parallelism is ignored: one thread decides"]);
}

#[test]
fn an_error_begins_with_its_field() {
    let args =
        |name: &str, args: &str| format!("profiles: [{{pluginConfig: [{{name: {name}, args: {args}}}]}}]");
    for (body, start) in [
        ("profile:".into(), "profile: there is no such field: expected one of clientConnection, "),
        ("parallelism: many".into(), "parallelism: invalid type: string \"many\""),
        ("leaderElection: {leaseDuration: 15}".into(), "leaderElection.leaseDuration: 15 has no unit"),
        ("leaderElection: {renewDeadline: 1m}".into(), "leaderElection.leaseDuration: 15s is not allowed"),
        ("leaderElection: {renewDeadline: null}".into(), "leaderElection.renewDeadline: null has no unit"),
        (
            "profiles: [{plugins: {multiPoint: {enabled: [{name: NodePorts}, {name: NodePorts}]}}}]".into(),
            "profiles[0].plugins.multiPoint.enabled: \"NodePorts\" is listed twice",
        ),
        ("podInitialBackoffSeconds: 11".into(), "podMaxBackoffSeconds: 10 is not allowed"),
        ("profiles: [{schedulerName: a}, {}]".into(), "profiles[1].schedulerName: it is missing"),
        (
            "profiles: [{plugins: {score: {enabled: [{name: Coscheduling}]}}}]".into(),
            "profiles[0].plugins.score.enabled[0].name: Coscheduling is not a plugin",
        ),
        (
            "profiles: [{plugins: {multiPoint: {disabled: [{name: '*'}]}}}]".into(),
            "profiles[0].plugins.queueSort: ",
        ),
        (
            args("NodeAffinity", "{addedAffinity: {requiredDuringScheduling: {}}}"),
            "profiles[0].pluginConfig[0].args.addedAffinity.requiredDuringScheduling: there is no such field",
        ),
        (args("VolumeBinding", "{kind: Other}"), "profiles[0].pluginConfig[0].args.kind: \"Other\" is not"),
        (args("VolumeBinding", "{shape: [{score: 1}]}"), "profiles[0].pluginConfig[0].args.shape: it needs"),
        ("extenders: [{bindVerb: a}, {bindVerb: b}]".into(), "extenders[1].bindVerb: only one"),
    ] {
        let error = read(&body).unwrap_err().to_string();
        assert!(error.starts_with(start), "{body}: {error}");
    }
    let old = SchedulerConfig::read(&HEAD.replace("v1", "v1beta3"), &FeatureGates::default());
    assert!(old.unwrap_err().to_string().starts_with("apiVersion: \"kubescheduler.config.k8s.io/v1beta3\""));
}

#[test]
fn a_point_overrides_multi_point_which_overrides_the_defaults() {
    use PluginName::{ImageLocality, NodeAffinity, NodePorts, TaintToleration};
    let Profile { scores, filters, preempts, .. } = profile(
        "plugins: {
          multiPoint: {enabled: [{name: TaintToleration}, {name: NodeAffinity, weight: 7}], disabled: [{name: DefaultPreemption}]},
          score: {enabled: [{name: ImageLocality, weight: 9}], disabled: [{name: NodeResourcesFit}, {name: Unknown}]},
          filter: {enabled: [{name: NodePorts}], disabled: [{name: '*'}]}}",
    );
    assert_eq!(scores[..3], [(ImageLocality, 9), (TaintToleration, 1), (NodeAffinity, 7)]);
    assert!(scores.iter().all(|(plugin, _)| *plugin != PluginName::NodeResourcesFit));
    assert_eq!((filters, preempts), (vec![NodePorts], false));
}

#[test]
fn an_extender_takes_its_resources_from_the_filter_and_its_key_is_never_shown() {
    let config = read(
        "profiles: [{pluginConfig: [{name: NodeResourcesFit, args: {ignoredResources: [a.io/x]}}]}]
extenders: [{managedResources: [{name: b.io/y, ignoredByScheduler: true}], tlsConfig: {keyData: c2VjcmV0}}]",
    )
    .unwrap();
    let Rules { configuration, extenders } = config.rules();
    assert_eq!(configuration.profile.arguments.ignored_resources, ["b.io/y"]);
    assert_eq!(
        (&extenders[0].tls_config.key_data.0[..], extenders[0].http_timeout.get()),
        (&b"secret"[..], Duration::from_secs(5))
    );
    assert!(!json!(config).to_string().contains("c2VjcmV0"));
}

#[test]
fn a_scheduler_beside_takes_its_own_profile_or_the_default_one() {
    let packs = "pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}]";
    let text =
        format!("{HEAD}profiles: [{{schedulerName: a}}, {{schedulerName: default-scheduler, {packs}}}]");
    let strategy =
        |name| Rules::read_for(name, &text).unwrap().configuration.profile.arguments.scoring_strategy;
    assert_eq!(
        [strategy("a"), strategy("plimsoll")],
        [ScoringStrategy::LeastAllocated, ScoringStrategy::MostAllocated]
    );
    let error = Rules::read_for("plimsoll", &text.replace("default-scheduler", "b")).unwrap_err();
    assert!(error.to_string().starts_with("profiles: there are several"));
}

#[test]
fn a_gate_is_honoured_or_noted_or_refused() {
    let config = SchedulerConfig::with_gates(&"StorageCapacityScoring=true, NodeSwap=false".parse().unwrap());
    assert!(config.rules().configuration.profile.arguments.scores_storage);
    assert_eq!(config.notes(), ["the feature gate NodeSwap is ignored"]);
    assert!("AllAlpha=true".parse::<FeatureGates>().unwrap_err().contains("AllAlpha"));
    assert!("NodeSwap".parse::<FeatureGates>().is_err());
}
