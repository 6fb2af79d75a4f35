//! `plimsoll snapshot`, and the reading of a cluster that `plimsoll plan` shares with it.

mod discovery;
mod file;
mod history;
mod objects;
mod queries;
mod reader;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
pub(crate) use file::read;
use plimsoll_client::prometheus::{Client, Server};
use plimsoll_plan::{Snapshot, Timeline};

use crate::cluster::Cluster;
use crate::files::destination;
use crate::output::remark;
use crate::services::Access;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The file to write. It is compressed if its name ends in .gz, and `-` is the standard output
    file: PathBuf,
    /// Replace every name, label and address, so that the file can be shared
    #[arg(long, env = "PLIMSOLL_ANONYMIZE")]
    anonymize: bool,
    #[command(flatten)]
    source: Source,
}

#[derive(clap::Args)]
#[command(next_help_heading = "History")]
pub(crate) struct Source {
    /// How much history to read
    #[arg(long, env = "PLIMSOLL_SINCE", default_value = "14d", value_name = "DURATION", value_parser = since)]
    since: Duration,
    #[command(flatten)]
    server: Server,
}

fn since(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_hours(6)..=Timeline::LONGEST;
    let since = plimsoll_load::parse_duration(text).filter(|since| allowed.contains(since));
    since.ok_or("expected a duration from 6h to 90d with its unit, such as 14d")
}

pub(crate) async fn run(args: &Args, access: &Access) -> Result<()> {
    if args.file.as_os_str() != "-" {
        destination::check(&args.file)?;
    }
    let mut snapshot = args.source.take(access.cluster().await?).await?;
    let cautions = snapshot.check()?;
    if args.anonymize {
        snapshot.replace_names()?;
    }
    file::write(&args.file, &snapshot)?;
    for caution in &cautions {
        remark(caution);
    }
    remark(&format!("Saved. Plan from it with: plimsoll plan --snapshot {}", args.file.display()));
    Ok(())
}

impl Source {
    pub(crate) async fn take(&self, cluster: &Cluster) -> Result<Snapshot> {
        let (listing, mut server) = (objects::list(cluster).await?, self.server.clone());
        let (name, _tunnel) = if let Some(url) = &server.url {
            // The rest of it may hold a password.
            (url.origin().ascii_serialization(), None)
        } else {
            let tunnel = discovery::Tunnel::open(cluster).await?;
            remark(&format!("Reading the history from {}.", tunnel.name));
            server.url = Some(tunnel.url.clone());
            (tunnel.name.clone(), Some(tunnel))
        };
        let mut client = Client::new(&server)?;
        client.deadline = cluster.deadline;
        let snapshot = history::read(&client, &server.selector, listing, self.since).await;
        snapshot.with_context(|| format!("cannot read the history from {name}"))
    }
}
