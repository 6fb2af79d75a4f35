//! The values that a platform team sets, and upgrades on the real API server.

use std::fs;

use anyhow::{Context, Result};
use plimsoll_load::{Policy, Signal, Window};
use plimsoll_sandbox::chart::{install, parse, render, repository};
use plimsoll_sandbox::objects::{With, named, node};
use plimsoll_sandbox::{Cli, Cluster, Sandbox, User, until};
use plimsoll_tools::Tool;
use serde_json::{Value, json};

use crate::support::{assert_fails, ensure_holds};

/// Each pod's template, by its component.
pub(crate) fn templates(objects: &[Value]) -> Vec<(&str, &Value)> {
    let specs = objects.iter().flat_map(|object| [&object["spec"], &object["spec"]["jobTemplate"]["spec"]]);
    let templates = specs.map(|spec| &spec["template"]);
    templates
        .filter_map(|it| Some((it["metadata"]["labels"]["app.kubernetes.io/component"].as_str()?, it)))
        .collect()
}

fn has(list: &Value, item: &Value) -> bool {
    list.as_array().is_some_and(|list| list.contains(item))
}

fn production() -> Value {
    let terms = json!([{"matchExpressions": [{"key": "pool", "operator": "Exists"}]}]);
    json!({
        "image": {"registry": "example.com", "repository": "team/plimsoll", "tag": 7},
        "fullnameOverride": "placer",
        "commonLabels": {"owner": "42"},
        "podLabels": {"team": "platform"},
        "podAnnotations": {"inject": "false"},
        "podSecurityContext": {"runAsUser": null, "fsGroup": "none"},
        "serviceAccount": {"annotations": {"role": "all"}},
        "extraEnv": [{"name": "A", "value": "all"}, {"name": "PLIMSOLL_LOG_LEVEL", "value": "debug"}],
        "extraVolumes": [{"name": "extra", "emptyDir": {}}],
        "extraVolumeMounts": [{"name": "extra", "mountPath": "/extra"}],
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}},
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "rack", "whenUnsatisfiable": "DoNotSchedule"}],
        "logFormat": "text",
        "scheduler": {"nodeSelector": {"role": ""}, "tolerations": [{"key": "role"}], "extraEnv": [{"name": "A", "value": "own"}]},
        "collector": {"source": "prometheus", "prometheusUrl": "http://mimir", "prometheusHeaders": {"X-Scope-OrgID": "a"}},
        "nats": {"replicas": 3, "volume": {"enabled": true}},
    })
}

