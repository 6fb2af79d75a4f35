use clap::{Args, FromArgMatches};
use serde_json::{Value, json};

use super::contents::Contents;
use super::{Replicas, expand, parse, stream};
use crate::services::Access;

const WEB: &str = "apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
      - name: web
        resources:
          requests: {cpu: 2}
";

fn read(text: &str) -> Contents {
    Contents::read(text.as_bytes(), "default").unwrap()
}

fn refusal(text: &str) -> String {
    format!("{:#}", expand(text.as_bytes(), "default").unwrap_err())
}

fn pods(text: &str) -> Vec<Value> {
    expand(text.as_bytes(), "default").unwrap().into_iter().filter(|it| it["kind"] == "Pod").collect()
}

fn web() -> Value {
    stream::documents(WEB.as_bytes()).unwrap().remove(0)
}

/// `WEB` as another kind, with more in its `spec`.
fn like_web(api_version: &str, kind: &str, spec: &Value) -> Value {
    let mut object = web();
    (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
    object["spec"].as_object_mut().unwrap().remove("replicas");
    super::defaults::fill(&mut object["spec"], spec);
    object
}

#[test]
fn a_manifest_is_read_however_it_was_saved() {
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [service, web()]});
    let bare = json!({"metadata": web()["metadata"], "spec": web()["spec"]});
    let forms: [Vec<u8>; 14] = [
        format!("\u{feff}{}", WEB.replace('\n', "\r\n")).into(),
        format!("\u{feff}{WEB}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [b"# caf\xe9\n", WEB.as_bytes()].concat(),
        format!("---\n# Source: a.yaml\n---\n{WEB}...\n---\n").into(),
        format!("{service}\n---\n\u{feff}{WEB}").into(),
        format!("{service}{:#}\n", web()).into(),
        format!("{service}\n---\n{}", web()).into(),
        list.to_string().into(),
        json!({"apiVersion": "apps/v1", "kind": "DeploymentList", "items": [bare]}).to_string().into(),
        WEB.replace("{app: web}", "&app {app: web}").replace("        app: web", "        <<: *app").into(),
        WEB.replace("        app: web", "        app: old\n        app: web").into(),
        WEB.replace("replicas: 2", "replicas: 2.0").into(),
        WEB.replace(
            "  name: web\ns",
            "  name: web\n  namespace: ''\n  creationTimestamp: 9999-12-31T23:59:59Z\ns",
        )
        .into(),
        format!("{WEB}status: {{newerThanUs: 1}}").into(),
    ];
    for form in forms {
        let text = String::from_utf8_lossy(&form);
        assert_eq!(
            expand(&form, "default").expect(&text),
            expand(WEB.as_bytes(), "default").unwrap(),
            "{text}"
        );
    }
}

