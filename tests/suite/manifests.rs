//! Manifests on the real control plane: placed as by kube-scheduler, and read as by kubectl.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use plimsoll_sandbox::objects::{With, controller, named, node, pod};
use plimsoll_sandbox::{Cli, Cluster, Service, StandIns, User, chart, until};
use plimsoll_tools::Tool;
use serde_json::{Value, json};

use crate::support::{Suite, ensure_holds, has_nodes, lone_scheduler, public_data};
use crate::workloads::AS_THE_DEFAULT;

/// By controller: the nodes of its pods, and how many are Pending.
type Outcome = BTreeMap<String, (Vec<String>, usize)>;

fn manifests() -> Result<Vec<Value>> {
    let folder = public_data("manifests")?;
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    let mut objects = Vec::new();
    for path in paths {
        objects.extend(chart::parse(&fs::read_to_string(path)?.replace("policy/v1beta1", "policy/v1"))?);
    }
    Ok(objects)
}

fn node_of(pod: &Pod) -> Option<String> {
    pod.spec.as_ref()?.node_name.clone()
}

fn is_rejected(pod: &Pod) -> bool {
    let conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    node_of(pod).is_none() && conditions.into_iter().any(|it| it.reason.as_deref() == Some("Unschedulable"))
}

async fn apply(cluster: &Cluster, objects: &[Value]) -> Result<()> {
    cluster.create(&named("v1", "Namespace", "monitoring")).await?;
    for object in objects {
        let account = object["spec"]["template"]["spec"]["serviceAccountName"].as_str();
        let account = account.map(|name| {
            named("v1", "ServiceAccount", name)
                .with(json!({"metadata": {"namespace": object["metadata"]["namespace"]}}))
        });
        for object in account.iter().chain([object]) {
            if cluster.get(object).await.is_err() {
                cluster.create(object).await?;
            }
        }
    }
    Ok(())
}

/// Fails until every pod of a cluster of so many `nodes` has had its answer.
async fn outcome(cluster: &Cluster, objects: &[Value], nodes: usize) -> Result<Outcome> {
    let (pods, mut outcome) = (cluster.pods().await?, Outcome::new());
    let is_controller =
        |it: &&Value| ["Deployment", "StatefulSet", "DaemonSet"].iter().any(|kind| it["kind"] == *kind);
    for controller in objects.iter().filter(is_controller) {
        let (name, spec) = (controller["metadata"]["name"].as_str().context("no name")?, &controller["spec"]);
        let selector = spec["selector"]["matchLabels"].as_object().context("no selector")?;
        let is_own = |pod: &&Pod| {
            selector.iter().all(|(key, value)| pod.labels().get(key).is_some_and(|it| value == it))
        };
        let placed: Vec<_> = pods.iter().filter(is_own).filter_map(node_of).collect();
        let rejected = pods.iter().filter(is_own).filter(|pod| is_rejected(pod)).count();
        let wanted = if controller["kind"] == "DaemonSet" {
            nodes
        } else {
            spec["replicas"].as_u64().unwrap_or(1) as usize
        };
        // A StatefulSet stops at its first pod that does not run.
        ensure!(
            placed.len() + rejected == wanted || (controller["kind"] == "StatefulSet" && rejected > 0),
            "{name} is not settled"
        );
        outcome.insert(name.to_owned(), (placed, rejected));
    }
    // A pod that was rejected while the nodes were new and tainted has not had its answer yet.
    ensure!(
        !pods.iter().any(|pod| format!("{:?}", pod.status).contains("untolerated")),
        "a pod has yet to be tried again"
    );
    Ok(outcome)
}

