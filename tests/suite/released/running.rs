//! The names that only running services show.

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use plimsoll_collector::exposition::Line;
use plimsoll_sandbox::Cli;
use plimsoll_sandbox::chart::{parse, render, repository};
use plimsoll_sandbox::objects::{node, pod};
use serde_json::{Value, json};

use super::scene::Scene;
use super::{List, Names};
use crate::support::credentials::secret;

#[tokio::test]
async fn metrics_checks_subjects_annotations_and_json_keys() -> Result<()> {
    let scene = Scene::start().await?;
    let (offline, chart) = (offline_json(&scene).await?, chart_keys()?);
    let results = <[_; 5]>::from(tokio::join!(
        List::open("metrics.txt")?.comes_to_match(async || metrics(&scene).await),
        List::open("checks.txt")?.comes_to_match(async || checks(&scene).await),
        List::open("bus.txt")?.comes_to_match(async || bus(&scene).await),
        List::open("keys.txt")?.comes_to_match(async || Ok(&object_keys(&scene).await? | &chart)),
        List::open("json.txt")?.comes_to_match(async || Ok(&json(&scene).await? | &offline)),
    ));
    let errors: Vec<_> = results.into_iter().filter_map(Result::err).map(|it| format!("{it:#}")).collect();
    ensure!(errors.is_empty(), "{}", errors.join("\n\n"));
    Ok(())
}

/// Each service's series, and each key of their labels.
async fn metrics(scene: &Scene) -> Result<Names> {
    let mut names = Names::new();
    for service in scene.services() {
        let (service, text) = (service.status().await?.service, service.get("/metrics").await?);
        for line in text.lines().filter_map(|line| Line::parse(line).transpose()) {
            let Line { name, labels, .. } = line?;
            names.insert(format!("{service} {name}"));
            names.extend(labels.iter().map(|(key, _)| format!("{service} {name} {key}")));
        }
    }
    Ok(names)
}

async fn checks(scene: &Scene) -> Result<Names> {
    let mut names = Names::new();
    for service in scene.services() {
        let status = service.status().await?;
        names.extend(status.checks.iter().map(|check| format!("{} {}", status.service, check.name)));
    }
    Ok(names)
}

/// Each stream's subjects. Those of one node, one workload and one pod also pin their shards and spelling.
async fn bus(scene: &Scene) -> Result<Names> {
    let password = scene.suite.cluster.sandbox.password("admin");
    let options = async_nats::ConnectOptions::with_user_and_password("admin".into(), password);
    let jetstream = async_nats::jetstream::new(options.connect(&scene.suite.nats.url).await?);
    let (mut names, mut streams) = (Names::new(), jetstream.stream_names());
    while let Some(name) = streams.try_next().await? {
        let stream = jetstream.get_stream(&name).await?;
        let used: Vec<_> = stream.info_with_subjects(">").await?.try_collect().await?;
        let examples = used.iter().map(|(subject, _)| subject);
        let examples = examples.filter(|it| [".a", "web", ".placed"].iter().any(|end| it.ends_with(end)));
        let subjects = stream.cached_info().config.subjects.iter().chain(examples);
        names.extend(subjects.map(|subject| format!("{name} {subject}")));
    }
    Ok(names)
}

/// The keys of Plimsoll's annotations, labels and taints in an object, after its kind.
fn own_keys(object: &Value) -> Vec<String> {
    let (kind, text) = (object["kind"].as_str().unwrap_or_default(), object.to_string());
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && !"./-_".contains(it));
    let keys = words.filter(|word| word.contains("plimsoll.dev/") && !word.starts_with("sandbox."));
    keys.map(|key| format!("{kind} {key}")).collect()
}

async fn object_keys(scene: &Scene) -> Result<Names> {
    let mut names = Names::new();
    for object in [node("c"), node("d"), pod("placed", "0"), pod("urgent", "0"), secret("scheduler-tls")] {
        names.extend(own_keys(&scene.suite.cluster.get(&object).await?));
    }
    Ok(names)
}

fn chart_keys() -> Result<Names> {
    let values = json!({"webhook": {"enabled": true}, "traceUrl": "http://jaeger.invalid"});
    Ok(parse(&render(&values)?)?.iter().flat_map(own_keys).collect())
}

/// The path of every key.
fn paths(path: &str, value: &Value) -> Names {
    match value {
        Value::Array(items) => items.iter().flat_map(|item| paths(&format!("{path}[]"), item)).collect(),
        // Its keys are the names of nodes.
        Value::Object(_) if path.ends_with(".podsPerNode") => Names::new(),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, value)| (format!("{path}.{key}"), value));
            fields.flat_map(|(path, value)| paths(&path, value).into_iter().chain([path])).collect()
        }
        _ => Names::new(),
    }
}

/// The keys that a command prints, whatever its exit code.
async fn printed(cli: &Cli, command: &str, args: &str) -> Result<Names> {
    let ran = cli.run(&format!("{command} {args} -o json")).await?;
    let value = ran.stdout.parse().with_context(|| format!("plimsoll {command} {args}: {}", ran.stderr))?;
    Ok(paths(&format!("{command} "), &value))
}

async fn json(scene: &Scene) -> Result<Names> {
    let manifest = scene.suite.cluster.sandbox.write("pod.json", pod("new", "100m").to_string())?;
    let mut names = printed(&scene.shadow_cli, "shadow", "").await?;
    for (command, args) in [
        ("top", ""),
        ("top", "c"),
        ("explain", "placed"),
        ("explain", "bare"),
        ("explain", "web-0"),
        ("explain node/c", ""),
        ("explain rs/web", ""),
        ("decisions", ""),
        ("savings", ""),
        ("explain", "urgent"),
        ("explain -f", &manifest),
        ("waste", ""),
        ("doctor", ""),
        ("release", "--dry-run"),
    ] {
        names.extend(printed(&scene.cli, command, args).await?);
    }
    Ok(names)
}

/// What `policy default` and `policy schema` print is pinned as the policy's fields.
async fn offline_json(scene: &Scene) -> Result<Names> {
    let checked = printed(&scene.cli, "policy check", &scene.suite.policy).await?;
    let [snapshot, prices] = ["cluster.json.gz", "prices.yaml"].map(|it| repository("examples").join(it));
    let example = format!("--snapshot={} --prices={}", snapshot.display(), prices.display());
    let planned = printed(&scene.cli, "plan", &example).await?;
    let planned =
        &planned | &printed(&scene.cli, "plan", &format!("{example} --lose-zone=eu-west-1b")).await?;
    Ok(&(&checked | &planned) | &printed(&scene.cli, "simulate", "--scenario=four-node --seeds=1").await?)
}
