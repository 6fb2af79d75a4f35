//! Changes and faults while everything runs.

use std::os::unix::fs::symlink;

use anyhow::{Context, Result};
use plimsoll_runtime::now;
use plimsoll_sandbox::objects::{node, pod};
use plimsoll_sandbox::{faults, until};

use crate::support::{HOLD, Suite, cpu_is};

#[tokio::test]
async fn a_short_series_of_overlapping_faults_breaks_nothing() -> Result<()> {
    let report =
        faults::Series { count: 12, seed: 7, only: Vec::new(), release: None }.run(|_, _| {}).await?;
    assert!(report.faults.len() == 12 && report.pods.bound > 100 && report.pods.preempted > 0, "{report:?}");
    Ok(())
}

#[tokio::test]
async fn the_policy_follows_a_config_maps_swap_and_a_bad_edit_keeps_the_old_one() -> Result<()> {
    let mut suite = Suite::start(HOLD).await?;
    suite.nodes([0.8]).await?;
    let services = (suite.collector().await?, suite.annotator().await?, suite.scheduler(1).await?);
    let (cluster, web, readers) =
        (&suite.cluster, pod("web", "100m"), [&suite.aggregator, &services.1, &services.2]);
    // The kubelet writes each version beside the last, and then moves a link.
    let swap = |version: &str, text: &str| {
        let link = cluster.sandbox.folder().join("link");
        symlink(cluster.sandbox.write(version, text)?, &link)?;
        anyhow::Ok(std::fs::rename(link, &suite.policy)?)
    };
    swap("bad", "signals: {cpu: {limits: {average: 90}}}")?;
    for service in readers {
        service.metric_reaches("plimsoll_policy_invalid", &[], |it| it == 1).await?;
        service.reports("policy", false, "signals.cpu.limits.average").await?;
    }
    cluster.create(&web).await?;
    cluster.waits_with(&web, "over a load limit").await?;

    swap(
        "good",
        "relaxAfter: 1h\nsignals: {cpu: {limits: {average: 90%}}}\nwindows: {average: 2m}\nannotations: {minInterval: 1s}",
    )?;
    cluster.node_of(&web).await?;
    until(async || {
        let annotations = cluster.get(&node("a")).await?["metadata"]["annotations"].to_string();
        (annotations.contains("cpu-avg-2m") && !annotations.contains("avg-5m"))
            .then_some(())
            .context(annotations)
    })
    .await?;
    for service in readers {
        service.metric_reaches("plimsoll_policy_reloads_total", &[], |it| it == 1).await?;
        service.metric_reaches("plimsoll_policy_invalid", &[], |it| it == 0).await?;
    }
    cpu_is(&suite.aggregator, "a", 80).await.map(drop)
}

#[tokio::test]
async fn scraping_collectors_scale_up_and_down_with_no_node_lost_or_counted_twice() -> Result<()> {
    let mut suite = Suite::start("").await?;
    let (nodes, port) = (suite.nodes([0.4; 9]).await?, suite.stand_ins.exporter_port.to_string());
    let mut running = Vec::new();
    for count in [1, 3, 2] {
        let args = |index| format!("--partition={index}/{count}");
        let spawn = |index| {
            suite.spawn(
                "collector",
                &["--source=node-exporter", "--interval=300ms", "--exporter-port", &port, &args(index)],
            )
        };
        // As in a rolling update, the old ones stop only once the new ones run.
        let old = std::mem::replace(&mut running, (0..count).map(spawn).collect::<Result<_>>()?);
        let mut scraped = 0;
        for collector in &mut running {
            collector.metric_reaches("plimsoll_collector_samples_published_total", &[], |it| it > 0).await?;
            let detail = collector.reports("node-exporter", true, "scraping").await?;
            scraped += detail.split(' ').nth(1).context("no count")?.parse::<usize>()?;
        }
        assert_eq!(scraped, nodes.len());
        drop(old);
        let changed_at = now();
        for node in &nodes {
            until(async || {
                (cpu_is(&suite.aggregator, &node.name, 40).await?.sampled_at > changed_at)
                    .then_some(())
                    .context("silent")
            })
            .await?;
        }
    }
    Ok(())
}