/// How many pods of each controller end up placed, and how many Pending.
async fn counts(objects: &[Value], has_plimsoll: bool) -> Result<BTreeMap<String, [usize; 2]>> {
    let cluster = Cluster::start_with_controllers().await?;
    let _kubelet = StandIns::start(&cluster)?;
    let _scheduler = if has_plimsoll {
        lone_scheduler(&cluster, AS_THE_DEFAULT).await?.process
    } else {
        cluster.kube_scheduler(User::Admin, &[])?
    };
    // Two nodes, so that three replicas which must be apart cannot be.
    for (name, zone) in [("a", "us-east-2c"), ("b", "us-east-2a")] {
        cluster.create(&node(name).labels(json!({"topology.kubernetes.io/zone": zone}))).await?;
    }
    apply(&cluster, objects).await?;
    let outcome = until(async || outcome(&cluster, objects, 2).await).await?;
    Ok(outcome.into_iter().map(|(name, (placed, pending))| (name, [placed.len(), pending])).collect())
}

#[tokio::test]
#[ignore = "reads public data: see PLIMSOLL_DATA in docs/contributing.md"]
async fn they_end_with_the_same_pods_placed_and_pending_under_both_schedulers() -> Result<()> {
    let objects = manifests()?;
    let (ours, theirs) = (counts(&objects, true).await?, counts(&objects, false).await?);
    assert_eq!(ours, theirs);
    let [placed, pending] = [0, 1].map(|column| ours.values().map(|counts| counts[column]).sum::<usize>());
    println!("{placed} placed and {pending} Pending");
    assert!(placed > 20 && pending > 0, "{ours:?}");
    Ok(())
}

/// The most replicas that each controller has on one node and in one zone, on nodes of very unequal load.
async fn stacking(objects: &[Value], has_plimsoll: bool) -> Result<BTreeMap<String, [usize; 2]>> {
    const CPU: [f64; 6] = [0.0, 0.2, 0.25, 0.02, 0.22, 0.3];
    let suite = Suite::on(Cluster::start_with_controllers().await?, "").await?;
    suite.zoned_nodes(&CPU).await?;
    let _scheduler = if has_plimsoll {
        let args = [AS_THE_DEFAULT, &["--aggregator-url", &suite.aggregator.grpc]].concat();
        let scheduler = lone_scheduler(&suite.cluster, &args).await?;
        has_nodes(&scheduler, "live", 6).await?;
        scheduler.process
    } else {
        suite.cluster.kube_scheduler(User::Admin, &[])?
    };
    let disk = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}});
    suite
        .cluster
        .create_all(["x", "y", "z"].map(|name| named("v1", "PersistentVolume", name).spec(disk.clone())))
        .await?;
    apply(&suite.cluster, objects).await?;
    let outcome = until(async || {
        let outcome = outcome(&suite.cluster, objects, CPU.len()).await?;
        ensure!(outcome.values().all(|(_, pending)| *pending == 0), "{outcome:?}");
        Ok(outcome)
    });
    let most = |nodes: &[String], domains: u8| {
        let domain = |node: &String| (node.as_bytes()[0] - b'a') % domains;
        (0..domains).map(|it| nodes.iter().filter(|node| domain(node) == it).count()).max().unwrap_or(0)
    };
    Ok(outcome
        .await?
        .into_iter()
        .map(|(name, (nodes, _))| (name, [most(&nodes, 6), most(&nodes, 3)]))
        .collect())
}

#[tokio::test]
#[ignore = "reads public data: see PLIMSOLL_DATA in docs/contributing.md"]
async fn with_three_replicas_of_each_none_is_more_stacked_than_under_kube_scheduler() -> Result<()> {
    let mut objects = manifests()?;
    for object in objects.iter_mut().filter(|it| it["kind"] == "Deployment" || it["kind"] == "StatefulSet") {
        object["spec"]["replicas"] = 3.into();
    }
    let (ours, theirs) = (stacking(&objects, true).await?, stacking(&objects, false).await?);
    let worse: Vec<_> = ours
        .iter()
        .filter(|(name, own)| own.iter().zip(theirs[*name]).any(|(own, theirs)| *own > theirs))
        .collect();
    assert!(ours.values().all(|[on_a_node, _]| *on_a_node == 1), "{ours:?}");
    assert!(worse.is_empty() && ours.len() > 20, "{worse:?} against {theirs:?}");
    Ok(())
}

