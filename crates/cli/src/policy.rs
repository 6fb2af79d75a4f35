//! `plimsoll policy`.

use std::path::PathBuf;

use anyhow::Result;
use plimsoll_load::Policy;
use serde_json::{Value, json};

use crate::output::{Format, plain};
use crate::{files, import};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Read a policy as the services would, and print its fingerprint, which `doctor` shows for theirs
    Check {
        /// The policy file. `-` is the standard input
        file: PathBuf,
    },
    /// Print a policy that spells out the defaults
    Default,
    /// Print the policy that is nearest to the settings of crane, Koordinator or Trimaran, and report what has
    /// become of each field. Needs no cluster
    Import(import::Args),
    /// Print the JSON Schema of a policy file, for an editor
    Schema,
}

pub(crate) fn run(command: &Command, format: Format) -> Result<()> {
    match command {
        Command::Check { file } => {
            let (fingerprint, file) = (files::policy(file)?.fingerprint(), file.display().to_string());
            let text = format!("{} is a valid policy, with the fingerprint {fingerprint}.", plain(&file));
            format.print(&json!({"file": file, "fingerprint": fingerprint}), |_| text)
        }
        Command::Default => {
            let policy: Value = serde_saphyr::from_str(Policy::DEFAULT_FILE)?;
            let format = if format == Format::Yaml { Format::Table } else { format };
            format.print(&policy, |_| Policy::DEFAULT_FILE.into())
        }
        Command::Import(args) => import::run(args, format),
        Command::Schema => format.print(&Policy::schema(), |schema| format!("{schema:#}")),
    }
}
