//! Runs a seeded series of faults under a steady flow of pods, with an independent checker looking on.

mod checker;
mod flow;
mod system;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use plimsoll_load::Signal;
use plimsoll_runtime::now;
pub use system::Fault;
use system::System;
use tokio::sync::{Mutex, watch};

use crate::samples::{publish, steady};
use crate::until;

/// What a series came to. Any violation ends it with an error instead.
#[derive(Debug, Default)]
pub struct Report {
    /// How often each fault was suffered.
    pub faults: BTreeMap<Fault, usize>,
    /// How long each takeover of the scheduler's Lease took.
    pub takeovers: BTreeMap<Fault, Vec<Duration>>,
    /// How many pods were seen on a node.
    pub placed: usize,
}

/// Runs so many faults. Every sixteen hold each kind once. `progress` is told of each as it begins.
pub async fn run(faults: usize, seed: u64, mut progress: impl FnMut(usize, Fault)) -> Result<Report> {
    let (mut system, mut rng, mut report) = (System::start().await?, Rng::with_seed(seed), Report::default());
    let (objects, pause, (count, placed)) = ((*system.cluster).clone(), Mutex::new(()), watch::channel(0));
    let churn = flow::churn(&objects, rng.fork(), &pause);
    let series = async {
        let (mut deck, mut witness) = (Vec::new(), None);
        for number in 1..=faults {
            if deck.is_empty() {
                deck.extend(Fault::ALL);
                rng.shuffle(&mut deck);
            }
            let fault = deck.pop().context("no fault")?;
            progress(number, fault);
            let step = async {
                let node = match witness.take() {
                    Some(node) => node,
                    None => give_a_peak(&system, format!("witness-{number}")).await?,
                };
                report.takeovers.entry(fault).or_default().extend(system.suffer(fault, &mut rng).await?);
                if fault != Fault::NatsWiped {
                    has_its_peak(&system, witness.insert(node)).await?;
                }
                let before = *placed.borrow();
                until(async || {
                    (*placed.borrow() >= before + 3).then_some(()).context("no pod is being placed")
                })
                .await?;
                let _paused = pause.lock().await;
                until(async || {
                    checker::stranded(&flow::pods(&objects).await?).map_or(Ok(()), |pod| bail!("{pod}"))
                })
                .await
            };
            step.await.with_context(|| format!("fault {number} of seed {seed}, {fault:?}"))?;
            *report.faults.entry(fault).or_default() += 1;
        }
        anyhow::Ok(())
    };
    tokio::select! {
        result = series => result?,
        result = flow::audit(&objects, &count) => result?,
        () = churn => {}
    }
    Ok(Report { placed: *placed.borrow(), ..report })
}

/// Gives a made-up node a hot spell that has just left its average.
async fn give_a_peak(system: &System, node: String) -> Result<String> {
    publish(&system.nats.bus().await?, [steady(&node, 0.9, 12, 6), steady(&node, 0.1, 6, 1)].concat())
        .await?;
    has_its_peak(system, &node).await.map(|()| node)
}

/// Sends one more sample, so that the answer has to come from the windows.
async fn has_its_peak(system: &System, node: &str) -> Result<()> {
    let sent_at = now() - Duration::from_millis(1);
    publish(&system.nats.bus().await?, steady(node, 0.1, 1, 0)).await?;
    for aggregator in &system.aggregators {
        let load = until(async || {
            Some(aggregator.load(node).await?)
                .filter(|it| it.sampled_at >= sent_at)
                .context("the load is old")
        })
        .await?;
        ensure!(
            load.signals[Signal::Cpu].is_some_and(|cpu| cpu.peak.get() > 0.89),
            "{node} has lost its peak: {load:?}"
        );
    }
    Ok(())
}
