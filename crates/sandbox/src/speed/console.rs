//! What the console takes to show 5,000 nodes, and what an open one costs the scheduler.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::backlog::{Backlog, await_all, events_written};
use super::fleet::{self, Contender};
use super::{median, millis};
use crate::{Browser, Cli, Cluster, Sandbox, User};

/// The pages that are kept open, and the seconds between their refreshes.
const TABS: [(&str, u64); 2] = [("", 2), ("decisions", 3)];

/// Works off the plain backlog with and without a console in turn, and prints the medians.
pub async fn compare(runs: usize) -> Result<()> {
    let (store, mut rates, mut pages) = (Backlog::Plain.store().await?, [Vec::new(), Vec::new()], Vec::new());
    for run in 0..runs {
        // Neither is always the first.
        for is_open in [run % 2 == 0, run % 2 == 1] {
            let (rate, page) = once(&store, is_open).await?;
            eprintln!("  console open: {is_open:<5} {rate:.0} pods/s, first page {page:.0?} ms");
            rates[usize::from(is_open)].push(rate);
            pages.extend(page);
        }
    }
    let [closed, open] = rates.map(median);
    println!("Medians of {runs} runs");
    println!(
        "Pods/s: {open:.0} with a console open and {closed:.0} without, a ratio of {:.3}",
        open / closed
    );
    println!("A new console's first page of 5,000 nodes is drawn in Chromium after {:.0} ms", median(pages));
    Ok(())
}

/// The pods a second, and with a console the milliseconds to its first page.
async fn once(store: &Sandbox, is_open: bool) -> Result<(f64, Option<f64>)> {
    let (cluster, (nodes, pods)) = (Cluster::start_from(store).await?, Backlog::Plain.size());
    let bindings = fleet::bindings(&cluster).await?;
    let Contender::Plimsoll(running) = Contender::plimsoll(&cluster, nodes).await? else {
        bail!("not Plimsoll")
    };
    let cli = Cli::new(&cluster.kubeconfig(User::Admin)).with("PLIMSOLL_SCHEDULER_URL", &running.0.grpc);
    let (_console, url) = cli.console(&cluster.sandbox).await?;
    let mut served = 0;
    let first = tokio::select! {
        first = await_all(bindings, pods) => first?,
        failed = refresh(&url, &mut served), if is_open => return failed.map(|()| (f64::NAN, None)),
    };
    let rate = pods as f64 / first.elapsed().as_secs_f64();
    if !is_open {
        return Ok((rate, None));
    }
    ensure!(served >= TABS.len(), "only {served} pages were served while pods were placed");
    events_written(&cluster).await?;
    Ok((rate, Some(millis(first_page(&cluster.sandbox, &cli, nodes).await?))))
}

/// Asks for pages as open tabs do. A browser would take the cores that it has to itself on a user's machine.
async fn refresh(url: &str, served: &mut usize) -> Result<()> {
    let (client, mut ticker) =
        (reqwest::Client::builder().no_proxy().build()?, tokio::time::interval(Duration::from_secs(1)));
    for second in 0.. {
        ticker.tick().await;
        for (page, _) in TABS.iter().filter(|(_, every)| second % every == 0) {
            let response = client.get(format!("{url}{page}")).send().await?;
            *served += usize::from(response.status().is_success());
            response.bytes().await?;
        }
    }
    Ok(())
}

async fn first_page(sandbox: &Sandbox, cli: &Cli, nodes: usize) -> Result<Duration> {
    let ((_console, url), mut browser) = (cli.console(sandbox).await?, Browser::start(sandbox).await?);
    let began = Instant::now();
    browser.open(&url).await?;
    // The second frame begins once the first has been drawn.
    let drawn = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))";
    browser.evaluate(drawn).await?;
    let (took, tiles) =
        (began.elapsed(), browser.evaluate("document.querySelectorAll('.tiles > a').length").await?);
    ensure!(tiles == nodes && browser.complaints.is_empty(), "{tiles} tiles, and {:?}", browser.complaints);
    Ok(took)
}
