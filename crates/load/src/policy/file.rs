//! Reads a policy file over the defaults.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::values::{self, Share, Text};
use super::{
    Annotations, Consolidation, Gangs, Mode, Placeholders, Policy, Pool, Preemption, Preset, Rebalancing,
    Scores, SignalPolicy, Sizing, Spelling, Strategy, Taints, Windows, schema, spell,
};
use crate::{Fraction, PerSignal, Signal, text};

/// Why a policy was refused.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes are not text.
    #[error("the file is neither UTF-8 nor UTF-16 text")]
    Encoding,
    /// The text is not one YAML or JSON document of fields.
    #[error("not a YAML or JSON policy: {0}")]
    Syntax(String),
    /// A field is unknown, or has a value that is not allowed.
    #[error("{field}: {problem}")]
    Field {
        /// The field's path, such as `signals.cpu.weight`.
        field: String,
        /// What was found, and what is allowed.
        problem: String,
    },
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "Plimsoll's policy")]
struct File {
    #[serde(rename = "apiVersion")]
    #[schemars(with = "ApiVersion")]
    _api_version: Option<ApiVersion>,
    #[serde(rename = "kind")]
    #[schemars(with = "Kind")]
    _kind: Option<Kind>,
    preset: Preset,
    #[schemars(with = "Strategy")]
    strategy: Option<Strategy>,
    windows: Windows,
    /// The age at which annotations stop counting.
    #[serde(deserialize_with = "values::period")]
    #[schemars(schema_with = "schema::duration")]
    stale_after: Duration,
    /// How long a pod waits when every node is over a limit.
    #[serde(deserialize_with = "values::duration")]
    #[schemars(schema_with = "schema::duration")]
    relax_after: Duration,
    /// How long a pod waits for another scheduler's pods.
    #[serde(deserialize_with = "values::duration")]
    #[schemars(schema_with = "schema::duration")]
    yield_for: Duration,
    /// Each signal's weight and limits.
    #[schemars(schema_with = "signals_schema")]
    signals: SignalsFile,
    scores: Scores,
    annotations: Annotations,
    preemption: Preemption,
    taints: Taints,
    rebalancing: Rebalancing,
    sizing: Sizing,
    consolidation: Consolidation,
    placeholders: Placeholders,
    gangs: Gangs,
    /// Nodes with settings of their own.
    pools: Vec<PoolFile>,
}

type SignalsFile = BTreeMap<SignalName, SignalFile>;

fn signals_schema(generator: &mut SchemaGenerator) -> Schema {
    let signals =
        BTreeMap::from(Signal::ALL.map(|signal| (signal.name(), generator.subschema_for::<SignalFile>())));
    json_schema!({"additionalProperties": false, "properties": signals})
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct PoolFile {
    #[schemars(schema_with = "schema::text")]
    name: Text,
    #[schemars(schema_with = "schema::labels")]
    node_selector: BTreeMap<String, Text>,
    #[serde(default)]
    #[schemars(with = "Strategy")]
    strategy: Option<Strategy>,
    #[serde(default)]
    #[schemars(schema_with = "signals_schema")]
    signals: SignalsFile,
}

/// Read as text first, so that the path in an error holds the name.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SignalName(Signal);

impl<'de> Deserialize<'de> for SignalName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Signal::deserialize(String::deserialize(deserializer)?.into_deserializer()).map(Self)
    }
}

#[derive(Deserialize, JsonSchema)]
enum ApiVersion {
    #[serde(rename = "plimsoll.dev/v1alpha1")]
    V1Alpha1,
}

#[derive(Deserialize, JsonSchema)]
enum Kind {
    Policy,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct SignalFile {
    #[schemars(schema_with = "schema::share")]
    weight: Option<Share>,
    limits: LimitsFile,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct LimitsFile {
    #[schemars(schema_with = "schema::limit")]
    now: Limit,
    #[schemars(schema_with = "schema::limit")]
    average: Limit,
    #[schemars(schema_with = "schema::limit")]
    peak: Limit,
}

#[derive(Default)]
enum Limit {
    #[default]
    Default,
    /// `none` or `null` removes the default limit.
    Set(Option<Fraction>),
}

impl<'de> Deserialize<'de> for Limit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        values::limit(deserializer).map(Self::Set)
    }
}

