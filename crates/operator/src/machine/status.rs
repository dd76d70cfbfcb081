//! What a Machine shows, given what is known of its server. No I/O.

use api::condition::{self, DRAINABLE, INSTANCE_EXISTS, INSTANCE_READY, SPEC_APPLIED, TERMINABLE};
use api::{
    Condition, LifecycleHook, Machine, MachineStatus, Phase, ServerState, ServerStatus, Severity,
    names,
};
use cloud::{Address, Goal, Instance, Reason, Report, State, Wait};
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::NodeAddress;
use kube::ResourceExt;

/// What this pass has learnt.
#[derive(Clone, Copy)]
pub(super) enum Observation<'a> {
    None,
    /// The Machine is not fit to be acted on.
    Rejected(&'a str),
    /// The server could not be looked for.
    Unreachable(&'a cloud::Error),
    /// How the server is while a hook or the drain holds the Machine.
    Observed(&'a Report),
    Report(&'a Report),
}

const REQUEST_ID: &str = " (request ";

/// The Machine as it should be. `server_id_annotation` is the provider's, if it has one.
pub(super) fn describe(
    old: &Machine,
    goal: Goal,
    observation: Observation<'_>,
    server_id_annotation: Option<&str>,
    now: Timestamp,
) -> Machine {
    let mut machine = old.clone();
    let mut status = machine.status.take().unwrap_or_default();
    if let (Goal::Run, Observation::Report(report)) | (_, Observation::Observed(report)) =
        (goal, observation)
    {
        describe_server(&mut machine, &mut status, report, server_id_annotation);
    }
    if let (Goal::Run, Observation::Report(report)) = (goal, observation)
        && report.server.is_some()
    {
        match unapplied(report) {
            Some(condition) => set_condition(&mut status.conditions, condition, now),
            None => condition::remove(&mut status.conditions, SPEC_APPLIED),
        }
    }
    for condition in conditions(&machine, goal, observation) {
        set_condition(&mut status.conditions, condition, now);
    }
    status.phase = phase(&machine, &status, goal, observation);
    set_error(&mut status, old, observation);

    let before = old.status.clone().unwrap_or_default();
    if (before.phase, &before.conditions) != (status.phase, &status.conditions) {
        status.last_updated = Some(condition::whole_seconds(now));
    }
    machine.status = Some(status);
    machine
}

/// `stored` has this pass's own change to the spec, and not yet its status.
pub(super) fn observe_generation(
    stored: &Machine,
    new: &mut Machine,
    observation: Observation<'_>,
) {
    // While the provider is still working, the conditions are those of the old spec.
    if matches!(observation, Observation::Report(it) if it.state == State::Working) {
        return;
    }
    // OpenShift's CRD drops the field, so its absence alone must cause no write.
    let is_written_anyway = stored.conditions() != new.conditions();
    let status = new.status.get_or_insert_default();
    if is_written_anyway || status.observed_generation.is_some() {
        status.observed_generation = stored.metadata.generation;
    }
}

/// What the other controllers are to know of the server after this report.
pub(super) fn server_status(
    machine: &Machine,
    old: Option<ServerStatus>,
    report: &Report,
    now: Timestamp,
) -> Option<ServerStatus> {
    let gone = report.gone.as_deref().and_then(api::provider_id::server_id);
    let (id, state) = match (&report.state, gone, &report.server) {
        (State::Refused(_), ..) => (
            machine.server_id().unwrap_or_default(),
            ServerState::Foreign,
        ),
        (_, Some(id), _) => (id, ServerState::Gone),
        (.., Some(server)) if report.provider_id.is_some() || old.is_some() => {
            (server.id.as_str(), server.server_state())
        }
        _ => return old,
    };
    let unchanged = old.filter(|old| old.id == id && old.state == state);
    unchanged.or(Some(ServerStatus {
        id: id.to_owned(),
        state,
        since: condition::whole_seconds(now),
    }))
}

fn describe_server(
    machine: &mut Machine,
    status: &mut MachineStatus,
    report: &Report,
    server_id_annotation: Option<&str>,
) {
    let state = match (&report.state, &report.server) {
        (State::Failed(..), _) => Some("ERROR"),
        (State::Lost, _) => Some("Unknown"),
        (_, server) => server.as_ref().map(|server| server.status.as_str()),
    };
    let annotations = machine.annotations_mut();
    annotations.extend(state.map(|state| (names::INSTANCE_STATE_ANNOTATION.into(), state.into())));
    let (Some(server), Some(provider_id)) = (&report.server, &report.provider_id) else {
        return;
    };
    annotations.extend(server_id_annotation.map(|key| (key.into(), server.id.clone())));
    annotations.extend(
        report
            .node_labels
            .clone()
            .map(|labels| (names::NODE_LABELS_ANNOTATION.into(), labels)),
    );
    if !server.image.is_empty() {
        annotations.insert(names::IMAGE_ANNOTATION.into(), server.image.clone());
    }
    annotations.remove(names::OBSOLETE_STATUS_ANNOTATION);

    if machine.provider_id().is_none() {
        machine.spec.provider_id = Some(provider_id.clone());
    }
    let labels = [
        (names::REGION_LABEL, &report.region),
        (names::ZONE_LABEL, &server.zone),
        (names::INSTANCE_TYPE_LABEL, &server.flavor),
    ];
    let labels = labels.map(|(key, text)| (key.to_owned(), api::labels::value(text)));
    machine
        .labels_mut()
        .extend(labels.into_iter().filter(|(_, value)| !value.is_empty()));
    status.addresses = addresses(server, &machine.name_any());
}

fn addresses(server: &Instance, machine_name: &str) -> Vec<NodeAddress> {
    let ips = server.addresses.iter().map(|address| match address {
        Address::Internal(ip) => ("InternalIP", ip.as_str()),
        Address::External(ip) => ("ExternalIP", ip.as_str()),
    });
    ips.chain([("Hostname", machine_name), ("InternalDNS", machine_name)])
        .map(|(type_, address)| NodeAddress {
            type_: type_.into(),
            address: address.into(),
        })
        .collect()
}

fn phase(
    machine: &Machine,
    status: &MachineStatus,
    goal: Goal,
    observation: Observation<'_>,
) -> Option<Phase> {
    let has_server = match (goal, observation) {
        (_, Observation::Rejected(_)) => return status.phase,
        (Goal::Observe | Goal::Remove, _) => return Some(Phase::Deleting),
        (
            _,
            Observation::Report(Report {
                state: State::Failed(..) | State::Lost,
                ..
            }),
        ) => return Some(Phase::Failed),
        (_, Observation::Report(report)) => report.server.is_some() && report.provider_id.is_some(),
        _ => false,
    };
    if has_server || status.phase == Some(Phase::Provisioned) {
        return Some(if status.node_ref.is_some() {
            Phase::Running
        } else {
            Phase::Provisioned
        });
    }
    status.phase.or(machine
        .provider_id()
        .is_none()
        .then_some(Phase::Provisioning))
}

fn set_error(status: &mut MachineStatus, old: &Machine, observation: Observation<'_>) {
    let (reason, message) = match observation {
        _ if status.phase != Some(Phase::Failed) => (None, None),
        Observation::Report(Report {
            state: State::Failed(failure, error),
            ..
        }) => (Some(failure.as_str().to_owned()), Some(error.to_string())),
        Observation::Report(Report {
            state: State::Lost, ..
        }) => (None, Some(lost_message(old))),
        // Upstream's CRD prunes `failureMessage`, so mirroring it again would never end.
        _ => return,
    };
    status.error_reason = reason;
    status.failure_message.clone_from(&message);
    status.error_message = message;
}

fn lost_message(machine: &Machine) -> String {
    let server = machine.provider_id().unwrap_or("of this Machine");
    format!("the server {server} no longer exists, and is never made again; delete the Machine")
}

fn conditions(machine: &Machine, goal: Goal, observation: Observation<'_>) -> Vec<Condition> {
    let hooks = &machine.spec.lifecycle_hooks;
    let mut conditions = vec![
        hook_condition(DRAINABLE, "Drain", &hooks.pre_drain),
        hook_condition(TERMINABLE, "Terminate", &hooks.pre_terminate),
    ];
    match observation {
        Observation::None | Observation::Observed(_) => {}
        Observation::Rejected(message) => {
            return vec![not_ready(Wait::new(Reason::WaitingForInput, message))];
        }
        Observation::Unreachable(error) => {
            conditions.push(existence_unknown(&error.to_string()));
            conditions.push(not_ready(error.clone().into()));
        }
        Observation::Report(report) => {
            conditions.extend(existence(machine, goal, report));
            conditions.extend(readiness(machine, &report.state));
        }
    }
    conditions
}

/// It names keys and never their values, which may be secret.
fn unapplied(report: &Report) -> Option<Condition> {
    let no =
        |reason, message: &str| Condition::no(SPEC_APPLIED, Severity::Warning, reason, message);
    if report.is_spec_unreadable {
        let message = "the provider spec cannot be read, so no edit is applied; \
                       `machinewright check` names the key";
        return Some(no(condition::INVALID_CONFIGURATION, message));
    }
    let keys = report.unapplied.join(", ");
    let message =
        format!("the edit of {keys} needs a new server; revert it, or replace the Machine");
    (!keys.is_empty()).then(|| no("NeedsNewServer", &message))
}

fn hook_condition(type_: &str, operation: &str, hooks: &[LifecycleHook]) -> Condition {
    if hooks.is_empty() {
        return Condition::yes(type_);
    }
    let hooks = hooks
        .iter()
        .map(|hook| format!("{} (owned by {})", hook.name, hook.owner))
        .join(", ");
    Condition::no(
        type_,
        Severity::Warning,
        "HookPresent",
        format!("{operation} waits for the hooks {hooks}"),
    )
}

fn existence(machine: &Machine, goal: Goal, report: &Report) -> Option<Condition> {
    let absent =
        |reason, message: &str| Condition::no(INSTANCE_EXISTS, Severity::Warning, reason, message);
    Some(match &report.state {
        _ if report.server.is_some() => Condition::yes(INSTANCE_EXISTS),
        State::Lost => absent("InstanceMissing", "the server no longer exists"),
        State::Refused(message) => existence_unknown(message),
        State::Waiting(wait)
            if matches!(wait.reason, Reason::WrongProject | Reason::LossUnconfirmed) =>
        {
            existence_unknown(&wait.message)
        }
        _ if goal == Goal::Remove || machine.provider_id().is_some() => return None,
        _ => absent("InstanceNotCreated", "the server has not been created"),
    })
}

fn existence_unknown(message: &str) -> Condition {
    Condition::unknown(INSTANCE_EXISTS, "ErrorCheckingProvider", message)
}

fn readiness(machine: &Machine, state: &State) -> Option<Condition> {
    let failed = |reason, message| Condition::no(INSTANCE_READY, Severity::Error, reason, message);
    Some(match state {
        State::Working | State::Removed => return None,
        State::Ready => Condition::yes(INSTANCE_READY),
        State::Waiting(wait) => not_ready(wait.clone()),
        State::Retry(error) => not_ready(error.clone().into()),
        State::Refused(message) => not_ready(Wait::new(Reason::ClaimRefused, message)),
        State::Failed(failure, error) => failed(failure.as_str(), error.to_string()),
        State::Lost => failed("InstanceMissing", lost_message(machine)),
    })
}

fn not_ready(wait: Wait) -> Condition {
    let severity = if wait.reason.is_progress() {
        Severity::Info
    } else {
        Severity::Warning
    };
    let message = match &wait.request_id {
        Some(id) => format!("{}{REQUEST_ID}{id})", wait.message),
        None => wait.message,
    };
    Condition::no(INSTANCE_READY, severity, &wait.reason.name(), message)
}

/// Every retry has a new request ID, which is no new cause.
fn set_condition(conditions: &mut Vec<Condition>, new: Condition, now: Timestamp) {
    fn cause(condition: &Condition) -> (&Option<String>, Option<&str>) {
        let message = condition.message.as_deref();
        (
            &condition.reason,
            message.and_then(|message| message.split(REQUEST_ID).next()),
        )
    }
    let old = condition::find(conditions, &new.type_);
    if old.is_none_or(|old| old.status != new.status || cause(old) != cause(&new)) {
        condition::set(conditions, new, now);
    }
}

/// What an error of the Machine prevents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    Create,
    Update,
    Delete,
}

impl Operation {
    pub(crate) fn of(machine: &Machine) -> Self {
        match machine.provider_id() {
            _ if machine.is_deleting() => Self::Delete,
            Some(_) => Self::Update,
            None => Self::Create,
        }
    }
}

/// The message of an error that `new` shows and `old` did not.
pub(crate) fn new_error<'a>(old: &Machine, new: &'a Machine) -> Option<&'a str> {
    let ready = new
        .condition(INSTANCE_READY)
        .filter(|ready| old.condition(INSTANCE_READY) != Some(ready))?;
    let is_error = matches!(ready.severity, Some(Severity::Warning | Severity::Error));
    if is_error {
        ready.message.as_deref()
    } else {
        None
    }
}
