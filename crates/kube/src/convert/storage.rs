//! Claims, volumes and the objects that describe CSI drivers.

use k8s_openapi::api::core::v1 as api;
use k8s_openapi::api::storage::v1 as storage;
use plimsoll_engine::model::{
    Attachment, Capacity, Claim, ClaimRef, CsiVolume, InlineDisk, Key, Name, NodeSelector, NodeSelectorTerm,
    PodVolume, Selector, StorageClass, Volume,
};

use super::affinity::node_selector;
use super::common::{
    amount, annotation, controller, labels, name, offered, requirement, selector, stated, wanted,
};
use super::migration;

/// The annotation on a claim that asks for a volume which a node can reach.
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// Takes precedence over `storageClassName`.
const BETA_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

/// The in-tree plugins whose volumes CSI drivers have taken over.
const MIGRATED: [(&str, &str); 6] = [
    ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
    ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
];

/// The CSI volume behind an in-tree source. Pods and PersistentVolumes state these in different types.
macro_rules! migrated {
    ($source:expr) => {{
        let handles = [
            $source.aws_elastic_block_store.as_ref().and_then(|disk| disk.volume_id.rsplit('/').next()),
            $source.gce_persistent_disk.as_ref().map(|disk| disk.pd_name.as_str()),
            $source.azure_disk.as_ref().map(|disk| disk.disk_uri.as_str()),
            $source.cinder.as_ref().map(|disk| disk.volume_id.as_str()),
            $source.vsphere_volume.as_ref().map(|disk| disk.volume_path.as_str()),
            $source.portworx_volume.as_ref().map(|disk| disk.volume_id.as_str()),
        ];
        let csi = |((_, driver), handle): ((_, &str), Option<&str>)| {
            Some(CsiVolume { driver: driver.into(), handle: handle?.into() })
        };
        MIGRATED.into_iter().zip(handles).find_map(csi)
    }};
}

pub(super) fn pod_volume(pod: &str, volume: &api::Volume) -> Option<PodVolume> {
    if let Some(claim) = &volume.persistent_volume_claim {
        return Some(PodVolume::Claim((&claim.claim_name).into()));
    }
    if volume.ephemeral.is_some() {
        return Some(PodVolume::Ephemeral(format!("{pod}-{}", volume.name).into()));
    }
    let (identities, read_only) = if let Some(disk) = &volume.aws_elastic_block_store {
        (vec![format!("ebs {}", disk.volume_id)], None)
    } else if let Some(disk) = &volume.gce_persistent_disk {
        (vec![format!("gce {}", disk.pd_name)], disk.read_only)
    } else if let Some(disk) = &volume.iscsi {
        (vec![format!("iscsi {}", disk.iqn)], disk.read_only)
    } else if let Some(disk) = &volume.rbd {
        let pool = disk.pool.as_deref().unwrap_or("rbd");
        (
            disk.monitors.iter().map(|monitor| format!("rbd {monitor} {pool} {}", disk.image)).collect(),
            disk.read_only,
        )
    } else {
        (Vec::new(), None)
    };
    let disk = InlineDisk {
        identities: identities.into_iter().map(Name::from).collect(),
        is_shareable: read_only == Some(true),
        csi: migrated!(volume),
    };
    (disk != InlineDisk::default()).then(|| PodVolume::Inline(disk.into()))
}

/// What the engine reads of a PersistentVolumeClaim.
pub fn claim(claim: api::PersistentVolumeClaim) -> Claim {
    let (metadata, spec) = (&claim.metadata, claim.spec.unwrap_or_default());
    Claim {
        uid: name(metadata.uid.as_ref()),
        version: name(metadata.resource_version.as_ref()),
        owner_uid: controller(metadata).map(|owner| (&owner.uid).into()),
        is_deleted: metadata.deletion_timestamp.is_some(),
        is_lost: claim.status.is_some_and(|status| status.phase.as_deref() == Some("Lost")),
        volume: stated(spec.volume_name.as_ref()),
        is_bind_completed: annotation(metadata, "pv.kubernetes.io/bind-completed").is_some(),
        selected_node: stated(annotation(metadata, SELECTED_NODE)),
        class: name(annotation(metadata, BETA_CLASS).or(spec.storage_class_name.as_ref())),
        attributes_class: name(spec.volume_attributes_class_name.as_ref()),
        size: wanted(spec.resources.and_then(|resources| resources.requests).as_ref())
            .remove("storage")
            .unwrap_or(0),
        access_modes: spec.access_modes.iter().flatten().collect(),
        is_block: spec.volume_mode.as_deref() == Some("Block"),
        selector: spec.selector.map(|given| selector(Some(&given))).unwrap_or_default(),
    }
}

