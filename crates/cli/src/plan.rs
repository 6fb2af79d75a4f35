//! `plimsoll plan`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use plimsoll_kube::config::Rules;
use plimsoll_plan::{Plan, Prices, Question, Removal, Table};

use crate::files::{self, destination};
use crate::manifest;
use crate::output::{Format, plain, remark, table};
use crate::services::Access;
use crate::snapshot::{self, Source};

const MAX_FILE_MIB: u64 = 16;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Plan from a file that `plimsoll snapshot` has written, with no cluster
    #[arg(long, env = "PLIMSOLL_SNAPSHOT", value_name = "FILE", conflicts_with = "since")]
    snapshot: Option<PathBuf>,
    /// Also write a report to this file, as one page of HTML
    #[arg(long, env = "PLIMSOLL_HTML", value_name = "FILE")]
    html: Option<PathBuf>,
    /// A YAML file with the price of an hour of each instance type, such as `m5.xlarge: 0.192`
    #[arg(long, env = "PLIMSOLL_PRICES", value_name = "FILE")]
    prices: Option<PathBuf>,
    /// kube-scheduler's configuration file, if the cluster has one
    #[arg(long, env = "PLIMSOLL_SCHEDULER_CONFIG", value_name = "FILE")]
    scheduler_config: Option<PathBuf>,
    #[command(flatten)]
    what_if: WhatIf,
    #[command(flatten)]
    source: Source,
}

#[derive(clap::Args)]
#[command(next_help_heading = "What if")]
struct WhatIf {
    /// Do without so many nodes, or without those of these names, and keep all the others
    #[arg(long, env = "PLIMSOLL_REMOVE_NODES", value_name = "COUNT|NAMES")]
    remove_nodes: Option<Removal>,
    /// Do without the nodes of this zone, and keep all the others. Repeatable
    #[arg(long, env = "PLIMSOLL_LOSE_ZONE", value_name = "ZONE", value_delimiter = ',')]
    lose_zone: Vec<String>,
    /// Plan only this pool, given by its name or by a label as KEY=VALUE. With =NODES, give it so many nodes
    #[arg(long, env = "PLIMSOLL_POOL", value_name = "POOL[=NODES]")]
    pool: Option<String>,
    /// Plan under this policy, in place of the default one
    #[arg(long, env = "PLIMSOLL_POLICY", value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Add the workloads of this manifest. `-` is the standard input. Repeatable
    #[arg(short, long, env = "PLIMSOLL_FILENAME", value_name = "FILE")]
    filename: Vec<PathBuf>,
}

pub(crate) async fn run(args: &Args, access: &Access, format: Format) -> Result<()> {
    args.html.as_deref().map(destination::check).transpose()?;
    let question = args.question(access.flags.namespace.as_deref().unwrap_or("default"))?;
    let snapshot = match &args.snapshot {
        Some(path) => snapshot::read(path)?,
        None => args.source.take(access.cluster().await?).await?,
    };
    let plan = Plan::make(&snapshot, &question)?;
    if let Some(path) = &args.html {
        std::fs::write(path, plan.html()).with_context(|| destination::cannot_write(path))?;
    }
    if format != Format::Table {
        plan.cautions().iter().for_each(|caution| remark(caution));
    }
    format.print(&plan, text)
}

impl Args {
    fn question(&self, namespace: &str) -> Result<Question> {
        let WhatIf { remove_nodes, lose_zone, pool, policy, filename } = &self.what_if;
        let mut question = Question::default();
        (question.removal, question.lost_zones, question.pool) =
            (remove_nodes.clone(), lose_zone.clone(), pool.clone());
        question.policy = policy.as_deref().map(files::policy).transpose()?.unwrap_or_default();
        if let Some(path) = &self.scheduler_config {
            question.rules = files::parse(path, MAX_FILE_MIB, |bytes| {
                let text =
                    plimsoll_load::text::decode(bytes).context("it is neither UTF-8 nor UTF-16 text")?;
                anyhow::Ok(Rules::read_for("plimsoll", &text)?)
            })?;
        }
        question.prices =
            self.prices.as_deref().map(|path| files::parse(path, MAX_FILE_MIB, Prices::parse)).transpose()?;
        for path in filename {
            question
                .additions
                .extend(files::parse(path, MAX_FILE_MIB, |bytes| manifest::expand(bytes, namespace))?);
        }
        Ok(question)
    }
}

fn text(plan: &Plan) -> String {
    let waiting = plan.waiting().into_iter().map(|Table { title, header, rows, .. }| {
        let header = header.iter().map(|cell| cell.to_uppercase()).collect();
        format!("{title}\n{}", table([header].into_iter().chain(rows)))
    });
    let cautions =
        plan.cautions().iter().map(|caution| format!("Note: {}", plain(caution))).collect::<Vec<_>>();
    let parts = [
        plan.summary(),
        plain(plan.conclusion()),
        waiting.collect::<Vec<_>>().join("\n\n"),
        cautions.join("\n"),
        plan.method(),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}
