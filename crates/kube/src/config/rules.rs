use k8s_openapi::api::core::v1::Pod;
use plimsoll_engine::config::{Configuration, Profile};
use plimsoll_engine::model::PodExtras;

use super::Extender;
use crate::{Slim, convert};

/// What a configuration says of placement.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Rules {
    /// The part that the engine follows.
    pub configuration: Configuration,
    /// In the file's order.
    pub extenders: Vec<Extender>,
}

impl Rules {
    /// Every profile. The first is that of the pods which name none of the others.
    pub fn profiles(&self) -> impl Iterator<Item = &Profile> {
        [&self.configuration.profile].into_iter().chain(&self.configuration.other_profiles)
    }

    /// A pod's [extras](convert::extras), with its profile and what its extenders do.
    pub fn extras(&self, pod: &Slim<Pod>) -> PodExtras {
        let mut extras = convert::extras(pod);
        let scheduler = pod.spec.as_ref().and_then(|spec| spec.scheduler_name.as_deref());
        let mut names = self.configuration.other_profiles.iter().map(|profile| &profile.name);
        extras.profile = names.find(|name| Some(name.as_str()) == scheduler).cloned();
        for extender in self.extenders.iter().filter(|extender| extender.manages(pod)) {
            extras.extenders.judge_nodes |= extender.judges_nodes();
            extras.extenders.judge_victims |= !extender.preempt_verb.is_empty();
            extras.extenders.bind |= !extender.bind_verb.is_empty();
        }
        extras
    }
}
