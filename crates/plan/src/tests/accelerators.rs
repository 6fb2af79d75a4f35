use super::*;

fn object(api: &str, kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": api, "kind": kind, "metadata": {"namespace": "shop", "name": name}, "spec": spec})
}

/// Gives `n0` one device, and adds so many pods that wait for one each.
fn with_jobs(mut cluster: Cluster, jobs: usize) -> Cluster {
    let (api, request) =
        ("resource.k8s.io/v1", json!({"name": "gpu", "exactly": {"deviceClassName": "gpu", "count": 1}}));
    let pool = json!({"name": "n0", "generation": 1, "resourceSliceCount": 1});
    cluster.objects.extend([
        object(api, "DeviceClass", "gpu", &json!({})),
        object(
            api,
            "ResourceSlice",
            "slice",
            &json!({"driver": "gpu.example.com", "nodeName": "n0", "pool": pool, "devices": [{"name": "d"}]}),
        ),
        object(api, "ResourceClaimTemplate", "one", &json!({"spec": {"devices": {"requests": [request]}}})),
    ]);
    cluster.objects.extend((0..jobs).map(|index| pod("job", &format!("job-{index}"), "100m")));
    cluster.with(
        "job",
        json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one"}]}}),
    )
}

fn placed(plan: &Value, app: &str) -> Vec<String> {
    let pods = plan["placed"]["pods"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["name"].as_str().unwrap().starts_with(app));
    pods.filter_map(|pod| pod["node"].as_str().map(String::from)).collect()
}

#[test]
fn a_device_is_given_once_and_a_new_node_has_those_of_its_model() {
    let cluster = with_jobs(Cluster::of(1).app("web", &[0], "1", steady(100.0)), 3);
    let plan = cluster.plan();
    assert_eq!(placed(&plan, "job"), ["n0"]);
    assert_says(&plan["placed"]["pods"], "too few are free");
    let grown =
        cluster.ask(|question| question.pool = Some("node.kubernetes.io/instance-type=m5.xlarge=2".into()));
    assert_eq!(placed(&grown, "job").len(), 2);
}

#[test]
fn a_gang_is_planned_whole_or_leaves_its_room_to_others() {
    for (minimum, members, others) in [(3, 0, 1), (2, 2, 0)] {
        let mut cluster = Cluster::of(2).app("web", &[0, 1], "100m", steady(10.0));
        cluster.objects.extend((0..3).map(|index| pod("job", &format!("job-{index}"), "3")));
        cluster.objects.push(pod("late", "late-0", "2"));
        cluster.objects.push(object(
            "scheduling.x-k8s.io/v1alpha1",
            "PodGroup",
            "train",
            &json!({"minMember": minimum}),
        ));
        let plan = cluster
            .with("job", json!({"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": "train"}}}))
            .plan();
        assert_eq!([placed(&plan, "job").len(), placed(&plan, "late").len()], [members, others]);
    }
}
