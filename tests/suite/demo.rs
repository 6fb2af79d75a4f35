//! The demo, as users run it.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use plimsoll_sandbox::jaeger::find_trace;
use plimsoll_sandbox::objects::{With, named};
use plimsoll_sandbox::{Browser, Objects, Sandbox, Service, until, until_within};
use serde_json::json;

/// How many processes work in `folder`.
fn processes_in(folder: &Path) -> Result<usize> {
    let folder = folder.display().to_string();
    let folders =
        fs::read_dir("/proc")?.filter_map(|entry| fs::read_link(entry.ok()?.path().join("cwd")).ok());
    Ok(folders.filter(|it| it.display().to_string().starts_with(&folder)).count())
}

/// From the hot tile to the pod that causes it with the mouse, and from a waiting pod to its cure by keyboard.
async fn follow_the_console(browser: &mut Browser, url: &str) -> Result<()> {
    browser.open(url).await?;
    browser.click(".tile.hot", "hot").await?;
    browser.shows("h1", "Node hot").await?;
    browser.shows(".answer", "uses most").await?;
    let lengths = "[...document.querySelectorAll('figure > svg :is(.past, .mean)')].map(line => line.getBBox().width > 200)";
    assert_eq!(browser.evaluate(lengths).await?, json!([true, true, true, true]));
    browser.click("#pods a", "").await?;
    browser.shows("h1", "Pod search/indexer").await?;
    browser.shows("main", "6000m/500m").await?;
    browser.click("main a", "Deployment/indexer").await?;
    browser.shows(".sizes", "requests too little").await?;

    browser.click("nav a", "Decisions").await?;
    browser.shows("#waiting", "instead of pool=genral").await?;
    for key in ["/", "t", "r", "a", "i", "n"] {
        browser.press(key).await?;
    }
    browser.shows(".answer", "1 matching pod waits").await?;
    for key in ["Tab", "Tab", "Enter"] {
        browser.press(key).await?;
    }
    browser.shows(".remedies", "if it tolerated the taint nvidia.com/gpu=present:NoSchedule").await?;
    let trace = browser.evaluate("document.querySelector('a[target]').href").await?;
    let (jaeger, id) = trace.as_str().and_then(|url| url.split_once("/trace")).context("no link")?;
    until(async || find_trace(jaeger, id).await).await?;

    let mut grounds = BTreeSet::new();
    for (scheme, width) in [("light", 1280), ("dark", 390)] {
        browser.emulate(scheme, width).await?;
        for (page, text) in [
            ("", "Pool gpu"),
            ("", "GPUs"),
            ("node?name=busy", "Moves"),
            ("pod?namespace=default&name=trainer", "What would let it run"),
            ("workload?namespace=shop&kind=Deployment&name=catalog", "It would be sized to"),
            ("decisions", "Went to"),
            ("savings", "GiB less"),
            ("shadow", "exporter"),
            ("doctor", "no move would cure"),
        ] {
            browser.open(&format!("{url}{page}")).await?;
            browser.shows("main", text).await?;
            assert_eq!(
                browser.evaluate("document.documentElement.scrollWidth <= innerWidth").await?,
                true,
                "{page}"
            );
        }
        grounds
            .insert(browser.evaluate("getComputedStyle(document.body).backgroundColor").await?.to_string());
    }
    assert_eq!((grounds.len(), &browser.complaints[..]), (2, &[][..]));
    Ok(())
}

#[tokio::test]
async fn it_tells_its_story_in_the_console_and_leaves_nothing_behind_when_killed() -> Result<()> {
    let (tools, mut command) = (plimsoll_tools::environment()?, Command::new("env"));
    // The sandbox clears Plimsoll's variables, and the demo needs this one.
    command.arg(format!("{}={}", tools.0, tools.1.display())).arg(Service::binary("plimsoll-demo")?);
    let mut demo = Sandbox::new()?.spawn(command)?;
    let has_finished = |log: &String| log.contains("Press Ctrl-C") || log.contains("Error:");
    let log = until_within(Duration::from_mins(5), async || {
        Some(demo.log()).filter(has_finished).with_context(|| demo.log())
    })
    .await?;
    let kubeconfig = log
        .lines()
        .find_map(|line| line.trim().strip_prefix("export KUBECONFIG="))
        .with_context(|| log.clone())?;
    let folder = Path::new(kubeconfig).parent().context("no folder")?;
    assert_eq!(processes_in(folder)?, 15);
    let console = log.lines().find(|line| line.starts_with("http://")).with_context(|| log.clone())?;
    follow_the_console(&mut Browser::start(&Sandbox::new()?).await?, console).await?;

    // Without a Lease a node turns NotReady within a minute.
    let (cluster, lease) = (Objects::at(kubeconfig).await?, named("coordination.k8s.io/v1", "Lease", "idle"));
    let lease = lease.with(json!({"metadata": {"namespace": "kube-node-lease"}}));
    until(async || cluster.get(&lease).await).await?;

    demo.kill();
    until(async || {
        ensure!(processes_in(folder)? == 0 && !folder.exists(), "something is left in {}", folder.display());
        Ok(())
    })
    .await
}
