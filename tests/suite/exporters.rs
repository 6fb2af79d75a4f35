//! The `node-exporter` source, and the formats that it reads.

use std::collections::HashSet;
use std::fs;
use std::net::Ipv4Addr;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use plimsoll_collector::exporter::Scrape;
use plimsoll_collector::exposition::Line;
use plimsoll_load::Signal;
use plimsoll_sandbox::objects::{With, node, pod};
use plimsoll_sandbox::{Cluster, Fault, Service, StandIn, User, free_port, until};
use plimsoll_tools::Tool;
use serde_json::json;

use crate::support::{Front, HOLD, Scripted, Suite, cpu_is, percent, public_data};

#[tokio::test]
async fn every_signal_arrives() -> Result<()> {
    let mut suite = Suite::start("").await?;
    suite.nodes([0.5]).await?;
    let _collector = suite.collector().await?;
    has_the_stand_ins_signals(&suite.aggregator, "a").await
}

pub(crate) async fn has_the_stand_ins_signals(aggregator: &Service, node: &str) -> Result<()> {
    until(async || {
        let load = aggregator.load(node).await?;
        let expected = Signal::ALL.into_iter().zip([50, 10, 30, 20, 40, 15, 0, 5]);
        ensure!(
            expected
                .into_iter()
                .all(|(signal, it)| percent(&load, signal).is_some_and(|got| (got - it).abs() <= 2)),
            "{load:?}"
        );
        Ok(())
    })
    .await
}

#[tokio::test]
async fn memory_is_enforced_while_cpu_is_unknown_and_a_metric_says_so() -> Result<()> {
    let mut suite = Suite::start(HOLD).await?;
    let [a] = suite.nodes([0.0]).await?;
    a.set_memory(0.88);
    a.set_fault(Some(Fault::NoCpu));
    let (_collector, scheduler) = (suite.collector().await?, suite.scheduler(1).await?);
    scheduler
        .metric_reaches("plimsoll_scheduler_unknown_nodes", &[("signal", "cpu")], |nodes| nodes == 1)
        .await?;
    scheduler
        .metric_reaches("plimsoll_scheduler_unknown_nodes", &[("signal", "memory")], |nodes| nodes == 0)
        .await?;
    suite.cluster.create(&pod("web", "100m")).await?;
    suite.cluster.waits_with(&pod("web", "100m"), "over a load limit").await?;
    assert_eq!(scheduler.decision("web").await?.excesses[0].signal(), Signal::Memory.into());
    Ok(())
}

/// Spoils a busy node's CPU counter in each way, and checks that its figures never fall. VictoriaMetrics
/// stores no NaN.
pub(crate) async fn faults_never_look_idle(
    node: &StandIn,
    collector: &Service,
    aggregator: &Service,
    sees_nan: bool,
) -> Result<()> {
    let dropped = async || {
        collector
            .metric("plimsoll_collector_readings_dropped_total", &[("signal", "cpu")])
            .await
            .unwrap_or(0.0)
    };
    cpu_is(aggregator, &node.name, 90).await?;
    for (fault, readings) in
        [(Some(f64::NAN), if sees_nan { 3.0 } else { 0.0 }), (Some(-1.0), 3.0), (None, 1.0)]
    {
        let before = dropped().await;
        match fault {
            Some(value) => node.set_fault(Some(Fault::BusyTimeIs(value))),
            None => node.reset_counter(),
        }
        until(async || (dropped().await >= before + readings).then_some(()).context("nothing was dropped"))
            .await?;
        node.set_fault(None);
        let mended_at = plimsoll_runtime::now();
        let lowest = &mut 1.0_f64;
        until(async || {
            let load = aggregator.load(&node.name).await?;
            let cpu = load.signals[Signal::Cpu].context("unknown")?;
            *lowest = lowest.min(cpu.average.get()).min(cpu.now.map_or(1.0, plimsoll_load::Fraction::get));
            (load.sampled_at > mended_at + Duration::from_secs(2)).then_some(()).context("not sampled since")
        })
        .await?;
        assert!(*lowest > 0.85, "after {fault:?} the node was at {lowest}");
    }
    Ok(())
}

