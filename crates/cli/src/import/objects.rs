//! The objects in the files, taken out of any `List` or `ConfigMap`.

use anyhow::{Context, Result};
use serde_json::Value;

use super::field::Field;
use super::report::Report;
use crate::manifest::stream::{documents, kind, objects};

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
    for object in parse(file, bytes)? {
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
        match parse(&file, text.as_bytes()) {
            Ok(objects) if !objects.is_empty() => all.extend(objects),
            // A whole installation has entries of every sort, and many are not meant to be YAML.
            Err(error) if MARKS.iter().any(|mark| text.contains(mark)) => return Err(error),
            _ => report.dropped(&entry, "it holds no object with a kind"),
        }
    }
    Ok(all)
}

fn parse(file: &str, bytes: &[u8]) -> Result<Vec<Object>> {
    let object = |value: Value| Object { file: file.into(), kind: kind(&value).into(), value };
    let objects = documents(bytes).and_then(objects).with_context(|| file.to_owned())?;
    Ok(objects.into_iter().map(object).collect())
}
