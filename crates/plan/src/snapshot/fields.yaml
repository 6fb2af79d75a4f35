# All that a snapshot keeps of each kind of object. A key without a value is kept whole.
# Of annotations, only those that `fields.rs` lists are kept.
Node:
  metadata: &metadata
    {name, namespace, uid, labels, annotations, creationTimestamp, deletionTimestamp,
     ownerReferences: {apiVersion, kind, name, uid, controller}}
  spec: {taints: {key, value, effect}, unschedulable}
  status: {allocatable, capacity, declaredFeatures, conditions: {type, status}}
Pod:
  metadata: *metadata
  spec:
    {nodeName, schedulerName, priority, priorityClassName, preemptionPolicy, nodeSelector, affinity, tolerations,
     topologySpreadConstraints, overhead, resources, resourceClaims, schedulingGates, schedulingGroup,
     workloadRef, hostNetwork, hostUsers, os,
     containers: &container
       {name, restartPolicy, resizePolicy, resources, ports: {containerPort, hostPort, hostIP, protocol},
        restartPolicyRules: {action}, volumeMounts: {bindMountOptions},
        # Which requests a container reads. Neither the name nor the value of any variable is kept.
        env: {valueFrom: {resourceFieldRef}}},
     initContainers: *container,
     volumes:
       {name, persistentVolumeClaim, ephemeral: {}, awsElasticBlockStore, gcePersistentDisk,
        azureDisk: {diskURI}, cinder: {volumeID}, vsphereVolume: {volumePath}, portworxVolume: {volumeID},
        iscsi: {iqn, readOnly}, rbd: {monitors, pool, image, readOnly},
        downwardAPI: &downward {items: {resourceFieldRef}}, projected: {sources: {downwardAPI: *downward}}}}
  status:
    {phase, qosClass, reason, startTime, allocatedResources, resources, resourceClaimStatuses,
    conditions: {type, status, reason, lastTransitionTime},
     containerStatuses: &status
       {name, resources, allocatedResources, lastState: {terminated: {reason, finishedAt}},
        state: {running, terminated: {reason, finishedAt}}},
     initContainerStatuses: *status}
Namespace: {metadata: {name, labels}}
Service: &selects {metadata: &named {name, namespace}, spec: {selector}}
ReplicationController: *selects
ReplicaSet: *selects
StatefulSet: *selects
PriorityClass: {metadata: *named, value, globalDefault}
PersistentVolumeClaim:
  metadata: *metadata
  spec: {accessModes, resources, selector, storageClassName, volumeAttributesClassName, volumeMode, volumeName}
  status: {phase}
PersistentVolume:
  metadata: *metadata
  spec:
    {accessModes, capacity, claimRef: {namespace, name, uid}, nodeAffinity, storageClassName,
     volumeAttributesClassName, volumeMode, csi: {driver, volumeHandle}, awsElasticBlockStore, gcePersistentDisk,
     azureDisk: {diskURI}, cinder: {volumeID}, vsphereVolume: {volumePath}, portworxVolume: {volumeID}}
  status: {phase}
StorageClass: {metadata: {name, annotations}, provisioner, volumeBindingMode, allowedTopologies}
CSINode: {metadata: *named, spec: {drivers: {name, allocatable}}}
CSIDriver: {metadata: *named, spec: {storageCapacity, preventPodSchedulingIfMissing}}
CSIStorageCapacity: {metadata: *named, capacity, maximumVolumeSize, nodeTopology, storageClassName}
VolumeAttachment: {metadata: *named, spec: {nodeName, source: {persistentVolumeName}}}
DeviceClass: {metadata: {name, creationTimestamp}, spec: {extendedResourceName, selectors}}
ResourceSlice: {metadata: *named, spec}
DeviceTaintRule: {metadata: *named, spec}
# Configuration for drivers is opaque, and could hold anything.
ResourceClaim:
  metadata: *metadata
  spec: &claim {devices: {requests, constraints}}
  status: {reservedFor, allocation: {nodeSelector, devices: {results}}}
ResourceClaimTemplate: {metadata: *named, spec: {spec: *claim}}
PodGroup: {metadata: *metadata, spec}
HorizontalPodAutoscaler: {metadata: *named, spec: {scaleTargetRef, metrics: {type, resource, containerResource}}}
VerticalPodAutoscaler: {metadata: *named, spec: {targetRef, updatePolicy: {updateMode}}}
LimitRange: {metadata: *named, spec}
ResourceQuota: {metadata: *named, spec: {hard}, status}
