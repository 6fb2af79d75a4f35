//! Routes a new pod to this scheduler.

use json_patch::PatchOperation;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::core::admission::{AdmissionRequest, Operation};
use plimsoll_kube::{Slim, convert};
use plimsoll_runtime::lease::LeaderLiveness;
use plimsoll_runtime::metrics::{Counter, Labelled};
use plimsoll_runtime::{Check, Status};

use super::set;
use crate::settings::Routed;
use crate::watches::DeviceResources;

const OPT_OUT: &str = "plimsoll.dev/opt-out";

#[derive(Clone)]
pub(crate) struct Route {
    pub(crate) scheduler: String,
    pub(crate) own_namespace: String,
    pub(crate) leader: LeaderLiveness,
    pub(crate) status: Status,
    pub(crate) permissions: Check,
    pub(crate) devices: DeviceResources,
    pub(crate) also: Vec<Routed>,
    pub(crate) results: Labelled<Counter>,
}

type Request = AdmissionRequest<Slim<Pod>>;

impl Route {
    pub(super) fn patch(&self, request: &Request) -> Vec<PatchOperation> {
        let reason = self.reason_to_skip(request);
        self.results.get_or_create(&[("result", reason.unwrap_or("routed"))]).inc();
        reason.map_or_else(|| vec![set(["spec", "schedulerName"], self.scheduler.as_str())], |_| Vec::new())
    }

    fn reason_to_skip(&self, request: &Request) -> Option<&'static str> {
        let pod = request.object.as_ref().filter(|_| request.operation == Operation::Create);
        let Some((pod, spec)) = pod.and_then(|pod| Some((pod, pod.spec.as_ref()?))) else {
            return Some("not_a_new_pod");
        };
        let namespace = request.namespace.as_deref().unwrap_or_default();
        let opts_out = [pod.labels(), pod.annotations()]
            .iter()
            .any(|marks| marks.get(OPT_OUT).is_some_and(|value| value != "false"));
        let (skips_devices, skips_gangs) =
            (!self.also.contains(&Routed::Devices), !self.also.contains(&Routed::Gangs));
        let needs_devices = skips_devices
            && convert::requested_resources(pod).any(|resource| self.devices.contains(resource));
        let is_member = convert::membership(pod).is_some();
        let reasons = [
            ("system_namespace", ["kube-system", &self.own_namespace].contains(&namespace)),
            ("opted_out", opts_out),
            (
                "names_a_scheduler",
                spec.scheduler_name.as_deref().is_some_and(|name| name != "default-scheduler"),
            ),
            ("has_a_node", spec.node_name.is_some()),
            ("daemon_set", pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet")),
            ("resource_claims", skips_devices && spec.resource_claims.iter().flatten().next().is_some()),
            ("gang", if is_member { skips_gangs } else { convert::gang_mark(pod).is_some() }),
            ("unsupported", needs_devices || convert::extras(pod).unsupported.is_some()),
            ("no_leader", !(self.leader.beats() && self.status.is_ready() && self.permissions.passes())),
        ];
        reasons.into_iter().find_map(|(reason, holds)| holds.then_some(reason))
    }
}