impl Default for File {
    fn default() -> Self {
        let policy = Policy::default();
        Self {
            _api_version: None,
            _kind: None,
            preset: policy.preset,
            strategy: None,
            windows: policy.windows,
            stale_after: policy.stale_after,
            relax_after: policy.relax_after,
            yield_for: policy.yield_for,
            signals: BTreeMap::new(),
            scores: policy.scores,
            annotations: policy.annotations,
            preemption: policy.preemption,
            taints: policy.taints,
            rebalancing: policy.rebalancing,
            sizing: policy.sizing,
            consolidation: policy.consolidation,
            placeholders: policy.placeholders,
            gangs: policy.gangs,
            pools: Vec::new(),
        }
    }
}

impl Policy {
    /// The JSON Schema of a policy file.
    pub fn schema() -> Value {
        schema::of::<File>()
    }

    /// Reads a policy in YAML or JSON. What it does not name keeps its default.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let file: File =
            serde_path_to_error::deserialize(document(bytes)?).map_err(|error| Error::Field {
                field: error.path().to_string(),
                problem: error.into_inner().to_string().replace("unknown variant", "unknown name"),
            })?;
        let mut policy = Self {
            preset: file.preset,
            strategy: file.strategy.unwrap_or_default(),
            names_strategy: Spelling(file.strategy.is_some()),
            windows: file.windows,
            stale_after: file.stale_after,
            relax_after: file.relax_after,
            yield_for: file.yield_for,
            signals: overlay(Self::default().signals, file.signals),
            scores: file.scores,
            annotations: file.annotations,
            preemption: file.preemption,
            taints: file.taints,
            rebalancing: file.rebalancing,
            sizing: file.sizing,
            consolidation: file.consolidation,
            placeholders: file.placeholders,
            gangs: file.gangs,
            pools: Vec::new(),
        }
        .checked()?;
        let pools = file.pools.into_iter().enumerate().map(|(index, pool)| policy.pool(index, pool));
        policy.pools = pools.collect::<Result<_, _>>()?;
        if policy.consolidation.mode != Mode::None
            && policy.variants().all(|it| it.strategy != Strategy::Pack)
        {
            return Err(Error::Field {
                field: "consolidation.mode".into(),
                problem: "only nodes that are packed are emptied: expected none, or strategy: pack here or in a pool".into(),
            });
        }
        Ok(policy)
    }

    fn pool(&self, index: usize, file: PoolFile) -> Result<Pool, Error> {
        let refuse = |field: &str, problem: &str| Error::Field {
            field: format!("pools[{index}].{field}"),
            problem: problem.into(),
        };
        if file.node_selector.is_empty() {
            return Err(refuse("nodeSelector", "it is empty: expected at least one label"));
        }
        let policy = Self {
            strategy: file.strategy.unwrap_or(self.strategy),
            names_strategy: Spelling(file.strategy.is_some() || self.names_strategy.0),
            signals: overlay(self.signals, file.signals),
            ..self.clone()
        };
        match policy.checked() {
            Ok(policy) => Ok(Pool {
                name: file.name.0,
                node_selector: file
                    .node_selector
                    .into_iter()
                    .map(|(key, Text(value))| (key, value))
                    .collect(),
                policy,
            }),
            Err(Error::Field { field, problem }) if field.starts_with("rebalancing") => {
                Err(refuse("signals", &format!("{field}: {problem}")))
            }
            Err(Error::Field { field, problem }) => Err(refuse(&field, &problem)),
            Err(other) => Err(other),
        }
    }

    /// Checks the rules that involve more than one field.
    fn checked(self) -> Result<Self, Error> {
        let refuse = |field: &str, problem: String| Err(Error::Field { field: field.into(), problem });
        if self.signals.iter().all(|(_, signal)| signal.weight == 0.0) {
            return refuse("signals", "every weight is 0: expected at least one above 0".into());
        }
        if self.preset == Preset::Classic && self.strategy != Strategy::Balance {
            return refuse("strategy", "preset classic has only one: expected balance".into());
        }
        if self.preset == Preset::Classic && self.rebalancing.enabled {
            return refuse("rebalancing.enabled", "preset classic reads no live load: expected false".into());
        }
        if self.preset == Preset::Classic && self.placeholders.mode != Mode::None {
            return refuse("placeholders.mode", "preset classic reads no live load: expected none".into());
        }
        if let Some((signal, problem)) = self.evicts_what_it_admits() {
            return refuse(&format!("rebalancing.evictAbove.{signal}"), problem);
        }
        let Self { windows, annotations, .. } = self;
        for (field, value, other, most) in [
            ("windows.now", windows.now, "windows.average", windows.average),
            ("windows.average", windows.average, "windows.peak", windows.peak),
            (
                "annotations.minInterval",
                annotations.min_interval,
                "annotations.heartbeat",
                annotations.heartbeat,
            ),
        ] {
            if value > most {
                let (value, most) = (spell(value), spell(most));
                return refuse(field, format!("{value} is not allowed: expected at most {other}, {most}"));
            }
        }
        if annotations.heartbeat >= self.stale_after {
            let (heartbeat, stale_after) = (spell(annotations.heartbeat), spell(self.stale_after));
            return refuse(
                "annotations.heartbeat",
                format!(
                    "{heartbeat} would let annotations expire: expected less than staleAfter, {stale_after}"
                ),
            );
        }
        Ok(self)
    }
}