#[test]
fn values_become_what_the_api_server_makes_of_them() {
    let text = WEB.replace("        app: web", "        app: web\n        tier:")
        + "      volumes: [{name: a, secret: {defaultMode: 0644}}, {name: b, emptyDir: {sizeLimit: 1000}}]";
    let pod = &pods(&text)[0];
    assert_eq!(pod["metadata"]["labels"]["tier"], "");
    assert_eq!(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"], "2");
    assert_eq!(pod["spec"]["volumes"][0]["secret"]["defaultMode"], 0o644);
    assert_eq!(pod["spec"]["volumes"][1]["emptyDir"]["sizeLimit"], "1000");
}

#[test]
fn a_long_list_and_a_long_stream_are_read() {
    let mut large = web();
    let variables = (0..80).map(|index| json!({"name": format!("V{index}"), "value": "a"}));
    large["spec"]["template"]["spec"]["containers"][0]["env"] = variables.collect();
    let list = format!("kind: List\nitems:\n{}", format!("- {large}\n").repeat(700));
    assert_eq!(read(&list).workloads.len(), 700);
    assert_eq!(read(&format!("{WEB}---\n").repeat(1100)).workloads.len(), 1100);
}

#[test]
fn a_mistake_is_named_on_one_line_with_what_was_likely_meant() {
    let selector = "nodeSelector: {a: b}";
    let belongs = "nodeSelector: unknown field: it belongs in spec.template.spec";
    for (text, expected) in [
        (
            WEB.replace("resources:", "resource:"),
            "Deployment web: spec.template.spec.containers[0].resource: unknown field: did you mean `resources`?".into(),
        ),
        (format!("{WEB}{selector}"), format!("web: {belongs}")),
        (format!("{WEB}  {selector}"), format!("web: spec.{belongs}")),
        (format!("{WEB}    {selector}"), format!("web: spec.template.{belongs}")),
        (format!("{WEB}        {selector}"), format!("containers[0].{belongs}")),
        (WEB.replace("      labels:", &format!("      {selector}\n      labels:")), format!("metadata.{belongs}")),
        (format!("{WEB}      nodeselector: {{}}"), "did you mean `nodeSelector`?".into()),
        (format!("{WEB}      replicas: 3"), "spec.replicas: unknown field: it belongs in spec".into()),
        (format!("{WEB}        limits: {{}}"), "it belongs in a container's `resources`".into()),
        (format!("{WEB}          cpu: 1"), "it belongs in `resources.requests`".into()),
        (format!("{WEB}      nodeSelector: {{spot: true}}"), "nodeSelector.spot: invalid type: boolean".into()),
        (WEB.replace("replicas: 2", "replicas: '2'"), "spec.replicas: invalid type: string".into()),
        (WEB.replace("cpu: 2", "memory: 2GB"), "containers[0].resources.requests.memory: \"2GB\" is not a quantity".into()),
        (WEB.replace("cpu: 2", "cpu: -1"), "requests.cpu: \"-1\" is not a quantity".into()),
        (WEB.replace("replicas: 2", "replicas: -2"), "`replicas` is -2".into()),
        (WEB.replace("replicas: 2", "replicas: 2000000000"), "expected at most 150000".into()),
        (WEB.replace("Deployment", "Deploymnet"), "did you mean `Deployment`?".into()),
        (WEB.replace("Deployment", "deployment"), "did you mean `Deployment`?".into()),
        (WEB.replace("Deployment", "Deploy"), "it has the kind \"Deploy\"".into()),
        (format!("{WEB}---\n{}", WEB.replace("kind:", "Kind:")), "document 2, named web, has no `kind`".into()),
        (WEB.replace("  selector", "\tselector"), "tab at line 6, column".into()),
        ("{\"kind\": \"Pod\"}\n{\"kind\" \"Pod\"}".into(), "line 2 column 9".into()),
    ] {
        let error = refusal(&text);
        assert!(error.contains(&expected) && !error.contains('\n'), "{error}\n{text}");
    }
}

#[test]
fn what_another_version_of_kubernetes_may_take_gets_a_note() {
    let text = WEB.replace("apps/v1", "extensions/v1beta1") + "      gravity: low";
    let workload = &read(&text).workloads[0];
    assert!(workload.notes[0].contains("should be apps/v1"), "{:?}", workload.notes);
    assert!(workload.notes[1].starts_with("spec.template.spec.gravity is an unknown field"));
    assert_eq!(workload.template["spec"]["gravity"], "low");
}

#[test]
fn input_that_explodes_is_refused() {
    let level = |at: usize| format!("a{at}: &a{at} [{}]\n", format!("*a{}, ", at - 1).repeat(9));
    let laughs = format!("a0: &a0 [a]\n{}", (1..12).map(level).collect::<String>());
    let repeated = format!("a: &a {}\nb: [{}]", "a".repeat(1 << 20), "*a, ".repeat(10_000));
    for text in [laughs, repeated, "{\"a\":".repeat(100_000), "[".repeat(100_000)] {
        let error = refusal(&text);
        assert!(error.starts_with("it is not YAML or JSON") && error.len() < 300, "{error:.1000}");
    }
}

#[test]
fn a_custom_resource_is_no_error() {
    let volcano = json!({
        "apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": "train"},
        "spec": {"tasks": [{"template": web()["spec"]["template"]}]},
    });
    let certificate =
        json!({"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "spec": {"resource": 1}});
    let rollout =
        like_web("argoproj.io/v1alpha1", "Rollout", &json!({"replicas": 3, "strategy": {"canary": {}}}));
    let contents = read(&format!("{volcano}{certificate}{rollout}"));
    assert_eq!(contents.remarks, ["Job train is a custom resource, and its pods are left out."]);
    let [rollout] = &contents.workloads[..] else { panic!("expected one workload") };
    assert_eq!(rollout.replicas, Replicas::Count(3));
}

#[test]
fn replicas_are_the_pods_that_would_run_at_once() {
    let job = |spec| like_web("batch/v1", "Job", &spec);
    let cron = json!({"jobTemplate": {"spec": job(json!({"parallelism": 4}))["spec"]}});
    for (object, expected) in [
        (like_web("apps/v1", "Deployment", &json!({})), Replicas::Count(1)),
        (like_web("apps/v1", "StatefulSet", &json!({"replicas": 0})), Replicas::Count(0)),
        (like_web("apps/v1", "DaemonSet", &json!({})), Replicas::OnePerNode),
        (job(json!({"completions": 9})), Replicas::Count(1)),
        (job(json!({"parallelism": 5, "completions": 3})), Replicas::Count(3)),
        (json!({"apiVersion": "batch/v1", "kind": "CronJob", "spec": cron}), Replicas::Count(4)),
    ] {
        assert_eq!(read(&object.to_string()).workloads[0].replicas, expected, "{object}");
    }
}

#[test]
fn each_controller_completes_its_pods() {
    let template = json!({"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": 5}}}});
    let spec = json!({"ordinals": {"start": 3}, "volumeClaimTemplates": [template]});
    let mut set = like_web("apps/v1", "StatefulSet", &spec);
    set["spec"]["template"]["spec"]["volumes"] = json!([
        {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
        {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}},
    ]);
    let replica = read(&set.to_string()).workloads[0].replica(0);
    let mount = |name, claim| json!({"name": name, "persistentVolumeClaim": {"claimName": claim}});
    assert_eq!(
        replica.pod["spec"]["volumes"],
        json!([mount("data", "data-web-3"), mount("scratch", "web-3-scratch")])
    );
    assert_eq!(replica.pod["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"], "web-3");
    assert_eq!(replica.claims[0]["metadata"], json!({"namespace": "default", "name": "data-web-3"}));
    assert_eq!(replica.claims[0]["spec"]["resources"]["requests"]["storage"], "5");
    assert_eq!(replica.claims[1]["metadata"]["name"], "web-3-scratch");

    let mut job = like_web("batch/v1", "Job", &json!({}));
    job["metadata"] = json!({"generateName": "backup-"});
    assert_eq!(pods(&job.to_string())[0]["metadata"]["labels"]["batch.kubernetes.io/job-name"], "backup");
    let daemon = &pods(&like_web("apps/v1", "DaemonSet", &json!({})).to_string())[0];
    assert_eq!(daemon["spec"]["tolerations"][5]["key"], "node.kubernetes.io/unschedulable");
}

