use std::collections::{BTreeMap, BTreeSet};

use plimsoll_engine::model::Node;
use serde_json::Value;
use serde_saphyr::UserMessageFormatter;

use crate::error::{Error, some};

pub(crate) const INSTANCE_TYPES: [&str; 2] =
    ["node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"];
const HOURS_IN_A_MONTH: f64 = 730.0;
const HIGHEST: f64 = 1e12;
const SIGNS: [&str; 5] = ["$", "€", "£", "¥", "₹"];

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
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        let written: BTreeMap<String, Value> = serde_saphyr::from_str_with_options(&text, options)
            .map_err(|error| refuse(&error.render_with_formatter(&UserMessageFormatter)))?;
        let mut entries = BTreeMap::new();
        for (key, value) in written {
            // Otherwise a type in another case would silently get the default price.
            if entries.insert(key.trim().to_lowercase(), value).is_some() {
                return Err(refuse(&format!("it has {key} twice")));
            }
        }
        let currency = match entries.remove("currency") {
            Some(Value::String(currency)) => Some(currency),
            Some(Value::Null) | None => None,
            Some(other) => {
                return Err(Error::Prices(format!("currency is {other}: expected a name such as USD")));
            }
        };
        let (mut hourly, mut signs) = (BTreeMap::new(), BTreeSet::new());
        for (kind, value) in &entries {
            let price = price(value, currency.as_deref()).filter(|(price, _)| (0.0..HIGHEST).contains(price));
            let (price, sign) =
                price.ok_or_else(|| refuse(&format!("the price of {kind} is {:.40}", value.to_string())))?;
            hourly.insert(kind.clone(), price);
            signs.extend(sign);
        }
        if signs.len() > 1 {
            return Err(Error::Prices(format!("the prices are in {}: expected one currency", some(signs))));
        }
        let currency = currency.or_else(|| signs.first().map(|sign| (*sign).into()));
        if hourly.is_empty() { Err(refuse("it has no price")) } else { Ok(Self { currency, hourly }) }
    }

    /// What these nodes cost for a month.
    pub(crate) fn monthly<'a>(&self, nodes: impl Iterator<Item = &'a Node>) -> Result<f64, Error> {
        let (mut sum, mut missing) = (0.0, BTreeSet::new());
        for node in nodes {
            let kind = INSTANCE_TYPES.into_iter().find_map(|key| node.labels.get(key));
            match kind
                .and_then(|kind| self.hourly.get(&kind.to_lowercase()))
                .or_else(|| self.hourly.get("default"))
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

/// A number, and any sign that it has. It may also have the name of the file's currency.
fn price(value: &Value, currency: Option<&str>) -> Option<(f64, Option<&'static str>)> {
    let Some(text) = value.as_str().map(str::trim) else { return Some((value.as_f64()?, None)) };
    let without = |mark: &str| text.strip_prefix(mark).or_else(|| text.strip_suffix(mark));
    let signed = SIGNS.into_iter().find_map(|sign| Some((without(sign)?, Some(sign))));
    let (number, sign) = signed.unwrap_or_else(|| (currency.and_then(without).unwrap_or(text), None));
    Some((number.trim().parse().ok()?, sign))
}
