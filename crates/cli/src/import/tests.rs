use std::time::Duration;

use anyhow::Result;
use plimsoll_load::policy::{Preset, Strategy};
use plimsoll_load::{Fraction, Policy, Signal, Window};
use serde_json::{Value, json};

use super::sources::Choice;

struct Imported {
    policy: Policy,
    /// With single spaces.
    report: String,
}

impl Imported {
    #[track_caller]
    fn says(&self, texts: &[&str]) {
        for text in texts {
            assert!(self.report.contains(text), "no {text:?} in:\n{}", self.report);
        }
    }
}

fn import_with(files: &[&[u8]], choice: &Choice) -> Result<Imported> {
    let files = (1..).zip(files).map(|(number, bytes)| Ok((format!("{number}.yaml"), bytes.to_vec())));
    let (draft, report) = super::import(files, choice)?;
    let (text, policy) = (report.text(), Policy::parse(serde_saphyr::to_string(&draft)?.as_bytes()).unwrap());
    Ok(Imported { policy, report: text.split(' ').filter(|it| !it.is_empty()).collect::<Vec<_>>().join(" ") })
}

fn choosing(objects: &[Value], choice: &Choice) -> Result<Imported> {
    let files: Vec<_> = objects.iter().map(Value::to_string).collect();
    import_with(&files.iter().map(String::as_bytes).collect::<Vec<_>>(), choice)
}

fn import(objects: &[Value]) -> Imported {
    choosing(objects, &Choice::default()).unwrap()
}

fn refusal(objects: &[Value]) -> String {
    format!("{:#}", choosing(objects, &Choice::default()).err().unwrap())
}

/// Of `now`, `average` and `peak`.
fn limits(policy: &Policy, signal: Signal) -> [Option<f64>; 3] {
    let limits = policy.signals[signal].limits;
    [Window::Now, Window::Average, Window::Peak].map(|window| limits.get(window).map(Fraction::get))
}

/// The limits of CPU's and memory's averages. There must be no others.
#[track_caller]
fn averages(policy: &Policy) -> [Option<f64>; 2] {
    assert_eq!(limits(policy, Signal::Disk), [None; 3]);
    [Signal::Cpu, Signal::Memory].map(|signal| {
        let [now, average, peak] = limits(policy, signal);
        assert_eq!((now, peak), (None, None));
        average
    })
}

fn weights(policy: &Policy) -> Vec<f64> {
    [Signal::Cpu, Signal::Memory, Signal::Disk].map(|signal| policy.signals[signal].weight).into()
}

fn kind(kind: &str, mut fields: Value) -> Value {
    fields["kind"] = kind.into();
    fields
}

/// crane's policy, with every metric refreshed and weighted as it ships, and these predicates.
fn crane(predicates: &[(&str, f64)]) -> Value {
    let windows = [("avg_5m", "3m", 0.2), ("max_avg_1h", "15m", 0.3), ("max_avg_1d", "3h", 0.5)];
    let metrics =
        ["cpu", "mem"].map(|it| windows.map(|(window, a, b)| (format!("{it}_usage_{window}"), a, b)));
    let metrics = metrics.as_flattened();
    json!({"apiVersion": "scheduler.policy.crane.io/v1alpha1", "kind": "DynamicSchedulerPolicy", "spec": {
        "syncPolicy": metrics.iter().map(|(name, it, _)| json!({"name": name, "period": it})).collect::<Value>(),
        "priority": metrics.iter().map(|(name, _, it)| json!({"name": name, "weight": it})).collect::<Value>(),
        "predicate": predicates.iter().map(|(name, it)| json!({"name": name, "maxLimitPecent": it})).collect::<Value>(),
        "hotValue": [{"timeRange": "5m", "count": 5}],
    }})
}

fn koordinator(args: Value) -> Value {
    kind("LoadAwareSchedulingArgs", args)
}

