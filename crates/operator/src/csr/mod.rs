//! CSR approval: a kubelet gets its client and serving certificates where its request matches a
//! Machine. Any other request stays pending, for another approver or a person. Nothing is denied.

mod decide;
mod request;
#[cfg(test)]
mod tests;

use std::net::IpAddr;
use std::sync::Arc;

use api::Machine;
use jiff::Timestamp;
use k8s_openapi::api::certificates::v1::{
    CertificateSigningRequest as Csr, CertificateSigningRequestCondition,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use prometheus_client::metrics::gauge::Gauge;
use tracing::{info, warn};

use self::decide::{Facts, Purpose, decide};
use self::request::Request;
use crate::credentials;
use crate::runtime::{Context, Controller, Index, Key, Next, Queue, Result};

pub(crate) async fn run(context: Arc<Context>) {
    let queue = Queue::new(Controller::Csr);
    context.csrs.on_change(queue.wake_changed());
    count_pending(&context);

    // A request often comes before the Machine has its addresses or its Node.
    let csrs = context.csrs.clone();
    let wake_requests_for = move |queue: &Queue, name: &str| {
        for csr in csrs.find(Index::NodeName, name) {
            queue.wake(Key::of(&*csr));
        }
    };
    let (wake, waker) = (wake_requests_for.clone(), queue.clone());
    context.machines.on_change(move |old, new| {
        for machine in old.into_iter().chain(new) {
            wake(&waker, machine.node_name().unwrap_or(&machine.name_any()));
        }
    });
    let waker = queue.clone();
    context.nodes.on_change(move |old, new| {
        if let (Some(gone), None) = (old, new) {
            wake_requests_for(&waker, &gone.name_any());
        }
    });
    queue
        .run(context, |context, key| {
            reconcile(context, queue.clone(), key)
        })
        .await;
}

fn count_pending(context: &Context) {
    let (pending, csrs) = (Gauge::<i64>::default(), context.csrs.clone());
    context
        .metrics
        .register(api::metrics::PENDING_CSRS, pending.clone());
    context.csrs.on_change(move |_, _| {
        let count = csrs
            .list()
            .iter()
            .filter_map(|csr| Purpose::of(csr))
            .count();
        pending.set(count.try_into().unwrap_or(i64::MAX));
    });
}

/// The Node for which a request that is ours to judge asks.
pub(crate) fn requested_node(csr: &Csr) -> Option<String> {
    Purpose::of(csr)?;
    Request::parse(&csr.spec.request.0)
        .ok()
        .map(|request| request.node)
}

async fn reconcile(context: Arc<Context>, queue: Queue, key: Key) -> Result<Next> {
    let Some(csr) = context.csrs.get(&key) else {
        return Ok(Next::Idle);
    };
    let Some(purpose) = Purpose::of(&csr) else {
        return Ok(Next::Idle);
    };
    let request = match Request::parse(&csr.spec.request.0) {
        Ok(request) => request,
        Err(flaw) => {
            warn!(requester = ?csr.spec.username, "left pending: {flaw}");
            return Ok(Next::Idle);
        }
    };
    let index = match purpose {
        Purpose::Client => Index::Name,
        Purpose::Serving => Index::NodeName,
    };
    let machines = context.machines.find(index, &request.node);
    let mut facts = Facts {
        machines: &machines,
        extra_addresses: &[],
        node_exists: context.nodes.get(&Key::cluster(&request.node)).is_some(),
        join_window: context.settings.timing.join_window,
    };
    // Subports come and go without any change to the server, so the cloud is asked only at need.
    let extra = match (decide(&csr, purpose, &request, &facts), machines.as_slice()) {
        (Err(refusal), [machine]) if refusal.is_foreign_ip() => {
            extra_addresses(&context, &queue, machine).await
        }
        _ => Ok(Vec::new()),
    };
    facts.extra_addresses = extra.as_deref().unwrap_or_default();
    match decide(&csr, purpose, &request, &facts) {
        Ok(machine) => approve(&context, &csr, machine).await?,
        Err(refusal) => {
            info!(node = ?request.node, requester = ?csr.spec.username, "left pending: {refusal}");
            if !refusal.is_passing() {
                for machine in &machines {
                    let message = format!(
                        "A request for this Machine's {purpose} certificate stays pending: {refusal}"
                    );
                    context
                        .events
                        .warning(&**machine, "CertificateRefused", message);
                }
            }
        }
    }
    // If the cloud did not answer, the refusal is not final.
    extra?;
    Ok(Next::Idle)
}

async fn extra_addresses(
    context: &Context,
    queue: &Queue,
    machine: &Machine,
) -> cloud::Result<Vec<IpAddr>> {
    let (Some(spec), Some(server_id)) = (machine.provider_spec(), machine.server_id()) else {
        return Ok(Vec::new());
    };
    let Some(provider) = context.providers.for_spec(spec) else {
        return Ok(Vec::new());
    };
    // The Machine's namespace decides which Secrets may be read.
    let reader = queue.waker(Key::of(machine));
    let location = credentials::locate(&**provider, spec, &reader.key().namespace)?;
    let credentials = credentials::read(context, &location, &reader).await?;
    provider.extra_addresses(&credentials, server_id).await
}

async fn approve(context: &Context, csr: &Csr, machine: &Machine) -> Result<()> {
    let mut approved = csr.clone();
    let conditions = approved
        .status
        .get_or_insert_default()
        .conditions
        .get_or_insert_default();
    conditions.push(CertificateSigningRequestCondition {
        type_: "Approved".into(),
        status: "True".into(),
        reason: Some("NodeCSRApprove".into()),
        message: Some(format!("The request matches Machine {}", Key::of(machine))),
        last_update_time: Some(Time(Timestamp::now())),
        last_transition_time: None,
    });
    context
        .csrs
        .update_subresource("approval", csr, &approved)
        .await?;
    info!(machine = %Key::of(machine), "approved");
    Ok(())
}
