//! Keeps a copy of the credentials that a namespace's Machines use, for as long as they exist.
//!
//! `kubectl delete -f` and the deletion of a namespace both take the Secret before the Machines are
//! done with it. A finalizer on the user's Secret would block a rotation that deletes and creates
//! it, and would need the right to change every Secret. The copy is one Secret with a fixed name,
//! so the right is for that name alone.

mod contents;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use api::{CredentialsLocation, Machine};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, Preconditions};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::warn;

use self::contents::{NAME, Originals};
use crate::fleet;
use crate::runtime::{Context, Controller, Error, FIELD_MANAGER, Key, Next, Queue, Result, Wake};

/// By namespace, when a refused write is tried again.
type Pauses = Mutex<HashMap<String, Instant>>;

pub(crate) async fn run(context: Arc<Context>) {
    let queue = Queue::new(Controller::Credentials);
    wake_on_new_need(&context, queue.clone());
    let pauses = Arc::new(Pauses::default());
    let reconciles = queue.run(context.clone(), |context, key| {
        reconcile(context, queue.waker(key), pauses.clone())
    });
    let leftovers = wake_leftovers(&context, &queue);
    tokio::join!(reconciles, context.shutdown.run_until_cancelled(leftovers));
}

/// A pass reads every Machine, so only a Secret that may lack its copy gets one at once.
fn wake_on_new_need(context: &Context, queue: Queue) {
    let wake_soon = fleet::wake_soon(context, &queue);
    let in_use = Mutex::new(HashSet::new());
    context.machines.on_change(move |old, new| {
        let (before, after) = (old.and_then(secret_of), new.and_then(secret_of));
        let Some(machine) = new.or(old).filter(|_| before != after) else {
            return;
        };
        let key = |name| Key::new(machine.namespace().unwrap_or_default(), name);
        if let Some(name) = before {
            in_use.lock().remove(&key(name));
        }
        match after.is_some_and(|name| in_use.lock().insert(key(name))) {
            true => queue.wake(key(NAME.to_owned())),
            false => wake_soon(key(NAME.to_owned())),
        }
    });
}

/// The last Machine may have gone while no operator ran.
async fn wake_leftovers(context: &Context, queue: &Queue) {
    if let Some(namespace) = &context.settings.namespace {
        return queue.wake(Key::new(namespace, NAME));
    }
    let api = Api::<Secret>::all(context.client.clone());
    let by_name = ListParams::default().fields(&format!("metadata.name={NAME}"));
    loop {
        match api.list_metadata(&by_name).await.map_err(Error::from) {
            Ok(copies) => return copies.iter().for_each(|copy| queue.wake(Key::of(copy))),
            Err(error) => {
                warn!("cannot look for Secrets named {NAME} that are left over: {error}");
                if error.is_refusal() {
                    return;
                }
            }
        }
        tokio::time::sleep(context.settings.timing.secret_poll_interval).await;
    }
}

/// What a Secret held when it was deleted, if that was kept.
pub(crate) async fn read(
    context: &Context,
    location: &CredentialsLocation,
    wake: &Wake,
) -> Option<Arc<Secret>> {
    if context.settings.drop_in.is_some() {
        return None;
    }
    let copy = context.secrets.get(&location.namespace, NAME, wake).await;
    contents::original(&*copy.ok()??, &location.name).map(Arc::new)
}

/// Whether this controller still needs to hear of changes to a Secret.
pub(crate) fn follows(context: &Context, secret: &Key) -> bool {
    let needed = needed(context, &secret.namespace);
    needed.contains(&secret.name) || (secret.name == NAME && !needed.is_empty())
}

/// A Secret of another namespace is not copied: that would show it to other readers.
fn secret_of(machine: &Machine) -> Option<String> {
    let location = CredentialsLocation::recorded(machine)?;
    let is_local = machine.metadata.namespace.as_ref() == Some(&location.namespace);
    (is_local && location.name != NAME).then_some(location.name)
}

