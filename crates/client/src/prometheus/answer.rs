//! An answer of the query API, read one series at a time.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use reqwest::StatusCode;
use serde::de::{DeserializeOwned, Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::https::{QUOTED, quote};

const MAX_SERIES: usize = 500_000;
const MAX_SERIES_BYTES: usize = 64 << 10;

/// The labels of a series.
pub type Labels = BTreeMap<String, String>;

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
pub(super) fn read<Row: DeserializeOwned>(
    status: StatusCode,
    body: &[u8],
    mut take: impl FnMut(Row),
) -> Result<usize> {
    let foreign = || format!("the answer ({status}) is not that of Prometheus's query API: {}", quote(body));
    let answer: Answer = serde_json::from_slice(body).ok().with_context(foreign)?;
    if answer.status != "success" {
        bail!(
            "Prometheus refused the query ({status}): {}",
            without_middle(&answer.error.with_context(foreign)?)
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

/// VictoriaMetrics repeats the whole query before it names the cause.
fn without_middle(error: &str) -> String {
    match error.char_indices().rev().nth(QUOTED - 1).filter(|(start, _)| *start > 0) {
        Some((start, _)) => {
            format!("{:.60} … {}", quote(error.as_bytes()), quote(&error.as_bytes()[start..]))
        }
        None => quote(error.as_bytes()),
    }
}

/// Some versions of Prometheus put their remarks on a query among the warnings.
fn are_harmless(warnings: &str) -> bool {
    let read = || serde_json::from_str::<Vec<String>>(warnings);
    warnings.len() <= MAX_SERIES_BYTES
        && read().is_ok_and(|warnings| warnings.iter().all(|warning| warning.starts_with("PromQL info")))
}

struct EachRow<'a, Row>(&'a mut dyn FnMut(Row));

impl<'de, Row: DeserializeOwned> Visitor<'de> for EachRow<'_, Row> {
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
        read::<serde_json::Value>(StatusCode::OK, body.as_bytes(), drop).map_err(|error| error.to_string())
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
        let error =
            read::<()>(StatusCode::UNAUTHORIZED, b"no org id\n\nat all\n", drop).unwrap_err().to_string();
        assert_eq!(
            error,
            "the answer (401 Unauthorized) is not that of Prometheus's query API: no org id at all"
        );
    }
}
