//! An answer of the query API, read one series at a time.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::StatusCode;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::https::quote;

const MAX_SERIES: usize = 500_000;
const MAX_SERIES_BYTES: usize = 64 << 10;

pub(super) type Labels = BTreeMap<String, String>;

/// One series of an answer.
#[derive(Debug, Deserialize)]
pub(super) struct Row {
    pub(super) metric: Labels,
    value: (f64, String),
}

impl Row {
    /// When the query was evaluated, in seconds by the server's clock.
    pub(super) fn evaluated_at(&self) -> f64 {
        self.value.0
    }

    pub(super) fn value(&self) -> f64 {
        self.value.1.parse().unwrap_or(f64::NAN)
    }

    /// Removes a label. An absent one is the same as an empty one.
    pub(super) fn take(&mut self, label: &str) -> String {
        self.metric.remove(label).unwrap_or_default()
    }
}

/// The difference of two of the server's times. It is zero if that is negative, or no number.
pub(super) fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

/// Stands for labels where holding them would cost a hundred times as much.
pub(super) fn fingerprint(labels: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    labels.hash(&mut hasher);
    hasher.finish()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
    status: &'a str,
    error: Option<String>,
    #[serde(borrow)]
    data: Option<Data<'a>>,
    #[serde(borrow)]
    warnings: Option<&'a RawValue>,
    /// VictoriaMetrics's word for an answer that lacks some of its storage.
    is_partial: Option<bool>,
}

#[derive(Deserialize)]
struct Data<'a> {
    #[serde(borrow)]
    result: &'a RawValue,
}

/// Gives each series to `take`, unless the answer is a refusal or may lack some. Returns how many there are.
pub(super) fn read(status: StatusCode, body: &[u8], mut take: impl FnMut(Row)) -> Result<usize> {
    let foreign = || format!("the answer ({status}) is not that of Prometheus's query API: {}", quote(body));
    let answer: Answer = serde_json::from_slice(body).ok().with_context(foreign)?;
    if answer.status != "success" {
        bail!(
            "Prometheus refused the query ({status}): {}",
            quote(answer.error.with_context(foreign)?.as_bytes())
        );
    }
    ensure!(answer.is_partial != Some(true), "the answer is marked as partial, so it is not used");
    if let Some(warnings) = answer.warnings.map(RawValue::get).filter(|warnings| !are_harmless(warnings)) {
        bail!(
            "the answer has warnings and may be partial, so it is not used: {}",
            quote(warnings.as_bytes())
        );
    }
    let series = answer.data.with_context(foreign)?.result.deserialize_seq(EachRow(&mut take));
    series.map_err(|error| {
        anyhow::anyhow!("the answer cannot be read: {}", quote(error.to_string().as_bytes()))
    })
}

/// Some versions of Prometheus put their remarks on a query among the warnings.
fn are_harmless(warnings: &str) -> bool {
    let read = || serde_json::from_str::<Vec<String>>(warnings);
    warnings.len() <= MAX_SERIES_BYTES
        && read().is_ok_and(|warnings| warnings.iter().all(|warning| warning.starts_with("PromQL info")))
}

struct EachRow<'a>(&'a mut dyn FnMut(Row));

impl<'de> Visitor<'de> for EachRow<'_> {
    type Value = usize;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of series")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<usize, A::Error> {
        let mut count = 0;
        while let Some(row) = rows.next_element::<&RawValue>()? {
            count += 1;
            if count > MAX_SERIES || row.get().len() > MAX_SERIES_BYTES {
                return Err(Error::custom("it has more than 500,000 series, or one of more than 64 KiB"));
            }
            self.0(serde_json::from_str(row.get()).map_err(Error::custom)?);
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_with(more: &str) -> Result<usize, String> {
        let body = format!(
            r#"{{"status": "success", {more} "data": {{"result": [{{"metric": {{}}, "value": [1, "2"]}}]}}}}"#
        );
        read(StatusCode::OK, body.as_bytes(), drop).map_err(|error| error.to_string())
    }

    #[test]
    fn an_answer_that_may_lack_series_is_refused() {
        for harmless in
            ["", r#""isPartial": false, "warnings": [],"#, r#""warnings": ["PromQL info: no counter"],"#]
        {
            assert_eq!(read_with(harmless), Ok(1));
        }
        assert!(read_with(r#""isPartial": true,"#).unwrap_err().contains("marked as partial"));
        assert!(read_with(r#""warnings": ["store 2 is down"],"#).unwrap_err().contains("store 2 is down"));
    }

    #[test]
    fn a_servers_own_words_are_quoted_on_one_line() {
        let error = read(StatusCode::UNAUTHORIZED, b"no org id\n\nat all\n", drop).unwrap_err().to_string();
        assert_eq!(
            error,
            "the answer (401 Unauthorized) is not that of Prometheus's query API: no org id at all"
        );
    }
}
