//! The `plimsoll` command finds the chart's services through a real kubelet, as far as its user's rights go.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::objects::{With, named, pod};
use crate::{Cli, Cluster, User, until};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// A new service account with these roles, each given by its kind and name.
async fn user(cluster: &Cluster, name: &str, roles: &[(&str, &str)]) -> Result<Cli> {
    cluster.create(&named("v1", "ServiceAccount", name)).await?;
    for (kind, role) in roles {
        let mut binding = named(RBAC, &format!("{kind}Binding"), &format!("{name}-{role}")).with(json!({
            "roleRef": {"kind": kind, "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
        }));
        if *kind == "Role" {
            binding["metadata"]["namespace"] = "plimsoll".into();
        }
        cluster.create(&binding).await?;
    }
    let request = http::Request::post(format!("/api/v1/namespaces/default/serviceaccounts/{name}/token"));
    let answer: Value = cluster.client().request(request.body(br#"{"spec": {}}"#.to_vec())?).await?;
    let admin: Value = serde_json::from_slice(&std::fs::read(cluster.kubeconfig(User::Admin))?)?;
    let kubeconfig = crate::kubeconfig(
        &admin["clusters"][0]["cluster"],
        answer["status"]["token"].as_str().context("no token")?,
    );
    Ok(Cli::new(&cluster.sandbox.write(&format!("{name}.kubeconfig"), kubeconfig)?))
}

async fn says(cli: &Cli, args: &str, succeeds: bool, expected: &str) -> Result<()> {
    let said = until(async || {
        let said = if succeeds { cli.text(args).await? } else { cli.failure(args).await? };
        ensure!(said.contains(expected), "plimsoll {args} says:\n{said}");
        Ok(said)
    });
    println!("$ plimsoll {args}\n{}", said.await?);
    Ok(())
}

/// The pod `web` must have been placed.
pub(super) async fn check(cluster: &Cluster) -> Result<()> {
    let reads =
        json!({"rules": [{"apiGroups": [""], "resources": ["pods", "nodes"], "verbs": ["get", "list"]}]});
    let secrets = json!({"rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]});
    cluster
        .create_all([
            named(RBAC, "ClusterRole", "reads").with(reads),
            named(RBAC, "ClusterRole", "secrets").with(secrets),
        ])
        .await?;
    let (reader, reads) = (("Role", "real-plimsoll-reader"), ("ClusterRole", "reads"));

    println!("\nWith the chart's Role, and the right to read pods and Nodes:");
    let operator = user(cluster, "operator", &[reader, reads]).await?;
    says(&operator, "top", true, "USE is a node's average").await?;
    says(&operator, "explain web", true, "http://jaeger.invalid/trace/").await?;
    says(&operator, "waste", true, "readings over").await?;
    says(&operator, "doctor", true, "the only one has load data").await?;

    println!("Without one of those rights:");
    for (name, roles, args, complaint) in [
        ("stranger", &[][..], "doctor", "cannot look for Plimsoll's pods"),
        ("viewer", &[reads], "top", "cannot read the client's certificate"),
        ("auditor", &[reads, ("ClusterRole", "secrets")], "top", r#"resource "pods/portforward""#),
        ("outsider", &[reader], "explain web", r#"cannot get resource "pods""#),
    ] {
        says(&user(cluster, name, roles).await?, args, false, complaint).await?;
    }

    cluster.reach_webhook_at("plimsoll", "real-plimsoll-webhook", 7442).await?;
    let label = json!({"metadata": {"labels": {"plimsoll.dev/scheduler": "plimsoll"}}});
    cluster.patch(&named("v1", "Namespace", "default"), label).await?;
    let plain = pod("plain", "0").spec(json!({"schedulerName": null}));
    until(async || {
        (cluster.scheduler_for(&plain).await? == "plimsoll").then_some(()).context("it is not routed")
    })
    .await?;
    println!("The chart's webhook routes a pod of a labelled namespace.");
    Ok(())
}
