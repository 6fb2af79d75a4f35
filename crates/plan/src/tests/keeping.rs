use super::*;

#[test]
fn a_pod_that_cannot_move_keeps_its_node_and_the_plan_says_why() {
    let affinity = json!({"labelSelector": {"matchLabels": {"role": "cache"}}, "topologyKey": HOSTNAME});
    let affinity = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [affinity]}});
    for (patch, reason) in [
        (json!({"metadata": {"ownerReferences": []}}), "it has no controller"),
        (
            json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}),
            "it has asked not to be moved",
        ),
        (json!({"spec": {"schedulerName": "volcano"}}), "another scheduler places it"),
        (json!({"spec": {"resourceClaims": [{"name": "gpu"}]}}), "it holds devices"),
        (json!({"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": "train"}}}), "a member of a gang"),
        (json!({"spec": {"workloadRef": {"name": "train"}}}), "Plimsoll does not support"),
        (json!({"spec": {"nodeSelector": {HOSTNAME: "n7"}}}), "no other node could take it"),
        (
            json!({"spec": {"affinity": affinity, "schedulerName": "volcano"}}),
            "a pod that stays must be near it",
        ),
    ] {
        let cluster = wasteful()
            .app("cache", &[7], "10m", steady(1.0))
            .with("cache", json!({"metadata": {"labels": {"role": "cache"}}}));
        let plan = cluster.with("web-7", patch).plan();
        assert_eq!(place(&plan["sized"], "web-7")["node"], "n7", "{reason}");
        assert_says(&plan["leftAlone"], reason);
    }
}

#[test]
fn the_control_plane_and_a_node_that_asks_are_kept_and_a_cordoned_one_gets_no_pod() {
    let cluster = wasteful()
        .with("n7", json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}))
        .with("n6", json!({"metadata": {"annotations": {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}}}))
        .with("n0", json!({"spec": {"unschedulable": true}}));
    let plan = cluster.plan();
    assert_eq!(plan["sized"]["nodeNames"], json!(["n6", "n7"]));
    assert_eq!(plan["placed"]["nodeNames"], json!(["n1", "n2", "n6", "n7"]));
}

#[test]
fn anti_affinity_and_host_ports_keep_nodes_that_sizes_would_free() {
    let term = json!({"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": HOSTNAME});
    let apart =
        json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let port = json!({"containers": [{"name": "main", "ports": [{"containerPort": 80, "hostPort": 80}]}]});
    for spec in [apart, port] {
        let plan = Cluster::of(8)
            .app("web", &[0, 1, 2, 3, 4], "2", steady(100.0))
            .with("web", json!({"spec": spec}))
            .plan();
        assert_eq!(nodes(&plan), [8, 5, 5]);
    }
}

#[test]
fn a_required_spread_holds_over_the_nodes_that_are_taken_back() {
    let spread = json!({"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": HOSTNAME, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"});
    let port = json!({"containers": [{"name": "main", "ports": [{"containerPort": 80, "hostPort": 80}]}]});
    let cluster = Cluster::of(8).app("web", &[0, 1, 2, 3, 4, 5], "500m", steady(300.0)).app(
        "edge",
        &[0, 1, 2, 3, 4, 5],
        "0",
        steady(1.0),
    );
    let plan = cluster
        .with("web", json!({"spec": {"topologySpreadConstraints": [spread]}}))
        .with("edge", json!({"spec": port}))
        .plan();
    let mut homes: Vec<_> =
        (0..6).map(|it| place(&plan["placed"], &format!("web-{it}"))["node"].to_string()).collect();
    homes.sort();
    homes.dedup();
    assert_eq!((homes.len(), &plan["placed"]["nodes"]), (6, &json!(6)));
}

#[test]
fn a_daemon_goes_with_its_node_and_takes_room_on_those_that_stay() {
    let owner = json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "controller": true}]);
    let cluster = wasteful().app("agent", &[0, 1, 2, 3, 4, 5, 6, 7], "100m", steady(10.0));
    let plan = cluster.with("agent", json!({"metadata": {"ownerReferences": owner}})).plan();
    assert_eq!(nodes(&plan), [8, 8, 2]);
    assert_eq!(plan["sized"]["pods"].as_array().unwrap().len(), 8 + 2);
}

