//! The crate `fuzz`, which is outside the workspace so that nothing else has to build libFuzzer.

use std::fs;

use anyhow::Result;
use plimsoll_tools::{Tool, install, run};

use crate::workspace::{built, cargo, root};

const TARGETS: [&str; 4] = ["annotations", "durations", "exposition", "quantity"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Fuzz only these
    #[arg(value_parser = TARGETS, default_values = TARGETS)]
    targets: Vec<String>,
    /// How long to fuzz each
    #[arg(long, default_value_t = 90)]
    seconds: u32,
}

pub(crate) fn run_targets(args: &Args) -> Result<()> {
    install(&[Tool::CARGO_FUZZ])?;
    for target in &args.targets {
        let corpus = built("fuzz", &format!("corpus/{target}"))?;
        fs::create_dir_all(&corpus)?;
        let mut fuzz = Tool::CARGO_FUZZ.command()?;
        // Sanitizers need a nightly compiler, and the parsers have no unsafe code.
        fuzz.current_dir(root()).args(["run", "--sanitizer=none", "--debug-assertions", "--target-dir"]);
        fuzz.arg(built("fuzz", "")?).arg(target).arg(corpus);
        fuzz.args(["--", &format!("-dict=fuzz/dictionaries/{target}.txt"), "-max_len=256", "-timeout=5"]);
        run(fuzz.arg(format!("-max_total_time={}", args.seconds)))?;
    }
    Ok(())
}

pub(crate) fn lint() -> Result<()> {
    const MANIFEST: &str = "--manifest-path=fuzz/Cargo.toml";
    run(cargo()?.args(["fmt", MANIFEST, "--check"]))?;
    // Without its default feature, libFuzzer's C++ is not compiled.
    let mut clippy = cargo()?;
    clippy.args(["clippy", MANIFEST, "--no-default-features", "--target-dir"]).arg(built("", "")?);
    run(clippy.args(["--", "--deny", "warnings"]))
}
