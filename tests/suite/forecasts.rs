//! From a week in Prometheus, through the aggregator's histories, to a placement.

use std::fmt::Write;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use plimsoll_load::forecast::{DAY, Hour, WEEK};
use plimsoll_protos::v1;
use plimsoll_runtime::bus::{HISTORIES, USAGE};
use plimsoll_runtime::now;
use plimsoll_sandbox::objects::{With, pod, using};
use plimsoll_sandbox::{Prometheus, until};
use prost::Message;
use serde_json::{Value, json};

use crate::support::{QUICK, Suite, cpu_is, ensure_holds, on};

const HASH: &str = "7d9f8b6c5d";
/// Each Deployment, with the hours from now at which its three busy ones begin, and the cores that it uses in them.
const PEAKS: [(&str, usize, f64); 3] = [("resident", 6, 5.0), ("together", 6, 3.0), ("apart", 16, 3.0)];

/// A pod of a Deployment, which idles at 100m.
fn replica(app: &str) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{app}-{HASH}"), "uid": "1", "controller": true});
    let metadata = json!({"ownerReferences": [owner], "labels": {"pod-template-hash": HASH}});
    using("100m", pod(&format!("{app}-{HASH}-zzzzz"), "100m")).with(json!({"metadata": metadata}))
}

/// cAdvisor's series for the week up to two hours before `present`. Each Deployment has had a new pod every day.
fn past(present: Hour) -> Result<String> {
    let (mut cpu, mut memory) = (String::new(), String::new());
    for ((app, from, peak), (day, suffix)) in
        PEAKS.iter().flat_map(|peak| "bcdfghj".chars().enumerate().map(move |day| (peak, day)))
    {
        let (labels, mut seconds) =
            (format!(r#"namespace="default",pod="{app}-{HASH}-xxxx{suffix}",container="main""#), 0.0);
        for (hour, minute) in (day * DAY..((day + 1) * DAY).min(WEEK - 2))
            .flat_map(|hour| (2..=60).step_by(2).map(move |minute| (hour, minute)))
        {
            seconds += 120.0 * if (*from..from + 3).contains(&(hour % DAY)) { *peak } else { 0.1 };
            let at = ((present - WEEK + hour).start() + Duration::from_mins(minute)).millis() / 1000;
            writeln!(cpu, "container_cpu_usage_seconds_total{{{labels}}} {seconds} {at}")?;
            writeln!(memory, "container_memory_working_set_bytes{{{labels}}} 1e8 {at}")?;
        }
    }
    Ok(cpu + &memory)
}

#[tokio::test]
async fn on_its_first_day_a_pod_avoids_an_idle_node_whose_pod_will_peak_with_it() -> Result<()> {
    let (mut suite, present) = (Suite::start(QUICK).await?, Hour::of(now()));
    let [a, b] = suite.nodes([0.05, 0.3]).await?;
    let targets =
        [(&a, "a"), (&b, "b")].map(|(node, name)| (node.address.to_string(), json!({"node": name})));
    let prometheus =
        Prometheus::with_past(&suite.cluster.sandbox, &past(present)?, Duration::from_secs(1), &targets)
            .await?;
    suite.cluster.create(&on("a", replica("resident"))).await?;
    let args = [
        "--source=prometheus",
        "--interval=500ms",
        "--usage-interval=500ms",
        "--prometheus-url",
        &prometheus.url,
    ];
    let collector = suite.service("collector", &args).await?;
    collector.reports("prometheus/history", true, "read the last week of 3 workloads").await?;
    cpu_is(&suite.aggregator, "a", 6).await?;
    cpu_is(&suite.aggregator, "b", 30).await?;
    are_stored(&suite).await?;
    let labels = [("signal", "cpu"), ("method", "joint history")];
    let error = suite.aggregator.metric("plimsoll_aggregator_forecast_error_total", &labels).await?;
    let used = suite.aggregator.metric("plimsoll_aggregator_forecast_use_total", &labels).await?;
    assert!(used > 0.0 && error < used / 10.0, "{error} of {used}");

    // Nothing is left to make the forecasts from but what was stored.
    suite.aggregator.process.kill();
    suite.nats.bus().await?.purge(USAGE, USAGE.all()).await?;
    suite.aggregator.restart().await?;
    suite.aggregator.reports("forecasts", true, "following").await?;
    let scheduler = suite.scheduler(2).await?;
    let cli = suite.cli(&scheduler);
    let peak = until(async || {
        Some(cli.json("top").await?["nodes"][0]["forecast"]["cpu"].take())
            .filter(Value::is_object)
            .context("no forecast")
    })
    .await?;
    let is_busy = |hour| peak["at"] == (present + hour).start().to_string();
    assert!(
        (0.65..0.85).contains(&peak["peak"].as_f64().context("no peak")?) && (6..9).any(is_busy),
        "{peak}"
    );
    ensure_holds(&cli.text("top -o wide").await?, "% in ")?;
    let coming_day = cli.json("explain node/a").await?["comingDay"].take();
    let highs = coming_day.as_array().into_iter().flatten().filter_map(|hour| hour["high"]["cpu"].as_f64());
    assert!(highs.clone().count() == 24 && highs.filter(|high| *high > 0.6).count() < 6, "{coming_day}");
    assert!(coming_day[7]["high"]["cpu"].as_f64() > Some(0.6), "{coming_day}");

    assert_eq!(suite.cluster.place(&replica("apart")).await?, "a");
    assert_eq!(suite.cluster.place(&replica("together")).await?, "b");
    let explain = format!("explain together-{HASH}-zzzzz");
    let text = until(async || cli.text(&explain).await).await?;
    ["Pod's forecast:", "with the pod, CPU peaks at", "Forecast"]
        .iter()
        .try_for_each(|part| ensure_holds(&text, part))?;

    suite.aggregator.metric_reaches("plimsoll_aggregator_shards", &[], |shards| shards == 64).await?;
    suite.nats.wipe()?;
    are_stored(&suite).await
}

/// Waits until NATS holds the week of each Deployment, with a forecast.
async fn are_stored(suite: &Suite) -> Result<()> {
    let bus = suite.nats.bus().await?;
    for (app, ..) in PEAKS {
        until(async || {
            let stored =
                bus.last(HISTORIES, &HISTORIES.sharded_subject(&format!("default/Deployment/{app}"))).await?;
            let (_, history) = v1::History::decode(stored.context("it is not stored")?)?.restore()?;
            ensure!(
                history.hours().flatten().count() > WEEK - 5 && history.forecast().is_some(),
                "{history:?}"
            );
            Ok(())
        })
        .await?;
    }
    Ok(())
}