fn overlay(mut signals: PerSignal<SignalPolicy>, file: SignalsFile) -> PerSignal<SignalPolicy> {
    for (SignalName(signal), SignalFile { weight, limits }) in file {
        let signal = &mut signals[signal];
        signal.weight = weight.map_or(signal.weight, |Share(weight)| weight);
        for (limit, given) in signal.limits.0.iter_mut().zip([limits.now, limits.average, limits.peak]) {
            if let Limit::Set(given) = given {
                *limit = given;
            }
        }
    }
    signals
}

fn document(bytes: &[u8]) -> Result<Value, Error> {
    let text = text::decode(bytes).ok_or(Error::Encoding)?;
    // A label's value may be `yes` or `007`. The fields that take a switch or a number read such text themselves.
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
    };
    let mut documents: Vec<Value> = serde_saphyr::from_multiple_with_options(&text, options)
        .map_err(|error| Error::Syntax(error.render_with_formatter(&serde_saphyr::UserMessageFormatter)))?;
    documents.retain(|document| !document.is_null());
    let mut document = documents.pop().unwrap_or_else(|| Value::Object(serde_json::Map::new()));
    if !documents.is_empty() {
        return Err(Error::Syntax(format!(
            "it holds {} documents, and one is expected",
            documents.len() + 1
        )));
    }
    if !document.is_object() {
        return Err(Error::Syntax("expected fields, such as `preset: adaptive`".into()));
    }
    drop_empty_sections(&mut document);
    Ok(document)
}

/// A section whose fields are all commented out is `null` in YAML, and means what an absent one does.
fn drop_empty_sections(value: &mut Value) {
    const SECTIONS: [&str; 16] = [
        "windows",
        "signals",
        "limits",
        "scores",
        "annotations",
        "preemption",
        "taints",
        "conditions",
        "pools",
        "rebalancing",
        "evictAbove",
        "maxMoves",
        "sizing",
        "consolidation",
        "placeholders",
        "gangs",
    ];
    if let Value::Object(fields) = value {
        let is_section =
            |key: &str| SECTIONS.contains(&key) || Signal::ALL.iter().any(|signal| signal.name() == key);
        fields.retain(|key, value| !(value.is_null() && is_section(key)));
        fields.values_mut().for_each(drop_empty_sections);
    } else if let Value::Array(items) = value {
        items.iter_mut().for_each(drop_empty_sections);
    }
}
