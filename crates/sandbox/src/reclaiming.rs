//! What the chart installs for sizing and placeholders, for a scheduler that runs on this machine.

use anyhow::Result;
use serde_json::{Value, json};

use crate::chart::{parse, render};
use crate::credentials::{mount, run_job};
use crate::{Cluster, free_port, until};

/// The name of the webhook's configuration and of its Service.
pub const WEBHOOK: &str = "plimsoll-webhook";

/// Installs the rights and objects that this policy calls for, and returns the scheduler's flags for its webhook.
pub async fn install(cluster: &Cluster, policy: &Value) -> Result<[String; 2]> {
    for object in parse(&render(&json!({"policy": policy}))?)? {
        let is_cluster_wide = object["metadata"]["namespace"].is_null();
        match object["metadata"]["name"].as_str().unwrap_or_default() {
            "plimsoll-scheduler" if object["rules"].is_array() => {
                cluster.patch(&object, json!({"rules": object["rules"]})).await?
            }
            "plimsoll-credentials" if !is_cluster_wide => {}
            WEBHOOK | "plimsoll-credentials" | "plimsoll-sizing" | "plimsoll-placeholder" => {
                drop(cluster.create(&object).await?)
            }
            _ => {}
        }
    }
    let port = free_port()?;
    let mut flags = [format!("--webhook-addr=127.0.0.1:{port}"), String::new()];
    if policy["sizing"]["mode"] == "apply" {
        cluster.reach_webhook_at("default", WEBHOOK, port).await?;
        until(async || run_job(cluster, &["--webhook", WEBHOOK]).await).await?;
        flags[1] = format!("--webhook-tls-dir={}", mount(cluster, "webhook").await?);
    }
    Ok(flags)
}