fn profile(name: &str, plugins: &[(&str, Value)]) -> Value {
    json!({
        "schedulerName": name,
        "plugins": {"multiPoint": {"enabled": plugins.iter().map(|it| json!({"name": it.0, "weight": 3})).collect::<Value>()}},
        "pluginConfig": plugins.iter().map(|(name, args)| json!({"name": name, "args": args})).collect::<Value>(),
    })
}

fn configuration(profiles: &[Value]) -> Value {
    json!({"apiVersion": "kubescheduler.config.k8s.io/v1beta3", "kind": "KubeSchedulerConfiguration", "profiles": profiles})
}

fn config_map(object: &Value) -> Value {
    let data = json!({"config": serde_saphyr::to_string(object).unwrap(), "notes": "{ not YAML"});
    json!({"kind": "ConfigMap", "metadata": {"name": "settings"}, "data": data})
}

fn node(name: &str, thresholds: &str) -> Value {
    json!({"kind": "Node", "metadata": {"name": name, "annotations": {super::pools::ANNOTATION: thresholds}}})
}

#[test]
fn cranes_stock_policy_becomes_classic_with_its_limits_and_no_others() {
    let stock = crane(&[
        ("cpu_usage_avg_5m", 0.65),
        ("cpu_usage_max_avg_1h", 0.75),
        ("mem_usage_avg_5m", 0.65),
        ("mem_usage_max_avg_1h", 0.75),
    ]);
    let pointer =
        configuration(&[profile("crane", &[("Dynamic", json!({"policyConfigPath": "/etc/policy.yaml"}))])]);
    let command = json!(["/controller", "--prometheus-address=http://me:hunter2@prometheus:9090"]);
    let controller =
        kind("Deployment", json!({"spec": {"template": {"spec": {"containers": [{"command": command}]}}}}));
    assert!(refusal(std::slice::from_ref(&pointer)).ends_with("is in /etc/policy.yaml: give that too"));

    let imported = import(&[pointer, config_map(&stock), stock, controller]);
    let policy = &imported.policy;
    assert_eq!((policy.preset, policy.stale_after), (Preset::Classic, Duration::from_mins(8)));
    assert_eq!((weights(policy), policy.relax_after), (vec![50.0, 50.0, 0.0], Duration::ZERO));
    let stated = [None, Some(0.65), Some(0.75)];
    assert_eq!(
        [Signal::Cpu, Signal::Memory, Signal::Disk].map(|it| limits(policy, it)),
        [stated, stated, [None; 3]]
    );
    imported.says(&[
        "spec.predicate[3].maxLimitPecent kept",
        "spec.priority[0].weight approximated",
        "spec.hotValue[0] dropped",
        "enabled[0].weight dropped",
        "data.notes dropped",
        "--prometheus-url http://prometheus:9090 ",
        "Try adaptive",
        "since classic reads annotations",
    ]);
    assert!(!imported.report.contains("relaxAfter"), "classic has pods wait anyway");
}

#[test]
fn a_percentage_for_cranes_fraction_has_never_limited_anything_and_the_right_spelling_is_an_error() {
    let imported = import(&[crane(&[("cpu_usage_avg_5m", 65.0)])]);
    assert_eq!(averages(&imported.policy), [None, None]);
    imported.says(&["65 has never limited anything. Was 0.65 meant?"]);
    let misspelt = crane(&[("cpu_usage_avg_5m", 0.65)]).to_string().replace("Pecent", "Percent");
    assert_eq!(
        refusal(&[misspelt.parse().unwrap()]),
        "1.yaml, DynamicSchedulerPolicy: spec.predicate[0].maxLimitPercent: unknown field: expected name, maxLimitPecent"
    );
}

