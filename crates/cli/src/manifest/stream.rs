//! Objects from YAML or JSON, as kubectl reads them.

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;
use serde_saphyr::options::{DuplicateKeyPolicy, NonFiniteFloatPolicy};
use serde_saphyr::{Error, UserMessageFormatter};

/// `serde_json` stops there too.
const MAX_DEPTH: usize = 128;
/// The text that aliases may add to a file's own.
const MAX_REPEATED_BYTES: usize = 64 << 20;

/// The documents that are not empty. A byte that is not text, as in a comment in Latin-1, is replaced.
pub(crate) fn documents(bytes: &[u8]) -> Result<Vec<Value>> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    // Files that were joined have each kept their mark.
    let text = text.replace("\n\u{feff}", "\n");
    let is_json = text.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'));
    let mut documents = if is_json { json(&text) } else { yaml(&text) }?;
    documents.retain(|document| !document.is_null());
    Ok(documents)
}

/// Objects in a row are JSON alone, and those with comments or `---` between them are YAML alone.
fn json(text: &str) -> Result<Vec<Value>> {
    let documents = serde_json::Deserializer::from_str(text).into_iter().collect::<Result<_, _>>();
    documents.or_else(|error| match yaml(text) {
        Err(_) if !text.contains("\n---") => Err(anyhow!("it is not YAML or JSON: {error}")),
        documents => documents,
    })
}

fn yaml(text: &str) -> Result<Vec<Value>> {
    // The file's size bounds all but what aliases repeat, and those have limits of their own.
    let budget = serde_saphyr::budget! {
        max_documents: usize::MAX,
        max_events: usize::MAX,
        max_nodes: usize::MAX,
        max_anchors: usize::MAX,
        max_aliases: usize::MAX,
        max_merge_keys: usize::MAX,
        enforce_alias_anchor_ratio: false,
        max_depth: MAX_DEPTH,
        max_total_scalar_bytes: text.len() + MAX_REPEATED_BYTES,
    };
    let options = serde_saphyr::options! {
        budget: budget,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        emit_comments: false,
        // The lines around an error may hold a token.
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error: Error| {
        anyhow!("it is not YAML or JSON: {}", error.render_with_formatter(&UserMessageFormatter))
    })
}

/// Empty if it has none.
pub(crate) fn kind(object: &Value) -> &str {
    object["kind"].as_str().unwrap_or_default()
}

/// The objects of these documents, taken out of any list. Each has a kind.
pub(crate) fn objects(documents: Vec<Value>) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for (number, document) in (1..).zip(documents) {
        unpack(document, &format!("document {number}"), &mut objects)?;
    }
    Ok(objects)
}

fn unpack(mut object: Value, place: &str, objects: &mut Vec<Value>) -> Result<()> {
    let name = object["metadata"]["name"].as_str().map(|name| format!(", named {name},"));
    ensure!(!kind(&object).is_empty(), "{place}{} has no `kind`", name.unwrap_or_default());
    let of_items = kind(&object).strip_suffix("List").filter(|_| object.get("items").is_some());
    let Some(of_items) = of_items.map(Value::from) else {
        objects.push(object);
        return Ok(());
    };
    let items = object["items"].as_array_mut().map(std::mem::take);
    for (index, mut item) in items.into_iter().flatten().enumerate() {
        // The API server's own lists name the kind only once.
        if let Some(fields) = item.as_object_mut() {
            fields.entry("kind").or_insert_with(|| of_items.clone());
            fields.entry("apiVersion").or_insert_with(|| object["apiVersion"].clone());
        }
        unpack(item, &format!("{place}: items[{index}]"), objects)?;
    }
    Ok(())
}
