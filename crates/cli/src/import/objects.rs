//! The objects in the files, taken out of any `List` or `ConfigMap`.

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use serde_saphyr::UserMessageFormatter;

use super::field::Field;
use super::report::Report;

/// The groups of the settings that can be imported. Text without one of them is not meant for us.
const MARKS: [&str; 3] = ["kubescheduler.config.k8s.io/", "scheduler.policy.crane.io/", "descheduler/v"];

pub(super) struct Object {
    /// The file, and the ConfigMap in it if there is one.
    pub(super) file: String,
    pub(super) kind: String,
    pub(super) value: Value,
}

impl Object {
    pub(super) fn name(&self) -> &str {
        self.value["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// Such as `Deployment shop/web`.
    pub(super) fn title(&self) -> String {
        let namespace = self.value["metadata"]["namespace"].as_str().map(|name| format!("{name}/"));
        format!("{} {}{}", self.kind, namespace.unwrap_or_default(), self.name()).trim_end().into()
    }

    pub(super) fn field(&self) -> Field<'_> {
        Field::root(&format!("{}, {}", self.file, self.title()), &self.value)
    }

    /// The pod that it is or makes.
    pub(super) fn pod(&self) -> Option<&Value> {
        let paths = ["", "/spec/template", "/spec/jobTemplate/spec/template"];
        let mut candidates = paths.into_iter().filter_map(|path| self.value.pointer(path));
        candidates.find(|pod| pod["spec"]["containers"].is_array())
    }
}

pub(super) fn read(file: &str, bytes: &[u8], report: &mut Report) -> Result<Vec<Object>> {
    let mut all = Vec::new();
    for object in objects(file, parse(file, bytes)?)? {
        if object.kind == "ConfigMap" {
            all.extend(unpack(&object, report)?);
        } else {
            all.push(object);
        }
    }
    Ok(all)
}

fn unpack(config_map: &Object, report: &mut Report) -> Result<Vec<Object>> {
    let mut all = Vec::new();
    for (key, entry) in config_map.field().get("data").entries()? {
        let (file, text) = (format!("{}, {key}", entry.origin), entry.value.as_str().unwrap_or_default());
        match parse(&file, text.as_bytes()).and_then(|documents| objects(&file, documents)) {
            Ok(objects) if !objects.is_empty() => all.extend(objects),
            // A whole installation has entries of every sort, and many are not meant to be YAML.
            Err(error) if MARKS.iter().any(|mark| text.contains(mark)) => return Err(error),
            _ => report.dropped(&entry, "it holds no object with a kind"),
        }
    }
    Ok(all)
}

fn parse(file: &str, bytes: &[u8]) -> Result<Vec<Value>> {
    let text = plimsoll_load::text::decode(bytes)
        .with_context(|| format!("{file} is neither UTF-8 nor UTF-16 text"))?;
    // The file's size bounds a whole cluster's objects. The lines around an error may hold a token.
    let budget = serde_saphyr::budget! {
        max_documents: usize::MAX,
        max_events: usize::MAX,
        max_nodes: usize::MAX,
        max_total_scalar_bytes: 1 << 30,
    };
    let options = serde_saphyr::options! { budget: budget, with_snippet: false };
    serde_saphyr::from_multiple_with_options(&text, options).map_err(|error| {
        anyhow!("{file} is not YAML or JSON: {}", error.render_with_formatter(&UserMessageFormatter))
    })
}

fn objects(file: &str, documents: Vec<Value>) -> Result<Vec<Object>> {
    let mut objects = Vec::new();
    for (number, mut document) in (1..).zip(documents).filter(|(_, document)| !document.is_null()) {
        let kind = |value: &Value| value["kind"].as_str().filter(|kind| !kind.is_empty()).map(String::from);
        let outer = kind(&document).with_context(|| format!("{file}: document {number} has no `kind`"))?;
        let Some(of_items) = outer.strip_suffix("List").filter(|_| document.get("items").is_some()) else {
            objects.push(Object { file: file.into(), kind: outer, value: document });
            continue;
        };
        let items = document["items"].as_array_mut().map(std::mem::take);
        for (index, value) in items.into_iter().flatten().enumerate() {
            // The API server's own lists name the kind only once.
            let kind = kind(&value).unwrap_or_else(|| of_items.into());
            ensure!(!kind.is_empty(), "{file}: items[{index}] has no `kind`");
            objects.push(Object { file: file.into(), kind, value });
        }
    }
    Ok(objects)
}