#[test]
fn what_crane_never_enforced_is_dropped_and_the_day_is_the_peak_unless_the_hour_is() {
    let mut policy = crane(&[
        ("cpu_usage_avg_5m", 0.5),
        ("mem_usage_avg_5m", 0.0),
        ("gpu", 0.5),
        ("cpu_usage_max_avg_1d", 0.8),
    ]);
    policy["spec"]["syncPolicy"].as_array_mut().unwrap().remove(0);
    let imported = import(&[policy]);
    assert_eq!(limits(&imported.policy, Signal::Cpu), [None, None, Some(0.8)]);
    assert_eq!(limits(&imported.policy, Signal::Memory), [None; 3]);
    assert_eq!(imported.policy.windows.peak, Duration::from_hours(24));
    imported.says(&["it has no syncPolicy", "0 means off", "gpu: a recording rule"]);

    let policy = import(&[crane(&[("cpu_usage_max_avg_1d", 0.8), ("mem_usage_max_avg_1h", 0.7)])]).policy;
    assert_eq!((limits(&policy, Signal::Cpu), policy.windows.peak), ([None; 3], Duration::from_hours(1)));
    let policy = import(&[kind("DynamicSchedulerPolicy", json!({}))]).policy;
    assert_eq!(u32::from(policy.scores.load), 0);
}

#[test]
fn koordinators_thresholds_of_zero_are_no_limits_and_the_heartbeat_stays_under_the_expiry() {
    let args = json!({"usageThresholds": {"cpu": 0, "memory": 0}, "nodeMetricExpirationSeconds": 300, "filterExpiredNodeMetrics": false});
    let plugins = [("LoadAwareScheduling", args), ("ElasticQuota", json!({}))];
    let imported = import(&[config_map(&configuration(&[profile("koord-scheduler", &plugins)]))]);
    let Policy { stale_after, annotations, .. } = imported.policy;
    assert_eq!(averages(&imported.policy), [None, None]);
    assert_eq!([stale_after, annotations.heartbeat], [300, 150].map(Duration::from_secs));
    imported.says(&[
        "filterExpiredNodeMetrics dropped",
        "dropped ElasticQuota",
        "WARNING: Koordinator must stay",
    ]);

    for (seconds, expected) in [(1, 2), (31, 31), (0, 604_800), (999_999_999, 604_800)] {
        let policy = import(&[koordinator(json!({"nodeMetricExpirationSeconds": seconds}))]).policy;
        assert_eq!(policy.stale_after.as_secs(), expected);
    }
}

#[test]
fn koordinators_defaults_fill_empty_arguments() {
    let enabled = json!({"plugins": {"filter": {"enabled": [{"name": "LoadAwareScheduling"}]}}});
    for object in
        [koordinator(json!({})), koordinator(json!({"usageThresholds": {}})), configuration(&[enabled])]
    {
        let policy = import(&[object]).policy;
        assert_eq!((averages(&policy), weights(&policy)), ([Some(0.65), Some(0.95)], vec![1.0, 1.0, 0.0]));
        assert_eq!((policy.preset, policy.stale_after), (Preset::Adaptive, Duration::from_mins(3)));
    }
}

#[test]
fn a_threshold_for_cpu_alone_leaves_memory_without_a_limit() {
    let args = json!({"usageThresholds": {"cpu": 50}, "resourceWeights": {"memory": 2, "nvidia.com/gpu": 1}});
    let policy = import(&[koordinator(args)]).policy;
    assert_eq!((averages(&policy), weights(&policy)), ([Some(0.5), None], vec![0.0, 2.0, 0.0]));
}

