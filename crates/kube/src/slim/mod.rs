//! Decodes only the fields that scheduling reads. Most of a real object is managed fields, environment and probes.

mod fields;
mod newer;

use std::borrow::Cow;
use std::ops::Deref;

use fields::Widen;
use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1 as api;
use k8s_openapi::api::resource::v1 as resource;
use k8s_openapi::api::storage::v1 as storage;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use kube_core::Resource;
pub(crate) use newer::Newer;
use serde::{Deserialize, Deserializer};

/// An object in which only the fields that scheduling reads are filled in. It can stand for `K` in an `Api`.
#[derive(Clone, Debug)]
pub struct Slim<K> {
    /// Boxed, because a Pod is large and a watch moves it many times.
    pub(crate) object: Box<K>,
    pub(crate) newer: Newer,
}

impl<K> Deref for Slim<K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.object
    }
}

macro_rules! objects {
    ($($name:ident for $full:path => $newer:expr,)*) => {$(
        impl<'de> Deserialize<'de> for Slim<$full> {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let mut slim = fields::$name::deserialize(deserializer)?;
                let newer = $newer(&mut slim);
                Ok(Self { object: slim.widen().into(), newer })
            }
        }
    )*};
}

objects! {
    Pod for api::Pod => Newer::of_pod,
    CsiDriver for storage::CSIDriver => Newer::of_driver,
    Node for api::Node => Newer::of_node,
    ResourceClaim for resource::ResourceClaim => Newer::of_claim,
    ResourceSlice for resource::ResourceSlice => Newer::of_slice,
    ReplicaSet for apps::ReplicaSet => |_| Newer::default(),
    StatefulSet for apps::StatefulSet => |_| Newer::default(),
}

impl<K: Resource<DynamicType = ()>> Resource for Slim<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind((): &()) -> Cow<'_, str> {
        K::kind(&())
    }

    fn group((): &()) -> Cow<'_, str> {
        K::group(&())
    }

    fn version((): &()) -> Cow<'_, str> {
        K::version(&())
    }

    fn plural((): &()) -> Cow<'_, str> {
        K::plural(&())
    }

    fn meta(&self) -> &meta::ObjectMeta {
        self.object.meta()
    }

    fn meta_mut(&mut self) -> &mut meta::ObjectMeta {
        self.object.meta_mut()
    }
}
