//! The work of a cloud controller manager, for clouds that have none: initialises Nodes, keeps
//! their addresses current, and follows their instances' shutdown and end. Needs no Machines.

mod addresses;
mod decide;
mod host_names;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use api::CredentialsLocation;
use cloud::{Class, Lookup, NodeRef};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use self::decide::{Facts, Step};
use self::host_names::System;
use crate::runtime::{
    Context, Controller, Error, Index, Key, Next, Queue, Result, positive_duration,
};
use crate::{credentials, node};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cloud node controller (CloudStack)")]
pub struct CloudNodeSettings {
    /// The Secret with the cloud's credentials. Turns the controller on
    #[arg(long = "cloud-node-secret", value_name = "NAMESPACE/NAME", value_parser = secret_key)]
    pub secret: Option<Key>,
    /// How often the instance of a Node that is not Ready is looked at
    #[arg(long = "cloud-node-monitor-interval", default_value = "5s", value_name = "TIME", value_parser = positive_duration)]
    monitor_interval: Duration,
    /// How often the addresses of a Ready Node are refreshed
    #[arg(long = "cloud-node-refresh-interval", default_value = "5m", value_name = "TIME", value_parser = positive_duration)]
    refresh_interval: Duration,
    /// How long each DNS look-up of a host name may take; 0 turns the look-ups off
    #[arg(long = "cloud-node-dns-timeout", default_value = "2s", value_name = "TIME", value_parser = api::duration::parse)]
    dns_timeout: Duration,
}

fn secret_key(text: &str) -> Result<Key, &'static str> {
    let parts = text
        .split_once('/')
        .filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
    parts
        .map(|(namespace, name)| Key::new(namespace, name))
        .ok_or("write NAMESPACE/NAME")
}

pub(crate) async fn run(context: Arc<Context>) {
    let Some(secret) = context.settings.cloud_node.secret.clone() else {
        return;
    };
    let queue = Queue::new(Controller::CloudNode);
    let waker = queue.clone();
    // A heartbeat must not cost a call to the cloud.
    context.nodes.on_change(move |old, new| {
        if let Some(new) = new.filter(|new| old.is_none_or(|old| decide::differ(old, new))) {
            waker.wake(Key::of(new));
        }
    });
    let reconcile = |context: Arc<Context>, key: Key| {
        let (queue, secret) = (queue.clone(), secret.clone());
        async move {
            if key == secret {
                context
                    .nodes
                    .list()
                    .iter()
                    .for_each(|node| queue.wake(Key::of(&**node)));
                return Ok(Next::Idle);
            }
            match context
                .nodes
                .get(&key)
                .filter(|node| node.metadata.deletion_timestamp.is_none())
            {
                Some(node) => reconcile(&context, &queue, &secret, &node).await,
                None => Ok(Next::Idle),
            }
        }
    };
    queue.run(context, reconcile).await;
}

async fn reconcile(context: &Context, queue: &Queue, secret: &Key, node: &Node) -> Result<Next> {
    // This much needs no cloud, and so no outage keeps pods off a Node that is back.
    let node = &*context
        .nodes
        .update(node, &decide::without_stale_taint(node))
        .await?;

    let settings = &context.settings.cloud_node;
    let lookup = look_up(context, queue, secret, node).await;
    let has_machine = node
        .annotations()
        .contains_key(api::names::MACHINE_ANNOTATION)
        || !context
            .machines
            .find(Index::Name, &node.name_any())
            .is_empty();
    let host_names = match &lookup {
        Ok(Lookup::Found(instance)) if decide::wants_addresses(node) && !has_machine => {
            host_names::confirmed(&System, &instance.addresses, settings.dns_timeout).await
        }
        _ => Vec::new(),
    };
    let step = lookup.and_then(|lookup| {
        decide::decide(
            node,
            &Facts {
                lookup,
                host_names,
                has_machine,
            },
        )
    });

    match step {
        Ok(Step::Write(new)) => {
            // Addresses go first, so that no pod is scheduled to a Node without any.
            let addressed = context.nodes.update_status(node, &new).await?;
            context.nodes.update(&addressed, &new).await?;
            if decide::is_uninitialized(node) {
                context
                    .events
                    .normal(node, "Synced", "Initialized from the cloud's instance");
            }
        }
        Ok(Step::Delete) => {
            // Unchanged, since the Node may have turned Ready while the cloud was asked.
            context.nodes.delete_unchanged(node).await?;
            context.events.normal(
                node,
                "DeletingNode",
                "Deleted the Node, since its instance no longer exists",
            );
            return Ok(Next::Idle);
        }
        Err(error) => {
            context
                .events
                .warning(node, "FailedSync", error.to_string());
            // Such as another cloud's providerID, which cannot change.
            if error.class == Class::Invalid {
                return Ok(Next::After(settings.refresh_interval));
            }
            return Err(Error::from(error));
        }
    }
    Ok(Next::After(if decide::is_ready(node) {
        settings.refresh_interval
    } else {
        settings.monitor_interval
    }))
}

async fn look_up(
    context: &Context,
    queue: &Queue,
    secret: &Key,
    node: &Node,
) -> cloud::Result<Lookup> {
    let nodes = context
        .providers
        .iter()
        .find_map(|provider| provider.nodes());
    let nodes =
        nodes.ok_or_else(|| cloud::Error::invalid("no cloud in this build can look up Nodes"))?;
    let location = CredentialsLocation {
        namespace: secret.namespace.clone(),
        name: secret.name.clone(),
        entry: String::new(),
    };
    let credentials = credentials::read(context, &location, &queue.waker(secret.clone())).await?;
    let node = NodeRef {
        name: &node.name_any(),
        provider_id: node::provider_id(node),
        labels: node.labels(),
        annotations: node.annotations(),
    };
    nodes.find(&credentials, &node).await
}
