use plimsoll_kube::config::Rules;

use super::*;
use crate::Prices;

#[test]
fn removing_nodes_keeps_all_the_others_and_the_lowest_priority_waits() {
    let cluster = wasteful()
        .with("web", json!({"spec": {"priority": 10}}))
        .with("web-1", json!({"spec": {"priority": 0}}));
    let plan = cluster
        .app("api", &[0], "2", steady(100.0))
        .with("api", json!({"spec": {"priority": 5}}))
        .ask(|it| it.removal = "4".parse().ok());
    assert_eq!(
        (nodes(&plan), &plan["placed"]["fits"], &plan["sized"]["fits"]),
        ([8, 4, 4], &json!(false), &json!(true))
    );
    assert_says(&place(&plan["placed"], "web-1")["reason"], "0/4 nodes are available: 4 Insufficient cpu.");
    assert_says(
        &plan["conclusion"],
        "not everything would fit: 1 pod would wait. The hottest node would be n",
    );
}

#[test]
fn a_lost_zone_strands_the_pods_that_are_bound_to_it() {
    let cluster = wasteful()
        .with("web-1", json!({"spec": {"nodeSelector": {ZONE: "b"}}}))
        .with("web-3", json!({"metadata": {"ownerReferences": []}}));
    let plan = cluster.ask(|it| it.lost_zones = vec!["b".into()]);
    assert_eq!(plan["placed"]["nodeNames"], json!(["n0", "n2", "n4", "n6"]));
    assert_says(&place(&plan["placed"], "web-1")["reason"], "didn't match Pod's node affinity/selector");
    assert_says(&place(&plan["placed"], "web-3")["reason"], "its node is gone, and it has no controller");
}

#[test]
fn one_pool_is_planned_alone_and_may_be_given_a_size() {
    let cluster = ["n0", "n1", "n2", "n3"]
        .iter()
        .fold(wasteful(), |it, node| it.with(node, json!({"metadata": {"labels": {"agentpool": "blue"}}})));
    for (pool, expected) in [
        ("blue", [4, 2, 2]),
        ("agentpool=blue", [4, 2, 2]),
        ("blue=3", [4, 3, 3]),
        ("agentpool=blue=6", [4, 6, 6]),
    ] {
        let plan = cluster.ask(|it| it.pool = Some(pool.into()));
        assert_eq!((nodes(&plan), plan["sized"]["pods"].as_array().unwrap().len()), (expected, 4), "{pool}");
    }
}

#[test]
fn what_the_cluster_lacks_is_named_beside_what_it_has() {
    let refusal = |ask: fn(&mut Question)| wasteful().try_to_ask(ask).unwrap_err();
    assert_says(&refusal(|it| it.lost_zones = vec!["c".into()]), "the cluster's zones are a, b");
    assert_says(&refusal(|it| it.pool = Some("red".into())), "or one of default");
    assert_says(&refusal(|it| it.removal = "n1, n9".parse().ok()), "that are planned: n9");
    assert_says(&refusal(|it| it.removal = "9".parse().ok()), "9 nodes cannot be removed: 8 could be");
    assert_says(&refusal(|it| it.pool = Some("default=99999999999".into())), "to 5000 nodes");
}

#[test]
fn new_pods_get_the_clusters_defaults_and_replace_those_of_their_workload() {
    let mut cluster = wasteful();
    let range = json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": "3"}}]});
    cluster.objects.push(json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"namespace": "shop", "name": "range"}, "spec": range}));
    let mut plain = pod("new", "new-0", "0");
    plain["spec"]["containers"] = json!([{"name": "main"}]);
    let plan = cluster.ask(|it| it.additions = vec![plain, pod("web", "web-new", "1")]);
    let pods = plan["sized"]["pods"].as_array().unwrap();
    assert_eq!(pods.iter().map(|pod| &pod["cpuMillicores"]).collect::<Vec<_>>(), [3000, 1000]);
    assert_eq!(plan["today"]["pods"].as_array().unwrap().len(), 8);
}

#[test]
fn the_schedulers_configuration_and_the_policy_hold() {
    let file = json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "profiles": [{"pluginConfig": [
        {"name": "NodeAffinity", "args": {"addedAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
            {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}]}}}}]}]});
    let plan = wasteful().ask(|it| it.rules = Rules::read_for("plimsoll", &file.to_string()).unwrap());
    let pods = plan["placed"]["pods"].as_array().unwrap();
    assert!(
        pods.iter().all(|pod| ["n0", "n2", "n4", "n6"].contains(&pod["node"].as_str().unwrap())),
        "{pods:?}"
    );

    let policy =
        b"{apiVersion: plimsoll.dev/v1alpha1, kind: Policy, signals: {cpu: {limits: {average: 0.07}}}}";
    assert_eq!(
        wasteful().ask(|it| it.policy = plimsoll_load::Policy::parse(policy).unwrap())["placed"]["nodes"],
        8
    );
}

