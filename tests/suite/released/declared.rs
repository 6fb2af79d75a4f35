//! The names that can be read without a cluster.

use std::fs;

use anyhow::Result;
use plimsoll_sandbox::Cli;
use plimsoll_sandbox::chart::{parse, repository};
use plimsoll_sandbox::compat::flags;
use serde_json::Value;

use super::{List, Names};

/// The path of each field in a JSON Schema, and each word that one allows: `pools[].strategy=pack`.
fn fields(path: &str, schema: &Value) -> Names {
    let items = |key| schema[key].as_array().into_iter().flatten();
    let mut names: Names =
        items("enum").filter_map(Value::as_str).map(|word| format!("{path}={word}")).collect();
    names.extend(items("anyOf").chain(items("oneOf")).flat_map(|choice| fields(path, choice)));
    if let Some(item) = schema.get("items") {
        names.extend(fields(&format!("{path}[]"), item));
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        names.extend(fields(&path, field));
        names.insert(path);
    }
    names
}

#[test]
fn commands_flags_and_variables() -> Result<()> {
    List::open("flags.txt")?.matches(&flags::today()?)
}

#[tokio::test]
async fn policy_fields() -> Result<()> {
    List::open("policy.txt")?.matches(&fields("", &Cli::new("none").json("policy schema").await?))
}

#[test]
fn chart_values() -> Result<()> {
    let read = |file| fs::read_to_string(repository("k8s/plimsoll").join(file));
    let (schema, values) = (read("values.schema.json")?.parse()?, parse(&read("values.yaml")?)?);
    // The schema also allows Helm's own `global`, and would go on allowing a value that the chart has dropped.
    let is_in_values = |name: &String| {
        let path = name.split(['=', '[']).next().unwrap_or_default();
        values[0].pointer(&path.replace('.', "/")).is_some()
    };
    List::open("chart.txt")?.matches(&fields("", &schema).into_iter().filter(is_in_values).collect())
}
