//! Why one of the chart's pods does not serve, from its status, its claims and their Events.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::{ContainerStatus, PersistentVolumeClaim, Pod, PodCondition};
use kube::ResourceExt;

/// What else is known of the namespace. Whatever the user may not read is left out.
#[derive(Default)]
pub(super) struct Evidence {
    pub(super) claims: Option<Vec<PersistentVolumeClaim>>,
    /// The latest Event of each object, by its kind and name.
    pub(super) remarks: HashMap<(String, String), Remark>,
}

pub(super) struct Remark {
    pub(super) reason: String,
    pub(super) message: String,
}

#[derive(Debug)]
pub(super) struct Trouble {
    /// Continues "the pod NAME". It is the same for pods that have the same trouble.
    pub(super) what: String,
    /// Kubernetes's own words.
    pub(super) said: Option<String>,
    pub(super) advice: String,
}

impl Trouble {
    fn new(what: impl Into<String>, said: Option<&str>, advice: impl Into<String>) -> Self {
        let said = said.map(|said| format!("{:.500}", said.trim().trim_end_matches('.')));
        Self { what: what.into(), said: said.filter(|said| !said.is_empty()), advice: advice.into() }
    }

    /// The chart's Job makes the Secrets.
    pub(super) fn lacks_secret(&self) -> bool {
        self.said.as_ref().is_some_and(|said| said.contains("secret \"") && said.contains("not found"))
    }
}

pub(super) fn is_ready(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_none() && condition(pod, "Ready").is_some_and(|it| it.status == "True")
}

fn condition<'a>(pod: &'a Pod, kind: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.iter().flatten().find(|condition| condition.type_ == kind)
}

fn kubectl(pod: &Pod, command: &str) -> String {
    format!("`kubectl -n {} {command}`", pod.namespace().unwrap_or_default())
}

fn describe(pod: &Pod) -> String {
    format!("See {}.", kubectl(pod, &format!("describe pod {}", pod.name_any())))
}

/// For a pod that runs, and has no check to say what it waits for.
pub(super) fn unready(pod: &Pod) -> Trouble {
    let advice = format!("Read {}.", kubectl(pod, &format!("logs {}", pod.name_any())));
    Trouble::new("runs, but is not ready", None, advice)
}

impl Evidence {
    /// `None` for a pod that is not ready though all of its containers run.
    pub(super) fn trouble(&self, pod: &Pod) -> Option<Trouble> {
        let Some(node) = pod.spec.as_ref()?.node_name.as_deref() else { return Some(self.unplaced(pod)) };
        if pod.metadata.deletion_timestamp.is_some() {
            return Some(Trouble::new("is being deleted, and its successor waits", None, describe(pod)));
        }
        let status = pod.status.as_ref()?;
        let mut containers = status.container_statuses.iter().flatten().peekable();
        if containers.peek().is_none() {
            return Some(self.unstarted(pod));
        }
        // Only the node controller calls a pod unready while its kubelet's last word is that all is ready.
        if containers.clone().all(|container| container.ready) {
            let advice = format!("See `kubectl describe node {node}`.");
            return Some(Trouble::new("is on a node that has stopped reporting", None, advice));
        }
        let initialisers = status.init_container_statuses.iter().flatten().filter(|it| !it.ready);
        initialisers.chain(containers).find_map(|container| self.of_container(pod, container))
    }

    pub(super) fn remark(&self, kind: &str, name: &str) -> Option<&Remark> {
        self.remarks.get(&(kind.into(), name.into()))
    }

    fn unplaced(&self, pod: &Pod) -> Trouble {
        let verdict = condition(pod, "PodScheduled").and_then(|condition| condition.message.as_deref());
        let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        let mut claims =
            volumes.filter_map(|volume| Some(&volume.persistent_volume_claim.as_ref()?.claim_name));
        claims.find_map(|claim| self.of_claim(pod, claim, verdict)).unwrap_or_else(|| match verdict {
            Some(_) => Trouble::new(
                "is Pending, as no node takes it",
                verdict,
                "Make room for it, or change its resources, nodeSelector or tolerations in the chart's values.",
            ),
            None => Trouble::new("is Pending, and no scheduler has answered it", None, describe(pod)),
        })
    }

