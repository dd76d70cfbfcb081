//! MachineHealthChecks: unhealthy Machines are deleted for their set to replace, rebooted by
//! [`repair`], or handed to another controller.

mod backoff;
mod decide;
mod diagnosis;
mod external;
mod metrics;
mod outage;
mod remediation;
mod sight;
#[cfg(test)]
mod tests;
mod verdict;

use std::sync::Arc;

use api::condition::{
    REMEDIATION_ALLOWED, REMEDIATION_REQUEST_AVAILABLE, REMEDIATION_TEMPLATE_AVAILABLE,
};
use api::{
    Condition, MachineHealthCheck, MachineHealthCheckStatus, Severity, condition, labels, names,
};
use jiff::Timestamp;
use kube::ResourceExt;

use self::decide::{Action, Facts, Finding, Plan, decide};
use self::external::Requests;
use self::metrics::Series;
use self::sight::Sights;
use crate::fleet::{self, Member};
use crate::join::Evidence;
use crate::repair;
use crate::runtime::{Context, Controller, Error, Key, Next, Queue, Result};

pub(crate) async fn run(context: Arc<Context>) {
    let queue = Queue::debounced(Controller::HealthCheck, context.settings.timing.debounce);
    context.health_checks.on_change(queue.wake_changed());
    let checks = context.health_checks.clone();
    let checks_in = move |namespace: &Option<String>| -> Vec<Key> {
        let neighbours = checks
            .list()
            .into_iter()
            .filter(|it| it.metadata.namespace == *namespace);
        neighbours.map(|check| Key::of(&*check)).collect()
    };
    // A set that shrinks may end a round.
    let (by_set, waker) = (checks_in.clone(), queue.clone());
    context.machine_sets.on_change(move |old, new| {
        if let Some((old, new)) = old.zip(new)
            && old.spec.replicas != new.spec.replicas
        {
            for key in by_set(&new.metadata.namespace) {
                waker.wake(key);
            }
        }
    });
    // Even a Machine that is not selected may be what a control-plane Machine waits for.
    fleet::on_member_change(&context, &queue, move |machine| {
        checks_in(&machine.metadata.namespace)
    });
    let series = Series::register(&context.metrics);
    let sights = Sights::new(&context, &queue);
    let checks = queue.run(context.clone(), |context, key| {
        reconcile(context, series.clone(), sights.clone(), key)
    });
    tokio::join!(checks, repair::run(context));
}

async fn write_status(
    context: &Context,
    check: &MachineHealthCheck,
    mut status: MachineHealthCheckStatus,
) -> Result<Arc<MachineHealthCheck>> {
    // OpenShift's CRD drops the field, so its absence alone must cause no write.
    if status.observed_generation.is_some() || status != check.status.clone().unwrap_or_default() {
        status.observed_generation = check.metadata.generation;
    }
    let reported = MachineHealthCheck {
        status: Some(status),
        ..check.clone()
    };
    context.health_checks.update_status(check, &reported).await
}

