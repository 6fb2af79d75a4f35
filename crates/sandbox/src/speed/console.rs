//! What the console takes to show 5,000 nodes, and what an open one costs the scheduler.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::backlog::{await_all, events_written};
use super::fleet::{self, Contender, NODES};
use super::{median, meter, millis};
use crate::{Browser, Cli, Cluster, Sandbox, User};

/// Enough to last for several refreshes.
const PODS: usize = 25_000;
/// The pages that are kept open: the cluster's, and the decisions.
const TABS: [&str; 2] = ["", "decisions"];
/// For how long CPU is measured at rest: a whole number of refreshes, and of the nodes' samples.
const REST: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Figures {
    /// Pods a second, without a console and with one.
    rates: [Vec<f64>; 2],
    /// The milliseconds to a new console's first page, and to each page during a backlog.
    first_pages: Vec<f64>,
    busy_pages: Vec<f64>,
}

/// Works a backlog off with and without a console in turn, and prints the medians.
pub async fn compare(runs: usize) -> Result<()> {
    let cluster = Cluster::start().await?;
    fleet::create(&cluster, (0..NODES).map(fleet::plain_node).chain((0..PODS).map(fleet::plain_pod))).await?;
    let (store, mut figures) = (cluster.into_store(), Figures::default());
    // This also warms the machine up for the first pair.
    at_rest(&store).await?;
    for run in 0..runs {
        // Neither is always the first.
        for is_open in [run % 2 == 0, run % 2 == 1] {
            figures.add(&store, is_open).await?;
        }
    }
    // The machine's speed drifts, so each run is compared with its neighbour.
    let [closed, open] = figures.rates;
    let mut ratios: Vec<_> = open.iter().zip(&closed).map(|(open, closed)| open / closed).collect();
    ratios.sort_by(f64::total_cmp);
    println!("Medians of {runs} runs of each");
    println!("Pods/s: {:.0} with a console open and {:.0} without", median(open), median(closed));
    println!("The ratio in a pair of runs: {:.3}, of {ratios:.3?}", median(ratios.clone()));
    println!(
        "Meanwhile a page took {:.0} ms, over {} pages",
        median(figures.busy_pages.clone()),
        figures.busy_pages.len()
    );
    println!(
        "A new console's first page of {NODES} nodes is drawn in Chromium after {:.0} ms",
        median(figures.first_pages)
    );
    Ok(())
}

impl Figures {
    async fn add(&mut self, store: &Sandbox, is_open: bool) -> Result<()> {
        let cluster = Cluster::start_from(store).await?;
        let bindings = fleet::bindings(&cluster).await?;
        let contender = Contender::plimsoll(&cluster, NODES).await?;
        let cli = command(&cluster, &contender)?;
        let ((_console, url), mut pages) = (cli.console(&cluster.sandbox).await?, Vec::new());
        let first = tokio::select! {
            first = await_all(bindings, PODS) => first?,
            Err(error) = refresh(&url, &mut pages), if is_open => return Err(error),
        };
        let rate = PODS as f64 / first.elapsed().as_secs_f64();
        self.rates[usize::from(is_open)].push(rate);
        eprintln!("  {rate:.0} pods/s, while {} pages were served", pages.len());
        if is_open {
            ensure!(pages.len() >= 2 * TABS.len(), "too few pages were served to tell");
            self.busy_pages.extend(pages);
            events_written(&cluster, 0).await?;
            self.first_pages.push(millis(first_page(&cluster.sandbox, &cli).await?));
        }
        Ok(())
    }
}

/// Prints the CPU that open tabs take once the backlog is gone, which is steadier than a rate.
async fn at_rest(store: &Sandbox) -> Result<()> {
    let cluster = Cluster::start_from(store).await?;
    let bindings = fleet::bindings(&cluster).await?;
    let contender = Contender::plimsoll(&cluster, NODES).await?;
    let (console, url) = command(&cluster, &contender)?.console(&cluster.sandbox).await?;
    await_all(bindings, PODS).await?;
    events_written(&cluster, 0).await?;
    let (closed, ()) = meter::cores(contender.process(), tokio::time::sleep(REST)).await?;
    let mut pages = Vec::new();
    let browsing = meter::cores(console.id(), tokio::time::timeout(REST, refresh(&url, &mut pages)));
    let (open, browsed) = meter::cores(contender.process(), browsing).await?;
    let (own, ended) = browsed?;
    if let Ok(Err(error)) = ended {
        return Err(error);
    }
    let [closed, open, own] = [closed, open, own].map(|cores| 100.0 * cores);
    println!("At rest the scheduler uses {open:.1}% of a core with a console open and {closed:.1}% without");
    println!("The console uses {own:.1}%, for {} pages", pages.len());
    Ok(())
}

fn command(cluster: &Cluster, contender: &Contender) -> Result<Cli> {
    let Contender::Plimsoll(running) = contender else { bail!("not Plimsoll") };
    Ok(Cli::new(&cluster.kubeconfig(User::Admin)).with("PLIMSOLL_SCHEDULER_URL", &running.0.grpc))
}

/// Asks for pages as open tabs do, and notes the milliseconds of each. A browser would take cores from the cluster,
/// which on a user's machine it does not.
async fn refresh(url: &str, pages: &mut Vec<f64>) -> Result<Infallible> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    let mut tabs = TABS.map(|page| (Instant::now(), page));
    loop {
        tabs.sort_unstable();
        let (due, page) = &mut tabs[0];
        tokio::time::sleep_until((*due).into()).await;
        let began = Instant::now();
        let response = client.get(format!("{url}{page}")).send().await?;
        // Until the scheduler has read the cluster, there is nothing to show.
        let (is_shown, html) = (response.status().is_success(), response.text().await?);
        pages.extend(is_shown.then(|| millis(began.elapsed())));
        let every = html.split_once("data-every=\"").and_then(|(_, rest)| rest.split_once('"'));
        *due = Instant::now() + Duration::from_secs(every.context("the page has no interval")?.0.parse()?);
    }
}

async fn first_page(sandbox: &Sandbox, cli: &Cli) -> Result<Duration> {
    let ((_console, url), mut browser) = (cli.console(sandbox).await?, Browser::start(sandbox).await?);
    let began = Instant::now();
    browser.open(&url).await?;
    // The second frame begins once the first has been drawn.
    browser.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))").await?;
    let (took, tiles) =
        (began.elapsed(), browser.evaluate("document.querySelectorAll('.tiles > a').length").await?);
    ensure!(tiles == NODES && browser.complaints.is_empty(), "{tiles} tiles, and {:?}", browser.complaints);
    Ok(took)
}
