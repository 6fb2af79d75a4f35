//! Compares Plimsoll with kube-scheduler. Run it with `cargo xtask bench`.

use std::alloc::System;
use std::time::Duration;

use anyhow::{Result, ensure};
use cap::Cap;
use clap::{Parser, ValueEnum};
use plimsoll_sandbox::parity::{Report, Trial, compare_devices};
use plimsoll_sandbox::placing::{SCHEDULERS, beside, four_node, reaction, rollout};
use plimsoll_sandbox::preemption::{self, Contender, Outcome};
use plimsoll_sandbox::speed::backlog::Backlog;
use plimsoll_sandbox::speed::{
    bounds, churn, collector, console, engine, gang, latency, pipeline, plan, vectors,
};

/// Compares Plimsoll with kube-scheduler.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
enum Bench {
    /// Put generated clusters and pods before both, and compare their answers
    Parity {
        /// How many pods to compare
        #[arg(long, default_value_t = 5000)]
        cases: usize,
        /// The seed of the first cluster
        #[arg(long, default_value_t = 1000)]
        seed: u64,
        /// Give the pods claims, and the nodes devices
        #[arg(long)]
        devices: bool,
    },
    /// Fill the nodes of Alibaba's GPU trace, and count the GPUs that are given out before the first refusal
    Gpus,
    /// Put both through the preemption scenarios, and print a table of the outcomes
    Preemption,
    /// Run the four-node experiment under both
    Balance {
        /// How many seeds to run, from 1
        #[arg(long, default_value_t = 10)]
        seeds: u64,
    },
    /// Time a rolling update and a drain under both, on a pool at 70% CPU
    Rollout,
    /// Time how long this machine goes on receiving pods once its CPU is full
    Reaction,
    /// Give both a burst at once, and count the pods that a kubelet would fail
    Beside,
    /// Measure speed and memory
    Speed {
        /// The parts to run [default: all]
        parts: Vec<Part>,
        /// How many runs a median is of
        #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
        runs: u8,
    },
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Part {
    Plain,
    Spread,
    Bulky,
    Claims,
    Gang,
    Preemption,
    Latency,
    Engine,
    Parked,
    Pipeline,
    Collector,
    Bounds,
    LargeEngine,
    LargePipeline,
    Churn,
    Vectors,
    Plan,
    Console,
}

/// It counts the bytes that the engine holds.
#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

#[tokio::main]
async fn main() -> Result<()> {
    match Bench::parse() {
        Bench::Parity { cases, seed, devices } => parity(&Trial::new(cases, seed), devices).await,
        Bench::Gpus => gpus(),
        Bench::Preemption => preemption().await,
        Bench::Balance { seeds } => balance(seeds).await,
        Bench::Speed { parts, runs } => {
            speed(if parts.is_empty() { Part::value_variants() } else { &parts }, runs.into()).await
        }
        Bench::Beside => beside().await,
        Bench::Rollout => rollout().await,
        Bench::Reaction => {
            println!("Pods went elsewhere after {:.1?}", reaction::run().await?);
            Ok(())
        }
    }
}

fn gpus() -> Result<()> {
    let packing = plimsoll_sandbox::packing::compare(&plimsoll_tools::public_data().join("openb"), 10)?;
    println!("GPUs given out before the first refusal, of {}", packing.gpus);
    for (name, runs) in packing.allocated {
        println!("{name:<32} mean {:>5}   {runs:?}", runs.iter().sum::<u64>() / runs.len() as u64);
    }
    Ok(())
}

async fn parity(trial: &Trial, has_devices: bool) -> Result<()> {
    let mut shown = 0;
    let progress = |report: &Report| {
        for difference in &report.differences[std::mem::replace(&mut shown, report.differences.len())..] {
            println!("{difference}");
        }
        eprintln!("{} of {} cases, {shown} differences", report.cases, trial.cases);
    };
    let report = if has_devices {
        compare_devices(trial.cases, trial.seed, progress).await?
    } else {
        trial.run(progress).await?
    };
    println!("\nCases in which each reason or score of kube-scheduler's had a part:");
    for (ground, cases) in &report.grounds {
        println!("{cases:>7}  {ground}");
    }
    let (cases, fitted, retried, differed) =
        (report.cases, report.fitted, report.retried, report.differences.len());
    println!("\n{cases} cases: {fitted} fitted, {retried} agreed only when tried again, {differed} differed");
    ensure!(differed == 0, "Plimsoll and kube-scheduler disagree");
    Ok(())
}

async fn preemption() -> Result<()> {
    let run = async |contender| {
        eprintln!("Running the scenarios on {contender:?}");
        preemption::run(contender, Duration::from_secs(30)).await
    };
    let (ours, theirs) = (run(Contender::Plimsoll).await?, run(Contender::KubeScheduler).await?);
    let cell =
        |outcome: &Outcome| format!("{} {}", if outcome.is_right { "✓" } else { "✗" }, outcome.observed);
    println!("| Scenario | Plimsoll | kube-scheduler |\n|---|---|---|");
    for ((title, ours), (_, theirs)) in ours.iter().zip(&theirs) {
        println!("| {title} | {} | {} |", cell(ours), cell(theirs));
    }
    ensure!(ours.iter().all(|(_, outcome)| outcome.is_right), "Plimsoll has got a scenario wrong");
    Ok(())
}

async fn balance(seeds: u64) -> Result<()> {
    println!("Pods on each worker, and balance, after each batch");
    let mut sums = [0.0; 2];
    for seed in 1..=seeds {
        for (scheduler, sum) in SCHEDULERS.into_iter().zip(&mut sums) {
            let batches = four_node::run(scheduler, seed).await?;
            let mean = batches.iter().map(|it| it.balance).sum::<f64>() / batches.len() as f64;
            let batches: Vec<_> =
                batches.iter().map(|it| format!("{:?} {:.2}", it.pods, it.balance)).collect();
            println!("seed {seed:<3}{scheduler:<18} mean {mean:.2}   {}", batches.join("   "));
            *sum += mean;
        }
    }
    let [theirs, ours] = sums.map(|sum| sum / seeds as f64);
    println!("Mean balance: kube-scheduler {theirs:.2}, Plimsoll {ours:.2}, ratio {:.3}", ours / theirs);
    Ok(())
}

async fn beside() -> Result<()> {
    const BURSTS: usize = 10;
    println!(
        "| Demand | `yieldFor` | Bound | Too many | By the metric | A burst takes |\n|---|---|---|---|---|---|"
    );
    for demand in [0.8, 0.95, 1.1] {
        for (name, policy) in [("0s", "yieldFor: 0s"), ("default", "")] {
            let beside::Tally { bound, failed, exported, took } = beside::run(policy, demand, BURSTS).await?;
            let (share, took) = (100.0 * failed as f64 / bound as f64, took.as_secs_f64() / BURSTS as f64);
            println!(
                "| {:.0}% | {name} | {bound} | {failed} ({share:.1}%) | {exported} | {took:.1} s |",
                100.0 * demand
            );
        }
    }
    Ok(())
}

async fn rollout() -> Result<()> {
    let mut runs = [Vec::new(), Vec::new()];
    for _ in 0..3 {
        for (scheduler, runs) in SCHEDULERS.into_iter().zip(&mut runs) {
            runs.push(rollout::run(scheduler).await?);
        }
    }
    for (index, what) in ["Rolling update", "Drain"].into_iter().enumerate() {
        let [theirs, ours] = runs.each_mut().map(|runs| {
            runs.sort_by_key(|run| run[index]);
            runs.iter().map(|run| run[index]).collect::<Vec<_>>()
        });
        let ratio = ours[1].div_duration_f64(theirs[1]);
        println!("{what}: kube-scheduler {theirs:.2?}, Plimsoll {ours:.2?}, ratio of the medians {ratio:.2}");
    }
    Ok(())
}

async fn speed(parts: &[Part], runs: usize) -> Result<()> {
    let heap = || HEAP.allocated();
    for part in parts {
        println!("\n== {part:?}");
        match part {
            Part::Plain => Backlog::Plain.compare(runs).await?,
            Part::Spread => Backlog::Spread.compare(runs).await?,
            Part::Bulky => Backlog::Bulky.compare(runs).await?,
            Part::Claims => Backlog::Claims.compare(runs).await?,
            Part::Gang => gang::run(runs)?,
            Part::Preemption => Backlog::Preemption.compare(runs).await?,
            Part::Latency => latency::compare(runs).await?,
            Part::Engine => engine::run(5000, runs, heap)?,
            Part::Parked => latency::parked(runs).await?,
            Part::Pipeline => pipeline::run().await?,
            Part::Collector => collector::run().await?,
            Part::Bounds => bounds::run().await?,
            Part::LargeEngine => engine::run(50_000, 1, heap)?,
            Part::LargePipeline => pipeline::large().await?,
            Part::Churn => churn::run(heap),
            Part::Plan => plan::run(runs)?,
            Part::Console => console::compare(runs).await?,
            Part::Vectors => vectors::run()?,
        }
    }
    Ok(())
}
