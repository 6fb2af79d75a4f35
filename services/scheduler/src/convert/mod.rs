//! Kubernetes objects into the engine's. The API server has validated them, so nothing here fails: what
//! cannot be read takes the value that places no pod.

mod affinity;
mod budget;
mod extras;
mod migration;
mod node;
mod pod;
pub(crate) mod storage;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub(crate) use budget::budget;
pub(crate) use extras::{extras, gang_mark, may_move};
use k8s_openapi::apimachinery::pkg::api::resource;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta, OwnerReference};
pub(crate) use node::node;
use plimsoll_engine::model::{
    Effect, Key, Labels, Name, Operator, Quantity, Requirement, Resources, Selector,
};
pub(crate) use pod::pod;

pub(crate) fn key(metadata: &ObjectMeta) -> Key {
    Key::new(name(metadata.namespace.as_ref()), name(metadata.name.as_ref()))
}

/// Absent is the same as empty.
fn name(text: Option<&String>) -> Name {
    text.map(Name::from).unwrap_or_default()
}

/// Empty is the same as absent.
fn stated(text: Option<&String>) -> Option<Name> {
    text.filter(|text| !text.is_empty()).map(Name::from)
}

pub(crate) fn labels(metadata: &ObjectMeta) -> Labels {
    metadata.labels.iter().flatten().collect()
}

fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a String> {
    metadata.annotations.as_ref()?.get(key)
}

fn controller(metadata: &ObjectMeta) -> Option<&OwnerReference> {
    metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}

fn operator(operator: &str, values: Option<&Vec<String>>) -> Option<Operator> {
    let values = values.map_or(&[][..], Vec::as_slice);
    let names = || values.iter().map(Name::from).collect();
    Some(match (operator, values) {
        ("In", [_, ..]) => Operator::In(names()),
        ("NotIn", [_, ..]) => Operator::NotIn(names()),
        ("Exists", []) => Operator::Exists,
        ("DoesNotExist", []) => Operator::DoesNotExist,
        ("Gt", [bound]) => Operator::Gt(bound.parse().ok()?),
        ("Lt", [bound]) => Operator::Lt(bound.parse().ok()?),
        _ => return None,
    })
}

fn requirement(key: &str, name: &str, values: Option<&Vec<String>>) -> Option<Requirement> {
    Some(Requirement { key: key.into(), operator: operator(name, values)? })
}

pub(crate) fn selector(selector: Option<&LabelSelector>) -> Selector {
    let read = |selector: &LabelSelector| {
        let labels =
            selector.match_labels.iter().flatten().map(|(key, value)| Some(Requirement::equals(key, value)));
        let expressions = selector.match_expressions.iter().flatten();
        labels.chain(expressions.map(|it| requirement(&it.key, &it.operator, it.values.as_ref()))).collect()
    };
    selector.and_then(read).map_or_else(Selector::nothing, Selector)
}

fn effect(effect: &str) -> Option<Effect> {
    match effect {
        "NoSchedule" => Some(Effect::NoSchedule),
        "PreferNoSchedule" => Some(Effect::PreferNoSchedule),
        "NoExecute" => Some(Effect::NoExecute),
        _ => None,
    }
}

type ResourceList = BTreeMap<String, resource::Quantity>;

fn amount(resource: &str, quantity: &resource::Quantity) -> Option<i64> {
    let quantity: Quantity = quantity.0.parse().ok()?;
    Some(if resource == "cpu" { quantity.millis() } else { quantity.units() })
}

/// Amounts that something asks for.
fn wanted(list: Option<&ResourceList>) -> Resources {
    list.into_iter().flatten().map(|(name, it)| (name.into(), amount(name, it).unwrap_or(i64::MAX))).collect()
}

/// Amounts that something has to give.
fn offered(list: Option<&ResourceList>) -> Resources {
    list.into_iter().flatten().filter_map(|(name, it)| Some((name.into(), amount(name, it)?))).collect()
}
