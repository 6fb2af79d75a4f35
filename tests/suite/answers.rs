//! `explain`, `top` and `decisions` give answers that a person can act on.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::events::v1::Event;
use kube::Api;
use kube::api::ListParams;
use plimsoll_engine::model::ZONE;
use plimsoll_runtime::now;
use plimsoll_sandbox::objects::{With, condition, container, controller, hoarder, named, node, pod, using};
use plimsoll_sandbox::{Cli, Cluster, Service, User, until};
use serde_json::{Value, json};

use crate::support::{QUICK, Suite, ensure_holds, lone_scheduler, on, snapshot};

const GPU: &str = "nvidia.com/gpu";

/// Two general nodes and a tainted one with a GPU, without load data.
async fn pools() -> Result<(Cluster, Service, Cli)> {
    let cluster = Cluster::start().await?;
    let gpu = node("gpu-1").labels(json!({"pool": "gpu"})).with(json!({
        "spec": {"taints": [{"key": GPU, "value": "secret", "effect": "NoSchedule"}]},
        "status": {"allocatable": {GPU: "1"}},
    }));
    cluster.create_all(["a", "b"].map(|name| node(name).labels(json!({"pool": "general"})))).await?;
    cluster.create(&gpu).await?;
    let scheduler = lone_scheduler(&cluster, &[]).await?;
    let cli = Cli::new(&cluster.kubeconfig(User::Admin)).with("PLIMSOLL_SCHEDULER_URL", &scheduler.grpc);
    Ok((cluster, scheduler, cli))
}

fn trainer(name: &str) -> Value {
    let main = container(json!({"cpu": "1"})).with(json!({"resources": {"limits": {GPU: "1"}}}));
    pod(name, "0").spec(json!({"containers": [main]}))
}

/// A role in `default` for the user `dev`, who may read pods and no Node.
fn developer() -> [Value; 2] {
    let (version, group) = ("rbac.authorization.k8s.io/v1", "rbac.authorization.k8s.io");
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list"]}]);
    let binding = json!({"roleRef": {"apiGroup": group, "kind": "Role", "name": "dev"}, "subjects": [{"kind": "User", "name": "dev"}]});
    [
        named(version, "Role", "dev").with(json!({"rules": rules})),
        named(version, "RoleBinding", "dev").with(binding),
    ]
}

#[tokio::test]
async fn a_missing_toleration_and_a_slip_in_a_label_each_get_a_cure_that_works() -> Result<()> {
    let (cluster, _scheduler, cli) = pools().await?;
    let owner = json!([{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "typo", "uid": "1", "controller": true}]);
    let typo = |name| {
        pod(name, "1").with(
            json!({"metadata": {"ownerReferences": owner}, "spec": {"nodeSelector": {"pool": "genral"}}}),
        )
    };
    cluster.create_all(developer()).await?;
    let mut said = String::new();
    for waiting in [trainer("trainer"), typo("typo-0"), typo("typo-1"), pod("wide", "9")] {
        cluster.create(&waiting).await?;
        cluster.waits_with(&waiting, "0/3 nodes").await?;
        let status = condition(&cluster.get(&waiting).await?, "PodScheduled").to_string();
        assert!(!status.contains("secret") && !status.contains("general"), "{status}");
        // The answers order pods by age, which the API server gives in whole seconds.
        let made_by = now().millis() / 1000;
        until(async || (now().millis() / 1000 > made_by).then_some(()).context("it is the same second"))
            .await?;
    }
    for args in ["explain trainer", "explain sts/typo", "explain pod wide", "decisions"] {
        said += &["$ plimsoll ", args, "\n", &cli.text(args).await?, "\n"].concat();
    }
    snapshot("explain_cures", &said);
    let remedy = &cli.json("explain typo-1").await?["remedies"][0];
    assert_eq!(remedy["changes"][0]["kind"], "correctLabel", "{remedy}");
    assert_eq!(cli.json("decisions TRAIN").await?["waitingPods"], 1);

    ensure_holds(&cli.text("top").await?, "Pool secret")?;
    for args in ["top", "explain node/gpu-1"] {
        let told = cli.text(&format!("{args} --as dev")).await?;
        assert!(told.contains("gpu-1") && !told.contains("secret"), "{told}");
    }
    for args in ["explain trainer", "explain typo-0", "explain sts/typo", "decisions"] {
        let told = until(async || cli.text(&format!("{args} --as dev -o json")).await).await?;
        assert!(
            told.contains("0/3 nodes") && !told.contains("secret") && !told.contains("general"),
            "{told}"
        );
    }
    ensure_holds(
        &cli.failure("decisions -A --as dev").await?,
        "you may not list the pods of all namespaces",
    )?;

    let toleration = json!({"tolerations": [{"key": GPU, "value": "secret", "effect": "NoSchedule"}]});
    assert_eq!(cluster.place(&trainer("cured").spec(toleration)).await?, "gpu-1");
    cluster.place(&pod("narrowed", "8")).await.map(drop)
}