/// A scheduler, and the one node `a`, on a cluster whose admission is whole.
struct Rehearsal {
    cluster: Cluster,
    cli: Cli,
    _running: (StandIns, Service),
}

impl Rehearsal {
    async fn start() -> Result<Self> {
        let cluster = Cluster::start_with_controllers().await?;
        let running = (StandIns::start(&cluster)?, lone_scheduler(&cluster, &[]).await?);
        cluster.create(&node("a")).await?;
        // Once a pod is placed, the node has lost its taint and the namespace has its account.
        until(async || cluster.get(&named("v1", "ServiceAccount", "default")).await).await?;
        cluster.place(&pod("first", "1")).await?;
        let cli = Cli::new(&cluster.kubeconfig(User::Admin)).with("PLIMSOLL_SCHEDULER_URL", &running.1.grpc);
        Ok(Self { cluster, cli, _running: running })
    }

    fn kubectl(&self, args: &str) -> Result<std::process::Output> {
        let kubeconfig = format!("--kubeconfig={}", self.cluster.kubeconfig(User::Admin));
        Ok(Tool::KUBECTL.command()?.arg(kubeconfig).args(args.split_whitespace()).output()?)
    }

    async fn explain(&self, manifest: impl AsRef<[u8]>) -> Result<Vec<Value>> {
        let file = self.cluster.sandbox.write("manifest.yaml", manifest)?;
        Ok(serde_json::from_value(self.cli.json(&format!("explain -f {file}")).await?)?)
    }
}

fn in_a_row(objects: &[Value]) -> String {
    objects.iter().map(Value::to_string).collect()
}

const POD: &str = "apiVersion: v1
kind: Pod
metadata:
  name: web
  labels:
    app: web
spec:
  containers:
  - name: web
    image: web
    resources: {requests: {cpu: 2}}
";

