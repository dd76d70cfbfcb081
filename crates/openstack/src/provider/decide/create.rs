//! From nothing to a server: ports, trunks and volumes first, then one numbered attempt.

use api::names::ATTEMPT_KEY;
use cloud::{Class, Error, Failure, Note, Purpose, Reason, State, Wait};

use super::{Decider, Step, Stop, ask};
use crate::client::compute::{BlockDevice, NewServer};
use crate::client::network::NewPort;
use crate::client::volume::NewVolume;
use crate::provider::effect::{Effect, NewPart};
use crate::provider::facts::{Found, Holder, Question, VolumeState};
use crate::provider::quota::Need;
use crate::provider::record::{Kind, Part};
use crate::provider::servers::mark_metadata;
use crate::resolve::{Disk, Group, Plan};

impl<'a> Decider<'a> {
    pub(super) fn create(&mut self) -> Step {
        let record = &mut self.out.record;
        if record.spec_digest != self.situation.spec_digest {
            // The spec was edited, so what was made or tried for the old one is void.
            record.is_scrapped |= !record.parts.is_empty();
            record.placement = 0;
        }
        if record.is_scrapped {
            let state = self.clear_away()?;
            return Ok(self.await_quota().unwrap_or(state));
        }
        if let Some(state) = self.await_quota() {
            return Ok(state);
        }
        let plan = match self.plan() {
            Err(Stop::Trouble(error))
                if matches!(error.class, Class::Invalid | Class::NoCapacity) =>
            {
                return Ok(self.miscarry(error));
            }
            plan => plan?,
        };
        if self.out.record.parts.is_empty() {
            if let Some(state) = self.await_admission(plan)? {
                return Ok(state);
            }
            self.lay_out(plan)?;
        }
        if let Some(state) = self.settle_parts()? {
            return Ok(state);
        }
        self.make_parts(plan);
        if self.out.effects.is_empty() {
            if let Some(state) = self.check_ports()? {
                return Ok(state);
            }
            if let Some(state) = self.check_volumes()? {
                return Ok(state);
            }
            self.launch(plan);
        }
        Ok(State::Waiting(Wait::new(
            Reason::Creating,
            "the server is being created",
        )))
    }

    fn clear_away(&mut self) -> Step {
        if let Some(state) = self.remove_parts()? {
            return Ok(state);
        }
        let record = &mut self.out.record;
        record.is_scrapped = false;
        record.parts.clear();
        // With nothing left there, the Machine is free to move to another project.
        record.tenure.scope = None;
        Ok(self.start_over())
    }

    fn await_quota(&mut self) -> Option<State> {
        let now = self.claim.now;
        self.out
            .record
            .quota_refusal
            .take_if(|refusal| refusal.retry_at <= now);
        let refusal = self.out.record.quota_refusal.clone()?;
        let wait = Wait {
            request_id: refusal.request_id,
            ..Wait::new(Reason::WaitingForQuota, refusal.message)
        };
        Some(self.wait(wait, Some(refusal.retry_at)))
    }

    fn await_admission(&mut self, plan: &Plan) -> Step<Option<State>> {
        match ask(&self.facts.admission, || {
            Question::Admission(Need::of(plan))
        }) {
            Err(Stop::Trouble(shortage)) => {
                Ok(Some(self.wait(shortage.into(), Some(self.next_beat()))))
            }
            admitted => admitted.map(|()| None),
        }
    }