#[test]
fn what_kubectl_get_prints_is_placed_anew_and_counted_once() {
    let mut spec = web()["spec"]["template"]["spec"].take();
    spec["nodeName"] = "a".into();
    let pod = |name, phase, owner| {
        let owners = json!([{"kind": "ReplicaSet", "name": "set", "uid": owner, "controller": true}]);
        let metadata = json!({"name": name, "uid": name, "ownerReferences": owners});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": {"phase": phase}})
    };
    let mut set = like_web("apps/v1", "ReplicaSet", &json!({}));
    set["metadata"]["uid"] = "here".into();
    let items =
        [pod("own", "Running", "here"), pod("other", "Running", "away"), pod("done", "Failed", "away"), set];
    let pods = pods(&json!({"kind": "List", "items": items}).to_string());
    assert_eq!(pods.iter().map(|pod| &pod["metadata"]["name"]).collect::<Vec<_>>(), ["other", "web-0"]);
    assert_eq!(pods[0]["spec"]["nodeName"], Value::Null);
}

#[test]
fn the_manifests_own_limit_range_and_runtime_class_apply() {
    let text = format!(
        "{WEB}      runtimeClassName: kata\n---\n\
         {{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {{name: kata}}, overhead: {{podFixed: {{cpu: 1}}}}}}\n---\n\
         {{apiVersion: v1, kind: LimitRange, metadata: {{name: a}}, spec: {{limits: [{{type: Container, default: {{cpu: 4, memory: 1Gi}}}}]}}}}"
    );
    let spec = &pods(&text)[0]["spec"];
    assert_eq!(spec["containers"][0]["resources"]["requests"], json!({"cpu": "2", "memory": "1Gi"}));
    assert_eq!(spec["overhead"], json!({"cpu": "1"}));
}

#[tokio::test]
async fn a_draft_comes_with_its_claims_even_if_no_api_server_can_be_asked() {
    let flags =
        Access::augment_args(clap::Command::new("test")).get_matches_from(["test", "--kubeconfig=/nowhere"]);
    let access = Access::from_arg_matches(&flags).unwrap();
    let claim = |name| json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": {}});
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass",
        "metadata": {"name": "fast", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    });
    let mut set =
        like_web("apps/v1", "StatefulSet", &json!({"replicas": 3, "volumeClaimTemplates": [claim("data")]}));
    set["spec"]["template"]["spec"]["volumes"] =
        json!([{"name": "a", "persistentVolumeClaim": {"claimName": "shared"}}]);
    let text = format!("{set}{}{}{class}", claim("shared"), claim("unused"));
    let admit = async |text: &str| parse(text.as_bytes(), "shop").unwrap().remove(0).admit(&access).await;

    let admitted = admit(&text).await.unwrap();
    let completed = |name| {
        let (metadata, spec) =
            (json!({"name": name, "namespace": "shop"}), json!({"storageClassName": "fast"}));
        [json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})]
    };
    assert_eq!(admitted.replicas, Replicas::Count(3));
    assert_eq!(admitted.claims, completed("shared"));
    assert_eq!(admitted.claim_templates, completed("data-web-0"));
    assert_eq!(admitted.pod["spec"]["volumes"][1]["persistentVolumeClaim"]["claimName"], "data-web-0");
    assert!(admitted.notes[0].contains("a dry run has failed"), "{:?}", admitted.notes);
    let error = admit(&WEB.replace("cpu: 2", "cpu: lots")).await.err().unwrap();
    assert!(format!("{error:#}").contains("\"lots\" is not a quantity"), "{error:#}");
}