    /// A claim that waits for its first consumer is unbound because the pod is Pending, and not the other way round.
    fn of_claim(&self, pod: &Pod, name: &str, verdict: Option<&str>) -> Option<Trouble> {
        let is_about_claims =
            |verdict: &str| verdict.to_lowercase().replace(' ', "").contains("persistentvolume");
        let (is_blamed, remark) =
            (verdict.is_some_and(is_about_claims), self.remark("PersistentVolumeClaim", name));
        let remark = remark.filter(|remark| remark.reason != "WaitForFirstConsumer");
        let said = remark.map(|remark| remark.message.as_str()).or(verdict.filter(|_| is_blamed));
        let (what, see) =
            (format!("is Pending on its claim {name}"), kubectl(pod, &format!("describe pvc {name}")));
        let Some(claims) = &self.claims else {
            let advice =
                format!("See {see}. With the chart's Role `reader`, this command reads the claim too.");
            return is_blamed.then(|| Trouble::new(what, said, advice));
        };
        let Some(claim) = claims.iter().find(|claim| claim.name_any() == name) else {
            let advice = "Delete the pod, so that its StatefulSet makes the claim again.";
            return Some(Trouble::new(format!("{what}, which does not exist"), None, advice));
        };
        if claim.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Bound")) {
            return None;
        }
        let otherwise = "Or set nats.volume.enabled=false.";
        match claim.spec.as_ref()?.storage_class_name.as_deref().filter(|class| !class.is_empty()) {
            None => Some(Trouble::new(
                format!("{what}, which is not bound and has no StorageClass"),
                said,
                format!(
                    "Give the cluster a default StorageClass, or a volume that fits the claim. {otherwise}"
                ),
            )),
            Some(class) => said.is_some().then(|| {
                let advice =
                    format!("See that the StorageClass {class} exists and its provisioner runs. {otherwise}");
                Trouble::new(format!("{what}, which is not bound"), said, advice)
            }),
        }
    }

    fn of_container(&self, pod: &Pod, container: &ContainerStatus) -> Option<Trouble> {
        let state = container.state.as_ref().filter(|state| state.running.is_none())?;
        let waiting = state.waiting.as_ref();
        let said = waiting.and_then(|waiting| waiting.message.as_deref());
        Some(match waiting.and_then(|waiting| waiting.reason.as_deref()) {
            Some("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName") => {
                Trouble::new(
                    format!("cannot pull the image {}", container.image),
                    said,
                    "Set the chart's image, or nats.image, to one that the nodes can pull, with imagePullSecrets if need be.",
                )
            }
            Some("ContainerCreating" | "PodInitializing") => self.unstarted(pod),
            Some("CrashLoopBackOff") | None => crashing(pod, container),
            Some(reason) => Trouble::new(format!("cannot start ({reason})"), said, describe(pod)),
        })
    }

    /// What holds a pod up before its containers are made, such as a volume, shows only in Events.
    fn unstarted(&self, pod: &Pod) -> Trouble {
        match self.remark("Pod", &pod.name_any()).filter(|remark| remark.reason.starts_with("Failed")) {
            Some(Remark { reason, message }) => {
                Trouble::new(format!("cannot start ({reason})"), Some(message), describe(pod))
            }
            None => Trouble::new("has not started yet", None, describe(pod)),
        }
    }
}

fn crashing(pod: &Pod, ContainerStatus { name, state, last_state, .. }: &ContainerStatus) -> Trouble {
    let end = [state, last_state].into_iter().find_map(|state| state.as_ref()?.terminated.as_ref());
    if end.is_some_and(|end| end.reason.as_deref() == Some("OOMKilled")) {
        let advice = format!("Raise {name}.resources.limits.memory in the chart's values.");
        return Trouble::new(format!("is in a crash loop, as {name} runs out of memory"), None, advice);
    }
    let code = end.map(|end| format!(" with the code {}", end.exit_code)).unwrap_or_default();
    let advice = format!("Read {}.", kubectl(pod, &format!("logs --previous {} -c {name}", pod.name_any())));
    let said = end.and_then(|end| end.message.as_deref()?.lines().next_back());
    Trouble::new(format!("is in a crash loop, as {name} exits{code}"), said, advice)
}
