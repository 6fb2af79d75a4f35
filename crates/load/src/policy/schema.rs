//! The policy file's JSON Schema, for editors. Rules that span fields are only in the parser.

use serde_json::{Map, Value, json};

use super::Policy;
use crate::Signal;

impl Policy {
    /// The JSON Schema of a policy file.
    pub fn schema() -> Value {
        let strategy = one_of(&["balance", "pack", "topsis", "cpu-io"]);
        let pool = section([
            ("name", text()),
            ("nodeSelector", json!({"type": "object", "minProperties": 1, "additionalProperties": text()})),
            ("strategy", strategy.clone()),
            ("signals", signals()),
        ]);
        let mut schema = section([
            ("apiVersion", one_of(&["plimsoll.dev/v1alpha1"])),
            ("kind", one_of(&["Policy"])),
            ("preset", about("How load is used", one_of(&["adaptive", "classic"]))),
            ("strategy", about("What placement aims for", strategy)),
            ("windows", about("The lengths of the windows", each(&["now", "average", "peak"], &duration()))),
            ("staleAfter", about("The age at which annotations stop counting", duration())),
            ("relaxAfter", about("How long a pod waits when every node is over a limit", duration())),
            ("yieldFor", about("How long a pod waits for another scheduler's pods", duration())),
            ("signals", about("Each signal's weight and limits", signals())),
            ("scores", about("The weight of each score", scores())),
            ("annotations", about("How often Nodes are written", annotations())),
            ("preemption", about("Whether pods are evicted to make room", preemption())),
            ("taints", about("The taints that the annotator keeps", taints())),
            ("rebalancing", about("When pods are moved off a node", rebalancing())),
            ("pools", about("Nodes with settings of their own", list(pool, &["name", "nodeSelector"]))),
        ]);
        schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
        schema["title"] = "Plimsoll's policy".into();
        schema
    }
}

fn signals() -> Value {
    let limits = each(&["now", "average", "peak"], &optional(&fraction()));
    each(
        &Signal::ALL.map(Signal::name),
        &section([("weight", number("number", 0.0, 1000.0)), ("limits", limits)]),
    )
}

fn scores() -> Value {
    let names = [
        "taintToleration",
        "nodeAffinity",
        "podTopologySpread",
        "interPodAffinity",
        "nodeResourcesFit",
        "nodeResourcesBalancedAllocation",
        "imageLocality",
        "load",
        "complement",
        "contention",
    ];
    each(&names, &number("integer", 0.0, 100.0))
}

fn annotations() -> Value {
    section([
        ("minInterval", duration()),
        ("heartbeat", duration()),
        ("deadband", fraction()),
        ("maxPerSecond", number("number", 0.01, 10_000.0)),
    ])
}

fn preemption() -> Value {
    section([
        ("enabled", switch()),
        ("budgets", one_of(&["strict", "bestEffort"])),
        ("breakBudgetsAbove", number("integer", i32::MIN.into(), i32::MAX.into())),
    ])
}

fn taints() -> Value {
    let condition = section([
        ("type", json!({"type": "string", "maxLength": 63})),
        ("status", json!({"enum": ["True", "False", "Unknown", true, false]})),
        ("effect", one_of(&["NoSchedule", "PreferNoSchedule"])),
    ]);
    section([
        ("overloaded", switch()),
        ("hysteresis", fraction()),
        ("conditions", list(condition, &["type"])),
        ("maxShare", fraction()),
    ])
}

fn rebalancing() -> Value {
    section([
        ("enabled", switch()),
        ("dryRun", switch()),
        ("after", duration()),
        ("evictAbove", each(&["cpu", "memory", "cpu-pressure", "memory-pressure"], &optional(&fraction()))),
        ("period", duration()),
        ("maxMoves", each(&["perNode", "perWorkload", "perCluster"], &number("integer", 1.0, 1000.0))),
    ])
}

/// A section whose fields are all commented out is `null`.
fn section<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let fields: Map<_, _> = fields.into_iter().map(|(name, schema)| (name.to_owned(), schema)).collect();
    json!({"type": ["object", "null"], "additionalProperties": false, "properties": fields})
}

fn each(names: &[&str], schema: &Value) -> Value {
    section(names.iter().map(|name| (*name, schema.clone())))
}

fn list(mut item: Value, required: &[&str]) -> Value {
    (item["type"], item["required"]) = ("object".into(), required.into());
    json!({"type": ["array", "null"], "items": item})
}

fn about(description: &str, mut schema: Value) -> Value {
    schema["description"] = description.into();
    schema
}

fn optional(schema: &Value) -> Value {
    json!({"anyOf": [schema, {"type": "null"}]})
}

fn one_of(names: &[&str]) -> Value {
    json!({"enum": names})
}

fn text() -> Value {
    json!({"type": ["string", "boolean", "integer"]})
}

fn switch() -> Value {
    json!({"enum": [true, false, "true", "false"]})
}

/// Templates often quote their numbers.
fn number(kind: &str, least: f64, most: f64) -> Value {
    json!({"type": [kind, "string"], "minimum": least, "maximum": most, "pattern": "^ *-?[0-9.]+ *$"})
}

fn fraction() -> Value {
    json!({"type": ["number", "string"], "minimum": 0, "maximum": 1, "pattern": "^ *[0-9.]+ *%? *$"})
}

fn duration() -> Value {
    json!({"anyOf": [{"type": "string", "pattern": "^ *(0|([0-9.]+ *[a-z]+ *)+)$"}, {"const": 0}]})
}