    fn plan(&mut self) -> Step<&'a Plan> {
        let record = &mut self.out.record;
        // The last placement is tried however full it was, so that the Machine gets an answer.
        let skippable = self
            .situation
            .full_placements
            .split_last()
            .map_or(&[][..], |(_, rest)| rest);
        while record.parts.is_empty() && skippable.get(record.placement) == Some(&true) {
            record.placement += 1;
        }
        ask(&self.facts.plan, || Question::Plan {
            placement: record.placement,
        })
    }

    /// Records every name that is about to be made, and takes over what was left behind under them.
    fn lay_out(&mut self, plan: &Plan) -> Step<()> {
        let names = || {
            Question::PortsNamed(
                plan.ports
                    .iter()
                    .map(|port| port.request.name.clone())
                    .collect(),
            )
        };
        let listed = ask(&self.facts.ports_named, names)?;
        let mut parts = Vec::new();
        for planned in &plan.ports {
            let NewPort {
                name, network_id, ..
            } = &planned.request;
            let namesakes = listed
                .ports
                .iter()
                .filter(|port| (&port.name, &port.network_id) == (name, network_id));
            let leftovers = namesakes
                .map(|port| self.leftovers(listed, port))
                .find(|left| !left.is_empty());
            let mut own = leftovers.unwrap_or_else(|| vec![Part::planned(Kind::Port, name)]);
            if planned.trunk && own.iter().all(|part| part.kind != Kind::Trunk) {
                own.push(Part::planned(Kind::Trunk, name));
            }
            parts.extend(own);
        }
        for planned in &plan.volumes {
            let mut left = ask(&self.facts.volumes_left, || Question::VolumesLeft)?.iter();
            parts.push(
                match left.find(|it| (&it.name, it.size_gib) == (&planned.name, planned.size_gib)) {
                    Some(volume) => Found::from(volume).part,
                    None => Part::planned(Kind::Volume, &planned.name),
                },
            );
        }
        let record = &mut self.out.record;
        record.parts = parts;
        self.situation
            .spec_digest
            .clone_into(&mut record.spec_digest);
        record.tenure.settle_in(self.claim.scope);
        Ok(())
    }

    fn make_parts(&mut self, plan: &Plan) {
        let mark = self.claim.identity.mark();
        for planned in &plan.ports {
            let NewPort {
                name,
                description,
                tags,
                ..
            } = &planned.request;
            let port = NewPort {
                description: mark.append_to(description),
                ..planned.request.clone()
            };
            let port_id = self.make(Purpose::Prepare, name, NewPart::Port(Box::new(port)), tags);
            if let Some(port_id) = port_id.filter(|_| planned.trunk) {
                let trunk = NewPart::Trunk {
                    port_id,
                    description: mark.append_to(&plan.description),
                };
                self.make(Purpose::Prepare, name, trunk, tags);
            }
        }
        for planned in &plan.volumes {
            let volume = NewVolume {
                description: mark.append_to(&planned.description),
                ..planned.clone()
            };
            self.make(
                Purpose::Prepare,
                &planned.name,
                NewPart::Volume(volume),
                &[],
            );
        }
    }

    /// Ports that were not made just now may have been deleted or taken since.
    fn check_ports(&mut self) -> Step<Option<State>> {
        let record = &self.out.record;
        let is_taken_over = |part: &Part| part.slot.attempt == 0;
        if record.tenure.server.attempt == 0 && !record.parts.iter().any(is_taken_over) {
            return Ok(None);
        }
        let ids = record.ids(Kind::Port);
        let listed = ask(&self.facts.ports_by_id, || Question::PortsById(ids.clone()))?;
        for id in &ids {
            match listed.get(id).map(|port| (port, listed.holder(port))) {
                Some((_, Holder::Nobody)) => {}
                Some((port, Holder::Dead)) => {
                    self.act(Purpose::Prepare, Effect::FreePort(port.clone()))
                }
                Some((_, Holder::Server(_) | Holder::Device)) | None => {
                    return Ok(Some(self.scrap()));
                }
            }
        }
        Ok(self.working())
    }

    fn check_volumes(&mut self) -> Step<Option<State>> {
        let mut busy = None;
        for (id, state) in self.volumes()? {
            match state {
                Some(VolumeState::Available) => {}
                Some(VolumeState::Busy(status)) => {
                    busy = busy.or(Some(format!("volume {id} is {status}")))
                }
                // A refused create leaves its reservation behind.
                Some(VolumeState::Stranded(attachments)) => {
                    self.delete_attachments(Purpose::Prepare, attachments)
                }
                Some(VolumeState::Failed(cause)) => {
                    let is_full = cause.contains("weighted backend");
                    let class = if is_full {
                        Class::NoCapacity
                    } else {
                        Class::Transient
                    };
                    return Ok(Some(self.miscarry(Error::new(
                        class,
                        format!("volume {id} failed: {cause}"),
                    ))));
                }
                Some(VolumeState::Attached(_)) | None => return Ok(Some(self.scrap())),
            }
        }
        let patience = (
            self.claim.timing.create_timeout,
            Reason::Creating,
            Reason::BootOverdue,
        );
        Ok(self.await_volume(busy, patience).or(self.working()))
    }

    fn launch(&mut self, plan: &Plan) {
        let record = &mut self.out.record;
        let id = |kind, name: &str| {
            record
                .part(kind, name)
                .and_then(|part| part.slot.id.clone())
        };
        let block_device = |Disk { mapping, volume }: &Disk| match volume {
            Some(name) => BlockDevice {
                uuid: id(Kind::Volume, name),
                ..mapping.clone()
            },
            None => mapping.clone(),
        };
        let (server_group_id, group_to_make) = match plan.group.clone() {
            Some(Group::Existing { id, .. }) => (Some(id), None),
            Some(Group::New { name, policy }) => (None, Some((name, policy))),
            None => (None, None),
        };
        let mut server = Box::new(NewServer {
            port_ids: plan
                .ports
                .iter()
                .filter_map(|port| id(Kind::Port, &port.request.name))
                .collect(),
            block_devices: plan.disks.iter().map(block_device).collect(),
            server_group_id,
            ..plan.server.clone()
        });
        server.metadata.extend(mark_metadata(self.claim.identity));
        record.tenure.server.begin();
        server
            .metadata
            .insert(ATTEMPT_KEY.into(), record.tenure.server.attempt.to_string());
        self.act(
            Purpose::Launch,
            Effect::CreateServer {
                server,
                group_to_make,
            },
        );
    }

    /// Gives up on everything made so far. The next decision removes it.
    fn scrap(&mut self) -> State {
        self.out.record.is_scrapped = true;
        self.start_over()
    }

    /// What follows a definite answer that this try cannot yield a server.
    pub(super) fn miscarry(&mut self, fault: Error) -> State {
        let placement = self.out.record.placement;
        match fault.class {
            Class::Quota => {
                let retry_at = cloud::after(self.claim.now, self.claim.timing.full_list_interval);
                self.out.record.refused_by_quota(&fault, retry_at);
            }
            Class::NoCapacity => {
                self.out.found_full = Some(placement);
                if placement + 1 >= self.situation.full_placements.len() {
                    return State::Failed(Failure::InsufficientResources, fault);
                }
                self.out.record.placement += 1;
                self.note(Note::normal(
                    "FallingBack",
                    format!("Trying fallbacks[{placement}]"),
                ));
            }
            Class::Invalid => return State::Failed(Failure::InvalidConfiguration, fault),
            _ => return State::Failed(Failure::CreateError, fault),
        }
        self.scrap();
        State::Waiting(fault.into())
    }
}
