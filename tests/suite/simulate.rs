//! `plimsoll simulate`, as its users run it.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use plimsoll_sandbox::{Cli, Sandbox, Service};
use serde_json::Value;

use crate::support::{ensure_holds, public_data};

fn simulate(args: &[&str]) -> Result<String> {
    let output = Command::new(Service::binary("plimsoll")?).arg("simulate").args(args).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

#[test]
#[ignore = "reads public data: see PLIMSOLL_DATA in docs/contributing.md"]
fn adaptive_leads_every_peer_on_one_seed_of_the_standard_replay() -> Result<()> {
    let folder = public_data("google-2011")?;
    let [trace, workloads] =
        ["usage.csv.gz", "workloads.csv"].map(|name| folder.join(name).display().to_string());
    let report: Value = serde_json::from_str(&simulate(&[
        "--trace",
        &trace,
        "--workloads",
        &workloads,
        "--seeds=101-101",
        "-ojson",
    ])?)?;
    let figure =
        |contender: usize, name| report["contenders"][contender]["mean"][name].as_f64().context("no figure");
    for (peer, most) in [(0, 0.5), (1, 0.5), (2, 0.9), (3, 0.9)] {
        ensure!(figure(5, "balance")? <= most * figure(peer, "balance")?, "{report}");
    }
    ensure!(figure(5, "overloaded")? <= figure(0, "overloaded")? / 20.0, "{report}");
    Ok(())
}

/// The mean figures of each contender, for these flags and a folder of the public data.
fn means(folder: &str, files: &[(&str, &str)], args: &[&str]) -> Result<Vec<Value>> {
    let folder = public_data(folder)?;
    let files: Vec<_> =
        files.iter().map(|(flag, name)| format!("--{flag}={}", folder.join(name).display())).collect();
    let args =
        [args, &["--seeds=1", "-ojson"], &files.iter().map(String::as_str).collect::<Vec<_>>()].concat();
    let report: Value = simulate(&args)?.parse()?;
    Ok(report["contenders"].as_array().into_iter().flatten().map(|it| it["mean"].clone()).collect())
}

#[test]
#[ignore = "reads public data: see PLIMSOLL_DATA in docs/contributing.md"]
fn sizing_gives_back_five_nodes_in_six_of_azures_and_raises_no_overload_on_googles() -> Result<()> {
    let files =
        [("trace", "usage.csv.gz"), ("workloads", "workloads-sized.csv"), ("nodes", "nodes-sized.csv")];
    let azure = means(
        "azure-2017",
        &files,
        &["--cpu-unit=1m", "--memory-unit=1Mi", "--autoscale", "--size", "--contenders=requests"],
    )?;
    for (figure, most) in
        [("meanNodes", 16.0), ("overloaded", 0.001), ("highestMemory", 0.9), ("movedDaily", 0.05)]
    {
        ensure!(azure[1][figure].as_f64().is_some_and(|it| it <= most), "{figure}: {azure:?}");
    }
    ensure!(azure[0]["meanNodes"].as_f64() >= Some(85.0) && azure[0]["resized"] == 0.0, "{azure:?}");

    let google = means("google-2011", &files[..1], &["--size", "--contenders=adaptive"])?;
    ensure!(google[1]["resized"].as_f64() > Some(100.0), "{google:?}");
    ensure!(google[1]["overloaded"].as_f64() <= google[0]["overloaded"].as_f64(), "{google:?}");
    Ok(())
}

#[test]
fn four_node_shows_each_batch_compares_a_policy_file_and_writes_a_page() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let (policy, page) =
        (sandbox.write("packing.yaml", "strategy: pack")?, sandbox.write("report.html", "")?);
    let text = simulate(&["--scenario=four-node", "--seeds=1", "--policy", &policy, "--html", &page])?;
    let last = text.lines().last().context("no output")?;
    assert!(
        text.contains("packing.yaml") && last.starts_with("5 ") && last.matches(" 0/").count() == 7,
        "{text}"
    );
    assert!(fs::read_to_string(page)?.contains("<polyline"));
    Ok(())
}

#[test]
fn a_wrong_trace_is_refused_with_its_name_line_and_cause() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let error = |text: &str| {
        anyhow::Ok(simulate(&["--trace", &sandbox.write("use.csv", text)?]).unwrap_err().to_string())
    };
    assert!(
        error("workload;step;cpu;memory\r\nweb;0;1,5;lots")?
            .contains("use.csv: line 2: `memory` is \"lots\"")
    );
    assert!(
        error("workload,step,cpu,memory\nweb,0,1,5000000000")?.contains("check --cpu-unit and --memory-unit")
    );
    Ok(())
}

