use std::collections::BTreeMap;
use std::sync::Arc;

use super::Name;

/// An object's labels.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Arc<[(Name, Name)]>);

impl Labels {
    /// One label's value.
    pub fn get(&self, key: &str) -> Option<&Name> {
        let index = self.0.binary_search_by(|(other, _)| other.as_str().cmp(key)).ok()?;
        Some(&self.0[index].1)
    }

    /// Each key with its value, in the order of the keys.
    pub fn iter(&self) -> impl Iterator<Item = &(Name, Name)> {
        self.0.iter()
    }
}

impl<K: Into<Name>, V: Into<Name>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(labels: I) -> Self {
        let sorted: BTreeMap<Name, Name> =
            labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        Self(sorted.into_iter().collect())
    }
}

/// A test of one label's value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    /// It is one of these.
    In(Vec<Name>),
    /// It is absent, or none of these.
    NotIn(Vec<Name>),
    /// It is present.
    Exists,
    /// It is absent.
    DoesNotExist,
    /// It is an integer above this.
    Gt(i64),
    /// It is an integer below this.
    Lt(i64),
}

impl Operator {
    pub(crate) fn accepts(&self, value: Option<&Name>) -> bool {
        let number = || value?.parse::<i64>().ok();
        match self {
            Self::In(values) => value.is_some_and(|value| values.contains(value)),
            Self::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::Gt(bound) => number().is_some_and(|number| number > *bound),
            Self::Lt(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

/// A test of one label.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    /// The label's key.
    pub key: Name,
    /// What its value must be.
    pub operator: Operator,
}

impl Requirement {
    /// Requires that `key` has `value`.
    pub fn equals(key: impl Into<Name>, value: impl Into<Name>) -> Self {
        Self { key: key.into(), operator: Operator::In(vec![value.into()]) }
    }
}

/// Requirements that must all hold. The default has none, and selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(pub Vec<Requirement>);

impl Selector {
    /// Selects nothing, as an absent or unreadable selector does.
    pub fn nothing() -> Self {
        Self(vec![Requirement { key: Name::default(), operator: Operator::In(Vec::new()) }])
    }

    /// Whether `labels` meet every requirement.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.operator.accepts(labels.get(&requirement.key)))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each key that must have one of a list of values, with that list.
    pub(crate) fn lists(&self) -> impl Iterator<Item = (&Name, &[Name])> {
        self.0.iter().filter_map(|requirement| match &requirement.operator {
            Operator::In(values) => Some((&requirement.key, values.as_slice())),
            _ => None,
        })
    }
}

impl<K: Into<Name>, V: Into<Name>> FromIterator<(K, V)> for Selector {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(labels: I) -> Self {
        Self(labels.into_iter().map(|(key, value)| Requirement::equals(key, value)).collect())
    }
}
