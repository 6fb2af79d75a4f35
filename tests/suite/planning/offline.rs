//! The example snapshot, with no cluster. It is also the fixture of the format's first version, so it is never written anew.

use std::fs;

use anyhow::{Result, ensure};
use plimsoll_engine::Update;
use plimsoll_load::Time;
use plimsoll_plan::{Objects, Recorder, Timeline};
use plimsoll_sandbox::chart::{parse, render, repository};
use plimsoll_sandbox::objects::With;
use plimsoll_sandbox::{Cli, Sandbox};
use plimsoll_tools::Tool;
use serde_json::{Value, json};

use super::{DAY, STEP};
use crate::support::{ensure_holds, snapshot};

pub(crate) fn example(args: &str) -> String {
    format!("plan --snapshot {} {args}", repository("examples/cluster.json.gz").display())
}

#[tokio::test]
async fn the_example_answers_each_question_as_the_docs_show() -> Result<()> {
    let (cli, sandbox) = (Cli::new("/nowhere"), Sandbox::new()?);
    let manifest = "
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 3
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, resources: {limits: {cpu: 2, memory: 8Gi}}}]}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: fast, resources: {requests: {storage: 1Gi}}}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs}
spec: {template: {spec: {containers: [{name: logs, resources: {requests: {cpu: 200m}}}]}}}
";
    let (manifest, prices) = (sandbox.write("new.yaml", manifest)?, repository("examples/prices.yaml"));
    let mut said = String::new();
    for args in [
        "",
        "--remove-nodes 8",
        "--lose-zone eu-west-1b",
        "--pool general=20",
        &format!("--prices {} -f {manifest}", prices.display()),
    ] {
        said = format!("{said}{}\n\n", cli.text(&example(args)).await?);
    }
    snapshot("plan", &said);
    let summary = said.split("\n\n").next().unwrap_or_default();
    ["README.md", "docs/planning.md"]
        .iter()
        .try_for_each(|page| ensure_holds(&fs::read_to_string(repository(page))?, summary))
}

#[tokio::test]
async fn a_file_that_cannot_be_used_is_named_with_its_cause_and_a_redirected_snapshot_is_read() -> Result<()>
{
    let (cli, sandbox) = (Cli::new("/nowhere"), Sandbox::new()?);
    let packed = fs::read(repository("examples/cluster.json.gz"))?;
    let json = std::io::read_to_string(flate2::read::GzDecoder::new(&packed[..]))?;
    let utf16: Vec<_> = format!("\u{feff}{json}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let redirected =
        cli.text(&format!("plan --snapshot {}", sandbox.write("redirected.json", utf16)?)).await?;
    assert_eq!(redirected, cli.text(&example("")).await?);

    let edge = "{kind: PriorityClass, apiVersion: scheduling.k8s.io/v1, metadata: {name: high}, value: 9}\n---\n\
        {kind: Job, apiVersion: batch/v1, metadata: {name: edge}, spec: {parallelism: 28, template: {spec: \
        {priorityClassName: high, hostNetwork: true, containers: [{name: a, ports: [{containerPort: 80}]}]}}}}";
    ensure_holds(
        &cli.text(&example(&format!("-f {}", sandbox.write("edge.yaml", edge)?))).await?,
        "27 node(s) didn't have free ports",
    )?;

    let critical =
        sandbox.write("critical.yaml", edge.replace("Name: high", "Name: system-node-critical"))?;
    ensure_holds(&cli.text(&example(&format!("-f {critical}"))).await?, "default/edge")?;

    let rollout = "{kind: Rollout, metadata: {name: web}, spec: {template: {spec: {containers: []}}}}";
    let own = sandbox.write("own.json.gz", &packed)?;
    for (args, cause) in [
        (format!("plan --snapshot {}", sandbox.write("renamed.json", &packed)?), "its name must end in .gz"),
        (
            format!("plan --snapshot {}", sandbox.write("cut.gz", &packed[..1000])?),
            "cut.gz: it is not gzip, or is cut short",
        ),
        (
            format!("plan --snapshot {}", sandbox.write("cut.json", &json[..1000])?),
            "cut.json: not a snapshot",
        ),
        (example(&format!("-f {}", sandbox.write("rollout.yaml", rollout)?)), "has the kind \"Rollout\""),
        (format!("plan --snapshot {own} --html {own}"), "own.json.gz is also an input"),
        (example(&format!("--prices {own} --html {own}")), "is also an input"),
        (format!("snapshot {own} --kubeconfig {own}"), "is also an input"),
        (format!("snapshot {own} --prometheus-token-file {own}"), "is also an input"),
        (example("--html /nowhere/plan.html"), "cannot write /nowhere/plan.html"),
    ] {
        ensure_holds(&cli.failure(&args).await?, cause)?;
    }
    ensure_holds(&Cli::new(&own).failure(&format!("snapshot {own}")).await?, "is also an input")?;
    assert!(fs::read(own)? == packed);
    Ok(())
}

/// The page as Chromium has parsed it, and what it has logged of it.
fn load(sandbox: &Sandbox, page: &str, width: u32) -> Result<(String, String)> {
    let mut chromium = Tool::CHROMIUM.command()?;
    chromium.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--enable-logging=stderr",
        "--dump-dom",
        "--allow-file-access-from-files",
    ]);
    chromium.args(["--host-resolver-rules=MAP * ~NOTFOUND", &format!("--window-size={width},800")]);
    let output = chromium
        .arg(format!("--user-data-dir={}/browser", sandbox.folder().display()))
        .arg(format!("file://{page}"))
        .output()?;
    let log = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{log}");
    Ok((String::from_utf8(output.stdout)?, log.lines().filter(|line| line.contains("CONSOLE")).collect()))
}

