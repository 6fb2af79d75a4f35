//! A device as an expression sees it.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::ExecutionError;
use cel::common::traits::{Container, Indexer, Iterable, Sizer};
use cel::common::types::{CelBool, CelInt, CelMap, CelMapKey, CelString, Kind, MAP_TYPE, Type};
use cel::common::value::{CowVal, StaticVal, Val};

use crate::model::{self, Attribute, Device, Name};

type Fields = HashMap<CelMapKey<'static>, Box<dyn Val>>;

pub(super) fn device(driver: &str, device: &Device) -> Box<dyn Val> {
    let attributes = device.attributes.iter().filter_map(|(name, value)| Some((name, attribute(value)?)));
    let capacity =
        device.capacity.iter().filter_map(|(name, text)| Some((name, boxed(Quantity::parse(text)?))));
    let fields = [
        ("driver", boxed(CelString::from(driver.to_owned()))),
        ("attributes", boxed(Domains::of(attributes))),
        ("capacity", boxed(Domains::of(capacity))),
        ("allowMultipleAllocations", boxed(CelBool::from(false))),
    ];
    boxed(CelMap::from(fields.into_iter().map(|(name, value)| (name.into(), value)).collect::<Fields>()))
}

fn attribute(value: &Attribute) -> Option<Box<dyn Val>> {
    Some(match value {
        Attribute::Bool(value) => boxed(CelBool::from(*value)),
        Attribute::Int(value) => boxed(CelInt::from(*value)),
        Attribute::String(value) => boxed(CelString::from(value.to_string())),
        Attribute::Version(value) => boxed(Semver::parse(value)?),
    })
}

pub(super) fn boxed(value: impl Val + 'static) -> Box<dyn Val> {
    Box::new(value)
}

/// Maps by domain. A domain that a device lacks is an empty map, so that `has` can be asked of any.
#[derive(Clone, Debug)]
struct Domains(Arc<CelMap<'static>>);

impl Domains {
    fn of<'a>(values: impl Iterator<Item = (&'a Name, Box<dyn Val>)>) -> Self {
        let mut domains = HashMap::<&str, Fields>::new();
        for (qualified, value) in values {
            let (domain, name) = qualified.split_once('/').unwrap_or_default();
            domains.entry(domain).or_default().insert(name.to_owned().into(), value);
        }
        let maps = domains
            .into_iter()
            .map(|(domain, fields)| (domain.to_owned().into(), boxed(CelMap::from(fields))));
        Self(CelMap::from(maps.collect::<Fields>()).into())
    }
}

impl Val for Domains {
    fn get_type(&self) -> &Type {
        &MAP_TYPE
    }

    fn cel_type() -> &'static Type {
        &MAP_TYPE
    }

    fn as_container(&self) -> Option<&dyn Container> {
        self.0.as_container()
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)>
    where
        Self: 'v,
    {
        self.0.as_iterable()
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        self.0.as_sizer()
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }
}

impl Indexer for Domains {
    fn get<'b, 'v>(&'b self, domain: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        static EMPTY: LazyLock<CelMap> = LazyLock::new(|| Fields::new().into());
        Ok(Indexer::get(&*self.0, domain).unwrap_or(CowVal::Borrowed(&*EMPTY)))
    }

    fn steal<'v>(self: Box<Self>, domain: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError>
    where
        Self: 'v,
    {
        self.get(domain).map(CowVal::into_owned)
    }
}

/// In billionths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Quantity(pub(super) i128);

impl Quantity {
    pub(super) const ONE: i128 = 1_000_000_000;

    pub(super) fn parse(text: &str) -> Option<Self> {
        let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
        Some(Self(sign * digits.parse::<model::Quantity>().ok()?.nanos()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Semver(pub(super) semver::Version);

impl Semver {
    /// What follows a `+` has no part in any comparison.
    pub(super) fn parse(text: &str) -> Option<Self> {
        Some(Self(semver::Version { build: semver::BuildMetadata::EMPTY, ..text.parse().ok()? }))
    }

    /// Also takes a leading `v`, leading zeros, and a version without its minor or patch number.
    pub(super) fn normalised(text: &str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let (numbers, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
        let mut numbers = numbers.splitn(3, '.').map(str::parse::<u64>);
        let [major, minor, patch] = [(); 3].map(|()| numbers.next().unwrap_or(Ok(0)).ok());
        Self::parse(&format!("{}.{}.{}{rest}", major?, minor?, patch?))
    }
}

macro_rules! opaque {
    ($($type:ident: $name:literal),*) => {$(
        impl StaticVal for $type {}

        impl Val for $type {
            fn get_type(&self) -> &Type {
                Self::cel_type()
            }

            fn cel_type() -> &'static Type {
                static TYPE: Type = Type::simple_type(Kind::Opaque, $name);
                &TYPE
            }

            fn equals(&self, other: &dyn Val) -> bool {
                other.downcast_ref() == Some(self)
            }

            fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
                Box::new(self.clone())
            }

            fn as_any(&self) -> Option<&dyn Any> {
                Some(self)
            }
        }
    )*};
}

opaque!(Quantity: "kubernetes.Quantity", Semver: "kubernetes.Semver");
