//! Making parts, and finding those that the record does not hold: after an unknown outcome, and
//! at adoption.

use cloud::{Instance, Mark, Purpose, Reason, Settling, State, Wait};

use super::{Decider, Step, ask};
use crate::client::network::Port;
use crate::provider::effect::{Effect, NewPart};
use crate::provider::facts::{Found, Holder, Ports, Question};
use crate::provider::record::{Kind, Part};

impl<'a> Decider<'a> {
    /// Has a recorded part made or tagged, as far as it is not. Gives its ID if it exists.
    pub(super) fn make(
        &mut self,
        purpose: Purpose,
        name: &str,
        new: NewPart,
        tags: &[String],
    ) -> Option<String> {
        let (kind, tags) = (new.kind(), tags.to_vec());
        let part = self.out.record.part_mut(kind, name)?;
        let Some(id) = part.slot.id.clone() else {
            part.slot.begin();
            self.act(
                purpose,
                Effect::Create {
                    name: name.to_owned(),
                    part: new,
                    tags,
                },
            );
            return None;
        };
        if part.needs_tags && !tags.is_empty() {
            self.act(
                purpose,
                Effect::Tag {
                    kind,
                    id: id.clone(),
                    tags,
                },
            );
        }
        Some(id)
    }

    /// Looks for every part whose create got no definite answer. Gives the state to report while
    /// one of them may still appear.
    pub(super) fn settle_parts(&mut self) -> Step<Option<State>> {
        if !self.out.record.parts.iter().any(|part| part.slot.is_open()) {
            return Ok(None);
        }
        let marked = self.marked()?;
        let record = &mut self.out.record;
        let mut unsettled = None;
        for part in record.parts.iter_mut().filter(|part| part.slot.is_open()) {
            if let Some(found) = marked
                .iter()
                .find(|found| (found.kind, &found.name) == (part.kind, &part.name))
            {
                part.slot.fill(found.id().unwrap_or_default());
                part.addresses.clone_from(&found.addresses);
                part.needs_tags = part.kind != Kind::Volume;
                continue;
            }
            match part
                .slot
                .settle(self.claim.now, self.claim.timing.settling_time)
            {
                Settling::Over => record.may_have_strays = true,
                Settling::Until(end) => {
                    let (kind, name) = (part.kind, &part.name);
                    let message = format!(
                        "the request to create {kind} {name} got no definite answer; \
                         looking for it until {end:.0}"
                    );
                    unsettled.get_or_insert(Wait::new(Reason::Settling, message));
                }
            }
        }
        Ok(unsettled.map(|wait| self.wait(wait, Some(self.next_poll()))))
    }

    /// Everything of the recorded kinds and names that carries the Machine's mark.
    pub(super) fn marked(&self) -> Step<&'a Vec<Part>> {
        let parts = self.out.record.parts.iter();
        ask(&self.facts.marked, || {
            Question::Marked(parts.map(|part| (part.kind, part.name.clone())).collect())
        })
    }

    /// Records what the cluster made for an adopted server.
    pub(super) fn survey(&mut self, server: &Instance) -> Step<()> {
        if !self.out.record.needs_survey {
            return Ok(());
        }
        let mark = self.claim.identity.mark();
        let mut is_done = true;
        for found in ask(&self.facts.survey, || Question::Survey(server.id.clone()))? {
            let (kind, old_mark) = (found.part.kind, Mark::find(&found.description));
            let is_ours = match &old_mark {
                Some(old) => *old == mark || Some(old) == server.mark.as_ref(),
                None => matches!(kind, Kind::Port | Kind::Trunk) && self.is_clusters(found),
            };
            if !is_ours {
                continue;
            }
            self.out.record.adopt(found.part.clone());
            // Left with a dead Machine's mark, it would pass for an orphan.
            if let Some(id) = found
                .part
                .id()
                .filter(|_| old_mark.is_some_and(|old| old != mark))
            {
                let description = mark.append_to(&found.description);
                self.act(
                    Purpose::Maintain,
                    Effect::Redescribe {
                        kind,
                        id: id.into(),
                        description,
                    },
                );
                is_done = false;
            }
        }
        self.out.record.needs_survey = !is_done;
        Ok(())
    }

    /// The port and its trunk, if an earlier provider left them behind for this cluster and no
    /// server that exists has them.
    pub(super) fn leftovers(&self, listed: &Ports, port: &Port) -> Vec<Part> {
        let is_leftover =
            |found: &Found| Mark::find(&found.description).is_none() && self.is_clusters(found);
        let found = Found::from(port);
        if !is_leftover(&found) || !matches!(listed.holder(port), Holder::Nobody | Holder::Dead) {
            return Vec::new();
        }
        let trunk = listed.trunk_of(port).map(Found::from).filter(is_leftover);
        [found]
            .into_iter()
            .chain(trunk)
            .map(|found| found.part)
            .collect()
    }

    /// The Go provider tags a port only after making it, but describes it from the start.
    fn is_clusters(&self, found: &Found) -> bool {
        found.tags.iter().any(|tag| tag == self.claim.cluster_tag)
            || found.description == crate::resolve::default_description(self.claim.identity)
    }
}