const TRACE: &str = "workload,step,cpu,memory,arrival\nweb,0,10,10,0\nweb,11,10,10,0\n";

#[tokio::test]
async fn a_report_never_takes_the_place_of_an_input() -> Result<()> {
    let (cli, sandbox) = (Cli::new("/nowhere"), Sandbox::new()?);
    let trace = sandbox.write("use.csv", TRACE)?;
    let [soft, hard] = ["soft", "hard"].map(|name| format!("{trace}.{name}"));
    std::os::unix::fs::symlink(&trace, &soft)?;
    fs::hard_link(&trace, &hard)?;
    for (flag, page) in
        [("trace", &trace), ("trace", &soft), ("trace", &hard), ("nodes", &trace), ("policy", &soft)]
    {
        ensure_holds(
            &cli.failure(&format!("simulate --{flag} {trace} --html {page}")).await?,
            "is also an input",
        )?;
    }
    let redirected = cli
        .command(&format!("simulate --trace - --html {trace}"))?
        .stdin(fs::File::open(&trace)?)
        .output()?;
    ensure_holds(&String::from_utf8(redirected.stderr)?, "is also an input")?;
    assert_eq!(fs::read_to_string(trace)?, TRACE);
    Ok(())
}

#[tokio::test]
async fn a_flag_that_cannot_mean_what_it_says_is_refused() -> Result<()> {
    let (cli, sandbox) = (Cli::new("/nowhere"), Sandbox::new()?);
    let trace = sandbox.write("use.csv", TRACE.replace(",11,", ",100000,"))?;
    for (flags, cause) in [
        ("--step 24h", "its 100001 steps of 24h are more than 366 days"),
        ("--step 5M", "such as 5m"),
        ("--cpu-unit 20M", "expected cores above 0"),
        ("--memory-unit 1m", "at least one byte"),
    ] {
        let ran = cli.run(&format!("simulate --trace {trace} {flags}")).await?;
        ensure!(ran.code != Some(0) && ran.stderr.contains(cause), "{ran:?}");
    }
    Ok(())
}

#[tokio::test]
async fn one_of_a_thing_is_singular_and_what_is_not_read_is_named() -> Result<()> {
    let (cli, sandbox) = (Cli::new("/nowhere"), Sandbox::new()?);
    let (trace, nodes) =
        (sandbox.write("use.csv", TRACE)?, sandbox.write("nodes.csv", "cpu,memory,gpu\n8,32,1")?);
    let ran = cli.run(&format!("simulate --trace {trace} --nodes {nodes} --seeds 1 --cpu-unit 500u")).await?;
    ensure_holds(&ran.stdout, "0.5m and 61.44 MiB where it names none: 1 node, 1 pod on average")?;
    ensure_holds(&ran.stdout, "Means over 1 seed;")?;
    ensure_holds(&ran.stderr, "nodes.csv: the column `gpu` is not read")
}

#[tokio::test]
async fn the_columns_pool_and_zone_bring_a_policys_pools_into_play() -> Result<()> {
    let (cli, sandbox) = (Cli::new("/nowhere"), Sandbox::new()?);
    let rows = (0..6).map(|pod| TRACE.replace("web", &format!("pod{pod}"))).collect::<Vec<_>>();
    let trace = sandbox.write("use.csv", rows.concat())?;
    let nodes = "cpu,memory,count,pool,zone\n8,32,3,batch,a\n8,32,2,batch,b\n8,32,4,general,a";
    let nodes = sandbox.write("nodes.csv", nodes)?;
    let policy = "pools: [{name: batch, nodeSelector: {example.com/group: b}, strategy: pack}]";
    let policy = sandbox.write("policy.yaml", policy)?;
    let args = format!("simulate --trace {trace} --policy {policy} --seeds 1 --contenders adaptive");
    for (zone, expected) in [("", [5.0, 1.0]), ("b", [2.0, 1.0])] {
        let rows = (0..6).map(|pod| format!("pod{pod},500m,1Gi,batch,{zone}")).collect::<Vec<_>>().join("\n");
        let workloads = sandbox
            .write("workloads.csv", format!("workload,cpu_request,memory_request,pool,zone\n{rows}"))?;
        let report = cli.json(&format!("{args} --nodes {nodes} --workloads {workloads}")).await?;
        assert_eq!(
            [0, 1].map(|at| &report["contenders"][at]["mean"]["nodesUsed"]),
            expected.map(Value::from).each_ref()
        );
    }
    ensure_holds(&cli.run(&args).await?.stderr, "no node is in the pool batch")
}
