//! `helm upgrade` from the release's chart to today's and back, on the real API server.

use std::path::Path;

use anyhow::{Result, ensure};
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use plimsoll_tools::Tool;

use crate::chart::{install, repository};
use crate::e2e::output;
use crate::objects::{With, named};
use crate::{Cluster, User};

const EVERYTHING: &str = "--set=webhook.enabled=true,nats.volume.enabled=true";

/// `released` is the folder of the release's chart.
pub async fn check(released: &Path) -> Result<()> {
    let cluster = Cluster::start_empty().await?;
    let (admin, today) = (cluster.kubeconfig(User::Admin), repository("k8s/plimsoll"));
    let helm = |args: &[&str]| {
        output(Tool::HELM.command()?.args(args).args(["--namespace=plimsoll", "--kubeconfig", &admin]))
    };
    for (before, after, expected) in [
        (&[][..], "--reset-then-reuse-values", "plimsoll-nats-local"),
        (&[], "--reuse-values", "plimsoll-nats-local"),
        // The same name gives the same claim.
        (&[EVERYTHING], "--reset-then-reuse-values", "plimsoll-nats"),
        (&[EVERYTHING], "--reuse-values", "plimsoll-nats"),
        (&[], EVERYTHING, "plimsoll-nats-volume"),
    ] {
        install(&admin, released, before)?;
        // The second must find what the first has chosen.
        for _ in 0..2 {
            let notes = install(&admin, &today, &[after])?;
            let sets = Api::<StatefulSet>::namespaced(cluster.client(), "plimsoll")
                .list(&ListParams::default())
                .await?;
            let sets: Vec<_> = sets.iter().map(ResourceExt::name_any).collect();
            ensure!(sets == [expected], "from {before:?} with {after}, NATS is {sets:?}");
            let namespace = serde_json::json!({"metadata": {"namespace": "plimsoll"}});
            let config =
                cluster.get(&named("v1", "ConfigMap", "plimsoll-nats").with(namespace)).await?.to_string();
            ensure!(
                config.contains("cert_file")
                    && config.contains("allow_non_tls")
                    && notes.contains("nats.tls.required"),
                "from {before:?} with {after}, NATS does not take both old and new clients: {config}"
            );
        }
        helm(&["rollback", "plimsoll", "1"])?;
        helm(&["uninstall", "plimsoll"])?;
    }
    println!("The release's chart upgrades to today's, and rolls back.");
    Ok(())
}
