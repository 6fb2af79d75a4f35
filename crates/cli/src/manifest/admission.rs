//! A workload's pod as the API server would store it, once the rest of its manifest is there.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::companions::Companions;
use super::contents::Contents;
use super::defaults::{apply_priority_class, apply_runtime_class, take_host_ports};
use super::quantities;
use super::server::Server;
use super::workload::{self, Replica, Replicas, Workload, name};
use crate::cluster::code;
use crate::output::{describe, remark};
use crate::services::Access;

/// One pod of a manifest's object.
pub(crate) struct Draft {
    /// The object's kind and name.
    pub(crate) what: String,
    workload: Workload,
    companions: Arc<Companions>,
    server: Arc<Server>,
}

/// A draft as the API server and the controllers would complete it.
pub(crate) struct Admitted {
    pub(crate) pod: Value,
    pub(crate) replicas: Replicas,
    /// The manifest's claims that the pod mounts. One that the cluster has already is left to stand as it is.
    pub(crate) claims: Vec<Value>,
    /// The claims of which each replica gets its own. The pod mounts them by these names.
    pub(crate) claim_templates: Vec<Value>,
    /// The ResourceClaims, their templates and the PodGroups that it may name.
    pub(crate) prospects: Vec<Value>,
    /// What the reader should know.
    pub(crate) notes: Vec<String>,
}

/// Objects that make no pods are passed over.
pub(crate) fn parse(bytes: &[u8], namespace: &str) -> Result<Vec<Draft>> {
    let Contents { workloads, companions, remarks } = Contents::read(bytes, namespace)?;
    for text in remarks {
        remark(&text);
    }
    let (companions, server) = (Arc::new(companions), Arc::<Server>::default());
    let draft = |workload: Workload| Draft {
        what: workload.what.clone(),
        workload,
        companions: companions.clone(),
        server: server.clone(),
    };
    Ok(workloads.into_iter().map(draft).collect())
}

/// The API server has found fault with the object itself.
fn is_invalid(error: &anyhow::Error) -> bool {
    matches!(code(error), Some(400 | 422))
}

fn remove(spec: &mut Value, fields: &[&str]) {
    if let Some(spec) = spec.as_object_mut() {
        spec.retain(|field, _| !fields.contains(&field.as_str()));
    }
}

impl Draft {
    /// Asks by dry runs, and works out for itself what they cannot tell.
    pub(crate) async fn admit(mut self, access: &Access) -> Result<Admitted> {
        let Replica { pod, claims: own } = self.workload.replica(0);
        let mut claims = Vec::new();
        for claim in self.mounted_claims(&pod) {
            if !self.server.has_claim(access, &self.workload.namespace, name(&claim)).await {
                claims.push(self.admit_claim(access, claim).await?);
            }
        }
        let mut claim_templates = Vec::new();
        for claim in own {
            claim_templates.push(self.admit_claim(access, claim).await?);
        }
        let prospects = self.prospects(access, &pod).await;
        let mut pod = self.admit_pod(access, pod).await?;
        let Workload { name, namespace, owner, replicas, notes, .. } = self.workload;
        pod["metadata"]["name"] = name.into();
        pod["metadata"]["namespace"] = namespace.into();
        pod["metadata"]["ownerReferences"] = owner.into_iter().collect();
        Ok(Admitted { pod, replicas, claims, claim_templates, prospects, notes })
    }

    async fn admit_pod(&mut self, access: &Access, mut pod: Value) -> Result<Value> {
        // The cluster may not have the manifest's classes yet, and would refuse a pod that names one.
        let priority = self.companions.priority_class(&pod["spec"]);
        let runtime = self.companions.runtime_class(&pod["spec"]);
        if priority.is_some() {
            remove(&mut pod["spec"], &["priorityClassName", "priority", "preemptionPolicy"]);
        }
        if runtime.is_some() {
            remove(&mut pod["spec"], &["runtimeClassName", "overhead"]);
        }
        match self.dry_run(access, pod.clone()).await {
            Ok(stored) => pod = stored,
            Err(error) if is_invalid(&error) => return Err(error),
            Err(error) => {
                quantities::check("its pod's spec", &pod["spec"])?;
                let namespace = self.companions.named("Namespace", &json!(self.workload.namespace));
                // A namespace that the manifest makes has no defaults but the manifest's.
                let is_new = namespace.is_some() && code(&error) == Some(404);
                let has_classes = self.complete(access, &mut pod["spec"]).await;
                let lost = match (has_classes, is_new) {
                    (true, true) => None,
                    (true, false) => Some("Its namespace's defaults are"),
                    (false, _) => Some("Its classes and its namespace's defaults are"),
                };
                let note = |lost| format!("{lost} left out, as a dry run has failed: {}", describe(&error));
                self.workload.notes.extend(lost.map(note));
            }
        }
        if let Some(class) = priority {
            apply_priority_class(&mut pod["spec"], class);
        }
        if let Some(class) = runtime {
            apply_runtime_class(&mut pod["spec"], class);
        }
        Ok(pod)
    }

