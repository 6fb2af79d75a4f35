//! Gives both schedulers generated configuration files, most of them with one fault, to accept or refuse.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use plimsoll_tools::Tool;
use serde_json::{Value, json};

use super::configuration;
use super::dice::Dice;
use crate::objects::With;
use crate::{Sandbox, Service, free_port};

/// How the files have fared.
#[derive(Debug, Default)]
pub struct FileReport {
    /// How many both schedulers have accepted.
    pub accepted: usize,
    /// Plimsoll's words for each that both have refused.
    pub refusals: Vec<String>,
    /// Each that only one has refused, with its words.
    pub differences: Vec<String>,
}

/// Compares on one file for each seed.
pub fn compare_files(seeds: impl IntoIterator<Item = u64>) -> Result<FileReport> {
    let (sandbox, mut report) = (Sandbox::new()?, FileReport::default());
    let (master, written) =
        (format!("--master=http://127.0.0.1:{}", free_port()?), sandbox.write("written", "")?);
    let (plimsoll, peer) = (Service::binary("plimsoll-scheduler")?, Tool::KUBE_SCHEDULER.path()?);
    for seed in seeds {
        let mut dice = Dice(fastrand::Rng::with_seed(seed));
        let mut file = whole_file(&mut dice);
        let fault = if dice.one_in(8) { "none".into() } else { spoil(&mut dice, &mut file) };
        let path = sandbox.write("config.json", file.to_string())?;
        let refusal = |program: &Path, path: &str| {
            let args = [&master, "--secure-port=0", "--config", path, "--write-config-to", &written];
            let output = Command::new(program).args(args).output()?;
            let log = String::from_utf8_lossy(&output.stderr);
            anyhow::Ok(
                (!output.status.success())
                    .then(|| log.lines().last().unwrap_or_default().replace(path, "FILE")),
            )
        };
        match (refusal(&peer, &path)?, refusal(&plimsoll, &path)?) {
            (None, None) => match refusal(&peer, &written)? {
                None => report.accepted += 1,
                Some(why) => report
                    .differences
                    .push(format!("seed {seed}: what Plimsoll has written is refused: {why}")),
            },
            (Some(_), Some(ours)) => report.refusals.push(ours),
            (theirs, ours) => {
                report.differences.push(format!(
                    "seed {seed}, {fault}\n  plimsoll: {ours:?}\n  kube-scheduler: {theirs:?}"
                ));
            }
        }
    }
    Ok(report)
}

fn whole_file(dice: &mut Dice) -> Value {
    let profiles: Vec<_> =
        (0..dice.pick(&[1, 1, 2])).map(|_| configuration::profile(dice, &["n0".into()])).collect();
    let extender = |dice: &mut Dice| {
        json!({
            "urlPrefix": "http://extender.invalid", "filterVerb": "filter", "prioritizeVerb": "prioritize", "weight": 1,
            "bindVerb": dice.maybe(2, |_| "bind".into()), "httpTimeout": "2s", "ignorable": dice.one_in(2),
            "managedResources": dice.maybe(2, |_| json!([{"name": "example.com/gpu", "ignoredByScheduler": true}])),
            "tlsConfig": dice.maybe(3, |_| json!({"insecure": true, "serverName": "extender"})),
        })
    };
    configuration::file(&profiles, ["default-scheduler", "second"]).with(json!({
        "parallelism": 8,
        "percentageOfNodesToScore": 50,
        "podInitialBackoffSeconds": 2,
        "podMaxBackoffSeconds": 20,
        "clientConnection": {"qps": 80, "burst": 160},
        "leaderElection": {
            "leaderElect": !dice.one_in(4), "leaseDuration": "20s", "renewDeadline": "15s", "retryPeriod": "3s",
            "resourceLock": "leases", "resourceName": "kube-scheduler",
        },
        "extenders": dice.maybe(2, |dice| dice.some(2, extender)),
    }))
}

/// Changes one part of the file, for better or worse, and says how.
fn spoil(dice: &mut Dice, file: &mut Value) -> String {
    let pointer = dice.pick(&pointers(file, "")[1..]);
    let Some(part) = file.pointer_mut(&pointer) else { return pointer };
    let numbers = [0, 1, 2, 11, 100, 101, -1].map(Value::from);
    let words = [
        "",
        "other",
        "a/b/c",
        "-1s",
        "1h",
        "cpu",
        "NodePorts",
        "PrioritySort",
        "*",
        "Exists",
        "Gt",
        "System",
    ];
    *part = match &*part {
        _ if dice.one_in(6) => {
            dice.pick(&[Value::Null, Value::Null, json!(1.5), json!("1"), json!([]), json!({}), json!(true)])
        }
        Value::Number(_) => dice.pick(&numbers),
        Value::String(_) => dice.pick(&words).into(),
        Value::Array(items) => items.iter().chain(items.first()).cloned().collect(),
        Value::Object(_) => part.clone().with(json!({dice.pick(&["other", "Name", "weight"]): 1})),
        Value::Bool(is) => (!is).into(),
        Value::Null => dice.pick(&[json!([]), json!({}), json!("")]),
    };
    format!("{pointer} = {:.300}", part.to_string())
}

/// The JSON pointer of a value, and of each part of it.
fn pointers(value: &Value, own: &str) -> Vec<String> {
    let fields = value.as_object().into_iter().flatten().map(|(key, part)| (key.clone(), part));
    let items =
        value.as_array().into_iter().flatten().enumerate().map(|(index, part)| (index.to_string(), part));
    let parts = fields.chain(items).flat_map(|(step, part)| pointers(part, &format!("{own}/{step}")));
    [own.to_owned()].into_iter().chain(parts).collect()
}