#[test]
fn it_renders_each_value_of_a_platform_team_into_every_pod() -> Result<()> {
    let (values, objects) = (production(), parse(&render(&production())?)?);
    for metadata in objects.iter().map(|object| &object["metadata"]) {
        assert_eq!(metadata["labels"]["owner"], "42", "{metadata}");
        assert!(metadata["name"].as_str().is_some_and(|name| name.starts_with("placer-")), "{metadata}");
    }
    let accounts = objects.iter().filter(|object| object["kind"] == "ServiceAccount");
    assert_eq!(accounts.map(|it| &it["metadata"]["annotations"]["role"]).collect::<Vec<_>>(), ["all"; 6]);
    assert_eq!(templates(&objects).len(), 7);
    for (component, template) in templates(&objects) {
        let (metadata, spec) = (&template["metadata"], &template["spec"]);
        let (container, spread) = (&spec["containers"][0], &spec["topologySpreadConstraints"][0]);
        let is = |names: &[&str]| names.contains(&component);
        let has_env = |name, value| has(&container["env"], &json!({"name": name, "value": value}));
        assert_eq!(container["image"] == "example.com/team/plimsoll:7", !is(&["nats"]));
        assert_eq!([&metadata["labels"]["team"], &metadata["labels"]["owner"]], ["platform", "42"]);
        assert_eq!(metadata["annotations"]["inject"], "false");
        let context: Vec<_> = spec["securityContext"].as_object().context("no context")?.keys().collect();
        assert_eq!(context, ["runAsNonRoot", "seccompProfile"]);
        assert!(
            !spec["volumes"].to_string().contains(r#""defaultMode":288"#),
            "only root could read its Secrets"
        );
        assert!(has_env("A", if is(&["scheduler"]) { "own" } else { "all" }));
        assert!(has_env("PLIMSOLL_LOG_LEVEL", "debug") && !has_env("PLIMSOLL_LOG_LEVEL", "info"));
        assert_eq!(has_env("PLIMSOLL_LOG_FORMAT", "text"), !is(&["nats", "credentials"]));
        assert!(has(&spec["volumes"], &values["extraVolumes"][0]));
        assert!(has(&container["volumeMounts"], &values["extraVolumeMounts"][0]));
        assert_eq!(spec["affinity"], values["affinity"]);
        assert_eq!(spread["topologyKey"], "rack");
        assert_eq!(spread["labelSelector"]["matchLabels"]["app.kubernetes.io/component"], component);
        assert_eq!(spec["nodeSelector"]["role"] == "", is(&["scheduler"]));
        assert_eq!(has(&spec["tolerations"], &json!({"key": "role"})), is(&["scheduler"]));
        assert_eq!(
            has(&container["args"], &json!("--prometheus-header=X-Scope-OrgID: a")),
            is(&["collector"])
        );
    }
    Ok(())
}

#[test]
fn it_renders_as_a_dependency_and_a_limit_can_be_removed_from_the_parent() -> Result<()> {
    let sandbox = Sandbox::new()?;
    fs::create_dir(sandbox.folder().join("charts"))?;
    std::os::unix::fs::symlink(repository("k8s/plimsoll"), sandbox.folder().join("charts/plimsoll"))?;
    let dependency = json!({"name": "plimsoll", "version": "*", "condition": "plimsoll.enabled"});
    let parent =
        json!({"apiVersion": "v2", "name": "parent", "version": "1.0.0", "dependencies": [dependency]});
    sandbox.write("Chart.yaml", parent.to_string())?;
    let policy = json!({"signals": {"cpu": {"limits": {"now": "none"}}}});
    sandbox.write("values.yaml", json!({"plimsoll": {"enabled": true, "policy": policy}}).to_string())?;
    let output = Tool::HELM.command()?.args(["template", "parent"]).arg(sandbox.folder()).output()?;
    let objects = parse(str::from_utf8(&output.stdout)?)?;
    let file = objects.iter().find_map(|object| object["data"]["policy.yaml"].as_str());
    let policy = Policy::parse(file.with_context(|| format!("{output:?}"))?.as_bytes())?;
    assert_eq!(policy.signals[Signal::Cpu].limits.get(Window::Now), None);
    Ok(())
}

#[tokio::test]
async fn it_renders_no_policy_with_a_value_that_the_services_would_refuse() -> Result<()> {
    let schema: Value = fs::read_to_string(repository("k8s/plimsoll/values.schema.json"))?.parse()?;
    let mut own = Cli::new("none").json("policy schema").await?;
    own.as_object_mut().and_then(|own| own.remove("$schema"));
    assert!(
        schema["definitions"]["policy"] == own,
        "put this in values.schema.json, as definitions.policy:\n{own}"
    );
    assert_fails(render(&json!({"policy": {"strategy": "MostAllocated"}})), "/policy/strategy");
    assert_fails(
        render(&json!({"policy": {"preset": "classic", "strategy": "pack"}})),
        "only the strategy balance",
    );
    let peak = |limit| json!({"policy": {"signals": {"cpu": {"limits": {"peak": limit}}}}});
    for limit in ["65.5 %", "100%", ".5", "1.0", "none"] {
        render(&peak(limit))?;
    }
    for wrong in [peak("150%"), peak("65"), json!({"policy": {"relaxAfter": "5x"}})] {
        assert_fails(render(&wrong), "/policy/");
    }
    let defaults = parse(&Cli::new("none").text("policy default").await?)?;
    render(&json!({"policy": defaults[0]})).map(drop)
}

#[test]
fn it_renders_each_source_and_each_way_into_nats_with_its_flags_and_rights() -> Result<()> {
    let kubelet = json!({"collector": {"source": "kubelet", "kubelet": {"direct": true}}});
    let client = json!({"secretName": "mine", "caKey": "ca.pem", "credsKey": "user.creds"});
    let own = json!({"nats": {"deploy": false, "url": "tls://a,tls://b", "replicas": 3, "client": client}});
    for (values, present, absent) in [
        (&kubelet, &["--kubelet-direct", "nodes/stats"][..], "nodes/proxy"),
        (
            &own,
            &["/etc/plimsoll/nats/ca.pem", "/etc/plimsoll/nats/user.creds", "NATS_REPLICAS"],
            "NATS_PASSWORD",
        ),
        (&json!({}), &["tls://plimsoll-nats:4222", "mountPropagation: HostToContainer"], "allow_non_tls"),
        (&json!({"credentials": {"generate": false}}), &["nats://plimsoll-nats:4222"], "nats-tls"),
        (&json!({"nats": {"url": "nats://elsewhere"}}), &["nats://elsewhere"], "NATS_CA_FILE"),
        (&json!({"webhook": {"enabled": true}}), &["*/5 * * * *"], "17 3"),
    ] {
        let text = render(values)?;
        assert!(present.iter().all(|part| text.contains(part)) && !text.contains(absent), "{values}");
    }
    let plain = json!({"nats": {"deploy": false, "url": "nats://elsewhere", "tls": {"enabled": true}}});
    assert_fails(render(&plain), "give yours a url with tls://");
    Ok(())
}

#[test]
fn the_compose_file_builds_each_tag_once() -> Result<()> {
    let file = parse(&fs::read_to_string(repository("compose/compose.yaml"))?)?;
    let services = file[0]["services"].as_object().context("no services")?.values();
    let built: Vec<_> = services.filter_map(|service| service["build"]["target"].as_str()).collect();
    assert_eq!(built, ["plimsoll", "playground"]);
    Ok(())
}

#[test]
fn it_renders_the_pins_that_the_compose_file_and_the_dockerfile_have() -> Result<()> {
    let [compose, dockerfile] =
        ["compose/compose.yaml", "Dockerfile"].map(|file| fs::read_to_string(repository(file)));
    let compose = compose?;
    for (pin, other) in [("nats:2.15.1-alpine", render(&json!({}))?), ("cc-debian13:nonroot", dockerfile?)] {
        assert!(compose.contains(pin) && other.contains(pin), "{pin}");
    }
    Ok(())
}

#[tokio::test]
async fn a_volume_and_then_a_cluster_can_be_turned_on_later() -> Result<()> {
    let cluster = Cluster::start_empty().await?;
    let upgrade = |values: &Value| {
        install(
            &cluster.kubeconfig(User::Admin),
            &repository("k8s/plimsoll"),
            &[&format!("--set-json={values}")],
        )
    };
    ensure_holds(&upgrade(&json!({}))?, "NATS has no volume")?;
    let volume = json!({"nats": {"volume": {"enabled": true}}});
    let three = volume.clone().with(json!({"nats": {"replicas": 3}}));
    for (values, name) in
        [(volume, "plimsoll-nats"), (three, "plimsoll-nats-ha"), (production(), "placer-nats-ha")]
    {
        assert!(!upgrade(&values)?.contains("plain connections"));
        let set = named("apps/v1", "StatefulSet", name).with(json!({"metadata": {"namespace": "plimsoll"}}));
        assert_eq!(cluster.get(&set).await?["spec"]["volumeClaimTemplates"][0]["metadata"]["name"], "data");
    }
    Ok(())
}

#[tokio::test]
async fn the_daemon_set_leaves_out_nodes_that_are_no_machines() -> Result<()> {
    let cluster = Cluster::start_with_controllers().await?;
    let nodes = [
        ("fargate", json!({"eks.amazonaws.com/compute-type": "fargate"})),
        ("virtual", json!({"type": "virtual-kubelet"})),
        ("real", json!({})),
    ];
    cluster.create_all(nodes.map(|(name, labels)| node(name).labels(labels))).await?;
    let (chart, kinds) = (parse(&render(&json!({}))?)?, ["PriorityClass", "ServiceAccount", "DaemonSet"]);
    cluster
        .create_all(chart.into_iter().filter(|object| kinds.iter().any(|kind| object["kind"] == *kind)))
        .await?;
    let wanted = until(async || {
        let set = cluster.get(&named("apps/v1", "DaemonSet", "plimsoll-collector")).await?;
        set["status"]["desiredNumberScheduled"]
            .as_i64()
            .filter(|pods| *pods > 0)
            .context("it has not been seen")
    });
    assert_eq!(wanted.await?, 1);
    Ok(())
}
