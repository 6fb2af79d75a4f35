//! Compares Plimsoll with kube-scheduler on generated clusters and pods.

use anyhow::{Result, ensure};
use clap::Parser;
use plimsoll_sandbox::parity::Trial;

/// Compares Plimsoll with kube-scheduler. Run it with `cargo xtask bench parity`.
#[derive(Parser)]
struct Args {
    /// How many pods to compare
    #[arg(long)]
    cases: usize,
    /// The seed of the first cluster
    #[arg(long)]
    seed: u64,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Args { cases, seed } = Args::parse();
    let (trial, mut shown) = (Trial::new(cases, seed), 0);
    let report = trial.run(|report| {
        for difference in &report.differences[std::mem::replace(&mut shown, report.differences.len())..] {
            println!("{difference}");
        }
        eprintln!("{} of {cases} cases, {shown} differences", report.cases);
    });
    let report = report.await?;
    println!("\nCases in which each reason or score of kube-scheduler's had a part:");
    for (ground, cases) in &report.grounds {
        println!("{cases:>7}  {ground}");
    }
    println!(
        "\n{} cases: {} fitted, {} agreed only when tried again, {} differed",
        report.cases,
        report.fitted,
        report.retried,
        report.differences.len()
    );
    ensure!(report.differences.is_empty(), "Plimsoll and kube-scheduler disagree");
    Ok(())
}
