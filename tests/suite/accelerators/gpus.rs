//! GPUs are packed, and their load is measured. A scripted server stands in for dcgm-exporter.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use plimsoll_sandbox::devices::{claim, claiming, from_template, request, slice};
use plimsoll_sandbox::objects::{With, container, node, pod};
use plimsoll_sandbox::{Cli, packing, until};
use plimsoll_tools::Tool;
use serde_json::{Value, json};

use super::Site;
use crate::support::{QUICK, Scripted, Suite, ensure_holds, on, public_data, snapshot};

fn gpu_node(name: &str, gpus: usize) -> Value {
    let gpus = json!({"nvidia.com/gpu": gpus.to_string()});
    node(name).with(json!({"status": {"allocatable": gpus, "capacity": gpus}}))
}

fn taking(name: &str, gpus: usize) -> Value {
    let limits = json!({"resources": {"limits": {"nvidia.com/gpu": gpus.to_string()}}});
    pod(name, "0").spec(json!({"containers": [container(json!({"cpu": "500m"})).with(limits)]}))
}

#[tokio::test]
async fn a_nodes_last_gpu_is_taken_before_an_empty_node_is_broken_into() -> Result<()> {
    let site = Site::start(2).await?;
    site.create_all([gpu_node("busy", 8), gpu_node("empty", 8), on("busy", taking("seven", 7))]).await?;
    site.create_all([slice("n0", 8), slice("n1", 8), claim("seven", [request(7)])]).await?;
    let _scheduler = site.scheduler("").await?;
    assert_eq!(site.place(&taking("one", 1)).await?, "busy");
    let busy = site.place(&claiming(pod("claims-seven", "3500m"), &["seven"])).await?;
    assert_eq!(site.place(&from_template(pod("claims-one", "500m"), "one")).await?, busy);
    Ok(())
}

#[tokio::test]
async fn a_pod_without_gpus_does_not_take_the_cpu_that_they_need() -> Result<()> {
    let site = Site::start(2).await?;
    site.create_all([gpu_node("gpus", 8), slice("n0", 8), on("n1", pod("web", "2"))]).await?;
    let _scheduler = site.scheduler("").await?;
    assert_eq!(site.place(&pod("batch", "6")).await?, "n1");
    site.place(&pod("overflow", "6")).await.map(drop)
}

#[test]
#[ignore = "reads public data: see PLIMSOLL_DATA in docs/contributing.md"]
fn a_production_cluster_gives_out_more_gpus_than_under_kube_scheduler() -> Result<()> {
    let packing = packing::compare(&public_data("openb")?, 1)?;
    ensure!(packing.allocated[1..].iter().all(|(_, theirs)| *theirs < packing.allocated[0].1), "{packing:?}");
    Ok(())
}

/// One GPU that works and one that rests, both held by a pod. Once `is_blind`, it gives only a MIG instance's zero.
async fn exporter(is_blind: Arc<AtomicBool>) -> Result<Scripted> {
    Scripted::start(move |_| {
        let series = |(gpu, pod, busy): (u8, &str, u8)| {
            let labels = format!(r#"UUID="GPU-{gpu}",Hostname="a",namespace="default",pod="{pod}""#);
            if is_blind.load(Ordering::Relaxed) {
                return format!("DCGM_FI_DEV_GPU_UTIL{{{labels},GPU_I_ID=\"1\"}} 0\n");
            }
            format!("DCGM_FI_DEV_GPU_UTIL{{{labels}}} {busy}\nDCGM_FI_DEV_FB_USED{{{labels}}} 100\nDCGM_FI_DEV_FB_FREE{{{labels}}} 300\n")
        };
        [(0, "train", 90), (1, "notebook", 0)].map(series).concat()
    })
    .await
}

async fn suite_with_holders() -> Result<Suite> {
    let (suite, running) = (Suite::start(QUICK).await?, json!({"status": {"phase": "Running"}}));
    suite.cluster.create_all([gpu_node("a", 4), gpu_node("b", 4), node("c")]).await?;
    suite
        .cluster
        .create_all(["train", "notebook"].map(|name| on("a", taking(name, 1)).with(running.clone())))
        .await?;
    Ok(suite)
}

/// Waits until `top` shows this of the node `a`, and `waste` that of the pod `notebook`.
async fn shows(cli: &Cli, busy: Option<f64>, idle: Option<u64>) -> Result<()> {
    until(async || {
        let (gpus, waste) = (cli.json("top").await?["nodes"][0]["gpus"].take(), cli.json("waste").await?);
        ensure!(
            gpus == json!({"offered": 4, "held": 2, "busy": busy, "memory": busy.map(|_| 0.25)}),
            "{gpus}"
        );
        let notebook = waste.as_array().into_iter().flatten().find(|row| row["name"] == "notebook");
        ensure!(notebook.is_some_and(|row| row["gpus"]["idle"] == json!(idle)), "{waste}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn the_load_of_gpus_is_shown_and_scores_and_is_unknown_once_it_is_not_measured() -> Result<()> {
    let (suite, is_blind) = (suite_with_holders().await?, Arc::<AtomicBool>::default());
    let exporter = exporter(is_blind.clone()).await?;
    let status = json!({"status": {"phase": "Running", "podIP": "127.0.0.1"}, "metadata": {"namespace": "kube-system"}});
    suite.cluster.create(&on("a", pod("dcgm", "0")).with(status)).await?;
    let port = exporter.address.port().to_string();
    let collector = suite
        .service(
            "collector",
            &["--source=kubelet", "--dcgm-selector=app=dcgm", "--dcgm-port", &port, "--usage-interval=1s"],
        )
        .await?;
    let scheduler = suite.scheduler(0).await?;
    let cli = suite.cli(&scheduler);
    shows(&cli, Some(0.45), Some(1)).await?;
    snapshot("top_gpus", &cli.text("top").await?);
    snapshot("waste_gpus", &cli.text("waste").await?);
    ensure_holds(&cli.text("explain node/a").await?, "2 of 4 are held, and they are 45% busy")?;
    let file = suite.cluster.sandbox.write("next.json", taking("next", 1).to_string())?;
    ensure_holds(&cli.json(&format!("explain -f {file}")).await?.to_string(), "GpuLoad")?;

    is_blind.store(true, Ordering::Relaxed);
    shows(&cli, None, None).await?;
    collector.reports("dcgm-exporter", false, "MIG needs").await.map(drop)
}

#[tokio::test]
async fn the_load_of_gpus_comes_through_prometheus_and_ends_with_its_series() -> Result<()> {
    let (suite, has_ended) = (suite_with_holders().await?, Arc::<AtomicBool>::default());
    let exporter = exporter(has_ended.clone()).await?;
    let own = json!({"namespace": "gpu-operator", "pod": "nvidia-dcgm-exporter-x"});
    let _reader = suite.read_through(Tool::PROMETHEUS, &[(exporter.address.to_string(), own)]).await?;
    let scheduler = suite.scheduler(0).await?;
    shows(&suite.cli(&scheduler), Some(0.45), Some(1)).await?;
    has_ended.store(true, Ordering::Relaxed);
    shows(&suite.cli(&scheduler), None, None).await
}
