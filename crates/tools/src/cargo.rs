//! Builds a program from its crate.

use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::run;

/// Without optimisation: these programs run for seconds, and would take many more minutes to build.
pub(crate) fn install(name: &str, version: &str, prefix: &Path) -> Result<()> {
    run(Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
        .args(["install", "--locked", "--debug", &format!("{name}@{version}"), "--root"])
        .arg(prefix)
        .args(["--config", "profile.dev.debug=false"])
        .args(["--config", r#"profile.dev.package."*".opt-level=0"#]))
}
