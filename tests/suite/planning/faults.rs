//! A Prometheus that is missing, slow, partial or another cluster's gives its cause, and no plan.

use anyhow::{Result, ensure};
use plimsoll_plan::Timeline;
use plimsoll_runtime::now;
use plimsoll_sandbox::planning::Estate;
use plimsoll_sandbox::{Prometheus, free_port};
use plimsoll_tools::Tool;

use super::{DAY, STEP, populated};
use crate::support::{Scripted, ensure_holds};

#[tokio::test]
async fn each_fault_of_the_history_is_named() -> Result<()> {
    let (estate, whole) = (Estate::generate(6, 24, 3)?, Timeline::until(now(), 2 * DAY, 3 * STEP));
    let (cluster, cli) = populated(&estate).await?;
    // One store holds every case, each under a cluster's name.
    let of = |name: &str, timeline: &Timeline| estate.scrapes(timeline, &format!(r#"cluster="{name}","#));
    let only = |text: String, part: &str| {
        text.split_inclusive('\n').filter(|line| line.contains(part)).collect::<String>()
    };
    let past = [
        of("sound", &whole).cadvisor,
        of("sound", &whole).node_exporter,
        of("bare", &whole).node_exporter,
        of("other", &whole).cadvisor.replace("node-", "staging-"),
        only(of("partial", &whole).cadvisor, "pod=\"web-"),
        only(of("cpu", &whole).cadvisor, "container_cpu"),
        // Its first node has been replaced, and node-exporter knew it only by its address.
        of("scaled", &whole)
            .cadvisor
            .replace(r#"node="node-01""#, r#"node="former",instance="10.0.0.9:10250""#),
        of("scaled", &whole).node_exporter.replace("node-01:", "10.0.0.9:"),
        // It has no node-exporter, and its nodes' busy time is that of their root cgroups.
        of("root", &whole).cadvisor,
        only(of("root", &whole).node_exporter, r#"mode="user""#)
            .replace("node_cpu_seconds_total{", r#"container_cpu_usage_seconds_total{id="/","#),
        only(of("root", &whole).node_exporter, "MemAvailable")
            .replace("node_memory_MemAvailable_bytes{", r#"container_memory_working_set_bytes{id="/","#),
        of("young", &Timeline::until(now(), DAY / 8, 3 * STEP)).cadvisor,
        of("stopped", &Timeline::until(now() - DAY / 2, 3 * DAY / 2, 3 * STEP)).cadvisor,
        of("frequent", &Timeline::until(now(), DAY / 2, STEP / 5)).cadvisor,
        of("frequent", &Timeline::until(now(), DAY / 2, STEP / 5)).node_exporter,
    ];
    let store = Prometheus::backfilled(Tool::PROMETHEUS, &cluster.sandbox, &past.concat(), &[]).await?;
    let plan = |name: &str| {
        format!(r#"plan --prometheus-url {} --since 2d --prometheus-selector cluster="{name}""#, store.url)
    };

    ensure!(!cli.text(&plan("sound")).await?.contains("covers only"));
    for (name, cause) in [
        (
            "bare",
            "no series container_cpu_usage_seconds_total of any pod in the last 2d: see that it scrapes each kubelet's cAdvisor",
        ),
        ("cpu", "no series container_memory_working_set_bytes"),
        ("other", "seems to be of another cluster"),
        ("partial", "the history is partial"),
        ("young", "A plan needs 6"),
    ] {
        ensure_holds(&cli.failure(&plan(name)).await?, cause)?;
    }
    ensure!(!cli.text(&plan("scaled")).await?.contains("no longer has"));
    // What was available stands for what is used there, so its nodes are far fuller than their pods say.
    let root = cli.json(&plan("root")).await?;
    ensure!(!root["cautions"].to_string().contains("whole machine"), "{}", root["cautions"]);
    ensure!(root["today"]["hottestNode"]["memory"].as_f64() > Some(0.75), "{}", root["today"]["hottestNode"]);
    let stopped = cli.text(&plan("stopped")).await?;
    ensure_holds(&stopped, "The history covers only 1.5 days of the 2 days that were asked for")?;
    ensure_holds(
        &stopped,
        "Neither node-exporter nor cAdvisor has figures of the whole machine for 6 nodes",
    )?;
    let (often, seldom) = (cli.json(&plan("frequent")).await?, cli.json(&plan("sound")).await?);
    let memory = [&often, &seldom].map(|it| it["used"]["mean"]["memoryBytes"].as_f64().unwrap_or_default());
    ensure!(
        (memory[0] / memory[1] - 1.0).abs() < 0.1 && often["history"]["stepSeconds"] == 300,
        "{}",
        often["history"]
    );

    let at = |url: &str| format!("plan --prometheus-url {url} --since 2d --request-timeout 2s");
    ensure_holds(&cli.failure(&at(&store.url)).await?, "it holds several clusters: give one of cluster=\"")?;
    let closed = format!("http://127.0.0.1:{}", free_port()?);
    ensure_holds(&cli.failure(&at(&closed)).await?, &format!("cannot read the history from {closed}"))?;
    for (answer, cause) in [
        ("<html>Sign in</html>", "is not that of Prometheus's query API"),
        (
            r#"{"status": "success", "warnings": ["store 2 is down"], "data": {"result": []}}"#,
            "may be partial",
        ),
    ] {
        let server = Scripted::start(move |_| answer.into()).await?;
        ensure_holds(&cli.failure(&at(&format!("http://{}", server.address))).await?, cause)?;
    }
    store.process.freeze(true)?;
    ensure_holds(&cli.failure(&at(&store.url)).await?, "Prometheus did not answer within 2 s")?;
    ensure_holds(&cli.failure("plan").await?, "no Service of Prometheus under a usual name")?;
    ensure_holds(
        &cli.failure(&format!("{} --as nobody", at(&closed))).await?,
        "cannot list the cluster's nodes",
    )
}