    async fn dry_run(&self, access: &Access, mut pod: Value) -> Result<Value> {
        let namespace = &self.workload.namespace;
        let stored = match self.server.dry_run(access, namespace, "pods", &pod).await {
            // Its account may be yet to come, and has no bearing on where it goes.
            Err(error)
                if code(&error) == Some(403) && error.to_string().contains("looking up service account") =>
            {
                remove(&mut pod["spec"], &["serviceAccountName", "serviceAccount"]);
                self.server.dry_run(access, namespace, "pods", &pod).await?
            }
            answer => answer?,
        };
        ensure!(stored["metadata"].is_object() && stored["spec"].is_object(), "the answer is not a Pod");
        Ok(stored)
    }

    /// Does admission's work from the cluster's classes. `false` if the pod names one that is not to be had.
    async fn complete(&self, access: &Access, spec: &mut Value) -> bool {
        take_host_ports(spec);
        if let Some(class) =
            self.server.priority_classes(access).await.and_then(|all| all.priority_class(spec))
        {
            apply_priority_class(spec, class);
        }
        let has_priority =
            spec["priorityClassName"].as_str().is_none_or(str::is_empty) || spec["priority"].is_number();
        if spec["runtimeClassName"].is_null() {
            return has_priority;
        }
        let class = self.server.runtime_classes(access).await.and_then(|all| all.runtime_class(spec));
        class.map(|class| apply_runtime_class(spec, class)).is_some() && has_priority
    }

    /// A scheduler knows the cluster's claims and groups, but not its templates.
    async fn prospects(&mut self, access: &Access, pod: &Value) -> Vec<Value> {
        let Workload { namespace, notes, .. } = &mut self.workload;
        let own = |kind, wanted: &str| {
            self.companions.within(namespace, kind).find(|it| name(it) == wanted).cloned()
        };
        let mut all: Vec<_> = self.companions.within(namespace, "PodGroup").cloned().collect();
        for entry in pod["spec"]["resourceClaims"].as_array().into_iter().flatten() {
            all.extend(entry["resourceClaimName"].as_str().and_then(|claim| own("ResourceClaim", claim)));
            let Some(template) = entry["resourceClaimTemplateName"].as_str() else { continue };
            match own("ResourceClaimTemplate", template) {
                Some(own) => all.push(own),
                None => match self.server.claim_template(access, namespace, template).await {
                    Ok(stored) => all.push(stored),
                    Err(error) => notes.push(format!(
                        "Its ResourceClaimTemplate {template} cannot be read: {}",
                        describe(&error)
                    )),
                },
            }
        }
        all
    }

    fn mounted_claims(&self, pod: &Value) -> Vec<Value> {
        let namespace = &self.workload.namespace;
        let volumes = pod["spec"]["volumes"].as_array().into_iter().flatten();
        let is_mounted = |claim: &&Value| {
            volumes.clone().any(|it| it["persistentVolumeClaim"]["claimName"] == name(claim))
        };
        let claims = self.companions.within(namespace, "PersistentVolumeClaim").filter(is_mounted);
        claims.map(|claim| workload::claim(namespace, name(claim), claim)).collect()
    }

    async fn admit_claim(&mut self, access: &Access, mut claim: Value) -> Result<Value> {
        let what = format!("claim {}", name(&claim));
        let classes = self.server.storage_classes(access).await;
        // The newest default wins, and the manifest's would be that.
        let default = self.companions.default_storage_class().or_else(|| classes?.default_storage_class());
        if let Some(class) = default.filter(|_| claim["spec"]["storageClassName"].is_null()) {
            claim["spec"]["storageClassName"] = name(class).into();
        }
        match self.server.dry_run(access, &self.workload.namespace, "persistentvolumeclaims", &claim).await {
            Ok(stored) => claim["spec"] = stored["spec"].clone(),
            Err(error) if is_invalid(&error) => return Err(error.context(format!("its {what}"))),
            Err(_) => quantities::check("its claim's spec", &claim["spec"])?,
        }
        let class = &claim["spec"]["storageClassName"];
        let lacks = |all: &Companions| all.named("StorageClass", class).is_none();
        if classes.is_some_and(lacks) && lacks(&self.companions) && claim["spec"]["volumeName"].is_null() {
            let cause = match class.as_str() {
                None => "names no StorageClass, and the cluster has no default one".into(),
                Some("") => "asks for no StorageClass".into(),
                Some(class) => format!("names the StorageClass {class}, which the cluster does not have"),
            };
            self.workload
                .notes
                .push(format!("Its {what} {cause}. It is taken to get a volume that every node can reach."));
        }
        Ok(claim)
    }
}
