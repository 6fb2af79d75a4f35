//! Containers' readings and profiles on the wire.

use std::collections::BTreeMap;

use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::{UsageProfile, Workload};

use crate::profile::{usage, word};
use crate::v1;
use crate::wire::Invalid;

const VERSION: u32 = 1;

impl v1::PodContainers {
    /// The message for the containers of the pod with this UID.
    pub fn new(uid: &str, containers: &[(String, Usage)]) -> Self {
        let container = |(name, usage): &(String, Usage)| v1::ContainerUse {
            name: name.clone(),
            r#use: Some((*usage).into()),
        };
        Self { uid: uid.into(), containers: containers.iter().map(container).collect() }
    }
}

impl v1::ContainerUse {
    /// The container's name, and what it has used.
    pub fn read(&self) -> Result<(String, Usage), Invalid> {
        Ok((word(&self.name, "name")?, usage(self.r#use)?))
    }
}

impl v1::ContainerProfiles {
    /// The message for these profiles, each by its container's name.
    pub fn new(containers: &BTreeMap<String, UsageProfile>) -> Self {
        let container = |(name, profile): (&String, _)| v1::ContainerProfile {
            name: name.clone(),
            profile: Some(v1::Profile {
                workload: None,
                ..v1::Profile::new(&Workload::default(), profile, 0)
            }),
        };
        Self { version: VERSION, containers: containers.iter().map(container).collect() }
    }

    /// The profiles that this holds.
    pub fn restore(&self) -> Result<BTreeMap<String, UsageProfile>, Invalid> {
        if self.version > VERSION {
            return Err(Invalid::Version(self.version));
        }
        let restore = |container: &v1::ContainerProfile| {
            let profile = container.profile.as_ref().ok_or(Invalid::Field("profile"))?;
            Ok((word(&container.name, "name")?, profile.history()?))
        };
        self.containers.iter().map(restore).collect()
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    #[test]
    fn a_profile_opens_with_or_without_its_containers() {
        let alone = &include_bytes!("../fixtures/profile-v1.bin")[..];
        assert_eq!(v1::ContainerProfiles::decode(alone).unwrap().restore().unwrap(), BTreeMap::new());

        let whole = v1::Profile::decode(alone).unwrap().restore().unwrap();
        let containers = BTreeMap::from([("main".to_owned(), whole.1.clone())]);
        let both = [alone, &v1::ContainerProfiles::new(&containers).encode_to_vec()].concat();
        assert_eq!(v1::Profile::decode(&*both).unwrap().restore().unwrap(), whole);
        assert_eq!(v1::ContainerProfiles::decode(&*both).unwrap().restore().unwrap(), containers);
    }
}
