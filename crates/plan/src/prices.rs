use std::collections::{BTreeMap, BTreeSet};

use plimsoll_engine::model::Node;
use serde_json::Value;
use serde_saphyr::UserMessageFormatter;

use crate::error::{Error, some};

pub(crate) const INSTANCE_TYPES: [&str; 2] =
    ["node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"];
const HOURS_IN_A_MONTH: f64 = 730.0;
const HIGHEST: f64 = 1e12;

/// What a node of each instance type costs for an hour.
#[derive(Clone, Debug, PartialEq)]
pub struct Prices {
    pub(crate) currency: Option<String>,
    hourly: BTreeMap<String, f64>,
}

impl Prices {
    /// Reads YAML with lines such as `m5.xlarge: 0.192`. The key `default` is for every other node, and `currency`
    /// names the unit.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let refuse =
            |problem: &str| Error::Prices(format!("{problem}: expected lines such as `m5.xlarge: 0.192`"));
        let text = plimsoll_load::text::decode(bytes)
            .ok_or_else(|| refuse("it is neither UTF-8 nor UTF-16 text"))?;
        let mut entries: BTreeMap<String, Value> =
            serde_saphyr::from_str_with_options(&text, serde_saphyr::options! { with_snippet: false })
                .map_err(|error| refuse(&error.render_with_formatter(&UserMessageFormatter)))?;
        let currency = match entries.remove("currency") {
            Some(Value::String(currency)) => Some(currency),
            Some(other) => {
                return Err(Error::Prices(format!("currency is {other}: expected a name such as USD")));
            }
            None => None,
        };
        let price = |(kind, value): (String, Value)| {
            let price = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
            let price = price.filter(|price| (0.0..HIGHEST).contains(price));
            Ok((
                kind.clone(),
                price.ok_or_else(|| refuse(&format!("the price of {kind} is {:.40}", value.to_string())))?,
            ))
        };
        let hourly: BTreeMap<_, _> = entries.into_iter().map(price).collect::<Result<_, Error>>()?;
        if hourly.is_empty() { Err(refuse("it has no price")) } else { Ok(Self { currency, hourly }) }
    }

    /// What these nodes cost for a month.
    pub(crate) fn monthly<'a>(&self, nodes: impl Iterator<Item = &'a Node>) -> Result<f64, Error> {
        let (mut sum, mut missing) = (0.0, BTreeSet::new());
        for node in nodes {
            let kind = INSTANCE_TYPES.into_iter().find_map(|key| node.labels.get(key));
            match kind.and_then(|kind| self.hourly.get(kind.as_str())).or_else(|| self.hourly.get("default"))
            {
                Some(price) => sum += price * HOURS_IN_A_MONTH,
                None => {
                    _ = missing.insert(kind.map_or("nodes without an instance type", |kind| kind.as_str()))
                }
            }
        }
        if missing.is_empty() {
            return Ok((sum * 100.0).round() / 100.0);
        }
        Err(Error::Prices(format!(
            "the prices leave out {}: add them, or a price for `default`",
            some(missing)
        )))
    }
}
