//! Nodes that are not set up as in the textbook give the same figures under every source.

use anyhow::{Context, Result};
use plimsoll_load::Signal::{self, Cpu, Disk, Memory};
use plimsoll_runtime::now;
use plimsoll_sandbox::objects::{With, node};
use plimsoll_sandbox::{Service, until};
use plimsoll_tools::Tool;
use serde_json::json;

use crate::support::{
    Front, Scripted, Suite, cpu_is, ensure_holds, on_each, percent, publish, signal_is, snapshot, steady,
};

const MEMORY: &str = "memory_MemTotal_bytes 64";
const ROOT: &str = r#"filesystem_size_bytes{mountpoint="/"} 100; filesystem_readonly{mountpoint="/"} 1"#;

/// A node's name, its series besides `MEMORY`, and the figure that they mean.
fn cases() -> [(&'static str, String, Signal, i64); 6] {
    let var = r#"filesystem_size_bytes{mountpoint="/var"} 100; filesystem_avail_bytes{mountpoint="/var"} 70"#;
    let huge_pages = "memory_HugePages_Total 28; memory_Hugepagesize_bytes 2";
    let old_kernel = "memory_MemFree_bytes 8; memory_Buffers_bytes 8; memory_Cached_bytes 16";
    [
        ("huge-pages", format!("memory_MemAvailable_bytes 6; {huge_pages}"), Memory, 25),
        ("hugetlb", "memory_MemAvailable_bytes 6; memory_Hugetlb_bytes 56".into(), Memory, 25),
        ("zfs", "memory_MemAvailable_bytes 8; zfs_arc_size 34; zfs_arc_c_min 2".into(), Memory, 38),
        ("old-kernel", old_kernel.into(), Memory, 50),
        ("all-read-only", format!(r#"{ROOT}; filesystem_avail_bytes{{mountpoint="/"}} 4"#), Disk, 96),
        ("image", format!(r#"{ROOT}; filesystem_avail_bytes{{mountpoint="/"}} 0; {var}"#), Disk, 30),
    ]
}

async fn exporter(series: impl Fn(f64) -> String + Send + Sync + 'static) -> Result<Scripted> {
    Scripted::start(move |second| {
        format!("node_{MEMORY}\nnode_{}\n", series(second).replace("; ", "\nnode_"))
    })
    .await
}

async fn scrape(suite: &Suite, exporter: &Scripted) -> Result<Service> {
    let port = exporter.address.port().to_string();
    suite
        .service("collector", &["--source=node-exporter", "--interval=300ms", "--exporter-port", &port])
        .await
}

#[tokio::test]
async fn from_node_exporter() -> Result<()> {
    let suite = Suite::start("").await?;
    for (name, series, signal, expected) in cases() {
        let (node, exporter) = (suite.local_node(name).await?, exporter(move |_| series.clone()).await?);
        let _collector = scrape(&suite, &exporter).await?;
        signal_is(&suite.aggregator, name, signal, expected).await?;
        suite.cluster.delete(&node).await?;
    }
    Ok(())
}

async fn from_the_query_api(server: Tool) -> Result<()> {
    let (suite, mut nodes) = (Suite::start("").await?, Vec::new());
    for (name, series, signal, expected) in cases() {
        nodes.push((name, exporter(move |_| series.clone()).await?, signal, expected));
    }
    let time =
        |cpu, mode, seconds: f64| format!(r#"cpu_seconds_total{{cpu="{cpu}",mode="{mode}"}} {seconds}"#);
    let only_idle =
        move |second: f64| [time(0, "idle", 0.2 * second), time(1, "idle", 0.6 * second)].join("; ");
    nodes.push(("only-idle", exporter(only_idle).await?, Cpu, 60));
    let steps_back = move |second: f64| {
        [
            time(0, "idle", second / 2.0),
            time(0, "user", second / 2.0),
            time(0, "iowait", 1e6 - second / 100.0),
        ]
        .join("; ")
    };
    nodes.push(("steps-back", exporter(steps_back).await?, Cpu, 50));

    suite.cluster.create_all(nodes.iter().map(|(name, ..)| node(name))).await?;
    let targets: Vec<_> = nodes
        .iter()
        .map(|(name, exporter, ..)| (exporter.address.to_string(), json!({"node": name})))
        .collect();
    let _running = suite.read_through(server, &targets).await?;
    for (name, _, signal, expected) in &nodes {
        signal_is(&suite.aggregator, name, *signal, *expected).await?;
    }
    Ok(())
}

on_each!({prometheus: PROMETHEUS, victoria_metrics: VICTORIA_METRICS} [from_the_query_api,]);

#[tokio::test]
async fn a_new_boot_and_a_new_machine_of_the_same_name_start_afresh() -> Result<()> {
    let mut suite = Suite::start("").await?;
    let [a] = suite.nodes([0.95]).await?;
    publish(&suite.nats.bus().await?, steady("a", 0.95, 5, 0)).await?;
    let collector = suite.collector().await?;
    collector.metric_reaches("plimsoll_collector_samples_published_total", &[], |it| it > 10).await?;
    a.set_cpu(0.05);
    suite.cluster.patch(&node("a"), json!({"status": {"nodeInfo": {"bootID": "second"}}})).await?;
    cpu_is(&suite.aggregator, "a", 5).await?;

    let status = suite.cluster.get(&node("a")).await?["status"].take();
    suite.cluster.delete(&node("a")).await?;
    collector.reports("node-exporter", true, "scraping 0 nodes").await?;
    a.set_cpu(0.6);
    let (created_at, _) = (now(), suite.cluster.create(&node("a").with(json!({"status": status}))).await?);
    let first = until(async || {
        Some(suite.aggregator.load("a").await?)
            .filter(|load| load.sampled_at > created_at)
            .context("no sample")
    });
    assert_eq!(percent(&first.await?, Cpu), Some(60));
    Ok(())
}

#[tokio::test]
async fn the_kubelets_image_disk_and_pressure_count_beside_the_hosts_figures() -> Result<()> {
    let suite = Suite::start("windows: {now: 1s, average: 3s}").await?;
    let kubelet = Scripted::start(|second| {
        let cpu = json!({"time": now().to_string(), "usageCoreNanoSeconds": second * 1e9, "psi": {"some": {"avg10": 40}}});
        json!({"node": {"cpu": cpu, "runtime": {"imageFs": {"capacityBytes": 1000, "availableBytes": 1}}}}).to_string()
    })
    .await?;
    suite.local_node("a").await?;
    // This /proc has no pressure.
    let stat = suite.cluster.sandbox.write("stat", std::fs::read("/proc/stat")?)?;
    let (proc, url) = (stat.trim_end_matches("/stat"), format!("--kubelet-url=http://{}", kubelet.address));
    let args = ["--source=host,kubelet", "--node-name=a", "--interval=1s", "--proc-root", proc, &url];
    let _collector = suite.service("collector", &args).await?;
    signal_is(&suite.aggregator, "a", Disk, 100).await?;
    signal_is(&suite.aggregator, "a", Signal::CpuPressure, 40).await.map(drop)
}

#[tokio::test]
async fn every_kubelet_can_be_read_without_the_api_servers_proxy() -> Result<()> {
    let mut suite = Suite::start("").await?;
    let (a, token) = (suite.stand_ins.exporter("a", 0.5).await?, suite.cluster.sandbox.password("collector"));
    // It lets in the collector's own token, which the API server would not send.
    let front = Front::start(format!("http://{}", a.address), &format!("Bearer {token}")).await?;
    let port: u16 = front.url.rsplit(':').next().context("no port")?.parse()?;
    let endpoint = json!({"status": {"daemonEndpoints": {"kubeletEndpoint": {"Port": port}}}});
    suite.cluster.patch(&suite.local_node("a").await?, endpoint).await?;
    let args = ["--source=kubelet", "--kubelet-direct", "--kubelet-insecure-tls", "--interval=1s"];
    let _collector = suite.service("collector", &args).await?;
    cpu_is(&suite.aggregator, "a", 50).await.map(drop)
}

#[tokio::test]
async fn doctor_names_each_weighted_signal_that_a_node_lacks_with_the_cause() -> Result<()> {
    let suite = Suite::start("signals: {network: {weight: 5}, cpu: {weight: 0}}").await?;
    suite.local_node("a").await?;
    let exporter = exporter(|_| "memory_MemAvailable_bytes 6".into()).await?;
    let (collector, scheduler) = (scrape(&suite, &exporter).await?, suite.scheduler(1).await?);
    let cli = suite.cli(&scheduler);
    ensure_holds(&cli.failure("doctor").await?, "is not known of a: no collector that was asked knows why")?;
    let said = cli.with("PLIMSOLL_COLLECTOR_URL", &collector.grpc).failure("doctor").await?;
    let lines: Vec<_> = said.lines().skip_while(|line| !line.contains("] signal ")).take(4).collect();
    snapshot("doctor_signals", &lines.join("\n"));
    Ok(())
}
