//! `plimsoll top`.

pub(crate) mod gpus;
pub(crate) mod nodes;
pub(crate) mod pods;
mod report;
mod text;

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
pub(crate) use report::{Order, Report, Selection, Totals};

use crate::cluster;
use crate::output::{Format, describe, remark};
use crate::services::Access;

const REFRESH: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// One node, to show with its pods
    #[arg(value_parser = node_name)]
    node: Option<String>,
    /// Show the pods that use most, of every namespace unless -n names one
    #[arg(long, env = "PLIMSOLL_PODS")]
    pods: bool,
    /// Only the nodes with these labels, such as pool=general
    #[arg(short = 'l', long, env = "PLIMSOLL_SELECTOR", value_name = "LABELS")]
    selector: Option<String>,
    /// Print it again every two seconds
    #[arg(short, long, env = "PLIMSOLL_WATCH")]
    watch: bool,
    /// The order of a pool's nodes. Pods are in the order of their CPU, or else of their memory
    #[arg(long, env = "PLIMSOLL_SORT_BY", default_value = "name")]
    sort_by: Order,
}

fn node_name(text: &str) -> Result<String, &'static str> {
    cluster::name(["node/", "nodes/", "no/"].into_iter().find_map(|it| text.strip_prefix(it)).unwrap_or(text))
}

pub(crate) async fn run(args: &Args, access: &Access, format: Format, is_wide: bool) -> Result<()> {
    let selection = Selection {
        node: args.node.as_deref(),
        labels: args.selector.as_deref(),
        order: args.sort_by,
        with_pods: args.pods || args.node.is_some(),
    };
    let print = |report: &Report| {
        format.print(report, |report| {
            let nodes = (!args.pods || args.node.is_some()).then(|| text::nodes(report, is_wide));
            let pods = report.pods.as_ref().map(|pods| pods.text(args.node.is_none(), is_wide));
            nodes.into_iter().chain(pods).collect::<Vec<_>>().join("\n\n")
        })
    };
    print(&Report::fetch(access, selection).await?)?;
    if !args.watch {
        return Ok(());
    }
    loop {
        tokio::time::sleep(REFRESH).await;
        match Report::fetch(access, selection).await {
            Ok(report) => {
                writeln!(io::stdout(), "{}", if format == Format::Yaml { "---" } else { "" })?;
                print(&report)?;
            }
            // A watch outlasts a restart of the scheduler.
            Err(error) => remark(&describe(&error)),
        }
    }
}
