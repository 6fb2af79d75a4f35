//! The parts that several kinds of object have: metadata, selectors and quantities.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta, OwnerReference};
use plimsoll_engine::model::{
    Effect, Key, Labels, Name, Operator, Quantity, Requirement, Resources, Selector,
};

/// An object's namespace and name. Each is empty if it has none.
pub fn key(metadata: &ObjectMeta) -> Key {
    Key::new(name(metadata.namespace.as_ref()), name(metadata.name.as_ref()))
}

/// The 34 of an API server's `gitVersion`, such as `v1.34.3-eks-1`.
pub fn minor_version(git_version: &str) -> Option<u32> {
    git_version.split('.').nth(1)?.parse().ok()
}

/// Absent is the same as empty.
pub(super) fn name(text: Option<&String>) -> Name {
    text.map(Name::from).unwrap_or_default()
}

/// Empty is the same as absent.
pub(super) fn stated(text: Option<&String>) -> Option<Name> {
    text.filter(|text| !text.is_empty()).map(Name::from)
}

pub(crate) fn labels(metadata: &ObjectMeta) -> Labels {
    metadata.labels.iter().flatten().collect()
}

pub(super) fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a String> {
    metadata.annotations.as_ref()?.get(key)
}

pub(super) fn controller(metadata: &ObjectMeta) -> Option<&OwnerReference> {
    metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}

pub(super) fn operator(operator: &str, values: Option<&Vec<String>>) -> Option<Operator> {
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

pub(super) fn requirement(key: &str, name: &str, values: Option<&Vec<String>>) -> Option<Requirement> {
    Some(Requirement { key: key.into(), operator: operator(name, values)? })
}

pub(crate) fn selector(selector: Option<&LabelSelector>) -> Selector {
    let read = |selector: &LabelSelector| {
        let labels =
            selector.match_labels.iter().flatten().map(|(key, value)| Some(Requirement::equals(key, value)));
        let expressions = selector.match_expressions.iter().flatten();
        labels
            .chain(expressions.map(|expression| {
                requirement(&expression.key, &expression.operator, expression.values.as_ref())
            }))
            .collect()
    };
    selector.and_then(read).map_or_else(Selector::nothing, Selector)
}

pub(super) fn effect(effect: &str) -> Option<Effect> {
    match effect {
        "NoSchedule" => Some(Effect::NoSchedule),
        "PreferNoSchedule" => Some(Effect::PreferNoSchedule),
        "NoExecute" => Some(Effect::NoExecute),
        _ => None,
    }
}

pub(crate) type ResourceList = BTreeMap<String, resource::Quantity>;

pub(crate) fn amount(resource: &str, quantity: &resource::Quantity) -> Option<i64> {
    let quantity: Quantity = quantity.0.parse().ok()?;
    Some(if resource == "cpu" { quantity.millis() } else { quantity.units() })
}

/// Amounts that something asks for.
pub(super) fn wanted(list: Option<&ResourceList>) -> Resources {
    list.into_iter()
        .flatten()
        .map(|(name, quantity)| (name.into(), amount(name, quantity).unwrap_or(i64::MAX)))
        .collect()
}

/// Amounts that something has to give.
pub(super) fn offered(list: Option<&ResourceList>) -> Resources {
    list.into_iter()
        .flatten()
        .filter_map(|(name, quantity)| Some((name.into(), amount(name, quantity)?)))
        .collect()
}
