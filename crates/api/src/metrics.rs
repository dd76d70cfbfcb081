//! Every metric that we serve. The code that registers one takes its name and help from here.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Counter,
    Gauge,
    Histogram,
}

impl Type {
    /// As the exposition format spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Counter => "counter",
            Self::Gauge => "gauge",
            Self::Histogram => "histogram",
        }
    }
}

/// A test compares the type and the labels with what `/metrics` shows.
#[derive(Clone, Copy, Debug)]
pub struct Descriptor {
    /// Without the `_total` that a counter's series get.
    pub name: &'static str,
    pub type_: Type,
    pub labels: &'static [&'static str],
    /// Plain text without a final full stop, which the registry adds.
    pub help: &'static str,
}

/// Declares the constants and [`ALL`] together, so that none is left out of the reference.
macro_rules! metrics {
    ($($constant:ident = $type_:ident $name:literal $labels:tt $help:literal;)+) => {
        $(pub const $constant: Descriptor = Descriptor {
            name: $name,
            type_: Type::$type_,
            labels: &$labels,
            help: $help,
        };)+
        pub const ALL: &[Descriptor] = &[$($constant),+];
    };
}

metrics! {
    LEADER = Gauge "machinewright_leader" []
        "1 while this replica runs the controllers";
    QUEUE_DEPTH = Gauge "machinewright_queue_depth" ["controller"]
        "Objects that are being reconciled, or are queued for the cloud";
    RECONCILE_DURATION = Histogram "machinewright_reconcile_duration_seconds" ["controller", "result"]
        "Time that reconciles took. The result is ok, conflict or error";
    CLOUD_REQUESTS = Counter "machinewright_cloud_requests" ["service", "operation", "result"]
        "Requests sent to a cloud. The result is success, invalid, waiting, quota, no_capacity, throttled, transient or gone";
    CLOUD_REQUEST_DURATION = Histogram "machinewright_cloud_request_duration_seconds" ["service", "operation"]
        "Time that a cloud took to answer";
    ORPHANS = Gauge "machinewright_orphans" ["kind"]
        "Cloud resources with this cluster's mark and no Machine, at the last count";
    MACHINES_WAITING = Gauge "machinewright_machines_waiting" ["reason"]
        "Machines that are not ready and have not failed, by the reason of InstanceReady";
    SET_HELD = Gauge "machinewright_machineset_held" ["name", "namespace", "reason"]
        "1 while the set holds back creates or its rollout. The reason is BackingOff, TooManyPending or Stalled";
    CHECK_HELD = Gauge "machinewright_healthcheck_held" ["name", "namespace", "reason"]
        "1 while the check holds back a remediation because of an outage. The reason is TimeoutRestarted or MassFailure";
    PENDING_PODS = Gauge "machinewright_pending_pods" ["outcome"]
        "Unschedulable pods, while a NodePool exists. The outcome is Placed, or the reason of the pod's Warning Event";
    POOL_MACHINES = Gauge "machinewright_nodepool_machines" ["name", "namespace", "state"]
        "The pool's Machines. The state is wanted or ready";
    POOL_USAGE = Gauge "machinewright_nodepool_usage" ["name", "namespace", "resource"]
        "What counts against the pool's limits. The resource is nodes, cpu, memory (in bytes) or gpu";
    POOL_LIMIT = Gauge "machinewright_nodepool_limit" ["name", "namespace", "resource"]
        "The pool's limits. The resource is nodes, cpu, memory (in bytes) or gpu";
    POOL_OFFERINGS = Gauge "machinewright_nodepool_offerings" ["name", "namespace", "state"]
        "The pool's pairs of flavor and zone. The state is Available, Barred, OutOfQuota, Broken or NotOffered";
    POOL_HELD = Gauge "machinewright_nodepool_held" ["name", "namespace", "reason"]
        "1 while the pool is not ready, or its update has stalled. The reason is NotReady or Stalled";
    POOL_SCALED_MACHINES = Counter "machinewright_nodepool_scaled_machines" ["name", "namespace", "change"]
        "Machines that the pool has asked for or given up. The change is added or removed";

    PHASE_TRANSITION = Histogram "mapi_machine_phase_transition_seconds" ["phase"]
        "A Machine's age on reaching a phase";
    CREATE_FAILED = Counter "mapi_instance_create_failed" ["name", "namespace", "reason"]
        "Failed creates, by Machine and reason";
    UPDATE_FAILED = Counter "mapi_instance_update_failed" ["name", "namespace", "reason"]
        "Failed updates, by Machine and reason";
    DELETE_FAILED = Counter "mapi_instance_delete_failed" ["name", "namespace", "reason"]
        "Failed deletes, by Machine and reason";
    PENDING_CSRS = Gauge "mapi_current_pending_csr" []
        "Kubelets' certificate requests that wait for approval";
    CHECK_COVERED = Gauge "mapi_machinehealthcheck_nodes_covered" ["name", "namespace"]
        "Machines that the check selects";
    CHECK_SHORT_CIRCUIT = Gauge "mapi_machinehealthcheck_short_circuit" ["name", "namespace"]
        "1 while more Machines are unhealthy than maxUnhealthy allows";
    CHECK_DELETIONS = Counter "mapi_machinehealthcheck_remediation_success" ["name", "namespace"]
        "Machines that the check deleted";
    MACHINE_ITEMS = Gauge "mapi_machine_items" []
        "The number of Machines";
    SET_ITEMS = Gauge "mapi_machineset_items" []
        "The number of MachineSets";
    COLLECTOR_UP = Gauge "mapi_mao_collector_up" ["kind"]
        "Always 1";
    MACHINE_CREATED = Gauge "mapi_machine_created_timestamp_seconds" ["name", "namespace", "api_version", "phase", "node", "spec_provider_id"]
        "When the Machine was created, for each Machine that has a phase";
    SET_CREATED = Gauge "mapi_machineset_created_timestamp_seconds" ["name", "namespace", "api_version"]
        "When the set was created";
    SET_REPLICAS = Gauge "mapi_machine_set_status_replicas" ["name", "namespace"]
        "The set's Machines, from its status";
    SET_READY_REPLICAS = Gauge "mapi_machine_set_status_replicas_ready" ["name", "namespace"]
        "The set's ready Machines, from its status";
    SET_AVAILABLE_REPLICAS = Gauge "mapi_machine_set_status_replicas_available" ["name", "namespace"]
        "The set's available Machines, from its status";
}
