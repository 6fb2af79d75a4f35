//! The values on the pages for other platforms, as far as those can be run here.

use anyhow::{Context, Result, bail, ensure};
use plimsoll_sandbox::chart::{parse, render, repository};
use plimsoll_sandbox::objects::{With, named};
use plimsoll_sandbox::{Cluster, User, until};
use plimsoll_tools::Tool;
use serde_json::{Value, json};

use crate::installing::templates;
use crate::support::credentials::run_job;

/// The blocks of YAML on a page.
fn blocks(page: &str) -> Result<Vec<Value>> {
    let text = std::fs::read_to_string(repository("docs").join(page))?;
    let blocks: Vec<_> =
        text.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    parse(&blocks.join("---\n"))
}

fn kubectl(cluster: &Cluster, args: &str) -> Result<String> {
    let mut command = Tool::KUBECTL.command()?;
    let output =
        command.args(["--kubeconfig", &cluster.kubeconfig(User::Admin)]).args(args.split(' ')).output()?;
    ensure!(output.status.success(), "{output:?}");
    Ok(String::from_utf8(output.stdout)?)
}

/// Applies what Helm renders, as a controller that syncs from Git does. The Prometheus Operator's kinds are not here.
fn apply(cluster: &Cluster, values: &Value) -> Result<Vec<Value>> {
    let mut objects = parse(&render(values)?)?;
    objects.retain(|object| object["apiVersion"] != "monitoring.coreos.com/v1");
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let file = cluster.sandbox.write("list.json", list.to_string())?;
    kubectl(cluster, &format!("apply --server-side --force-conflicts --filename={file}")).map(|_| objects)
}

async fn may(cluster: &Cluster, account: &str, what: &str) -> Result<()> {
    until(async || {
        kubectl(cluster, &format!("auth can-i --as=system:serviceaccount:{account} {what}")).map(drop)
    })
    .await
}

#[tokio::test]
async fn kube_prometheus_may_find_our_pods_and_lets_the_collector_in() -> Result<()> {
    let (cluster, blocks) = (Cluster::start().await?, blocks("kube-prometheus.md")?);
    let [monitored, through_prometheus, from_exporters] = &blocks[..] else { bail!("{blocks:?}") };
    cluster.create(&named("v1", "Namespace", "monitoring")).await?;
    let objects = apply(&cluster, &monitored.clone().with(through_prometheus.clone()))?;
    for resource in ["pods", "services", "endpoints", "endpointslices"] {
        may(&cluster, "monitoring:prometheus-k8s", &format!("watch {resource}")).await?;
    }
    let policy =
        objects.iter().find(|object| object["metadata"]["namespace"] == "monitoring").context("no policy")?;
    let selector = &policy["spec"]["ingress"][0]["from"][0]["podSelector"]["matchLabels"];
    let matches = |labels: &Value| labels.clone().with(selector.clone()) == *labels;
    let admitted =
        templates(&objects).into_iter().filter(|(_, template)| matches(&template["metadata"]["labels"]));
    assert_eq!(admitted.map(|(component, _)| component).collect::<Vec<_>>(), ["collector"]);

    apply(&cluster, from_exporters)?;
    may(&cluster, "default:plimsoll-collector", "get /metrics").await
}

#[tokio::test]
async fn a_second_sync_from_git_changes_nothing_and_a_later_one_can_add_a_volume() -> Result<()> {
    let (cluster, blocks) = (Cluster::start().await?, blocks("gitops.md")?);
    let values = &blocks[0]["spec"]["source"]["helm"]["valuesObject"];
    assert_eq!(values, &blocks[1]["spec"]["values"]);
    apply(&cluster, values)?;
    until(async || run_job(&cluster, &["--webhook=plimsoll-webhook"]).await).await?;
    let state = || kubectl(&cluster, "get deployments,jobs,mutatingwebhookconfigurations --output=json");
    let before = state()?;
    assert!(before.contains("caBundle"));
    apply(&cluster, values)?;
    assert_eq!(state()?, before);
    apply(&cluster, &values.clone().with(json!({"image": "other:2", "nats": {"volume": {"enabled": true}}})))
        .map(drop)
}

#[tokio::test]
async fn openshift_may_choose_the_user_and_every_pod_is_restricted() -> Result<()> {
    let cluster = Cluster::start().await?;
    let label = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    cluster.patch(&named("v1", "Namespace", "default"), label).await?;
    let objects = apply(&cluster, &blocks("openshift.md")?[0])?;
    assert_eq!(templates(&objects).len(), 7);
    for (index, (_, template)) in templates(&objects).into_iter().enumerate() {
        let context = template["spec"]["securityContext"].as_object().context("no context")?;
        assert_eq!(context.keys().collect::<Vec<_>>(), ["runAsNonRoot", "seccompProfile"]);
        let pod = template.clone().with(named("v1", "Pod", &format!("pod-{index}")));
        until(async || cluster.create(&pod).await).await?;
    }
    Ok(())
}
