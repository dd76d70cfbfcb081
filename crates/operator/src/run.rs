//! The life of the process: serve probes, win the lease, fill the stores, run the controllers.

use std::pin::pin;
use std::sync::Arc;

use cloud::Providers;
use prometheus_client::registry::Registry;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::runtime::leader::{Candidate, Leadership};
use crate::runtime::probes::Probes;
use crate::runtime::standby::Standby;
use crate::runtime::{Context, Controller, Error, Metrics, Result, Settings, connect, connect_as};

/// Runs until `shutdown` is cancelled and the reconciles in progress have ended, or until the
/// lease is lost, which is an error. `registry` may already hold the clouds' metrics. `providers` is
/// called at each start of the controllers, so that nothing is remembered across a standby.
pub async fn run(
    config: kube::Config,
    settings: Settings,
    providers: impl Fn() -> Providers,
    registry: Registry,
    shutdown: CancellationToken,
) -> Result<()> {
    let metrics = Arc::new(Metrics::new(registry));
    let probes = Probes::serve(&settings, metrics.clone()).await?;
    // OpenShift uses `/readyz` as the liveness probe, and allows no time to start.
    probes.set_ready(settings.drop_in.is_some());
    let kube_timeout = settings.timing.kube_timeout;

    // The stores are filled only now, so that they hold every write of the previous leader.
    let lead = async |leadership: Leadership, stop: CancellationToken| {
        let (settings, metrics) = (settings.clone(), metrics.clone());
        let start = Context::start(
            connect_as(leadership.clone(), config.clone(), kube_timeout)?,
            settings,
            providers(),
            metrics,
            leadership,
            stop.clone(),
        );
        let Some(context) = stop.run_until_cancelled(start).await else {
            return Ok(());
        };
        let context = Arc::new(context);
        probes.set_ready(true);
        run_controllers(context).await
    };

    // With a client of its own, a renewal never queues behind the controllers' requests.
    let client = connect(config.clone(), kube_timeout)?;
    let election = settings.election.clone();
    if !election.is_candidate {
        let standby = Standby::new(client, election);
        return lead_while_free(standby, &probes, &shutdown, lead).await;
    }
    let mut candidate = Candidate::new(client, election);
    let acquire = candidate.acquire(|| probes.set_ready(true));
    let Some(leadership) = shutdown.run_until_cancelled(acquire).await else {
        return Ok(());
    };
    let outcome = tokio::select! {
        outcome = lead(leadership, shutdown.clone()) => outcome,
        lost = candidate.hold() => return Err(lost),
    };
    candidate.release().await;
    outcome
}

/// Leads whenever no other operator holds the lease.
async fn lead_while_free(
    mut standby: Standby,
    probes: &Probes,
    shutdown: &CancellationToken,
    lead: impl AsyncFn(Leadership, CancellationToken) -> Result<()>,
) -> Result<()> {
    loop {
        let free = standby.until_free(|| probes.set_ready(true));
        if shutdown.run_until_cancelled(free).await.is_none() {
            return Ok(());
        }
        // A shutdown lets writes in progress finish. Another operator's lease does not.
        let (taken, stop) = (CancellationToken::new(), shutdown.child_token());
        let mut leading = pin!(lead(
            Leadership::UntilCancelled(taken.clone()),
            stop.clone()
        ));
        tokio::select! {
            outcome = &mut leading => return outcome,
            () = standby.until_taken() => {}
        }
        taken.cancel();
        stop.cancel();
        leading.await?;
    }
}

async fn run_controllers(context: Arc<Context>) -> Result<()> {
    let settings = &context.settings;
    info!(
        controllers = %settings.controllers,
        namespace = settings.namespace.as_deref().unwrap_or("(all)"),
        installation = context.installation.id,
        "running"
    );
    context.metrics.leader.set(1);
    crate::metrics::register(&context);

    let mut tasks = JoinSet::new();
    tasks.spawn(sweep_secrets(context.clone()));
    for controller in settings.controllers.iter() {
        tasks.spawn(run_controller(controller, context.clone()));
    }
    while let Some(ended) = tasks.join_next().await {
        ended.map_err(|error| Error::other(format!("a controller crashed: {error}")))?;
    }
    // Events are a courtesy, and must not hold up the hand-over.
    let _ = timeout(settings.timing.retry_min, context.events.flush()).await;
    context.metrics.unregister_controllers();
    context.metrics.leader.set(0);
    Ok(())
}

async fn run_controller(controller: Controller, context: Arc<Context>) {
    match controller {
        Controller::Machine => crate::machine::run(context).await,

        Controller::Drain => crate::drain::run(context).await,

        Controller::NodeLink => crate::nodelink::run(context).await,

        Controller::Orphans => crate::orphans::count(context).await,

        Controller::CloudNode => crate::cloudnode::run(context).await,

        Controller::Csr => crate::csr::run(context).await,

        Controller::MachineSet => crate::machineset::run(context).await,

        Controller::Rollout => {
            tokio::join!(
                crate::rollout::run(context.clone()),
                crate::rebuild::run(context)
            );
        }

        Controller::Capacity => crate::capacity::run(context).await,

        Controller::Image => crate::image::run(context).await,

        Controller::NodePool => crate::nodepool::run(context).await,

        Controller::HealthCheck => crate::healthcheck::run(context).await,

        Controller::Credentials => crate::credentials_copy::run(context).await,
    }
}

async fn sweep_secrets(context: Arc<Context>) {
    let (shutdown, interval) = (
        &context.shutdown,
        context.settings.timing.secret_poll_interval,
    );
    while shutdown
        .run_until_cancelled(sleep(interval))
        .await
        .is_some()
    {
        context.secrets.retain(|secret, controller, reader| {
            if controller == Controller::Credentials {
                return crate::credentials_copy::follows(&context, secret);
            }
            context.machines.get(reader).is_some()
                || context.machine_sets.get(reader).is_some()
                || context.node_pools.get(reader).is_some()
                || context.settings.cloud_node.secret.as_ref() == Some(reader)
        });
    }
}
