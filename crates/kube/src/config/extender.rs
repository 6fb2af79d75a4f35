//! The file's `extenders`.

use std::fmt;
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Pod;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::GoDuration;
use super::checks::{at_least, expect, once, qualified_name};
use super::document::or_default;
use super::error::{Result, each, refuse};

/// A web service that has a say in scheduling. It is not called for a verb that is empty.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Extender {
    /// What each verb is appended to.
    pub url_prefix: String,
    /// For rejecting nodes.
    pub filter_verb: String,
    /// For scoring them.
    pub prioritize_verb: String,
    /// For judging plans to preempt.
    pub preempt_verb: String,
    /// For binding, in the scheduler's place.
    pub bind_verb: String,
    /// What its scores are multiplied by.
    pub weight: i64,
    /// How long a call may take.
    pub http_timeout: GoDuration,
    /// Whether it is sent only the names of nodes and the UIDs of victims.
    pub node_cache_capable: bool,
    /// Whether scheduling goes on without it when it fails.
    pub ignorable: bool,
    /// Whether its certificate goes unchecked when no authority is given.
    #[serde(rename = "enableHTTPS")]
    pub enable_https: bool,
    /// How to speak TLS to it.
    pub tls_config: ExtenderTls,
    managed_resources: Vec<ManagedResource>,
}

/// An extender's `tlsConfig`. Each PEM is read from its file only if it is not given as data.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is named for its field")]
pub struct ExtenderTls {
    pub insecure: bool,
    pub server_name: String,
    pub ca_file: String,
    pub ca_data: ByteString,
    pub cert_file: String,
    pub cert_data: ByteString,
    pub key_file: String,
    /// It is never shown.
    #[serde(skip_serializing)]
    pub key_data: ByteString,
}

impl fmt::Debug for ExtenderTls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExtenderTls").finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct ManagedResource {
    name: String,
    ignored_by_scheduler: bool,
}

impl Extender {
    /// Whether it has a say for this pod: the pod asks for one of its resources, or it names none.
    pub fn manages(&self, pod: &Pod) -> bool {
        let containers = pod
            .spec
            .iter()
            .flat_map(|spec| spec.containers.iter().chain(spec.init_containers.iter().flatten()));
        let resources = containers.filter_map(|container| container.resources.as_ref());
        let mut amounts = resources.flat_map(|resources| resources.requests.iter().chain(&resources.limits));
        self.managed_resources.is_empty()
            || amounts.any(|amounts| {
                self.managed_resources.iter().any(|managed| amounts.contains_key(&managed.name))
            })
    }

    /// Whether it filters or scores nodes.
    pub fn judges_nodes(&self) -> bool {
        !self.filter_verb.is_empty() || !self.prioritize_verb.is_empty()
    }

    /// The resources that it alone sees to.
    pub(super) fn ignored_resources(&self) -> impl Iterator<Item = &String> {
        self.managed_resources
            .iter()
            .filter(|managed| managed.ignored_by_scheduler)
            .map(|managed| &managed.name)
    }
}

/// Checks them, and fills in their defaults.
pub(super) fn complete(extenders: &mut [Extender]) -> Result {
    let (mut managed, mut has_binder) = (FxHashSet::default(), false);
    each("extenders", extenders, |extender| {
        or_default(&mut extender.http_timeout, Duration::from_secs(5));
        if !extender.prioritize_verb.is_empty() {
            at_least("weight", extender.weight, 1)?;
        }
        if !extender.bind_verb.is_empty() && std::mem::replace(&mut has_binder, true) {
            return refuse("bindVerb", "only one extender may bind");
        }
        each("managedResources", &extender.managed_resources, |ManagedResource { name, .. }| {
            qualified_name("name", name)?;
            let is_extended =
                name.contains('/') && !name.contains("kubernetes.io/") && !name.starts_with("requests.");
            expect(is_extended, "name", name, "an extended resource, such as `example.com/gpu`")?;
            once(&mut managed, "name", name.clone())
        })
    })?;
    Ok(())
}
