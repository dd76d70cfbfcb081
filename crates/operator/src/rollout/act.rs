//! Carries out a plan's actions. Each write has a precondition, and can be the last before a crash.

use api::{Machine, MachineSet, names};
use jiff::Timestamp;
use kube::ResourceExt;

use super::budget::Order;
use super::decide::{Action, Plan};
use super::{copy, hooks};
use crate::fleet::breaker::Breaker;
use crate::fleet::{self, Member, candidate};
use crate::machineset::{names_starting_at, new_machine};
use crate::rebuild::{Rebuild, Record, Stage};
use crate::runtime::{Context, Key, Result};

/// Gives the name of the candidate that it made, if any. Without a set, there is only undoing.
pub(super) async fn perform(
    context: &Context,
    set: Option<&MachineSet>,
    plan: &Plan<'_>,
    action: &Action<'_>,
) -> Result<Option<String>> {
    let tell = |message: String| {
        if let Some(set) = set {
            context.events.normal(set, "Replacing", message);
        }
    };
    match (action, set) {
        (&Action::Create { old, order }, Some(set)) => {
            let name = create(context, set, old, order).await?;
            tell(format!("Created Machine {name} to replace {}", old.name()));
            return Ok(Some(name));
        }
        (&Action::Swap { candidate, old }, Some(set)) => {
            // The mark first, or the set would choose among all its members.
            change(context, old, |it| {
                candidate::set_successor(it, Some(candidate.name()))
            })
            .await?;
            change(context, candidate, |it| candidate::promote(it, set)).await?;
            tell(format!(
                "Machine {} takes the place of {}",
                candidate.name(),
                old.name()
            ));
        }
        (&Action::Reassign { candidate, old }, Some(set)) => {
            let assign = |it: &mut Machine| candidate::assign(it, &set.name_any(), &old.machine);
            change(context, candidate, assign).await?;
        }
        (&Action::Edit { member, watched }, Some(set)) => {
            change(context, member, |it| {
                copy::edit(context, it, set, plan, watched)
            })
            .await?;
            let message = format!("Updated Machine {} in place", member.name());
            context.events.normal(set, "Updating", message);
        }
        (Action::Rebuild(member), Some(set)) => {
            let mut record = Record::of(&member.machine);
            let template = fleet::template_fingerprint(set);
            record.rebuild = Some(Rebuild::new(member, template, Timestamp::now()));
            change(context, member, |it| record.put_on(it)).await?;
            let message = format!("Began the rebuild of Machine {}", member.name());
            context.events.normal(set, "Rebuilding", message);
        }
        (Action::ApproveRebuild(member), Some(set)) => {
            change(context, member, |it| {
                copy::approve_rebuild(context, it, set, plan)
            })
            .await?;
        }
        (Action::Amend(member), Some(set)) => {
            change(context, member, |it| copy::amend(context, it, set, plan)).await?;
        }
        (Action::CancelRebuild(member), _) => {
            let cancel = |it: &mut Machine| Record::change(it, |it| it.stage = Stage::Cancelling);
            change(context, member, cancel).await?;
        }
        (Action::Withdraw(member) | Action::Discard(member), _) => {
            // Unchanged, or it may have come up or become a member meanwhile.
            context.machines.delete_unchanged(&member.machine).await?;
            let why = match member.has_failed() {
                true => "had failed",
                false => "is no longer needed as a candidate",
            };
            tell(format!("Deleted Machine {}, which {why}", member.name()));
        }
        (Action::Unmark(member), _) => {
            change(context, member, |it| candidate::set_successor(it, None)).await?;
        }
        (Action::LiftHooks(member), _) => change(context, member, hooks::lift).await?,
        (_, None) => {}
    }
    Ok(None)
}

async fn change(context: &Context, member: &Member, edit: impl FnOnce(&mut Machine)) -> Result<()> {
    let mut new = (*member.machine).clone();
    edit(&mut new);
    context
        .machines
        .update(&member.machine, &new)
        .await
        .map(drop)
}

/// The name follows from the old Machine, so a create that is repeated is refused as a duplicate.
async fn create(context: &Context, set: &MachineSet, old: &Member, order: Order) -> Result<String> {
    let attempt = (
        old.machine.uid(),
        fleet::template_fingerprint(set),
        Breaker::of(set).failures,
    );
    let namespace = Key::of(set).namespace;
    let name = names_starting_at(
        set,
        fleet::fingerprint(&serde_json::json!(attempt).to_string()),
    )
    .find(|name| context.machines.get(&Key::new(&namespace, name)).is_none())
    .unwrap_or_default();

    let mut machine = new_machine(set, &name);
    candidate::assign(&mut machine, &set.name_any(), &old.machine);
    fleet::annotate(
        &mut machine,
        names::REPLACEMENT_ANNOTATION,
        Some("true".into()),
    );
    let awaited = (order == Order::BreakFirst).then(|| old.name().to_owned());
    fleet::annotate(&mut machine, candidate::WAITS_FOR_ANNOTATION, awaited);
    fleet::add_finalizer(context, &mut machine);
    context.machines.create(&machine).await?;
    Ok(name)
}