#[tokio::test]
async fn both_reports_load_in_chromium_with_no_complaint_and_fit_a_phone() -> Result<()> {
    let (cli, sandbox) = (Cli::new("/nowhere"), Sandbox::new()?);
    let (plan, simulation) = (sandbox.write("plan.html", "")?, sandbox.write("simulation.html", "")?);
    cli.text(&example(&format!("--html {plan} --lose-zone eu-west-1b"))).await?;
    cli.text(&format!("simulate --scenario four-node --seeds 1 --html {simulation}")).await?;
    for (page, parts) in [
        (
            &plan,
            &[
                "<h1>If the zone eu-west-1b were lost",
                "<path class=\"s5\" d=\"M",
                "<h2>Pods that would wait with sized requests</h2>",
            ][..],
        ),
        (&simulation, &["<h1>Under Plimsoll", "<td>Plimsoll</td>", "<td>kube-scheduler</td>"]),
    ] {
        // Its own policy forbids any request, and Chromium logs each that is tried.
        let (loaded, log) = load(&sandbox, page, 1280)?;
        ensure!(log.is_empty() && loaded.contains("default-src 'none'"), "{log}");
        parts.iter().try_for_each(|part| ensure_holds(&loaded, part))?;
        // It allows no script, so another page measures it.
        let measure = "document.title = this.contentDocument.documentElement.scrollWidth + ' of ' + this.contentDocument.documentElement.clientWidth";
        let frame = sandbox.write(
            "frame.html",
            format!(r#"<iframe src="{page}" width=360 height=30000 onload="{measure}"></iframe>"#),
        )?;
        ensure_holds(&load(&sandbox, &frame, 1280)?.0, "<title>360 of 360</title>")?;
    }
    let tracked = sandbox
        .write("tracked.html", fs::read_to_string(plan)? + "<img src=http://example.invalid/a.png>")?;
    ensure_holds(&load(&sandbox, &tracked, 1280)?.1, "Content Security Policy")
}

#[tokio::test]
async fn the_values_that_the_report_advises_are_the_charts() -> Result<()> {
    let (cli, sandbox) = (Cli::new("/nowhere"), Sandbox::new()?);
    let path = sandbox.write("plan.html", "")?;
    cli.text(&example(&format!("--html {path}"))).await?;
    let page = fs::read_to_string(path)?;
    let values =
        page.split("<pre>").find_map(|it| it.split("</pre>").next().filter(|it| it.contains("policy:")));
    ensure_holds(&render(&parse(values.unwrap_or_default())?[0])?, "pods/resize")
}

/// A field that conversion reads and a snapshot drops would silently read as absent.
#[test]
fn a_snapshot_keeps_every_field_that_scheduling_reads() -> Result<()> {
    let fixture = fs::read_to_string(repository("crates/kube/fixtures/objects.json"))?;
    let fixture: Value = fixture.replace(r##""hostPort": "#""##, r#""hostPort": 80"#).parse()?;
    for (key, version, kind) in [
        ("node", "v1", "Node"),
        ("pod", "v1", "Pod"),
        ("claim", "v1", "PersistentVolumeClaim"),
        ("volume", "v1", "PersistentVolume"),
        ("class", "storage.k8s.io/v1", "StorageClass"),
        ("capacity", "storage.k8s.io/v1", "CSIStorageCapacity"),
        ("csiNode", "storage.k8s.io/v1", "CSINode"),
    ] {
        let (object, mut objects) =
            (fixture[key].clone().with(json!({"apiVersion": version, "kind": kind})), Objects::default());
        objects.add(&object)?;
        let saved =
            json!(Recorder::new(objects, Timeline::until(Time::MAX, DAY, STEP)).finish(Time::MAX, None)?);
        let [whole, kept] = [&object, &saved["items"][0]]
            .map(|it| plimsoll_kube::object_updates(it.to_string().as_bytes(), Time::MAX));
        let [whole, kept] = [whole?, kept?]
            .map(|updates| format!("{:#?}", updates.into_iter().map(without_moment).collect::<Vec<_>>()));
        ensure!(whole.len() > 100);
        assert_eq!(whole, kept, "{kind}");
    }
    Ok(())
}

/// Leaves out what matters only at one moment: images, the age of a wait, and whether a pod may be evicted now.
fn without_moment(mut update: Update) -> Update {
    match &mut update {
        Update::Node(_, Some(node)) => node.images.clear(),
        Update::PodExtras(_, Some(extras)) => extras.image_volumes.clear(),
        Update::Pending(pod) => {
            let pod = std::sync::Arc::make_mut(pod);
            (pod.images, pod.life, pod.may_move) = Default::default();
        }
        _ => {}
    }
    update
}
