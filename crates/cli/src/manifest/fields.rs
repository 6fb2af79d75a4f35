//! Checks an object against its type, and finds the unknown fields that `k8s-openapi` would pass over.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, IntoDeserializer, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::{Error, Map, Value};

use super::spelling::nearest;

type Names = &'static [&'static str];

/// Fields whose own section is often left out, so that the walk does not come by it.
const SECTIONS: [(Names, &str); 4] = [
    (&["requests", "limits"], "a container's `resources`"),
    (&["cpu", "memory", "storage", "ephemeral-storage"], "`resources.requests` or `resources.limits`"),
    (&["nodeAffinity", "podAffinity", "podAntiAffinity"], "the pod's `affinity`"),
    (&["matchLabels", "matchExpressions"], "a selector"),
];
/// One error names no more.
const MOST_NAMED: usize = 5;

/// Refuses a field that is misspelt, misplaced or of the wrong type. Any other unknown one may be from a newer
/// Kubernetes, and gets a note.
///
/// Values become what the API server would make of them: `cpu: 2` is quoted, and an empty label is `""`.
pub(super) fn check<K: DeserializeOwned>(object: &mut Value) -> Result<Vec<String>> {
    let findings = RefCell::default();
    let walk = Walk { value: object, path: String::new(), findings: &findings };
    let typed = serde_path_to_error::deserialize::<_, K>(walk);
    let findings: Findings = findings.into_inner();
    let (mut mistakes, mut notes) = (Vec::new(), Vec::new());
    for stray in &findings.strays {
        let path = &stray.path;
        match findings.advice(stray) {
            Some(advice) => mistakes.push(format!("{path}: unknown field: {advice}")),
            None => notes.push(format!("{path} is an unknown field, unless the cluster is newer than 1.34.")),
        }
    }
    mistakes.truncate(MOST_NAMED);
    ensure!(mistakes.is_empty(), mistakes.join("; "));
    typed.map(|_| notes).map_err(|error| {
        let wants_quotes = error.to_string().ends_with("expected a string");
        anyhow!("{error}{}", if wants_quotes { ": write one value, in quotes" } else { "" })
    })
}

#[derive(Default)]
struct Findings {
    strays: Vec<Stray>,
    /// By type: where the walk has first met it, and its fields.
    structs: BTreeMap<&'static str, (String, Names)>,
}

/// A field that its struct does not have.
struct Stray {
    path: String,
    name: String,
    siblings: Names,
}

impl Findings {
    fn advice(&self, Stray { name, siblings, .. }: &Stray) -> Option<String> {
        if let Some(meant) = nearest(name, siblings.iter().copied()) {
            return Some(format!("did you mean `{meant}`?"));
        }
        let likeliest = ["Container", "PodSpec"].into_iter().filter_map(|name| self.structs.get(name));
        let met = likeliest.chain(self.structs.values()).map(|(path, fields)| (*fields, path.as_str()));
        let mut homes = SECTIONS.into_iter().chain(met).filter(|(fields, _)| fields.contains(&name.as_str()));
        homes.next().map(|(_, home)| {
            format!("it belongs in {}", if home.is_empty() { "the object itself" } else { home })
        })
    }
}

/// Hands a value to its type, and looks at what the type asks for.
struct Walk<'a> {
    value: &'a mut Value,
    path: String,
    findings: &'a RefCell<Findings>,
}

fn join(path: &str, field: &str) -> String {
    if path.is_empty() { field.into() } else { format!("{path}.{field}") }
}

impl<'de> Deserializer<'de> for Walk<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let Self { value, path, findings } = self;
        let inner = |value, path| Walk { value, path, findings };
        match value {
            Value::Array(items) => {
                let items = items.iter_mut().enumerate().map(|(at, it)| inner(it, format!("{path}[{at}]")));
                visitor.visit_seq(SeqDeserializer::new(items))
            }
            Value::Object(fields) => {
                let fields = fields.iter_mut().map(|(key, it)| (key.as_str(), inner(it, join(&path, key))));
                visitor.visit_map(MapDeserializer::new(fields))
            }
            scalar => {
                // kubectl writes `3.0` and `1e3` as whole numbers.
                let is_whole = |number: &f64| number.fract() == 0.0 && number.abs() < 1e15;
                if let Some(whole) = scalar.as_f64().filter(is_whole) {
                    *scalar = (whole as i64).into();
                }
                scalar.clone().deserialize_any(visitor)
            }
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.value.is_null() {
            *self.value = "".into();
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, Error> {
        match (name, &*self.value) {
            ("Quantity", Value::Null) => *self.value = "0".into(),
            ("Quantity", Value::Number(number)) => *self.value = number.to_string().into(),
            ("Quantity", Value::String(text)) => *self.value = text.trim().into(),
            // No time bears on the answer, and the API server takes some that the type cannot hold.
            ("Time", _) => *self.value = "1970-01-01T00:00:00Z".into(),
            _ => {}
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        siblings: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.value.is_null() {
            *self.value = Map::new().into();
        }
        self.findings.borrow_mut().structs.entry(name).or_insert_with(|| (self.path.clone(), siblings));
        let names = self.value.as_object().into_iter().flat_map(Map::keys);
        let strays = names.filter(|name| !siblings.contains(&name.as_str())).map(|name| Stray {
            path: join(&self.path, name),
            name: name.clone(),
            siblings,
        });
        self.findings.borrow_mut().strays.extend(strays);
        self.deserialize_any(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str bytes byte_buf
        unit unit_struct seq tuple tuple_struct map enum identifier
    }
}

impl IntoDeserializer<'_, Error> for Walk<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
