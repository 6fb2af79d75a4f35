use super::*;

fn stored(cluster: &Cluster) -> Value {
    json!(cluster.snapshot())
}

fn plan_of(stored: &Value) -> Result<Plan, Error> {
    Plan::make(&Snapshot::read(stored.to_string().as_bytes())?, &Question::default())
}

#[test]
fn a_snapshot_has_no_variable_command_or_credential_and_still_knows_who_reads_a_request() {
    let container = json!({
        "name": "main", "image": "hush", "command": ["hush"], "args": ["hush"], "envFrom": [{"secretRef": {"name": "hush"}}],
        "env": [{"name": "hush", "value": "hush"}, {"name": "hush", "valueFrom": {"resourceFieldRef": {"resource": "requests.cpu"}}}],
        "livenessProbe": {"httpGet": {"httpHeaders": [{"name": "hush", "value": "hush"}]}},
        "resources": {"requests": {"cpu": "2", "memory": "2Gi"}},
    });
    let volumes = json!([{"name": "a", "secret": {"secretName": "hush"}}, {"name": "b", "csi": {"volumeAttributes": {"key": "hush"}}}]);
    let mut cluster = wasteful().with("web", json!({
        "metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hush"}},
        "spec": {"containers": [container], "volumes": volumes, "imagePullSecrets": [{"name": "hush"}]},
        "status": {"containerStatuses": [{"name": "main", "lastState": {"terminated": {"reason": "Error", "message": "hush"}}}]},
    }));
    cluster.objects.push(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "hush"}}));
    assert!(!stored(&cluster).to_string().contains("hush"));
    assert_says(&cluster.plan()["leftAlone"], "it is read through resourceFieldRef");
}

#[test]
fn replacing_names_leaves_none_and_keeps_the_plan() {
    let term = json!({"labelSelector": {"matchLabels": {"app": "secretive"}}, "topologyKey": HOSTNAME});
    let spec = json!({"nodeSelector": {"secretive.example/type": "Secretive"}, "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let owner = json!([{"apiVersion": "secretive.example/v1", "kind": "Secretive", "name": "secretive", "controller": true}]);
    let cluster = wasteful()
        .app("secretive", &[0, 1, 2], "100m", steady(50.0))
        .with("secretive", json!({"spec": spec, "status": {"conditions": [{"type": "SecretiveOK", "reason": "Secretive", "status": "True"}]}}))
        .with("secretive-2", json!({"metadata": {"ownerReferences": owner}}))
        .with("n", json!({"metadata": {"labels": {"secretive.example/type": "Secretive"}}}));
    let mut snapshot = cluster.snapshot();
    snapshot.replace_names().unwrap();
    let text = json!(snapshot).to_string();
    assert!(
        ["ecretive", "shop", "web", "\"n0\""].iter().all(|name| !text.contains(name))
            && text.contains("m5.xlarge"),
        "{text:.3000}"
    );
    assert_eq!([nodes(&json!(plan_of(&json!(snapshot)).unwrap())), nodes(&cluster.plan())], [[8, 6, 3]; 2]);
}

#[test]
fn a_later_or_damaged_snapshot_is_refused() {
    for (path, value, cause) in [
        ("/version", json!(2), "has version 2"),
        ("/history", json!(null), "not a snapshot"),
        ("/history/timeline/stepSeconds", json!(0), "out of bounds"),
        ("/history/timeline/steps", json!(u64::MAX), "out of bounds"),
        ("/history/pods/0/containers/0/cpu/from", json!(u64::MAX), "goes beyond it"),
        ("/items/8/spec", json!([]), "items[8] cannot be read"),
        ("/items", json!([]), "has no nodes"),
    ] {
        let mut stored = stored(&wasteful());
        *stored.pointer_mut(path).unwrap() = value;
        assert_says(&plan_of(&stored).unwrap_err(), cause);
    }
}

#[test]
fn extreme_figures_give_a_plan_and_no_panic() {
    for (path, value) in [
        ("/items/0/status", json!({})),
        ("/items/0/status/capacity/cpu", json!("9e18")),
        ("/items/8/spec/containers/0/resources/requests/cpu", json!("9e18")),
        ("/items/8/spec/containers", json!([])),
        ("/history/pods/0/containers/0/memory/values/0", json!(u32::MAX - 1)),
        ("/history/pods/0/stays/0/from", json!(u64::MAX)),
        ("/history/timeline/start", json!("9998-01-01T00:00:00Z")),
        ("/history/timeline/start", json!("1900-01-01T00:00:00Z")),
    ] {
        let mut stored = stored(&wasteful());
        *stored.pointer_mut(path).unwrap() = value;
        assert_says(&plan_of(&stored).unwrap().html(), "<h1>");
    }
}

#[test]
fn names_stay_text_in_the_page_and_out_of_its_commands() {
    let text =
        stored(&wasteful()).to_string().replace("\"n7\"", "\"<img src=x>; reboot\"").replace("web", "<b>web");
    let page = plan_of(&text.parse().unwrap()).unwrap().html();
    assert!(!page.contains("<img") && !page.contains("<b>web") && page.contains("&#60;b&#62;web"));
    assert_says(&page, "--delete-emptydir-data n2 n3 n4 n5 n6</pre>");
}