#[test]
fn aggregated_thresholds_replace_plain_ones_even_those_of_a_node() {
    for (aggregation, limits, minutes) in
        [("avg", [None, Some(0.7)], 120), ("p99", [None, Some(0.7)], 5), ("", [Some(0.5), None], 5)]
    {
        let aggregated = json!({"usageThresholds": {"memory": 70}, "usageAggregationType": aggregation, "usageAggregatedDuration": "2h0m0s"});
        let args = koordinator(json!({"usageThresholds": {"cpu": 50}, "aggregated": aggregated}));
        let policy = import(&[args, node("a", r#"{"usageThresholds": {"cpu": 50}}"#)]).policy;
        assert_eq!((averages(&policy), policy.windows.average), (limits, Duration::from_mins(minutes)));
        assert_eq!(averages(&policy.pools[0].policy), limits);
    }
}

#[test]
fn each_distinct_annotation_makes_a_pool_and_broken_json_a_warning() {
    let nodes = [
        node("a", r#"{"usageThresholds":{"cpu":40,"memory":60}}"#),
        node("b", r#"{"usageThresholds": {"cpu": 80}, "typo": 1}"#),
        node("c", r#"{ "usageThresholds": {"memory": 60, "cpu": 40} }"#),
        node("d", r#"{"usageThresholds": "#),
    ];
    let imported = import(&[koordinator(json!({})), json!({"kind": "List", "items": nodes})]);
    let pools: Vec<_> = imported.policy.pools.iter().map(|pool| averages(&pool.policy)).collect();
    assert_eq!(pools, [[Some(0.4), Some(0.6)], [Some(0.8), None]]);
    assert_eq!(imported.policy.pools[1].node_selector["plimsoll.dev/pool"], "thresholds-2");
    imported.says(&[
        "kubectl label node a c plimsoll.dev/pool=thresholds-1",
        "kubectl label node b plimsoll.dev/pool=thresholds-2",
        "typo dropped unknown field",
        "WARNING: scheduling.koordinator.sh/usage-thresholds of d: it is not JSON",
    ]);
    assert!(refusal(&[node("a; reboot", "{}")]).ends_with("that is not a Node's name"));
}

#[test]
fn the_descheduler_becomes_a_dry_run_that_never_evicts_what_any_pool_admits() {
    let args = [
        json!({"name": "LowNodeLoad", "args": {"highThresholds": {"cpu": 75, "memory": 80}, "lowThresholds": {"cpu": 45}}}),
        json!({"name": "MigrationController", "args": {"maxMigratingPerWorkload": "10%", "maxMigratingGlobally": 7, "evictQPS": "10"}}),
    ];
    let descheduler = kind(
        "DeschedulerConfiguration",
        json!({"deschedulingInterval": "10s", "profiles": [{"pluginConfig": args}]}),
    );
    let with = |others: &[Value]| import(&[others, std::slice::from_ref(&descheduler)].concat());
    let thresholds =
        |imported: &Imported| imported.policy.eviction_thresholds().map(|it| it.1).collect::<Vec<_>>();

    let imported = with(&[]);
    let rebalancing = imported.policy.rebalancing;
    assert_eq!((rebalancing.enabled, rebalancing.dry_run, rebalancing.after.as_secs()), (true, true, 50));
    let moves = rebalancing.max_moves;
    assert_eq!([moves.per_node, moves.per_workload, moves.per_cluster], [2, 1, 7]);
    assert_eq!(thresholds(&imported)[..2], [0.75, 0.95]);
    imported.says(&["lowThresholds dropped", "evictQPS dropped", "LowNodeLoad: the plugin is not enabled"]);

    let imported = with(&[node("a", r#"{"usageThresholds": {"cpu": 90}}"#)]);
    imported.says(&["evictAbove.cpu is raised to 0.9", "highThresholds.memory dropped"]);
    let imported = with(&[crane(&[])]);
    assert!(!imported.policy.rebalancing.enabled);
    imported.says(&["the preset classic cannot rebalance"]);
}

#[test]
fn what_needs_koordinator_to_stay_is_named() {
    let limits = json!({"kubernetes.io/batch-cpu": 1000, "koordinator.sh/gpu-core": 50});
    let pod = json!({"metadata": {"labels": {"koordinator.sh/qosClass": "LSR"}}, "spec": {"containers": [{"resources": {"limits": limits}}]}});
    let amplified =
        json!({"name": "a", "annotations": {"node.koordinator.sh/resource-amplification-ratio": "{}"}});
    import(&[
        koordinator(json!({})),
        kind("Job", json!({"metadata": {"name": "etl"}, "spec": {"template": pod}})),
        kind("NodeList", json!({"items": [{"metadata": amplified}]})),
        kind("Reservation", json!({"metadata": {"name": "spare"}})),
    ])
    .says(&[
        "batch-memory. Koordinator MUST STAY for Job etl.",
        "shared GPUs. Koordinator MUST STAY for Job etl.",
        "CPU binding. Koordinator MUST STAY for Job etl.",
        "MUST STAY for Node a.",
        "MUST STAY for Reservation spare.",
    ]);
}

#[test]
fn trimaran_packs_to_its_target_or_balances_without_limits_and_its_token_is_never_printed() {
    let provider = json!({"type": "Prometheus", "address": "https://prometheus", "token": "hunter2"});
    let imported = import(&[kind("TargetLoadPackingArgs", json!({"metricProvider": provider}))]);
    let policy = &imported.policy;
    assert_eq!((policy.strategy, averages(policy)), (Strategy::Pack, [Some(0.4), None]));
    assert_eq!(weights(policy), [100.0, 0.0, 0.0]);
    imported.says(&[
        "--prometheus-url https://prometheus",
        "--prometheus-token-file",
        "--prometheus-ca-file",
    ]);
    let broken =
        import_with(&[b"kind: PeaksArgs\ntoken: hunter2\n  [oops: 1"], &Choice::default()).err().unwrap();
    let misplaced = refusal(&[kind("PeaksArgs", json!({"metricProvider": [provider]}))]);
    assert!(!format!("{}{broken:#}{misplaced}", imported.report).contains("hunter2"));

    for name in ["LoadVariationRiskBalancingArgs", "LowRiskOverCommitmentArgs", "PeaksArgs"] {
        let imported = import(&[kind(name, json!({}))]);
        let policy = &imported.policy;
        assert_eq!((policy.strategy, averages(policy)), (Strategy::Balance, [None, None]));
        assert_eq!(weights(policy), [50.0, 50.0, 0.0]);
        imported.says(&["--source kubelet"]);
    }
}

#[test]
fn of_several_profiles_or_plugins_the_user_must_choose_and_nothing_is_merged() {
    let packing = |target| ("TargetLoadPacking", json!({"targetUtilization": target}));
    let files = [configuration(&[
        profile("one", &[packing(50)]),
        profile("two", &[packing(70), ("LoadVariationRiskBalancing", json!({}))]),
    ])];
    let choose = |profile: &str, plugin: Option<&str>| {
        let choice = Choice { profile: vec![profile.into()], plugin: plugin.map(Into::into) };
        choosing(&files, &choice).map(|it| averages(&it.policy)[0]).map_err(|error| error.to_string())
    };
    assert!(refusal(&files).ends_with("profiles: there are several (one, two): choose one with --profile"));
    assert_eq!(choose("one", None), Ok(Some(0.5)));
    assert!(
        choose("two", None).unwrap_err().contains("(TargetLoadPacking, LoadVariationRiskBalancing): choose")
    );
    assert_eq!(choose("two", Some("TargetLoadPacking")), Ok(Some(0.7)));
    assert_eq!(choose("two", Some("LoadVariationRiskBalancing")), Ok(None));
    assert!(choose("one", Some("Peaks")).unwrap_err().contains("no such plugin"));
    assert!(refusal(&[crane(&[]), crane(&[("gpu", 0.5)])]).ends_with("give only one of them"));
}

#[test]
fn an_unknown_field_or_kind_and_a_wrong_value_are_named_with_their_file() {
    let args = |args| config_map(&configuration(&[profile("p", &[("LoadAwareScheduling", args)])]));
    for (object, expected) in [
        (
            args(json!({"usageThreshold": {}})),
            "profile p, LoadAwareScheduling: usageThreshold: unknown field",
        ),
        (args(json!({"aggregated": {"window": "5m"}})), "aggregated.window: unknown field"),
        (args(json!({"usageThresholds": {"cpu": 0.65}})), "usageThresholds.cpu: 0.65 is not allowed"),
        (args(json!({"usageThresholds": {"cpu": -1}})), "usageThresholds.cpu: -1 is not allowed"),
        (args(json!({"usageThresholds": [65]})), "usageThresholds: a list is not allowed"),
        (args(json!({"kind": "PeaksArgs"})), "expected LoadAwareSchedulingArgs"),
        (kind("KubeSchedulerConfiguration", json!({"profile": []})), "profile: unknown field"),
        (kind("PeaksArgs", json!({"apiVersion": "apps/v1"})), "apiVersion: \"apps/v1\" is not allowed"),
        (kind("VolcanoArgs", json!({})), "(the kinds are: VolcanoArgs)"),
        (json!({"usageThresholds": {}}), "document 1 has no `kind`"),
    ] {
        let error = refusal(&[object]);
        assert!(error.starts_with("1.yaml") && error.contains(expected), "{error}");
    }
    import(&[koordinator(json!({})), kind("VolcanoArgs", json!({}))]).says(&["kind VolcanoArgs dropped"]);
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let text = "# Ours\r\n---\r\nkind: LoadAwareSchedulingArgs\r\nusageThresholds:\r\n  cpu: \"50\" # quoted\r\naggregated:\r\n---\r\n";
    let marked = format!("\u{feff}{text}");
    let utf16: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), marked.as_bytes(), &utf16] {
        assert_eq!(averages(&import_with(&[bytes], &Choice::default()).unwrap().policy), [Some(0.5), None]);
    }
}

#[test]
fn what_else_an_installation_holds_is_listed_and_does_no_harm() {
    let data = json!({"setup.sh": "cat <<EOF\napiVersion: v1\nkind: {{ .Kind }}: [\nEOF", "two": "kind: A\n---\nb: 1"});
    let several = json!({"profiles": [{"schedulerName": "a"}, {"schedulerName": "b"}]});
    let ours = json!({"profiles": [{"schedulerName": "koord", "plugins": {
        "multiPoint": {"enabled": [{"name": "LoadAwareScheduling"}]}, "filter": {"disabled": [{"name": "*"}]},
    }}]});
    let objects = [
        kind("ConfigMap", json!({"metadata": {"namespace": "ops", "name": "scripts"}, "data": data})),
        kind("AccessList", json!({})),
        kind("KubeSchedulerConfiguration", several),
        kind("KubeSchedulerConfiguration", ours),
    ];
    choosing(&objects, &Choice { profile: vec!["koord".into()], plugin: None }).unwrap().says(&[
        "ConfigMap ops/scripts",
        "data.setup.sh dropped",
        "data.two dropped",
        "kind AccessList dropped",
        "the profile b was not chosen",
        "its filter is not enabled",
    ]);
}

#[test]
fn no_pod_is_moved_for_a_resource_that_the_descheduler_had_no_threshold_for() {
    let imported = import(&[kind("LowNodeLoadArgs", json!({"highThresholds": {"cpu": 90}}))]);
    let thresholds: Vec<_> = imported.policy.eviction_thresholds().map(|(_, threshold)| threshold).collect();
    assert_eq!(thresholds[..2], [0.9, 1.0]);
}

#[test]
fn a_token_is_not_shown_from_an_address_or_a_mistyped_key() {
    let provider = |fields| [kind("TargetLoadPackingArgs", json!({"metricProvider": fields}))];
    for (address, shown) in
        [("https://u:SECRET@prom/x?u=a@b.c&t=SECRET", "https://prom/x"), ("http://prom/$(SECRET)", "URL")]
    {
        let imported = import(&provider(json!({"type": "Prometheus", "address": address})));
        imported.says(&[&format!("--prometheus-url {shown} (")]);
        assert!(!imported.report.contains("SECRET"));
    }
    assert!(
        refusal(&provider(json!({"token:SECRET": null}))).contains("metricProvider.token:: unknown field")
    );
}
