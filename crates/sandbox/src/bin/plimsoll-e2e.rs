//! Runs Plimsoll for real. Run it with `cargo xtask e2e`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use plimsoll_sandbox::e2e::{compose, kubelet};
use plimsoll_sandbox::{compat, faults};

/// Runs Plimsoll for real.
#[derive(Parser)]
#[command(bin_name = "cargo xtask e2e")]
enum Run {
    /// Run the compose file on stand-in images. Needs Docker
    Compose,
    /// Install the chart on a real kubelet. Needs root, Docker and containerd
    Kubelet {
        /// Given by the run to itself, once it is isolated
        #[arg(long, hide = true)]
        images: Option<PathBuf>,
    },
    /// Suffer a seeded series of faults under a steady flow of pods
    Faults(faults::Series),
    /// Plant a bug for each rule of that series' checker, and see that it is found
    Planted {
        /// Only for the rules whose names hold this
        #[arg(default_value = "")]
        rule: String,
    },
    /// Run that flow without faults, and see that no service's memory keeps growing
    Soak {
        /// For how long
        #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..=10_000))]
        minutes: u64,
    },
    /// For `cargo xtask compat`: compare flags with those of the release's binaries
    #[command(hide = true)]
    Flags { binaries: PathBuf },
    /// For `cargo xtask compat`: upgrade from the release's chart, and roll back
    #[command(hide = true)]
    Chart { released: PathBuf },
    /// For `cargo xtask compat`: upgrade from the release's binaries, and roll back
    #[command(hide = true)]
    Upgrade { binaries: PathBuf, protos: PathBuf },
}

#[tokio::main]
async fn main() -> Result<()> {
    match Run::parse() {
        Run::Compose => compose::run().await,
        Run::Kubelet { images: None } => kubelet::run(),
        Run::Kubelet { images: Some(images) } => kubelet::run_isolated(&images).await,
        Run::Faults(series) => suffer(&series).await,
        Run::Planted { rule } => {
            faults::planted::run(&rule, |bug, verdict| println!("When {bug}, {verdict:.160}")).await
        }
        Run::Soak { minutes } => soak(Duration::from_mins(minutes)).await,
        Run::Flags { binaries } => compat::flags::check(&binaries),
        Run::Chart { released } => compat::chart::check(&released).await,
        Run::Upgrade { binaries, protos } => compat::upgrade(&binaries, &protos).await,
    }
}

async fn suffer(series: &faults::Series) -> Result<()> {
    let started = Instant::now();
    let progress = |done, faults: &[_]| {
        eprintln!("{:>5}s, after {done} of {}: {faults:?}", started.elapsed().as_secs(), series.count)
    };
    let faults::Report { faults, rounds, takeovers, pods } = series.run(progress).await?;
    for (fault, times) in &faults {
        println!("{times:>4} × {fault:?}");
    }
    println!(
        "{} faults in {rounds} rounds, {takeovers} changes of leader, no violation. Pods: {pods:#?}",
        faults.values().sum::<usize>()
    );
    Ok(())
}

async fn soak(length: Duration) -> Result<()> {
    let (courses, pods) = faults::soak::run(length).await?;
    println!("MiB of its own in each sixth of the time, while {} pods were bound", pods.bound);
    for course in &courses {
        println!("{:<12}{:6.1?}", course.name, course.mebibytes);
    }
    let growing: Vec<_> =
        courses.iter().filter(|course| course.keeps_growing()).map(|course| course.name).collect();
    ensure!(growing.is_empty(), "these keep growing: {growing:?}");
    Ok(())
}
