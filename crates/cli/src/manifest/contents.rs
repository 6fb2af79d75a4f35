//! A manifest's objects, checked and sorted by what they are to us.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::companions::Companions;
use super::defaults::{apply_limit_range, request_the_limits};
use super::kinds::{self, Role};
use super::stream::{self, kind};
use super::workload::{Workload, controller_of, name};
use crate::cluster;

const NO_PODS: &str = "it holds no Pod, and no workload with a pod's template";

#[derive(Default)]
pub(super) struct Contents {
    pub(super) workloads: Vec<Workload>,
    pub(super) companions: Companions,
    /// What the reader should know of the objects that are not workloads.
    pub(super) remarks: Vec<String>,
}

impl Contents {
    /// Objects that name no namespace are in this one.
    pub(super) fn read(bytes: &[u8], namespace: &str) -> Result<Self> {
        let documents = stream::documents(bytes)?;
        ensure!(documents.iter().any(Value::is_object), NO_PODS);
        let mut contents = Self::default();
        for object in without_offspring(stream::objects(documents)?) {
            let what = format!("{} {}", kind(&object), name(&object));
            contents.add(object, &what, namespace).context(what)?;
        }
        ensure!(
            !contents.workloads.is_empty(),
            [&[NO_PODS.into()], &contents.remarks[..]].concat().join(". ")
        );
        for Workload { template, namespace, .. } in &mut contents.workloads {
            // First, as a range gives only what a container's own limits have not.
            request_the_limits(&mut template["spec"]);
            for range in contents.companions.within(namespace, "LimitRange") {
                apply_limit_range(&mut template["spec"], range);
            }
        }
        Ok(contents)
    }

    fn add(&mut self, mut object: Value, what: &str, namespace: &str) -> Result<()> {
        // Only a pod's phase is read of it, and the rest is not its author's.
        if let Some(status) = object.get_mut("status").and_then(Value::as_object_mut) {
            status.retain(|field, _| field == "phase");
        }
        let mut notes = Vec::new();
        let role = kinds::examine(&mut object, &mut notes)?;
        let stated = object["metadata"]["namespace"].as_str().filter(|name| !name.is_empty());
        let namespace =
            cluster::name(stated.unwrap_or(namespace)).map_err(anyhow::Error::msg).context("its namespace");
        match role {
            Role::Workload => self.workloads.push(Workload::new(&object, namespace?, notes)?),
            Role::Companion => {
                ensure!(object["metadata"].is_object(), "it has no metadata");
                object["metadata"]["namespace"] = json!(namespace?);
                self.remarks.extend(notes.iter().map(|note| format!("{what}: {note}")));
                self.companions.0.push(object);
            }
            Role::Opaque => {
                self.remarks.push(format!("{what} is a custom resource, and its pods are left out."))
            }
            Role::Unrelated => {}
        }
        Ok(())
    }
}

/// `kubectl get all` lists a Deployment, its ReplicaSet and the pods of that, which are all one workload.
fn without_offspring(mut objects: Vec<Value>) -> Vec<Value> {
    let makes_pods =
        |object: &&Value| ["template", "jobTemplate"].iter().any(|it| object["spec"][it].is_object());
    let controllers = objects.iter().filter(makes_pods).filter_map(|it| it["metadata"]["uid"].as_str());
    let controllers: BTreeSet<_> = controllers.map(String::from).collect();
    objects.retain(|object| {
        controller_of(object)
            .and_then(|owner| owner["uid"].as_str())
            .is_none_or(|uid| !controllers.contains(uid))
    });
    objects
}