async fn reconcile(
    context: Arc<Context>,
    series: Series,
    sights: Sights,
    key: Key,
) -> Result<Next> {
    let in_sight_since = sights.since(&context, &key).await?;
    let Some(check) = context.health_checks.get(&key) else {
        series.forget(&key);
        sights.forget(&key);
        return Ok(Next::Idle);
    };
    if check.annotations().contains_key(names::PAUSED_ANNOTATION)
        || check.metadata.deletion_timestamp.is_some()
    {
        sights.stop_probing(&key);
        if let Some(status) = check.status.clone() {
            write_status(&context, &check, status).await?;
        }
        return Ok(Next::Idle);
    }
    let requests = match &check.spec.remediation_template {
        Some(template) => Some(Requests::load(&context.client, &key.namespace, template).await),
        None => None,
    };
    let machines = observe(
        &context,
        &check,
        requests.as_ref().and_then(|it| it.as_ref().ok()),
        in_sight_since,
    )
    .await
    .inspect_err(|_| sights.note_failure(&key))?;
    // An edit, such as a pause, has just come to light and brings a pass of its own.
    if context
        .health_checks
        .get(&key)
        .is_none_or(|latest| latest != check)
    {
        return Ok(Next::Idle);
    }
    let plan = plan(&context, &check, &machines, in_sight_since);
    if plan.is_waiting() {
        sights.keep_probing(&key);
    } else {
        sights.stop_probing(&key);
    }
    announce(&context, &check, &plan);

    // The round is on record before it happens, so a crash cannot earn another.
    let mut recorded = (*check).clone();
    fleet::annotate(&mut recorded, backoff::ANNOTATION, plan.streaks.clone());
    fleet::annotate(&mut recorded, outage::ANNOTATION, plan.outage.clone());
    let check = context.health_checks.update(&check, &recorded).await?;

    let mut status = plan.status.clone();
    let external = remediate_externally(&context, requests, &plan, &mut status).await;
    series.observe(&key, &plan);
    let check = write_status(&context, &check, status).await?;

    if external.is_ok() && plan.disrupted().next().is_none() {
        let mut spent = (*check).clone();
        fleet::annotate(&mut spent, outage::OVERRIDE_ANNOTATION, None);
        context.health_checks.update(&check, &spent).await?;
    }
    for finding in &plan.findings {
        let outcome = match finding.action {
            Action::Delete => delete(&context, &check, finding, &series).await,
            Action::Repair(kind) => begin_repair(&context, &check, finding, kind).await,
            _ => continue,
        };
        match outcome {
            // It may have got its Node meanwhile. The change brings a pass of its own.
            Err(error) if error.is_conflict() => {}
            other => other?,
        }
    }
    external.map(|()| fleet::next(plan.wake_at))
}

async fn delete(
    context: &Context,
    check: &MachineHealthCheck,
    Finding { member, cause, .. }: &Finding<'_>,
    series: &Series,
) -> Result<()> {
    let (machine, events) = (&*member.machine, &context.events);
    if let Err(error) = context.machines.delete_unchanged(machine).await {
        if !error.is_conflict() {
            events.warning(machine, "MachineDeletionFailed", error.to_string());
        }
        return Err(error);
    }
    series.count_deletion(&Key::of(check));
    let message = format!(
        "Health check {} deleted Machine {}: {cause}",
        check.name_any(),
        member.name()
    );
    events.normal(machine, "MachineDeleted", &message);
    events.normal(check, "MachineDeleted", message);
    Ok(())
}

async fn begin_repair(
    context: &Context,
    check: &MachineHealthCheck,
    Finding { member, cause, .. }: &Finding<'_>,
    kind: repair::Kind,
) -> Result<()> {
    let machine = &*member.machine;
    let record = repair::Record::of(machine).begin(kind, Timestamp::now());
    context
        .machines
        .update(machine, &record.put_on(machine))
        .await?;
    let verb = match kind {
        repair::Kind::Reboot => "reboots",
        repair::Kind::Fence => "fences",
    };
    let message = format!(
        "Health check {} {verb} Machine {}: {cause}",
        check.name_any(),
        member.name()
    );
    context.events.normal(machine, "RepairStarted", &message);
    context.events.normal(check, "RepairStarted", message);
    Ok(())
}

/// The Machines of the check's namespace. If the stores call for a remediation, what it rests on
/// is read again, since a watch may not have shown a new Node or an earlier deletion yet.
async fn observe(
    context: &Context,
    check: &MachineHealthCheck,
    requests: Option<&Requests>,
    in_sight_since: Timestamp,
) -> Result<Vec<Member>> {
    let key = Key::of(check);
    let machines = fleet::members(context, &key.namespace);
    let plan = plan(context, check, &machines, in_sight_since);
    let is_new = |it: &&Member| requests.is_some_and(|requests| !requests.exists_for(&it.machine));
    let due: Vec<_> = (plan.those_to(Action::RequestRemediation).filter(is_new))
        .chain(plan.disrupted())
        .collect();
    let selector = match labels::selector(&check.spec.selector) {
        Ok(selector) if !due.is_empty() => selector,
        _ => return Ok(machines),
    };
    context
        .machines
        .fetch_selected(&key.namespace, &selector)
        .await?;
    context.health_checks.fetch(&key).await?;
    for name in due.iter().filter_map(|it| it.machine.node_name()) {
        context.nodes.fetch(&Key::cluster(name)).await?;
    }
    Ok(fleet::members(context, &key.namespace))
}

