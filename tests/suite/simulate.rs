//! `plimsoll simulate`, as its users run it.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use plimsoll_sandbox::{Sandbox, Service};
use serde_json::Value;

use crate::support::public_data;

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
    assert!(std::fs::read_to_string(page)?.contains("<polyline"));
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