pub(crate) fn volume(volume: api::PersistentVolume) -> Volume {
    let (metadata, spec) = (&volume.metadata, volume.spec.unwrap_or_default());
    let csi = spec
        .csi
        .as_ref()
        .map(|csi| CsiVolume { driver: (&csi.driver).into(), handle: (&csi.volume_handle).into() });
    let mut node_affinity =
        spec.node_affinity.as_ref().and_then(|affinity| affinity.required.as_ref()).map(node_selector);
    let (labels, in_tree) = (labels(metadata), migrated!(spec));
    if let Some(CsiVolume { driver, .. }) = &in_tree {
        node_affinity = migration::translate(driver, node_affinity, &labels);
    }
    Volume {
        version: name(metadata.resource_version.as_ref()),
        labels,
        is_deleted: metadata.deletion_timestamp.is_some(),
        is_available: volume.status.is_some_and(|status| status.phase.as_deref() == Some("Available")),
        claim: spec.claim_ref.as_ref().map(|claim| ClaimRef {
            key: Key::new(name(claim.namespace.as_ref()), name(claim.name.as_ref())),
            uid: stated(claim.uid.as_ref()),
        }),
        class: name(annotation(metadata, BETA_CLASS).or(spec.storage_class_name.as_ref())),
        attributes_class: name(spec.volume_attributes_class_name.as_ref()),
        size: offered(spec.capacity.as_ref()).remove("storage").unwrap_or(0),
        access_modes: spec.access_modes.iter().flatten().collect(),
        is_block: spec.volume_mode.as_deref() == Some("Block"),
        node_affinity,
        csi: csi.or(in_tree),
    }
}

pub(crate) fn class(class: storage::StorageClass) -> StorageClass {
    let term = |term: api::TopologySelectorTerm| {
        let labels = term
            .match_label_expressions
            .iter()
            .flatten()
            .map(|expression| requirement(&expression.key, "In", Some(&expression.values)));
        NodeSelectorTerm {
            labels: Selector(labels.collect::<Option<_>>().unwrap_or_default()),
            name: Vec::new(),
        }
    };
    let migrated = MIGRATED.iter().find(|(plugin, _)| *plugin == class.provisioner);
    let provisioner = migrated.map_or(class.provisioner.as_str(), |(_, driver)| driver);
    StorageClass {
        provisioner: (provisioner != "kubernetes.io/no-provisioner").then(|| provisioner.into()),
        waits_for_consumer: class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer"),
        allowed_topologies: (class.allowed_topologies.filter(|terms| !terms.is_empty()))
            .map(|terms| NodeSelector(terms.into_iter().map(term).collect())),
    }
}

pub(crate) fn drivers(node: &storage::CSINode) -> Vec<Name> {
    node.spec.drivers.iter().map(|driver| (&driver.name).into()).collect()
}

pub(crate) fn attach_limits(node: storage::CSINode) -> Vec<(Name, usize)> {
    let limit = |driver: storage::CSINodeDriver| {
        Some((driver.name.into(), driver.allocatable?.count?.try_into().ok()?))
    };
    node.spec.drivers.into_iter().filter_map(limit).collect()
}

pub(crate) fn capacity(capacity: storage::CSIStorageCapacity) -> Option<Capacity> {
    Some(Capacity {
        class: capacity.storage_class_name.into(),
        nodes: selector(capacity.node_topology.as_ref()),
        largest: amount("storage", &capacity.maximum_volume_size.or(capacity.capacity)?)?,
    })
}

pub(crate) fn free_space(capacity: &storage::CSIStorageCapacity) -> Option<i64> {
    amount("storage", capacity.capacity.as_ref()?)
}

pub(crate) fn attachment(attachment: storage::VolumeAttachment) -> Option<Attachment> {
    Some(Attachment {
        node: attachment.spec.node_name.into(),
        volume: attachment.spec.source.persistent_volume_name?.into(),
    })
}
