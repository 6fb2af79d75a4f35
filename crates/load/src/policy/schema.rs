//! What the policy file's JSON Schema says beyond the derived one. Rules that span fields are only in the parser.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use crate::Fraction;

/// A fraction or a percentage, in quotes.
const FRACTION: &str = r" *(0?\.[0-9]+|0\.?|1(\.0*)?|(100(\.0*)?|[0-9]{1,2}(\.[0-9]*)?|\.[0-9]+) *%) *";
const UNIT: &str = "[nuµm]?s(ec(ond)?s?)?|nanos|millis|m(in(ute)?s?)?|h((r|our)s?)?|d(ays?)?|w((k|eek)s?)?|months?|y((r|ear)s?)?";

pub(super) fn of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings
        .with_transform(RecursiveTransform(as_written))
        .into_generator()
        .into_root_schema_for::<T>()
        .into()
}

/// Turns the schema of a Rust type into that of what people write for it.
fn as_written(schema: &mut Schema) {
    // Those are spelled as Rust holds them, and not as the file does.
    schema.remove("default");
    if let Some(Value::Array(variants)) = schema.remove("oneOf") {
        schema.insert("enum".into(), variants.iter().map(|variant| variant["const"].clone()).collect());
    }
    // A section whose fields are all commented out is `null`. A list's items, which have required fields, are not.
    let is_section = schema.get("properties").is_some() && schema.get("required").is_none();
    if is_section || schema.get("items").is_some() {
        schema.insert("type".into(), json!([if is_section { "object" } else { "array" }, "null"]));
    }
}

pub(super) fn duration(_: &mut SchemaGenerator) -> Schema {
    let pattern = format!("^ *(0|([0-9.]+ *({UNIT}) *)+)$");
    json_schema!({"anyOf": [{"type": "string", "pattern": pattern}, {"const": 0}]})
}

pub(super) fn switch(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"enum": [true, false, "true", "false"]})
}

pub(super) fn text(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": ["string", "boolean", "integer"]})
}

pub(super) fn labels(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "minProperties": 1, "additionalProperties": text(generator)})
}

pub(super) fn condition_status(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"enum": ["True", "False", "Unknown", true, false]})
}

pub(super) fn rate(_: &mut SchemaGenerator) -> Schema {
    number("number", 0.01, 10_000.0)
}

pub(super) fn share(_: &mut SchemaGenerator) -> Schema {
    number("number", 0.0, 1000.0)
}

pub(super) fn priority(_: &mut SchemaGenerator) -> Schema {
    number("integer", i32::MIN.into(), i32::MAX.into())
}

pub(super) fn count(_: &mut SchemaGenerator) -> Schema {
    number("integer", 1.0, 1000.0)
}

pub(super) fn limit(_: &mut SchemaGenerator) -> Schema {
    let pattern = format!("^(none|{FRACTION})$");
    json_schema!({"type": ["number", "string", "null"], "minimum": 0, "maximum": 1, "pattern": pattern})
}

/// Templates often quote their numbers.
pub(super) fn number(kind: &str, least: f64, most: f64) -> Schema {
    let pattern = if least < 0.0 { "^ *-?[0-9.]+ *$" } else { "^ *[0-9.]+ *$" };
    json_schema!({"type": [kind, "string"], "minimum": least, "maximum": most, "pattern": pattern})
}

impl JsonSchema for Fraction {
    fn schema_name() -> Cow<'static, str> {
        "Fraction".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["number", "string"], "minimum": 0, "maximum": 1, "pattern": format!("^{FRACTION}$")})
    }
}
