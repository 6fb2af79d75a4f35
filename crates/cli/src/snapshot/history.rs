//! Reads the history of a cluster's pods and nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use plimsoll_client::prometheus::{CLUSTER_LABELS, Client, Directory, Labels, Selector};
use plimsoll_load::Time;
use plimsoll_load::sizing::Resource;
use plimsoll_plan::{Recorder, Snapshot, Timeline};
use serde::Deserialize;

use super::objects::Listing;
use super::queries::{self, Query, Window};
use super::reader::{Reader, Row};
use crate::spell::{age, some};

const HOUR: Duration = Duration::from_hours(1);
/// About how many series of the CPU node-exporter has for one node.
const SERIES_OF_A_NODE: usize = 100;

/// What a look at the latest samples of a series has found.
struct Survey {
    interval: Duration,
    /// The matchers that name its cluster, which may be none.
    cluster: String,
}

pub(super) async fn read(
    client: &Client,
    selector: &Selector,
    listing: Listing,
    since: Duration,
) -> Result<Snapshot> {
    let Listing { objects, taken_at, server_version, mut addresses, capacities, namespaces } = listing;
    let (end, namespaces) = (server_time(client).await?, Vec::from_iter(namespaces));
    let hidden = ProgressBar::hidden();
    let of_pods =
        Reader { client, selector, namespaces: &namespaces, series: objects.containers(), bar: &hidden };
    let of_nodes = Reader { namespaces: &[], series: SERIES_OF_A_NODE * addresses.len(), ..of_pods };

    let [cpu, memory] = ["container_cpu_usage_seconds_total", "container_memory_working_set_bytes"];
    let lacks = |name| {
        format!(
            "it has no series {name} of any pod in the last {}: see that it scrapes each kubelet's cAdvisor, and check --prometheus-selector",
            age(since)
        )
    };
    let pods = survey(&of_pods, cpu, r#"pod!="","#, end, since).await?.with_context(|| lacks(cpu))?;
    survey(&of_pods, memory, r#"pod!="","#, end, since).await?.with_context(|| lacks(memory))?;
    let step = Timeline::step_for(since, objects.containers(), pods.interval.mul_f64(0.9));
    let timeline = Timeline::until(
        end,
        since,
        step.context("that is too much history for so many pods: give a shorter --since")?,
    );
    let window = Window { step: timeline.step(), interval: pods.interval };

    let style = ProgressStyle::with_template("Reading the history {wide_bar} {percent}% {eta}")?;
    let bar =
        ProgressBar::new(4 * timeline.steps() as u64).with_style(style).with_finish(ProgressFinish::AndClear);
    let (of_pods, of_nodes) = (Reader { bar: &bar, ..of_pods }, Reader { bar: &bar, ..of_nodes });
    let mut recorder = Recorder::new(objects, timeline.clone());
    let former = read_pods(&of_pods, window, &timeline, &addresses, &mut recorder).await?;
    addresses.extend(former);

    let directory = Directory::new(&addresses);
    // A series without a cluster's name may be that of a job which adds none.
    let node_of = |row: &Row| match directory.resolve(&row.metric)[..] {
        [node] if [&pods.cluster, ""].contains(&cluster(row).as_str()) || pods.cluster.is_empty() => {
            Some(node)
        }
        _ => None,
    };
    let mut measured = BTreeSet::new();
    let quiet = Reader { bar: &hidden, ..of_nodes };
    if let Some(Survey { interval, .. }) =
        survey(&quiet, "node_cpu_seconds_total", r#"mode="idle","#, end, since).await?
    {
        let window = Window { interval, ..window };
        let queries: [Query; 2] = [&|it| window.machine_cpu(it), &|it| window.machine_memory(it)];
        for (resource, query) in Resource::ALL.into_iter().zip(queries) {
            let take = |row: Row| {
                if let Some(node) = node_of(&row) {
                    measured.insert((node, resource));
                    recorder.node(node, resource, row.figures());
                }
            };
            of_nodes.read(query, &timeline, take).await?;
        }
    }
    let queries: [Query; 2] = [&|it| window.root_cpu(it), &|it| window.root_memory(it)];
    for (resource, query) in Resource::ALL.into_iter().zip(queries) {
        let is_missing = |node: &&str| !measured.contains(&(*node, resource));
        let take = |row: Row| {
            if let Some((node, capacity)) =
                node_of(&row).filter(is_missing).and_then(|node| Some((node, capacities.get(node)?)))
            {
                recorder.node(
                    node,
                    resource,
                    row.figures().map(|(at, used)| (at, used / resource.of(*capacity))),
                );
            }
        };
        if capacities.keys().any(|node| is_missing(&node.as_str())) {
            Reader { series: capacities.len(), ..of_nodes }.read(query, &timeline, take).await?;
        }
    }
    Ok(recorder.finish(taken_at, Some(server_version))?)
}

/// Its series are dated by its own clock.
async fn server_time(client: &Client) -> Result<Time> {
    #[derive(Deserialize)]
    struct Instant {
        value: (f64, String),
    }
    let mut seconds = None;
    client.ask("vector(1)", None).await?.read(|row: Instant| seconds = Some(row.value.0)).await?;
    Ok(Time::from_millis(
        (1000.0 * seconds.context("it has answered a query for a constant with nothing")?) as i64,
    ))
}

fn cluster(row: &Row) -> String {
    let labels =
        CLUSTER_LABELS.iter().filter_map(|label| Some(format!("{label}={:?}", row.metric.get(*label)?)));
    labels.collect::<Vec<_>>().join(",")
}

fn several(clusters: &BTreeSet<String>) -> String {
    let names = clusters.iter().map(|it| if it.is_empty() { r#"cluster="""# } else { it });
    format!("it holds several clusters: give one of {} as --prometheus-selector", some(names))
}

/// Looks back for samples, first over an hour and then over ever more. `None` if there are none.
async fn survey(
    reader: &Reader<'_>,
    name: &str,
    matchers: &str,
    end: Time,
    since: Duration,
) -> Result<Option<Survey>> {
    let (mut from, mut length) = (Duration::ZERO, HOUR);
    let (mut most, mut clusters) = (0.0_f64, BTreeSet::new());
    // The hour in which the samples end has only some of them, so the look goes on once more.
    let mut looks_left = 2;
    while looks_left > 0 && from <= since {
        // Its last hour is the one that has begun.
        let timeline =
            Timeline::until(end + HOUR - from, length.min(since.saturating_sub(from) + HOUR), HOUR);
        let take = |row: Row| {
            most = row.figures().map(|(_, count)| count).fold(most, f64::max);
            clusters.insert(cluster(&row));
        };
        reader.read(&|more| queries::samples(name, &format!("{matchers}{more}")), &timeline, take).await?;
        looks_left -= usize::from(most > 0.0);
        (from, length) = (from + length, length * 2);
    }
    if clusters.len() > 1 && !reader.namespaces.is_empty() {
        bail!(several(&clusters));
    }
    Ok(clusters
        .pop_first()
        .map(|cluster| Survey { interval: HOUR.div_f64(most.clamp(1.0, 3600.0)), cluster }))
}

/// Returns the nodes that their series name, and that are gone, each with its kubelet's address.
async fn read_pods(
    reader: &Reader<'_>,
    window: Window,
    timeline: &Timeline,
    addresses: &BTreeMap<String, Vec<String>>,
    recorder: &mut Recorder,
) -> Result<BTreeMap<String, Vec<String>>> {
    let (directory, mut former, mut clusters) = (Directory::new(addresses), BTreeMap::new(), BTreeSet::new());
    let queries: [Query; 2] = [&|it| window.cpu(it), &|it| window.memory(it)];
    for (resource, query) in Resource::ALL.into_iter().zip(queries) {
        let take = |row: Row| {
            clusters.extend(Some(cluster(&row)).filter(|cluster| !cluster.is_empty()));
            // A node that is gone may have left its address to another.
            let (named, resolve) =
                (row.label("node"), |labels| <[_; 1]>::try_from(directory.resolve(labels)).ok());
            let by_name = Labels::from([("node".into(), named.into())]);
            let node = resolve(if named.is_empty() { &row.metric } else { &by_name }).map(|[node]| node);
            if node.is_none() && !named.is_empty() && !former.contains_key(named) {
                let address = resolve(&row.metric).is_none().then(|| row.label("instance").to_owned());
                former.insert(named.to_owned(), Vec::from_iter(address));
            }
            let node = node.or(Some(named).filter(|named| !named.is_empty()));
            recorder.container(
                ["namespace", "pod", "container"].map(|it| row.label(it)),
                node,
                resource,
                row.figures(),
            );
        };
        reader.read(query, timeline, take).await?;
        ensure!(clusters.len() < 2, several(&clusters));
    }
    Ok(former)
}
