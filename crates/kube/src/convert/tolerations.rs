//! A pod's tolerations. One whose effect or number cannot be read tolerates nothing.

use std::cmp::Ordering;

use k8s_openapi::api::core::v1 as api;
use plimsoll_engine::model::{Name, NumericToleration, Toleration};

use super::common::{effect, name, stated};

enum Operator<'a> {
    Exists,
    Equal,
    /// How a taint's value must compare with the toleration's.
    Compare(Ordering),
    Unknown(&'a str),
}

/// Those with the operators `Exists` and `Equal`.
pub(super) fn plain(all: &[api::Toleration]) -> Vec<Toleration> {
    let read = each(all).filter_map(|(operator, toleration)| match operator {
        Operator::Exists => with_value(toleration, None),
        Operator::Equal => with_value(toleration, Some(name(toleration.value.as_ref()))),
        Operator::Compare(_) | Operator::Unknown(_) => None,
    });
    read.collect()
}

/// Those with `Gt` and `Lt`.
pub(super) fn numeric(spec: &api::PodSpec) -> Vec<NumericToleration> {
    let read = each(of(spec)).filter_map(|(operator, toleration)| {
        let Operator::Compare(ordering) = operator else { return None };
        NumericToleration::new(with_value(toleration, None)?, ordering, toleration.value.as_deref()?)
    });
    read.collect()
}

/// The first operator that is none of these.
pub(super) fn unknown_operator(spec: &api::PodSpec) -> Option<&str> {
    each(of(spec))
        .find_map(|(operator, _)| if let Operator::Unknown(name) = operator { Some(name) } else { None })
}

pub(super) fn of(spec: &api::PodSpec) -> &[api::Toleration] {
    spec.tolerations.as_deref().unwrap_or_default()
}

fn each(all: &[api::Toleration]) -> impl Iterator<Item = (Operator<'_>, &api::Toleration)> {
    all.iter().map(|toleration| {
        let operator = match toleration.operator.as_deref().unwrap_or_default() {
            "Exists" => Operator::Exists,
            "Equal" | "" => Operator::Equal,
            "Gt" => Operator::Compare(Ordering::Greater),
            "Lt" => Operator::Compare(Ordering::Less),
            other => Operator::Unknown(other),
        };
        (operator, toleration)
    })
}

fn with_value(toleration: &api::Toleration, value: Option<Name>) -> Option<Toleration> {
    let effect = match stated(toleration.effect.as_ref()) {
        Some(name) => Some(effect(&name)?),
        None => None,
    };
    Some(Toleration { key: stated(toleration.key.as_ref()), value, effect })
}
