//! Well-known labels, annotations and the finalizer.

pub const FINALIZER: &str = "machine.machine.openshift.io";

// Labels of a Machine.
pub const CLUSTER_LABEL: &str = "machine.openshift.io/cluster-api-cluster";
pub const INSTANCE_TYPE_LABEL: &str = "machine.openshift.io/instance-type";
pub const REGION_LABEL: &str = "machine.openshift.io/region";
pub const ZONE_LABEL: &str = "machine.openshift.io/zone";

// Annotations of a Machine.
pub const INSTANCE_STATE_ANNOTATION: &str = "machine.openshift.io/instance-state";
/// Left by providers up to OpenShift 4.10, and removed when seen.
pub const OBSOLETE_STATUS_ANNOTATION: &str = "instance-status";
/// With any value, the Node is not drained.
pub const EXCLUDE_DRAINING_ANNOTATION: &str = "machine.openshift.io/exclude-node-draining";
/// A Go duration, after which the drain is given up and the deletion goes on.
pub const DRAIN_TIMEOUT_ANNOTATION: &str = "machinewright/drain-timeout";
/// A Go duration, after which the deletion stops waiting for volumes to be detached.
pub const VOLUME_DETACH_TIMEOUT_ANNOTATION: &str = "machinewright/volume-detach-timeout";
/// The repair that is under way, and the recent reboots.
pub const REPAIR_ANNOTATION: &str = "machinewright/repair";
/// Its set made the Machine in place of another, and not in order to grow.
pub const REPLACEMENT_ANNOTATION: &str = "machinewright/replacement";
/// The keys of the labels, annotations and taints that were put on the Node.
pub const PASSED_TO_NODE_ANNOTATION: &str = "machinewright/passed-to-node";
/// `k=v,k=v`: labels for the Node whose values are spelt otherwise than in the Machine's labels.
pub const NODE_LABELS_ANNOTATION: &str = "machinewright/node-labels";
/// With a non-empty value under either key, the Machine is the first to go when its set shrinks.
pub const DELETE_MACHINE_ANNOTATIONS: [&str; 2] = [
    "machine.openshift.io/delete-machine",
    "machine.openshift.io/cluster-api-delete-machine",
];
/// A Machine is outdated when this differs from its set's template.
pub const REVISION_ANNOTATION: &str = "machinewright/revision";
/// The ID of the image that its server booted.
pub const IMAGE_ANNOTATION: &str = "machinewright/image";
/// The image that its selector stands for. A set has it too.
pub const IMAGE_PIN_ANNOTATION: &str = "machinewright/image-pin";
/// Names the installation whose server the Machine may take over.
pub const ADOPT_FROM_ANNOTATION: &str = "machinewright/adopt-from";
/// Names a server that is gone, where the credentials cannot prove it.
pub const SERVER_GONE_ANNOTATION: &str = "machinewright/server-gone";
/// With the Machine's own UID, the operator lets go of the server.
pub const RELEASE_ANNOTATION: &str = "machinewright/release";

// On a Node.
/// `<namespace>/<name>` of the Node's Machine.
pub const MACHINE_ANNOTATION: &str = "machine.openshift.io/machine";
/// The keys of the labels that were set in place of a cloud controller.
pub const SUPPLIED_LABELS_ANNOTATION: &str = "machinewright/supplied-labels";
pub const NODE_INSTANCE_TYPE_LABEL: &str = "node.kubernetes.io/instance-type";
pub const NODE_REGION_LABEL: &str = "topology.kubernetes.io/region";
pub const NODE_ZONE_LABEL: &str = "topology.kubernetes.io/zone";
/// When the Node was cordoned for the deletion of its Machine.
pub const DRAIN_STARTED_ANNOTATION: &str = "machinewright/drain-started";
/// When the drain had nothing left to evict, and began to wait for late pods.
pub const PODS_EVICTED_ANNOTATION: &str = "machinewright/pods-evicted";
/// When the drain began to wait for volumes.
pub const VOLUMES_AWAITED_ANNOTATION: &str = "machinewright/volumes-awaited";
/// The server is off, so Kubernetes may free the Node's pods and volumes at once.
pub const OUT_OF_SERVICE_TAINT: &str = "node.kubernetes.io/out-of-service";
/// The kubelet expects a cloud controller to complete the Node.
pub const UNINITIALIZED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";
pub const CONTROL_PLANE_LABELS: [&str; 2] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
];

// Annotations of a MachineSet.
pub const AUTOSCALER_MIN_SIZE_ANNOTATION: &str =
    "machine.openshift.io/cluster-api-autoscaler-node-group-min-size";
pub const AUTOSCALER_MAX_SIZE_ANNOTATION: &str =
    "machine.openshift.io/cluster-api-autoscaler-node-group-max-size";
pub const CAPACITY_MEMORY_ANNOTATION: &str = "capacity.cluster-autoscaler.kubernetes.io/memory";
/// How many members may be without a server before the set makes no more.
pub const MAX_PENDING_ANNOTATION: &str = "machinewright/max-pending";
/// How many Machines a set may have beyond `replicas` when it creates one, counting those that are
/// being deleted. Without it there is no limit.
pub const REPLACEMENT_SURGE_ANNOTATION: &str = "machinewright/replacement-surge";
pub const ROLLOUT_ANNOTATION: &str = "machinewright/rollout";
pub const ROLLOUT_MAX_SURGE_ANNOTATION: &str = "machinewright/rollout-max-surge";
pub const ROLLOUT_MAX_UNAVAILABLE_ANNOTATION: &str = "machinewright/rollout-max-unavailable";
pub const ROLLOUT_PAUSED_ANNOTATION: &str = "machinewright/rollout-paused";
pub const ROLLOUT_WINDOW_ANNOTATION: &str = "machinewright/rollout-window";
/// A Go duration, after which a member is replaced.
pub const MAX_AGE_ANNOTATION: &str = "machinewright/max-age";
/// `NewMachinesOnly` or `Replace`.
pub const IMAGE_UPDATES_ANNOTATION: &str = "machinewright/image-updates";

// Annotations of a MachineHealthCheck.
/// With any value, the check does nothing.
pub const PAUSED_ANNOTATION: &str = "cluster.x-k8s.io/paused";
/// `Replace`, `Reboot,Replace` or `Reboot`.
pub const REMEDIATION_ANNOTATION: &str = "machinewright/remediation";
pub const REBOOT_TIMEOUT_ANNOTATION: &str = "machinewright/reboot-timeout";
pub const REBOOT_LIMIT_ANNOTATION: &str = "machinewright/reboot-limit";
pub const FENCE_STOPPED_AFTER_ANNOTATION: &str = "machinewright/fence-stopped-after";

/// Keys of a cloud resource's metadata or tags: its mark, its Machine's name, and its attempt.
pub const MARK_KEY: &str = "machinewright-mark";
pub const MACHINE_KEY: &str = "machinewright-machine";
pub const ATTEMPT_KEY: &str = "machinewright-attempt";