fn plan<'a>(
    context: &Context,
    check: &'a MachineHealthCheck,
    machines: &'a [Member],
    in_sight_since: Timestamp,
) -> Plan<'a> {
    let evidence = |member: &Member| Evidence::gather(context, member);
    let replicas = |name: &str| {
        let key = Key::new(check.namespace()?, name);
        context.machine_sets.get(&key)?.replicas().ok()
    };
    let timing = &context.settings.timing;
    decide(&Facts {
        check,
        machines,
        evidence: &evidence,
        replicas: &replicas,
        delays: backoff::Delays {
            first: timing.remediation_backoff,
            longest: timing.remediation_backoff_max,
        },
        recovery: verdict::Recovery {
            since: in_sight_since,
            grace: timing.node_grace,
        },
        join_timeout: timing.join_timeout,
        now: Timestamp::now(),
    })
}

fn announce(context: &Context, check: &MachineHealthCheck, plan: &Plan<'_>) {
    if let Some(restricted) =
        condition::find(&plan.status.conditions, REMEDIATION_ALLOWED).filter(|it| !it.is_true())
    {
        context.events.warning(
            check,
            "RemediationRestricted",
            restricted.message.clone().unwrap_or_default(),
        );
    }
    for Finding {
        member,
        cause,
        action,
        ..
    } in &plan.findings
    {
        let message = format!(
            "Health check {} finds the Machine unhealthy: {cause}",
            check.name_any()
        );
        match action {
            Action::Delete | Action::Repair(_) => {}
            Action::Skip => {
                let message = format!("{message}. It stays, because no set would replace it");
                context
                    .events
                    .normal(&*member.machine, "SkippedNoController", message);
            }
            _ => context
                .events
                .normal(&*member.machine, "DetectedUnhealthy", message),
        }
    }
}

/// Makes and withdraws requests, and puts into `status` how that went.
async fn remediate_externally(
    context: &Context,
    requests: Option<Result<Requests>>,
    plan: &Plan<'_>,
    status: &mut MachineHealthCheckStatus,
) -> Result<()> {
    let Some(requests) = requests else {
        condition::remove(&mut status.conditions, REMEDIATION_TEMPLATE_AVAILABLE);
        condition::remove(&mut status.conditions, REMEDIATION_REQUEST_AVAILABLE);
        return Ok(());
    };
    let mut note = |type_, reason, error: Option<&Error>| {
        let noted = error.map_or(Condition::yes(type_), |error| {
            Condition::no(
                type_,
                Severity::Error,
                reason,
                format!("spec.remediationTemplate: {error}"),
            )
        });
        condition::set(&mut status.conditions, noted, Timestamp::now());
    };
    note(
        REMEDIATION_TEMPLATE_AVAILABLE,
        "ExternalRemediationTemplateNotFound",
        requests.as_ref().err(),
    );
    let requests = requests?;

    let mut created = Ok(());
    for member in plan
        .those_to(Action::RequestRemediation)
        .filter(|it| !requests.exists_for(&it.machine))
    {
        let outcome = requests.create(&member.machine).await;
        if outcome.is_ok() {
            context.events.normal(
                &*member.machine,
                "RemediationRequested",
                "Asked for external remediation",
            );
        }
        created = created.and(outcome);
    }
    note(
        REMEDIATION_REQUEST_AVAILABLE,
        "ExternalRemediationRequestCreationFailed",
        created.as_ref().err(),
    );
    for member in &plan.healthy {
        requests.withdraw(&member.machine).await?;
    }
    created
}