#[test]
fn money_appears_only_with_prices_and_never_for_some_nodes_alone() {
    assert!(!wasteful().plan().to_string().to_lowercase().contains("month"));
    let priced =
        |text: &'static str| wasteful().try_to_ask(|it| it.prices = Prices::parse(text.as_bytes()).ok());
    for text in [
        "currency: EUR\nm5.xlarge: 0.5",
        "Currency: EUR\nM5.XLarge: €0.50\ndefault: 9",
        "currency: EUR\nDefault: 0.5 EUR",
        "\u{feff}{\"default\": \"0.5\", \"currency\": \"EUR\"}\r\n",
    ] {
        assert_says(&priced(text).unwrap()["conclusion"], "for 2,190 EUR less a month");
    }
    assert_says(&priced("m5.large: 1").unwrap_err(), "the prices leave out m5.xlarge");
    for (text, cause) in [
        ("a: 0,19", "the price of a is \"0,19\""),
        ("a: 1,200", "the price of a is \"1,200\""),
        ("a: 140/month", "the price of a is \"140/month\""),
        ("a: $1\nb: 1 €", "expected one currency"),
        ("a: 1\nA: 2", "it has a twice"),
        ("a: -1", "the price of a is -1"),
        ("a: 1\na: 2", "duplicate"),
        ("# a", "expected lines"),
    ] {
        assert_says(&Prices::parse(text.as_bytes()).unwrap_err(), cause);
    }
}

#[test]
fn a_new_claim_gets_a_volume_from_the_default_class_in_either_mode() {
    for mode in ["Immediate", "WaitForFirstConsumer"] {
        let metadata =
            json!({"name": "fast", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}});
        let (mut cluster, mut db) = (wasteful(), pod("db", "db-0", "1"));
        cluster.objects.push(json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": metadata, "provisioner": "csi", "volumeBindingMode": mode}));
        db["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
        let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"namespace": "shop", "name": "data"}, "spec": {}});
        let plan = cluster.ask(|it| it.additions = vec![claim, db]);
        assert!(place(&plan["placed"], "db-0")["node"].is_string(), "{}", place(&plan["placed"], "db-0"));
    }
}

/// Two replicas now, and five at the peak, each of which fills a node.
fn scaled() -> Cluster {
    (2..).zip(["bbbbb", "ccccc", "ddddd"]).fold(
        Cluster::of(8).app("web", &[0, 1], "3", steady(2000.0)),
        |it, (node, suffix)| {
            it.earlier(&format!("web-7d9f8b6c5d-{suffix}"), node, |hour| {
                (58.0..64.0).contains(&hour).then_some(2000.0)
            })
        },
    )
}

#[test]
fn what_fits_only_off_the_peak_does_not_fit() {
    let plan = scaled().ask(|it| it.removal = "5".parse().ok());
    assert_eq!(plan["placed"]["fits"], false);
    assert_says(&plan["conclusion"], "2 replicas would wait at the peak");
}

#[test]
fn a_workload_that_is_applied_again_keeps_room_for_its_peak() {
    assert_eq!(scaled().ask(|it| it.additions = vec![pod("web", "web-new", "3")])["placed"]["nodes"], 5);
}

#[test]
fn no_new_pod_is_placed_beside_a_replica_that_does_not_exist() {
    let term = |app| json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOSTNAME}]});
    let caches = (0..3).map(|number| {
        let mut cache = pod("cache", &format!("cache-{number}"), "10m");
        cache["spec"]["affinity"] = json!({"podAffinity": term("web"), "podAntiAffinity": term("cache")});
        cache
    });
    assert_says(&scaled().ask(|it| it.additions = caches.collect())["conclusion"], "1 pod would wait");
}

#[test]
fn a_new_pod_that_would_not_be_planned_is_refused() {
    let mut gated = pod("new", "new-0", "1");
    gated["spec"]["schedulingGates"] = json!([{"name": "quota"}]);
    assert_says(
        &wasteful().try_to_ask(|it| it.additions = vec![gated]).unwrap_err(),
        "has a scheduling gate",
    );
    assert_says(
        &wasteful().try_to_ask(|it| it.additions = vec![pod("new", "new-0", "1"); 2]).unwrap_err(),
        "is given twice",
    );
}

#[test]
fn one_node_is_spoken_of_in_the_singular() {
    let plan =
        wasteful().try_to_ask(|it| it.pool = Some("node.kubernetes.io/instance-type=m5.xlarge=1".into()));
    assert_says(&plan.unwrap()["conclusion"], "If the pool had 1 node, ");
}
