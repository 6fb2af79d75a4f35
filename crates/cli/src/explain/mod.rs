//! `plimsoll explain`.

mod answer;
mod ask;
mod controller;
mod file;
pub(crate) mod fit;
pub(crate) mod node;
pub(crate) mod pod;
mod report;
pub(crate) mod scores;
mod target;
pub(crate) mod workload;

use std::path::PathBuf;

use anyhow::Result;
pub(crate) use ask::Jaeger;
pub(crate) use report::{Circumstances, Report};
use target::Target;

use crate::output::Format;
use crate::services::Access;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A pod's name, node/NAME, or a workload such as deploy/NAME
    #[arg(required_unless_present = "filename", num_args = 1..=2, value_name = "WHAT", value_parser = target::word)]
    what: Vec<String>,
    /// A manifest of pods or workloads to answer for, without creating them. `-` is the standard input
    #[arg(short, long, env = "PLIMSOLL_FILENAME", value_name = "FILE", conflicts_with = "what")]
    filename: Option<PathBuf>,
    /// How many nodes' scores the table shows, up to 10
    #[arg(long, env = "PLIMSOLL_CANDIDATES", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=10))]
    candidates: u8,
    #[command(flatten)]
    jaeger: Jaeger,
}

pub(crate) async fn run(args: &Args, access: &Access, format: Format) -> Result<()> {
    let (namespace, text) = (access.namespace().await, |report: &Report| report.text(args.candidates.into()));
    if let Some(path) = &args.filename {
        let reports = file::rehearse(access, path, &namespace).await?;
        return format.print(&reports, |reports| reports.iter().map(text).collect::<Vec<_>>().join("\n\n\n"));
    }
    match args.what.join("/").parse().map_err(anyhow::Error::msg)? {
        Target::Pod(name) => format.print(&pod::recall(access, &args.jaeger, &namespace, &name).await?, text),
        Target::Node(name) => format.print(&node::Report::fetch(access, &name).await?, node::Report::text),
        Target::Workload(kind, name) => {
            let report = workload::Report::fetch(access, &args.jaeger, &namespace, kind.name, &name).await?;
            format.print(&report, workload::Report::text)
        }
    }
}
