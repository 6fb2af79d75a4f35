//! `plimsoll policy import`: turns the settings of crane, Koordinator or Trimaran into a policy.

mod crane;
mod descheduler;
mod draft;
mod field;
mod koordinator;
mod objects;
mod others;
mod pools;
mod prometheus;
mod report;
mod sources;
#[cfg(test)]
mod tests;
mod trimaran;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use draft::Draft;
use field::Field;
use objects::Object;
use plimsoll_load::Policy;
use report::Report;
use serde_json::Value;
use sources::{Choice, Plugin, Source, Sources};

use crate::files;
use crate::output::{Format, remark};
use crate::spell::some;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The old scheduler's settings, alone or among its manifests, and any Nodes and workloads. `-` is the
    /// standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    choice: Choice,
}

/// Only the policy goes to the standard output, so that it can be redirected.
pub(crate) fn run(args: &Args, format: Format) -> Result<()> {
    let files = args.files.iter().map(|path| Ok((path.display().to_string(), files::read(path, 256)?)));
    let (draft, report) = import(files, &args.choice)?;
    let yaml = serde_saphyr::to_string(&draft)?;
    Policy::parse(yaml.as_bytes()).context("these settings make no valid policy")?;
    if format == Format::Json { format } else { Format::Table }.print(&draft, |_| yaml)?;
    report.text().lines().for_each(remark);
    Ok(())
}

/// Takes each file's name and content.
fn import(
    files: impl Iterator<Item = Result<(String, Vec<u8>)>>,
    choice: &Choice,
) -> Result<(Draft, Report)> {
    let (mut report, mut objects, mut names) = (Report::default(), Vec::new(), Vec::new());
    for file in files {
        let (name, bytes) = file?;
        objects.extend(objects::read(&name, &bytes, &mut report)?);
        names.push(name);
    }
    let (mut sources, mut rest) = (Sources::default(), Vec::new());
    for object in &objects {
        if !sources.take(object, choice, &mut report)? {
            rest.push(object);
        }
    }
    let has_thresholds =
        |it: &&Object| it.kind == "Node" && !it.value["metadata"]["annotations"][pools::ANNOTATION].is_null();
    let nodes: Vec<_> = rest.iter().copied().filter(has_thresholds).collect();

    let source = if let Some(source) = sources.placing(choice, &mut report)? {
        source
    } else {
        let kinds: BTreeSet<_> = objects.iter().map(|object| object.kind.as_str()).collect();
        ensure!(
            !nodes.is_empty() || sources.only(Plugin::LowNodeLoad)?.is_some(),
            "{}: there are no settings of crane, Koordinator or Trimaran, nor a profile with one of their plugins \
             (the kinds are: {})",
            names.join(", "),
            if kinds.is_empty() { "none".into() } else { some(kinds) },
        );
        report
            .warn("The files have no LoadAwareSchedulingArgs, so Koordinator's defaults are taken for them.");
        Source {
            plugin: Plugin::LoadAwareScheduling,
            args: Field::root("LoadAwareSchedulingArgs", &Value::Null),
        }
    };
    let mut draft = place(&source, &nodes, &mut report)?;
    rebalance(&sources, &mut draft, &mut report)?;
    others::examine(&rest, &mut report);
    advise(source.plugin, &draft, &mut report);
    Ok((draft, report))
}

/// `nodes` are those with thresholds of their own.
fn place(source: &Source, nodes: &[&Object], report: &mut Report) -> Result<Draft> {
    let mut draft = match source.plugin {
        Plugin::Dynamic => crane::import(&source.args, report)?,
        Plugin::LoadAwareScheduling => koordinator::import(&source.args, report)?,
        _ => trimaran::import(source, report)?,
    };
    if source.plugin == Plugin::LoadAwareScheduling {
        pools::import(nodes, &source.args, &mut draft, report)?;
    } else if !nodes.is_empty() {
        let names = some(nodes.iter().map(|node| node.name()));
        report.warn(format!("{} of {names} is dropped, since only Koordinator reads it.", pools::ANNOTATION));
    }
    Ok(draft)
}

fn rebalance(sources: &Sources, draft: &mut Draft, report: &mut Report) -> Result<()> {
    let (args, migration) = (sources.only(Plugin::LowNodeLoad)?, sources.only(Plugin::MigrationController)?);
    let reason = match &args {
        Some(_) if draft.preset == "classic" => "the preset classic cannot rebalance",
        Some(args) => return descheduler::import(args, migration.as_ref(), sources.interval, draft, report),
        None => "without LowNodeLoad, nothing is moved for load",
    };
    args.iter().chain(&migration).for_each(|args| report.dropped(args, reason));
    Ok(())
}

fn advise(plugin: Plugin, draft: &Draft, report: &mut Report) {
    let is_classic = draft.preset == "classic";
    if !is_classic && matches!(plugin, Plugin::Dynamic | Plugin::LoadAwareScheduling) {
        report.step(
            "When every node is hot, the old scheduler leaves a pod Pending, and Plimsoll places it at once. To have \
             it wait, set relaxAfter.",
        );
    }
    report.step(if is_classic {
        "Run Plimsoll in shadow beside the old scheduler first. Use the preset adaptive for that, since classic \
         reads annotations and none is written in shadow."
    } else {
        "Run Plimsoll in shadow beside the old scheduler first."
    });
    report.step(
        "The webhook passes over pods that name another scheduler. Either stop the old one and take its name with \
         --scheduler-name, or remove that name from the pods' templates. Two schedulers must never share a name.",
    );
    if plugin == Plugin::LoadAwareScheduling {
        report.step("A ClusterColocationProfile can give pods that name too. Remove it there as well.");
        report.warn(
            "Koordinator must stay for batch and mid resources, amplified Nodes, Reservations, ElasticQuotas, CPU binding, \
             shared GPUs and gangs without a PodGroup. Those among the files are named: give your Nodes and pods too.",
        );
    }
}