#[tokio::test]
async fn explain_answers_for_what_kubectl_accepts_and_names_what_it_refuses() -> Result<()> {
    let scene = Rehearsal::start().await?;
    let labelled = |label: &str| POD.replace("app: web", &format!("app: web\n    {label}"));
    let accepted: [Vec<u8>; 11] = [
        format!("{POD}  volumes: [{{name: a, secret: {{secretName: a, defaultMode: 0644}}}}]").into(),
        format!("{POD}  terminationGracePeriodSeconds: 089").into(),
        format!("{POD}  terminationGracePeriodSeconds: 1_000\n  hostNetwork: no").into(),
        labelled("tier:").into(),
        labelled("app: again").into(),
        labelled("day: 2026-01-31").into(),
        labelled("1: a").into(),
        labelled("<<: {a: b}\n    <<: {c: d}").into(),
        format!("\u{feff}{}", POD.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [b"# caf\xe9\n", POD.as_bytes()].concat(),
        in_a_row(&[named("v1", "ConfigMap", "a"), pod("web", "2")]).into(),
    ];
    for manifest in accepted {
        let (file, text) =
            (scene.cluster.sandbox.write("pod.yaml", &manifest)?, String::from_utf8_lossy(&manifest));
        let theirs = scene.kubectl(&format!("create --dry-run=server -f {file}"))?;
        ensure!(theirs.status.success(), "{text}: {theirs:?}");
        let answer = &scene.explain(&manifest).await.context(text.to_string())?[0];
        assert_eq!((&answer["node"], &answer["notes"]), (&json!("a"), &json!([])), "{text}");
    }
    for (manifest, cause) in [
        (POD.replace("resources", "resource"), "spec.containers[0].resource: unknown field: did you mean"),
        (format!("{POD}nodeSelector: {{a: b}}"), "nodeSelector: unknown field: it belongs in spec"),
        (format!("{POD}  gravity: low"), "unknown field \"spec.gravity\""),
        (POD.replace("Pod", "Pdo"), "did you mean `Pod`?"),
        (labelled("version: 2"), "metadata.labels.version"),
    ] {
        let file = scene.cluster.sandbox.write("pod.yaml", &manifest)?;
        ensure!(!scene.kubectl(&format!("create --dry-run=server -f {file}"))?.status.success(), manifest);
        ensure_holds(&scene.cli.failure(&format!("explain -f {file}")).await?, cause)?;
    }

    let saved = scene.explain(scene.kubectl("get pods -o yaml --show-managed-fields")?.stdout).await?;
    assert_eq!(saved[0]["node"], "a");
    assert_eq!(
        saved[0]["notes"],
        json!([
            "It was saved from the node a, and is taken as a new pod.",
            "It is tried in place of 1 pod that the cluster has now."
        ])
    );
    let items: Vec<_> = (0..700).map(|index| pod(&format!("web-{index}"), "1")).collect();
    let answers = scene.explain(json!({"kind": "List", "items": items}).to_string()).await?;
    assert_eq!(answers.iter().filter(|answer| answer["node"] == "a").count(), 700);
    Ok(())
}

#[tokio::test]
async fn explain_counts_on_what_the_same_manifest_creates() -> Result<()> {
    let scene = Rehearsal::start().await?;
    let class = |name| named("scheduling.k8s.io/v1", "PriorityClass", name).with(json!({"value": 1000}));
    scene.cluster.create(&class("old")).await?;
    // It fits only in place of the first pod, so its priority shows.
    let large = |spec| pod("large", "8").spec(spec);
    let elsewhere =
        large(json!({"priorityClassName": "old"})).with(json!({"metadata": {"namespace": "shop"}}));
    for objects in [
        vec![large(json!({"priorityClassName": "new"})), class("new")],
        vec![large(json!({"priorityClassName": "old", "serviceAccountName": "absent"}))],
        vec![named("v1", "Namespace", "shop"), elsewhere],
    ] {
        let answer = &scene.explain(in_a_row(&objects)).await?[0];
        ensure_holds(&answer["victims"].to_string(), "first")?;
        assert_eq!(answer["notes"], json!([]), "{objects:?}");
    }
    Ok(())
}

#[tokio::test]
async fn explain_makes_a_stateful_sets_claims_and_says_when_their_class_is_missing() -> Result<()> {
    let scene = Rehearsal::start().await?;
    let mount =
        json!({"name": "db", "image": "db", "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
    let set = |class: Option<&str>| {
        let spec = json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": 1}}});
        controller("StatefulSet", &pod("db", "1").spec(json!({"containers": [mount]})))
            .spec(json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": spec}]}))
    };
    let fast = named("storage.k8s.io/v1", "StorageClass", "fast").with(json!({
        "provisioner": "example.com/disk",
        "metadata": {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    }));
    let notes =
        async |objects: &[Value]| anyhow::Ok(scene.explain(in_a_row(objects)).await?[0]["notes"].to_string());
    ensure_holds(&notes(&[set(None)]).await?, "claim data-db-0 names no StorageClass")?;
    ensure_holds(&notes(&[set(Some("fast"))]).await?, "fast, which the cluster does not have")?;
    ensure!(!notes(&[set(Some("fast")), fast.clone()]).await?.contains("StorageClass"));
    scene.cluster.create(&fast).await?;
    ensure!(!notes(&[set(None)]).await?.contains("StorageClass"));
    Ok(())
}

#[tokio::test]
#[ignore = "reads public data: see PLIMSOLL_DATA in docs/contributing.md"]
async fn explain_admits_every_public_workload() -> Result<()> {
    let scene = Rehearsal::start().await?;
    scene.cluster.create(&named("v1", "Namespace", "monitoring")).await?;
    let mut answers = Vec::new();
    for entry in fs::read_dir(public_data("manifests")?)? {
        let text = fs::read_to_string(entry?.path())?;
        if text.contains("containers:") {
            answers.extend(scene.explain(text).await?);
        }
    }
    assert!(answers.len() > 20);
    for notes in answers.iter().map(|answer| answer["notes"].to_string()) {
        assert!(!notes.contains("dry run") && !notes.contains("unknown field"), "{notes}");
    }
    Ok(())
}
