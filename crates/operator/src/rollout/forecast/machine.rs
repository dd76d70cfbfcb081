//! The forecast for a lone Machine.

use std::sync::Arc;

use api::{Machine, MachineSet};
use kube::ResourceExt;

use super::quota::{self, Turnover};
use super::{Action, Check, Effect, Forecast, waker};
use crate::image;
use crate::rollout::change::{self, Method, PROVIDER_SPEC};
use crate::rollout::preflight::Preflight;
use crate::rollout::settings::Strategy;
use crate::runtime::{Context, Key};

/// What the Machine controller and the node link follow, besides the provider spec.
const FOLLOWED: [&str; 3] = ["spec.metadata.", "spec.taints", "spec.lifecycleHooks"];

/// `live` is the Machine as it is, and `machine` as it would be stored. `keys` are the paths at
/// which the two differ.
pub async fn of_machine(
    context: &Context,
    live: Option<&Machine>,
    machine: &Machine,
    keys: &[String],
) -> Forecast {
    let (wake, mut set) = (waker(Key::of(machine)), as_set(machine));
    let mut forecast = Forecast {
        creates: live.is_none().into(),
        ..Forecast::default()
    };
    let has_server = machine.provider_id().is_some();
    let is_edited = live.is_none_or(|live| live.provider_spec() != machine.provider_spec());
    let mut preflight = Preflight::default();
    if is_edited {
        if !has_server && let Some(pin) = image::next_pin(context, &set, &wake).await {
            pin.put_on(&mut set);
            forecast.image = Some(pin.image);
        }
        let earlier = live.cloned().map(Arc::new);
        let problem = preflight
            .resolve(context, &set, earlier.as_slice(), &wake)
            .await
            .err();
        let problem = problem.map(|it| format!("{PROVIDER_SPEC}: {}", it.message));
        forecast.preflight = Some(Check::unless(problem));
    }
    let Some(live) = live else {
        let turnover = Turnover {
            creates: 1,
            ..Turnover::default()
        };
        forecast.quota = quota::check(context, &set, &turnover, &wake).await;
        return forecast;
    };

    // Until it has a server, a Machine starts again from the new spec.
    let [old, new] = [live, machine].map(|it| it.provider_spec().unwrap_or_default());
    let (same_project, strategy) = (&preflight.same_project, Strategy::InPlaceOnly);
    let change = change::of_provider_spec(&context.providers, old, new, same_project, strategy);
    let skipped = change.filter(|it| has_server && it.method > Method::InPlace);
    let skipped = skipped.map_or_else(Vec::new, |it| it.keys);
    let is_below = |key: &str, parent: &str| {
        (key.strip_prefix(parent)).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let is_applied = |key: &&String| match is_below(key, PROVIDER_SPEC) {
        true => !skipped.iter().any(|it| is_below(key, it)),
        false => FOLLOWED.iter().any(|it| key.starts_with(it)),
    };
    let edited = keys.iter().filter(is_applied).cloned().collect();
    let effects = [(Action::Edit, edited), (Action::Skip, skipped)].map(|(action, keys)| Effect {
        name: machine.name_any(),
        action,
        keys,
        why_not_rebuilt: None,
    });
    (forecast.machines).extend(effects.into_iter().filter(|it| !it.keys.is_empty()));
    forecast
}

/// A set whose template is this Machine, with its pin.
fn as_set(machine: &Machine) -> MachineSet {
    let mut set = MachineSet {
        metadata: machine.metadata.clone(),
        ..MachineSet::default()
    };
    set.spec.template.metadata.labels = machine.labels().clone();
    set.spec.template.spec = machine.spec.clone();
    set
}