fn needed(context: &Context, namespace: &str) -> BTreeSet<String> {
    let machines = context.machines.list_with_malformed();
    (machines.iter())
        .filter(|machine| machine.metadata.namespace.as_deref() == Some(namespace))
        .filter_map(|machine| secret_of(machine))
        .collect()
}

async fn reconcile(context: Arc<Context>, wake: Wake, pauses: Arc<Pauses>) -> Result<Next> {
    let namespace = &wake.key().namespace;
    let needed = needed(&context, namespace);
    let paused_until = pauses.lock().get(namespace).copied();
    if let Some(until) = paused_until
        && until > Instant::now()
        && !needed.is_empty()
    {
        return Ok(Next::After(until - Instant::now()));
    }
    let api = Api::<Secret>::namespaced(context.client.clone(), namespace);
    let outcome = if needed.is_empty() {
        remove(&api).await
    } else {
        update(&context, &api, &wake, needed).await
    };
    match outcome {
        Err(error) if error.is_refusal() => {
            let pause = context.settings.timing.retry_max;
            let until = Instant::now() + pause;
            if pauses.lock().insert(namespace.clone(), until).is_none() {
                warn_of_refusal(&context, wake.key(), &error);
            }
            Ok(Next::After(pause))
        }
        outcome => {
            outcome?;
            pauses.lock().remove(namespace);
            Ok(Next::Idle)
        }
    }
}

fn warn_of_refusal(context: &Context, copy: &Key, error: &Error) {
    let message = format!(
        "cannot keep a copy of the credentials in Secret {copy}, so delete Machines before their Secret; \
         config/rbac/operator.yaml has the rights ({error})"
    );
    warn!("{message}");
    let machines = context.machines.list();
    let concerned = machines.iter().find(|machine| {
        machine.metadata.namespace.as_ref() == Some(&copy.namespace) && secret_of(machine).is_some()
    });
    if let Some(machine) = concerned {
        (context.events).warning(&**machine, "CredentialsNotCopied", message);
    }
}

async fn update(
    context: &Context,
    api: &Api<Secret>,
    wake: &Wake,
    needed: BTreeSet<String>,
) -> Result<()> {
    let mut originals = Originals::new();
    for name in needed {
        // One that cannot be read is for its Machines to report. Its last copy stays.
        let secret = context.secrets.get("", &name, wake).await;
        originals.insert(name, secret.ok().flatten());
    }
    if let Ok(watched) = context.secrets.get("", NAME, wake).await
        && contents::patch(watched.as_deref(), &originals).is_none()
    {
        return Ok(());
    }
    // The watch may not show our last write yet.
    let copy = api.get_opt(NAME).await?;
    if copy.as_ref().is_some_and(|copy| !contents::is_ours(copy)) {
        return Err(Error::other(format!(
            "Secret {NAME} is somebody else's, so no copy of the credentials is kept; rename it"
        )));
    }
    let patch = match contents::patch(copy.as_ref(), &originals) {
        None => return Ok(()),
        Some(patch) if copy.is_some() => Patch::Merge(patch),
        // Unlike a POST, this creates under a right that is limited to one name.
        Some(patch) => Patch::Apply(patch),
    };
    let params = PatchParams::apply(FIELD_MANAGER);
    api.patch(NAME, &params, &patch).await?;
    Ok(())
}

async fn remove(api: &Api<Secret>) -> Result<()> {
    let Some(copy) = api.get_opt(NAME).await?.filter(contents::is_ours) else {
        return Ok(());
    };
    let (params, release) = (PatchParams::apply(FIELD_MANAGER), contents::release(&copy));
    let released = api.patch(NAME, &params, &Patch::Merge(release)).await?;
    let unchanged = DeleteParams::default().preconditions(Preconditions {
        resource_version: released.resource_version(),
        uid: released.uid(),
    });
    match api.delete(NAME, &unchanged).await.map_err(Error::from) {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}