#[test]
fn a_cluster_that_fits_only_as_it_is_loses_no_pod() {
    // Largest first puts the two large pods on different nodes.
    let cluster = Cluster::of(2).app("large", &[0, 0], "2", steady(100.0)).app(
        "small",
        &[1, 1, 1],
        "1333m",
        steady(100.0),
    );
    let plan = cluster.plan();
    assert_eq!((&plan["placed"]["fits"], nodes(&plan)), (&json!(true), [2, 2, 2]));
    assert_says(&plan["cautions"], "the plan does not move");
}

#[test]
fn raises_that_have_no_room_are_left_out() {
    let plan = Cluster::of(2).app("web", &[0, 0, 1, 1], "1", steady(1500.0)).plan();
    assert_eq!(
        (&plan["sized"]["fits"], &place(&plan["sized"], "web-0")["cpuMillicores"]),
        (&json!(true), &json!(1000))
    );
    assert_says(&plan["cautions"], "no room for the requests that sizing would raise");
}

#[test]
fn a_pod_that_waits_today_is_tried_and_is_no_reason_to_refuse_a_plan() {
    let mut cluster = wasteful();
    cluster.objects.extend([pod("huge", "huge-0", "100"), pod("late", "late-0", "1")]);
    let plan = cluster.plan();
    assert_eq!((&plan["placed"]["fits"], &plan["placed"]["nodes"]), (&json!(true), &json!(5)));
    assert!(
        place(&plan["today"], "late-0")["node"].is_null()
            && place(&plan["placed"], "late-0")["node"].is_string()
    );
    assert_says(&place(&plan["placed"], "huge-0")["reason"], "Insufficient cpu");
}

#[test]
fn a_pod_that_must_share_a_node_with_another_moves_with_it() {
    let term = json!({"labelSelector": {"matchLabels": {"app": "cache"}}, "topologyKey": HOSTNAME});
    let near =
        json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let cluster = wasteful().app("cache", &[7], "100m", steady(1.0)).app("api", &[7], "1900m", steady(1.0));
    let plan = cluster.with("api", json!({"spec": near})).plan();
    assert_eq!(place(&plan["placed"], "api-0")["node"], place(&plan["placed"], "cache-0")["node"]);
    assert_eq!(plan["placed"]["nodes"], 5);
}

#[test]
fn pods_that_share_a_volume_of_one_node_stay_together() {
    let volumes =
        json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}});
    for (mode, stays) in [("ReadWriteOnce", true), ("ReadWriteMany", false)] {
        let mut cluster = wasteful().app("pair", &[7, 7], "100m", steady(1.0)).with("pair", volumes.clone());
        let metadata = json!({"namespace": "shop", "name": "data", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
        cluster.objects.extend([
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": {"accessModes": [mode], "volumeName": "disk"}}),
            json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}}),
        ]);
        let plan = cluster.plan();
        assert_eq!(
            ["pair-0", "pair-1"].map(|it| place(&plan["sized"], it)["node"] == "n7"),
            [stays; 2],
            "{mode}"
        );
    }
}

#[test]
fn raises_that_would_leave_no_room_for_the_replicas_of_the_peak_are_left_out() {
    let cluster = ["bbbbb", "ccccc"].into_iter().fold(
        Cluster::of(2).app("web", &[0, 1], "1", steady(1500.0)),
        |it, suffix| {
            it.earlier(&format!("web-7d9f8b6c5d-{suffix}"), 0, |hour| {
                (58.0..64.0).contains(&hour).then_some(1500.0)
            })
        },
    );
    assert_eq!(place(&cluster.plan()["sized"], "web-0")["cpuMillicores"], 1000);
}
