//! Compares Plimsoll with kube-scheduler. Run it with `cargo xtask bench`.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use plimsoll_sandbox::parity::{Report, Trial};
use plimsoll_sandbox::preemption::{self, Contender, Outcome};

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
    },
    /// Put both through the preemption scenarios, and print a table of the outcomes
    Preemption,
}

#[tokio::main]
async fn main() -> Result<()> {
    match Bench::parse() {
        Bench::Parity { cases, seed } => parity(&Trial::new(cases, seed)).await,
        Bench::Preemption => preemption().await,
    }
}

async fn parity(trial: &Trial) -> Result<()> {
    let mut shown = 0;
    let progress = |report: &Report| {
        for difference in &report.differences[std::mem::replace(&mut shown, report.differences.len())..] {
            println!("{difference}");
        }
        eprintln!("{} of {} cases, {shown} differences", report.cases, trial.cases);
    };
    let report = trial.run(progress).await?;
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
