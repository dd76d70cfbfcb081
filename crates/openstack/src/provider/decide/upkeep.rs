//! Following a server to its boot, and looking after it from then on.

use cloud::{Address, Course, Instance, Lifecycle, Purpose, Reason, State, Wait};

use super::{Decider, Step, ask};
use crate::provider::effect::Effect;
use crate::provider::facts::{Found, Question};
use crate::provider::record::Part;
use crate::provider::servers::mark_metadata;

impl Decider<'_> {
    pub(super) fn follow(&mut self, server: &Instance) -> Step {
        let state = match self.out.record.tenure.follow(self.claim, server) {
            Course::Stillborn(fault) => return Ok(self.miscarry(fault)),
            Course::Booting(wait, deadline) => {
                self.out.is_in_flux = true;
                return Ok(self.wait(wait, deadline));
            }
            Course::NotRunning(wait) => State::Waiting(wait),
            Course::Running => State::Ready,
        };
        self.out.report.provider_id = self.provider_id();
        self.out.is_in_flux |=
            matches!(server.lifecycle, Lifecycle::Building | Lifecycle::Deleting);
        // Only then are its ports bound, and Nova willing to change it.
        if !matches!(server.lifecycle, Lifecycle::Running | Lifecycle::Stopped) {
            return Ok(state);
        }
        self.survey(server)?;
        self.mark(server);
        let pools = self.keep_pools(server)?;
        let hitch = match self.find_lost_port(server)? {
            None => self.keep_floating_ip(server)?,
            lost => lost,
        };
        Ok(self.working().or(hitch).or(pools).unwrap_or(state))
    }

    fn mark(&mut self, server: &Instance) {
        // The survey goes by the old mark.
        if self.claim.has_marked(server) || server.locked || self.out.record.needs_survey {
            return;
        }
        let tag = Some(self.claim.cluster_tag)
            .filter(|tag| !server.has_tag(tag))
            .map(str::to_owned);
        let metadata = mark_metadata(self.claim.identity);
        self.act(
            Purpose::Maintain,
            Effect::MarkServer {
                id: server.id.clone(),
                metadata,
                tag,
            },
        );
    }

    fn find_lost_port(&mut self, server: &Instance) -> Step<Option<State>> {
        let shows = |ip: &String| server.addresses.contains(&Address::Internal(ip.clone()));
        let is_suspect =
            |part: &&mut Part| !part.addresses.is_empty() && !part.addresses.iter().any(shows);
        let suspects: Vec<_> = self
            .out
            .record
            .parts
            .iter_mut()
            .filter(is_suspect)
            .collect();
        if suspects.is_empty() {
            return Ok(None);
        }
        let ids = || {
            Question::PortsById(
                suspects
                    .iter()
                    .filter_map(|part| part.slot.id.clone())
                    .collect(),
            )
        };
        let listed = ask(&self.facts.ports_by_id, ids)?;
        for part in suspects {
            let id = part.id().unwrap_or_default();
            let fate = match listed.get(id) {
                None => "was deleted",
                Some(port) if port.device_id != server.id => "was detached",
                Some(port) => {
                    part.addresses = Found::from(port).part.addresses;
                    continue;
                }
            };
            let message = format!(
                "port {} ({id}) {fate}; replace the Machine to get it back",
                part.name
            );
            return Ok(Some(State::Waiting(Wait::new(Reason::PortLost, message))));
        }
        Ok(None)
    }
}