#[tokio::test]
async fn a_manifest_says_how_many_of_its_replicas_fit_and_where() -> Result<()> {
    let (cluster, _scheduler, cli) = pools().await?;
    let local = json!({"provisioner": "example.invalid/disk", "volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": [
        {"matchLabelExpressions": [{"key": "kubernetes.io/hostname", "values": ["b"]}]}
    ]});
    cluster
        .create_all([hoarder("a", "7600m"), named("storage.k8s.io/v1", "StorageClass", "local").with(local)])
        .await?;
    let claim = json!({"metadata": {"name": "data"}, "spec": {
        "storageClassName": "local", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}
    }});
    let main = container(json!({"cpu": "100m"}))
        .with(json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]}));
    let database = controller("StatefulSet", &pod("db", "0").spec(json!({"containers": [main]})));
    let objects = [
        controller("Deployment", &pod("web", "1")).spec(json!({"replicas": 500})),
        database.spec(json!({"replicas": 3, "volumeClaimTemplates": [claim]})),
        controller("DaemonSet", &pod("agent", "600m")),
        controller("Deployment", &pod("paused", "1")).spec(json!({"replicas": 0})),
    ];
    let file = cluster.sandbox.write("app.json", objects.map(|it| it.to_string()).concat())?;
    let expected = [
        "Only 8 of the 500 pods of default/web would fit, on b; the next would run on one more node like a, \
         since a is short of cpu: 400m is left, which is 600m too little.",
        "All 3 pods of default/db would fit, on b.",
        "Only 1 of the 2 pods of default/agent would fit, on b; the next would run on a if its cpu request were 400m instead of 600m.",
        "default/paused has no replicas, and one would go to b, the only node that could take it.",
    ];
    until(async || {
        let reports = cli.json(&format!("explain -f {file}")).await?;
        let answers: Vec<_> = reports.as_array().into_iter().flatten().map(|it| &it["answer"]).collect();
        ensure!(answers == expected.each_ref(), "{answers:#?}");
        ensure!(reports[0]["fit"]["nodes"] == json!([{"node": "b", "pods": 8}]), "{}", reports[0]);
        Ok(())
    })
    .await?;
    assert_eq!(cluster.pods().await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn tops_figures_agree_with_its_limits_while_a_pod_is_on_its_way() -> Result<()> {
    let suite = Suite::start("pools: [{name: batch, nodeSelector: {tier: batch}}]").await?;
    let long = "ip-10-120-133-145.eu-central-1.compute.internal";
    for (name, cpu, labels) in [
        (long, 0.48, json!({"tier": "batch", ZONE: "eu-central-1a"})),
        ("b", 0.1, json!({"karpenter.sh/nodepool": "web", ZONE: "eu-central-1b"})),
        ("c", 0.3, json!({"karpenter.sh/nodepool": "web", ZONE: "eu-central-1b"})),
    ] {
        suite.steady_node(name, cpu).await?;
        suite.cluster.patch(&node(name), json!({"metadata": {"labels": labels}})).await?;
    }
    let scheduler = suite.scheduler(3).await?;
    suite.cluster.place(&pod("new", "1584m").spec(json!({"nodeSelector": {"tier": "batch"}}))).await?;
    let cli = suite.cli(&scheduler);
    let (text, row) = (cli.text("top").await?, cli.json(&format!("top {long}")).await?["nodes"][0].take());
    assert!(text.lines().all(|line| line.chars().count() <= 100), "{text}");
    assert_eq!(row["used"]["cpu"], row["overLimit"]["value"], "{row}");
    snapshot(
        "top_pools",
        &(text + &cli.text("top -l karpenter.sh/nodepool=web -o wide --sort-by cpu").await?),
    );
    ensure_holds(&cli.text(&format!("explain node/{long}")).await?, "once its new pod is counted")?;
    ensure_holds(&cli.failure("top -l tier=none").await?, "no measured node has the labels")?;
    ensure_holds(&cli.failure("explain node/absent").await?, "there is no node named absent")
}

#[tokio::test]
async fn a_hot_node_names_its_pods_in_the_command_and_in_an_event_and_keeps_its_past() -> Result<()> {
    let mut suite = Suite::start(QUICK).await?;
    let nodes = suite.nodes([0.0425, 0.05]).await?;
    let replica = |name: &str, cpu, node| {
        let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": name.split('-').next(), "uid": "1", "controller": true});
        using(cpu, on(node, pod(name, "100m"))).with(json!({"metadata": {"ownerReferences": [owner]}}))
    };
    let pods = [
        replica("burner-0", "5", "a"),
        replica("web-0", "1", "a"),
        replica("web-1", "1", "b"),
        replica("theirs-0", "400m", "a").spec(json!({"schedulerName": "default-scheduler"})),
        replica("cache-0", "300m", "a").spec(json!({"volumes": [{"name": "data", "emptyDir": {}}]})),
    ];
    suite.cluster.create_all(pods).await?;
    let _collectors =
        futures::future::try_join_all(nodes.iter().map(|node| suite.local_kubelet(node))).await?;
    until(async || suite.aggregator.profile("burner").await).await?;
    let scheduler = suite.scheduler(2).await?;
    let cli = suite.cli(&scheduler);
    let said = until(async || {
        let said = cli.text("top a").await? + &cli.text("top --pods").await?;
        ensure!(
            said.contains("yes, to b") && said.contains("88.0% > 65%") && !said.contains("-/100m"),
            "{said}"
        );
        Ok(said)
    });
    snapshot("top_node", &said.await?);
    ensure_holds(
        &cli.text("explain node/a").await?,
        "and default/burner-0 uses most: 5000m, where it requests 100m.",
    )?;

    let event = until(async || {
        let events = Api::<Event>::all(suite.cluster.client())
            .list(&ListParams::default().fields("reason=NodeHot"))
            .await?;
        events.items.into_iter().next().context("no Event")
    });
    let Event { regarding, note, .. } = event.await?;
    assert_eq!(regarding.and_then(|it| it.kind.zip(it.name)), Some(("Node".into(), "a".into())));
    ensure_holds(&note.unwrap_or_default(), "default/burner-0 uses 5000m and requests 100m.")?;
    scheduler.metric_reaches("plimsoll_node_over_limit", &[("node", "a")], |it| it == 1).await?;

    // It checkpoints as it stops.
    suite.aggregator.process.stop().await?;
    let without = cli.json("explain node/a").await?;
    ensure_holds(&without["notes"].to_string(), "Its past day is left out: cannot reach the aggregator")?;
    suite.aggregator.restart().await?;
    let past = cli.json("explain node/a").await?["pastDay"].take();
    assert!(past.as_array().into_iter().flatten().any(|step| step["cpu"].as_f64() > Some(0.85)), "{past}");
    Ok(())
}

#[tokio::test]
async fn a_workload_whose_pods_are_never_made_says_why() -> Result<()> {
    let cluster = Cluster::start_with_controllers().await?;
    let scheduler = lone_scheduler(&cluster, &[]).await?;
    let cli = Cli::new(&cluster.kubeconfig(User::Admin)).with("PLIMSOLL_SCHEDULER_URL", &scheduler.grpc);
    let none =
        json!({"spec": {"hard": {"pods": "0"}}, "status": {"hard": {"pods": "0"}, "used": {"pods": "0"}}});
    cluster
        .create_all(developer().into_iter().chain([named("v1", "ResourceQuota", "none").with(none)]))
        .await?;
    until(async || {
        cluster.scheduler_for(&pod("probe", "0")).await.err().context("the quota is not in force")
    })
    .await?;
    for (kind, app, replicas, expected) in [
        ("Deployment", "web", Some(1), "as its controller cannot make more: pods \"web-"),
        ("StatefulSet", "db", Some(1), "exceeded quota: none"),
        ("Deployment", "paused", Some(0), "has no pod, as it is scaled to zero."),
        ("DaemonSet", "agent", None, "has no pod, as no node matches its selector and its tolerations."),
    ] {
        cluster.create(&controller(kind, &pod(app, "0")).spec(json!({"replicas": replicas}))).await?;
        until(async || ensure_holds(&cli.text(&format!("explain {kind}/{app}")).await?, expected)).await?;
    }
    ensure_holds(&cli.failure("explain deploy/absent").await?, "has no Deployment absent")?;
    ensure_holds(&cli.failure("explain deploy/absent --as dev").await?, "which cannot be read")
}
