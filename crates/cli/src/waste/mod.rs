//! `plimsoll waste`.

mod gpus;
mod patch;
mod report;
mod survey;

use anyhow::Result;

pub(crate) use self::report::{Report, Row};
use self::survey::Survey;
use crate::output::Format;
use crate::services::Access;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show the workloads of every namespace
    #[arg(short = 'A', long, env = "PLIMSOLL_ALL_NAMESPACES")]
    all_namespaces: bool,
    /// Print a strategic merge patch for each workload that should change, to keep in Git
    #[arg(long, env = "PLIMSOLL_PATCH")]
    patch: bool,
}

pub(crate) async fn run(args: &Args, access: &Access, format: Format) -> Result<()> {
    let cluster = access.cluster().await?;
    let namespace = Some(cluster.namespace.as_str()).filter(|_| !args.all_namespaces);
    if args.patch {
        return patch::print(&Survey::take(access, namespace).await?, cluster, format).await;
    }
    let report = Report::fetch(access, namespace).await?;
    format.print(&report.rows, |_| report.text(namespace))
}