#[tokio::test]
async fn a_faulty_scrape_is_counted_and_never_looks_idle() -> Result<()> {
    let mut suite = Suite::start("").await?;
    let [a] = suite.nodes([0.9]).await?;
    let collector = suite.collector().await?;
    faults_never_look_idle(&a, &collector, &suite.aggregator, true).await?;
    a.set_fault(Some(Fault::Garbage));
    collector.reports("node-exporter", false, "none of node-exporter's metrics").await?;
    assert!(collector.metric("plimsoll_collector_failures_total", &[]).await? >= 1.0);
    cpu_is(&suite.aggregator, "a", 90).await.map(drop)
}

#[tokio::test]
async fn one_exporter_that_hangs_delays_no_other() -> Result<()> {
    let mut suite = Suite::start("").await?;
    let [hung, others @ ..] = suite.nodes([0.3; 20]).await?;
    hung.set_fault(Some(Fault::Hangs));
    let collector = suite.collector().await?;
    let detail = collector.reports("node-exporter", false, "a (").await?;
    assert!(!detail.contains("; "), "{detail}");
    // Had they waited for it, each would have been scraped once in the time that it took to be given up on.
    assert!(others.iter().all(|node| node.scrapes() >= 5));
    for node in &others {
        cpu_is(&suite.aggregator, &node.name, 30).await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_real_exporter_is_read_behind_https_and_a_token_and_asked_only_for_what_we_need() -> Result<()> {
    let (suite, address) = (Suite::start("").await?, format!("127.0.0.1:{}", free_port()?));
    let (sandbox, mut exporter) = (&suite.cluster.sandbox, Tool::NODE_EXPORTER.command()?);
    exporter.args(["--web.listen-address", &address, "--no-collector.zfs", "--no-collector.rapl"]);
    let _exporter = sandbox.spawn(exporter)?;
    let front =
        Front::start(format!("http://{address}"), &format!("Bearer {}", sandbox.password("collector")))
            .await?;
    suite.local_node("a").await?;
    let port = format!("--exporter-port={}", front.url.rsplit(':').next().context("no port")?);
    let start = |args: &[&str]| {
        let shared = ["--source=node-exporter", "--interval=500ms", "--exporter-scheme=https", &port];
        suite.spawn("collector", &[&shared, args].concat())
    };
    start(&[])?.reports("node-exporter", false, "give --exporter-ca-file").await?;
    let (ca, token) = (sandbox.write("ca", &front.authority)?, sandbox.write("token", "wrong")?);
    let refused = start(&["--exporter-ca-file", &ca, "--exporter-token-file", &token])?;
    refused.reports("node-exporter", false, "401 Unauthorized: who are you?").await?;

    let _collector = start(&["--exporter-insecure-tls"])?;
    until(async || percent(&suite.aggregator.load("a").await?, Signal::Cpu).context("no CPU")).await?;
    let asked = front.last.lock().0.query().unwrap_or_default().replace("collect%5B%5D=", "");
    assert_eq!(asked, "cpu&diskstats&filesystem&meminfo&netclass&netdev&pressure");
    Ok(())
}

#[tokio::test]
async fn more_exporters_are_read_than_the_soft_limit_on_files_allows() -> Result<()> {
    const NODES: u32 = 1100;
    // Without stand-ins, since renewing so many Leases would keep the API server busy.
    let (cluster, port, scraped) =
        (Cluster::start().await?, free_port()?, Arc::new(Mutex::new(HashSet::new())));
    let add = async |index| {
        let (ip, scraped) = (Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + index), scraped.clone());
        let status = json!({"status": {"addresses": [{"type": "InternalIP", "address": ip}]}});
        cluster.create(&node(&format!("n{index}")).with(status)).await?;
        let answer = move |_| {
            scraped.lock().insert(index);
            "node_memory_MemTotal_bytes 8\nnode_memory_MemAvailable_bytes 4\n".into()
        };
        Scripted::start_at((ip, port).into(), answer).await
    };
    let _exporters: Vec<_> = stream::iter(0..NODES).map(add).buffer_unordered(16).try_collect().await?;
    let mut limited = Command::new("sh");
    limited
        .args(["-c", r#"ulimit -S -n 1024 && exec "$@""#, "sh"])
        .arg(Service::binary("plimsoll-collector")?);
    let args = [
        "--source=node-exporter",
        "--interval=10s",
        &format!("--exporter-port={port}"),
        &format!("--nats-url=nats://127.0.0.1:{}", free_port()?),
        &format!("--kubeconfig={}", cluster.kubeconfig(User::Collector)),
    ];
    let collector = Service::spawn_as(limited, &cluster.sandbox, "collector", &args)?;
    until(async || {
        let count = scraped.lock().len();
        ensure!(count == NODES as usize, "{count} have been scraped");
        Ok(())
    })
    .await?;
    collector.get("/livez").await.map(drop)
}

#[test]
#[ignore = "reads public data: see PLIMSOLL_DATA in docs/contributing.md"]
fn the_public_scrapes_and_conformance_cases_parse() -> Result<()> {
    for folder in [public_data("node-exporter")?, public_data("openmetrics-valid")?] {
        let mut samples = 0;
        for file in fs::read_dir(folder)? {
            let path = file?.path();
            for line in fs::read_to_string(&path)?.split('\n') {
                let parsed = Line::parse(line).with_context(|| format!("{}: {line}", path.display()))?;
                assert_eq!(parsed.is_none(), line.is_empty() || line.starts_with('#'), "{line}");
                samples += usize::from(parsed.is_some());
            }
        }
        assert!(samples > 50);
    }
    Ok(())
}

#[test]
#[ignore = "reads public data: see PLIMSOLL_DATA in docs/contributing.md"]
fn each_version_of_node_exporter_gives_the_signals_that_it_has() -> Result<()> {
    let folder = public_data("node-exporter")?;
    for (file, signals) in [
        ("e2e-darwin-v1.12.1", ""),
        ("e2e-linux-v0.15.2", "cpu memory disk-io"),
        ("e2e-linux-v1.3.1", "cpu memory disk-io cpu-pressure memory-pressure io-pressure"),
        ("e2e-linux-v1.12.1", "cpu memory disk-io cpu-pressure memory-pressure io-pressure"),
        ("live-ubuntu-v1.0.1", "cpu memory disk disk-io"),
    ] {
        let text = fs::read_to_string(folder.join(file).with_added_extension("txt"))?;
        let snapshot = |text: &str| {
            let mut scrape = Scrape::default();
            scrape.feed(text.as_bytes()).map(|()| scrape.finish(&["/".into()]))
        };
        // The same machine with its CPU counters at zero, so that the reading is the mean since its boot.
        let zeroed = |line: &str| {
            line.rsplit_once(' ')
                .filter(|_| line.starts_with("node_cpu"))
                .map_or(format!("{line}\n"), |it| format!("{} 0\n", it.0))
        };
        let readings = snapshot(&text)?
            .since(&snapshot(&text.lines().map(zeroed).collect::<String>())?, Duration::from_secs(1));
        let known: Vec<_> = readings
            .known()
            .filter(|(signal, _)| *signal != Signal::Network)
            .map(|(signal, _)| signal.name())
            .collect();
        assert_eq!(known.join(" "), signals, "{file}");
        assert!(readings.known().all(|(_, value)| (0.0..1.0).contains(value)), "{file}: {readings:?}");
    }
    Ok(())
}
