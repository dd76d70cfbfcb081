//! Keeping a booted server's floating IP as its spec wants it.

use std::sync::Arc;

use cloud::{Address, Error, Instance, Purpose, State};

use super::{Decider, Step, Stop, ask};
use crate::client::network::{FloatingIp, NewFloatingIp};
use crate::provider::effect::{Effect, NewPart};
use crate::provider::facts::Question;
use crate::provider::record::{Kind, Part};
use crate::resolve::FloatingIpWish;

impl<'a> Decider<'a> {
    /// Gives a state if there is something to wait for.
    pub(super) fn keep_floating_ip(&mut self, server: &Instance) -> Step<Option<State>> {
        let Ok(spec) = self.situation.spec else {
            return Ok(None);
        };
        let borrowed = self.out.record.borrowed_ip.clone();
        if let Some(address) = borrowed.filter(|address| *address != spec.floating_ip) {
            return self.give_back(&address).map(Some);
        }
        let is_wanted = !(spec.floating_ip.is_empty() && spec.floating_ip_network.is_empty());
        if !is_wanted
            && self
                .out
                .record
                .part(Kind::FloatingIp, &self.claim.identity.name)
                .is_none()
        {
            return Ok(None);
        }
        if let Some(state) = self.settle_parts()? {
            return Ok(Some(state));
        }
        // Attaching and detaching leave no trace in Nova's list of changes.
        self.look_again(Some(self.next_beat()));
        let wish = ask(&self.facts.floating_ip_wish, || Question::FloatingIpWish)?.as_ref();
        let own_id = self.out.record.ids(Kind::FloatingIp).pop();
        let existing = match (&own_id, wish) {
            (Some(id), _) => self.floating_ip("id", id)?,
            (None, Some(FloatingIpWish::Address(address))) => {
                self.floating_ip("floating_ip_address", address)?
            }
            (None, _) => None,
        };
        match (existing, wish, own_id) {
            (Some(ip), Some(wish), own_id) if fulfils(ip, wish) => {
                self.attach(server, ip)?;
                self.out.record.borrowed_ip =
                    own_id.is_none().then(|| ip.floating_ip_address.clone());
            }
            (_, _, Some(id)) => {
                self.release_floating_ip(Purpose::Maintain, id)?;
                return Ok(Some(self.start_over()));
            }
            (_, Some(wish), None) => self.allocate(server, wish)?,
            (_, None, None) => self
                .out
                .record
                .parts
                .retain(|part| part.kind != Kind::FloatingIp),
        }
        Ok(None)
    }

    fn floating_ip(&self, key: &'static str, value: &str) -> Step<Option<&'a FloatingIp>> {
        let answer = self.facts.floating_ips.get(value).unwrap_or(&None);
        ask(answer, || Question::FloatingIp(key, value.to_owned())).map(Option::as_ref)
    }

    /// Deletes a floating IP that the Machine allocated, unless it has been moved elsewhere.
    pub(super) fn release_floating_ip(&mut self, purpose: Purpose, id: String) -> Step<()> {
        match self.floating_ip("id", &id)?.map(|ip| &ip.port_id) {
            None => self.out.record.forget(&id),
            Some(Some(port)) if !self.out.record.ids(Kind::Port).contains(port) => {
                self.leave(Kind::FloatingIp, &id, port)
            }
            Some(_) => self.act(
                purpose,
                Effect::Delete {
                    kind: Kind::FloatingIp,
                    id,
                },
            ),
        }
        Ok(())
    }

    fn give_back(&mut self, address: &str) -> Step {
        let ports = self.out.record.ids(Kind::Port);
        let ip = self.floating_ip("floating_ip_address", address)?;
        match ip.filter(|ip| ip.port_id.as_ref().is_some_and(|port| ports.contains(port))) {
            Some(ip) => self.act(
                Purpose::Maintain,
                Effect::MoveFloatingIp {
                    ip: ip.clone(),
                    port_id: None,
                },
            ),
            None => self.out.record.borrowed_ip = None,
        }
        Ok(self.start_over())
    }

    fn allocate(&mut self, server: &Instance, wish: &FloatingIpWish) -> Step<()> {
        let floating_network_id = match wish {
            FloatingIpWish::Network(id) => id.clone(),
            FloatingIpWish::Address(address) => {
                return Err(trouble(format!(
                    "floatingIP: the project has no floating IP {address}; allocate it"
                )));
            }
        };
        let (identity, port_id) = (self.claim.identity, Some(self.primary_port()?));
        let ip = NewFloatingIp {
            floating_network_id,
            description: identity.mark().to_string(),
            port_id,
            floating_ip_address: None,
        };
        if self
            .out
            .record
            .part(Kind::FloatingIp, &identity.name)
            .is_none()
        {
            self.out
                .record
                .parts
                .push(Part::planned(Kind::FloatingIp, &identity.name));
        }
        self.make(
            Purpose::Maintain,
            &identity.name,
            NewPart::FloatingIp(ip),
            &server.tags,
        );
        Ok(())
    }

    fn attach(&mut self, server: &Instance, ip: &FloatingIp) -> Step<()> {
        let address = Address::External(ip.floating_ip_address.clone());
        let is_ours = ip.port_id.as_ref().is_some_and(|port| {
            // An adopted server's ports need not be the cluster's, and so not recorded.
            let ports = self.out.record.ids(Kind::Port);
            ports.contains(port) || (ports.is_empty() && server.addresses.contains(&address))
        });
        self.show_address(address, is_ours);
        if self
            .out
            .record
            .part_by_id(&ip.id)
            .is_some_and(|part| part.needs_tags)
        {
            self.act(
                Purpose::Maintain,
                Effect::Tag {
                    kind: Kind::FloatingIp,
                    id: ip.id.clone(),
                    tags: server.tags.clone(),
                },
            );
        }
        match &ip.port_id {
            Some(_) if is_ours => {}
            Some(port) => {
                let address = &ip.floating_ip_address;
                return Err(trouble(format!(
                    "floating IP {address} is attached to port {port}; detach it there"
                )));
            }
            None => {
                let port_id = Some(self.primary_port()?);
                self.act(
                    Purpose::Maintain,
                    Effect::MoveFloatingIp {
                        ip: ip.clone(),
                        port_id,
                    },
                );
            }
        }
        Ok(())
    }

    /// Neutron knows better than Nova, whose copy lags.
    fn show_address(&mut self, address: Address, is_attached: bool) {
        let Some(server) = &mut self.out.report.server else {
            return;
        };
        let addresses = &mut Arc::make_mut(server).addresses;
        // Always last, so that the order stays the same when Nova catches up.
        addresses.retain(|shown| *shown != address);
        addresses.extend(is_attached.then_some(address));
    }

    fn primary_port(&self) -> Step<String> {
        let first = self.out.record.ids(Kind::Port).into_iter().next();
        let remedy = "the server has no port of this cluster for a floating IP; attach one by hand";
        first.ok_or_else(|| trouble(remedy.into()))
    }
}

fn fulfils(ip: &FloatingIp, wish: &FloatingIpWish) -> bool {
    match wish {
        FloatingIpWish::Address(address) => ip.floating_ip_address == *address,
        FloatingIpWish::Network(id) => ip.floating_network_id == *id,
    }
}

fn trouble(message: String) -> Stop {
    Stop::Trouble(Error::waiting(message))
}
