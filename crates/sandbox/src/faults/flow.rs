//! A steady flow of pods that keeps the cluster about full, and a watch on where they go.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use anyhow::{Result, bail};
use fastrand::Rng;
use plimsoll_runtime::ticker;
use serde_json::{Value, json};
use tokio::sync::{Mutex, watch};

use super::checker;
use crate::Objects;
use crate::objects::{With, pod, term};

/// They ask for a little more than the nodes have.
const LIVING: usize = 32;

fn any_pod(rng: &mut Rng, number: usize) -> Value {
    let app = ["web", "db", "cache", "batch"][rng.usize(..4)];
    let mut pod = pod(&format!("{app}-{number}"), &format!("{}m", 250 * rng.u32(1..=12)));
    let apart = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term(app, "kubernetes.io/hostname")]}});
    pod["spec"]["containers"][0]["ports"] =
        (rng.u8(..6) == 0).then(|| json!([{"containerPort": 80, "hostPort": 80}])).into();
    pod.spec(json!({
        "affinity": (rng.u8(..4) == 0).then_some(apart),
        "nodeSelector": (rng.u8(..5) == 0).then(|| json!({"disk": "ssd"})),
        "priorityClassName": if rng.u8(..8) == 0 { "high" } else { "low" },
    }))
}

/// Creates and deletes pods for ever, except while `pause` is held.
pub(super) async fn churn(objects: &Objects, mut rng: Rng, pause: &Mutex<()>) {
    let (mut ticker, mut living) = (ticker(Duration::from_millis(200)), VecDeque::new());
    for number in 0.. {
        ticker.tick().await;
        let _running = pause.lock().await;
        // The API server may be away, and a pod may have been preempted.
        living.extend(objects.create(&any_pod(&mut rng, number)).await);
        if living.len() > LIVING && (objects.delete(&living[0]).await.is_ok() || objects.pods().await.is_ok())
        {
            living.pop_front();
        }
    }
}

pub(super) async fn pods(objects: &Objects) -> Result<Vec<Value>> {
    Ok(objects.pods().await?.iter().map(serde_json::to_value).collect::<Result<_, _>>()?)
}

/// Checks a consistent list several times in each pod's life, and ends only if one is misplaced.
pub(super) async fn audit(objects: &Objects, placed: &watch::Sender<usize>) -> Result<()> {
    let (mut ticker, mut seen) = (ticker(Duration::from_millis(300)), HashSet::new());
    loop {
        ticker.tick().await;
        let Ok(pods) = pods(objects).await else { continue };
        if let Some(fault) = checker::misplaced(&pods) {
            bail!("{fault}");
        }
        seen.extend(
            pods.iter()
                .filter(|pod| pod["spec"]["nodeName"].is_string())
                .map(|pod| pod["metadata"]["uid"].to_string()),
        );
        placed.send_replace(seen.len());
    }
}
