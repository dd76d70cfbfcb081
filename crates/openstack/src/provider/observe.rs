//! Answers a decision's questions. Changes nothing.

use std::collections::HashMap;
use std::sync::Arc;

use cloud::{Class, Error, Mark, Problem, Request, Result, unless_gone};
use futures::future::try_join_all;
use itertools::Itertools;

use super::balancers::Each;
use super::facts::{Facts, Found, Ports, Question, VolumeState, is_bound_to_server};
use super::project::{Project, Term};
use super::record::{Kind, Part};
use super::servers::Servers;
use crate::client::balancer::Member;
use crate::client::network::FloatingIp;
use crate::client::volume::Volume;
use crate::client::{Filter, Session};
use crate::resolve;
use crate::spec::Spec;

/// Longer queries than about this are refused with 414.
const QUERY_BYTES: usize = 5000;

pub(super) struct Observer<'a> {
    pub session: &'a Session,
    pub project: &'a Project,
    pub request: &'a Request,
    pub spec: &'a Result<Spec>,
}

impl Observer<'_> {
    pub(super) async fn answer(&self, question: Question, facts: &mut Facts) {
        let (session, balancers) = (self.session, &self.project.balancers);
        match question {
            Question::Plan { placement } => facts.plan = Some(self.plan(placement).await),
            Question::PortsNamed(names) => {
                facts.ports_named = Some(self.ports("name", names).await)
            }
            Question::PortsById(ids) => facts.ports_by_id = Some(self.ports("id", ids).await),
            Question::Volumes(ids) => facts.volumes = Some(self.volumes(ids).await),
            Question::VolumesLeft => facts.volumes_left = Some(self.volumes_left().await),
            Question::Marked(parts) => facts.marked = Some(self.marked(parts).await),
            Question::Survey(server_id) => facts.survey = Some(self.survey(&server_id).await),
            Question::FloatingIpWish => {
                facts.floating_ip_wish = Some(self.floating_ip_wish().await)
            }
            Question::FloatingIp(key, value) => {
                let found = self.floating_ip(key, value.clone()).await;
                facts.floating_ips.insert(value, Some(found));
            }
            Question::Admission(need) => {
                let Request { identity, wake, .. } = self.request;
                facts.admission = Some(
                    self.project
                        .quota
                        .admit(session, &identity.uid, &need, wake)
                        .await,
                );
            }
            Question::PortsOfServer(id) => {
                facts.ports_of_server = Some(self.ports("device_id", vec![id]).await)
            }
            Question::PoolWishes => facts.pool_wishes = Some(self.pool_wishes().await),
            Question::PoolMembers(ids) => facts.pool_members = Some(self.pool_members(ids).await),
            Question::PoolScan => facts.pool_scan = Some(balancers.scan(session).await),
            Question::Turns(ids) => facts.turns = Some(balancers.take_turns(session, ids).await),
            Question::Connections(ids) => {
                facts.connections = Some(balancers.connections(session, ids).await)
            }
            Question::KopsGroup(id) => facts.kops_group = Some(self.kops_group(&id).await),
        }
    }

    fn spec(&self) -> Result<&Spec> {
        self.spec.as_ref().map_err(Error::clone)
    }

    async fn plan(&self, placement: usize) -> Result<resolve::Plan> {
        let Request { identity, vips, .. } = self.request;
        let plan = resolve::resolve(self.session, self.spec()?, identity, vips, placement).await;
        plan.map_err(Problem::summarize)
    }

    async fn floating_ip_wish(&self) -> Result<Option<resolve::FloatingIpWish>> {
        resolve::floating_ip(self.session, self.spec()?)
            .await
            .map_err(Problem::summarize)
    }

    async fn pool_wishes(&self) -> Result<Vec<Result<resolve::PoolWish>>> {
        let wishes = resolve::pools(self.session, self.spec()?).await.into_iter();
        Ok(wishes
            .map(|wish| wish.map_err(Problem::summarize))
            .collect())
    }

    async fn pool_members(&self, ids: Vec<String>) -> Result<Arc<Each<Vec<Member>>>> {
        let pools = self.project.balancers.members(self.session, ids).await?;
        if pools
            .values()
            .any(|pool| pool.as_ref().is_err_and(|error| error.class == Class::Gone))
        {
            // Another may have taken its name.
            self.session.forget_lookups();
        }
        Ok(pools)
    }

    async fn kops_group(&self, server_id: &str) -> Result<Option<String>> {
        let metadata = self.session.compute().server(server_id).await?.metadata;
        let names = metadata
            .get("KubernetesCluster")
            .zip(metadata.get("KopsInstanceGroup"));
        Ok(names.map(|(cluster, group)| format!("{cluster}-{group}")))
    }

    async fn ports(&self, key: &'static str, values: Vec<String>) -> Result<Arc<Ports>> {
        let network = self.session.network();
        let fetch = |terms: Vec<Term>| async move {
            let queries = filters(terms);
            let ports = try_join_all(queries.iter().map(|filter| network.ports(filter))).await?;
            let ports: Vec<_> = ports
                .into_iter()
                .flatten()
                .unique_by(|port| port.id.clone())
                .collect();

            let parents = ports.iter().filter(|port| port.trunk_details.is_some());
            let queries = filters(parents.map(|port| ("port_id", port.id.clone())).collect());
            let trunks = try_join_all(queries.iter().map(|filter| network.trunks(filter))).await?;

            let bound = ports.iter().filter(|port| is_bound_to_server(port));
            let holders = bound
                .map(|port| &port.device_id)
                .unique()
                .map(|id| self.server(id));
            let holders = try_join_all(holders).await?.into_iter().flatten();
            let holders = holders.map(|server| (server.id.clone(), server)).collect();
            Ok(Ports {
                ports,
                trunks: trunks.concat(),
                holders,
            })
        };
        self.project
            .ports
            .load(values.into_iter().map(|value| (key, value)), fetch)
            .await
    }

    async fn server(&self, id: &str) -> Result<Option<Arc<cloud::Instance>>> {
        self.project
            .inventory
            .find(&Servers(self.session.clone()), id)
            .await
    }

    async fn floating_ips(&self, terms: Vec<Term>) -> Result<Arc<Vec<FloatingIp>>> {
        let network = self.session.network();
        let fetch = |terms| async move {
            let queries = filters(terms);
            Ok(
                try_join_all(queries.iter().map(|filter| network.floating_ips(filter)))
                    .await?
                    .concat(),
            )
        };
        self.project.floating_ips.load(terms, fetch).await
    }

    async fn floating_ip(&self, key: &'static str, value: String) -> Result<Option<FloatingIp>> {
        let all = self.floating_ips(vec![(key, value.clone())]).await?;
        Ok(all
            .iter()
            .find(|ip| ip.id == value || ip.floating_ip_address == value)
            .cloned())
    }

    async fn volumes(&self, ids: Vec<String>) -> Result<HashMap<String, VolumeState>> {
        let states = try_join_all(ids.iter().map(|id| self.volume(id))).await?;
        Ok(ids
            .into_iter()
            .zip(states)
            .filter_map(|(id, state)| Some((id, state?)))
            .collect())
    }

    /// Such a volume says nothing of its cluster, so it must at least be younger than the Machine.
    async fn volumes_left(&self) -> Result<Vec<Volume>> {
        let Request {
            identity,
            machine_created,
            ..
        } = self.request;
        let mut left = Vec::new();
        for (name, description) in resolve::volume_names(self.spec()?, &identity.name) {
            let mut named = self
                .session
                .volume()
                .list(&Filter::by("name", name))
                .await?;
            named.retain(|it| {
                it.description == description
                    && it.attachments.is_empty()
                    && it.created_at >= Some(*machine_created)
            });
            left.append(&mut named);
        }
        Ok(left)
    }

    async fn volume(&self, id: &str) -> Result<Option<VolumeState>> {
        let cinder = self.session.volume();
        let Some(volume) = unless_gone(cinder.get(id).await)? else {
            return Ok(None);
        };
        Ok(Some(match volume.status.as_str() {
            "available" => VolumeState::Available,
            "error" => {
                // The cause is a courtesy, which an older Cinder does not offer.
                let cause = cinder.failure(id).await.ok().flatten();
                VolumeState::Failed(cause.unwrap_or_else(|| "Cinder gives no cause".into()))
            }
            "reserved" | "attaching" | "in-use" => {
                let attachments = cinder.attachments(id).await?;
                for server_id in attachments.iter().filter_map(|it| it.server_id.as_ref()) {
                    if self.server(server_id).await?.is_some() {
                        return Ok(Some(VolumeState::Attached(server_id.clone())));
                    }
                }
                if attachments.is_empty() {
                    return Ok(Some(VolumeState::Busy(volume.status)));
                }
                VolumeState::Stranded(attachments.into_iter().map(|it| it.id).collect())
            }
            _ => VolumeState::Busy(volume.status),
        }))
    }

    async fn marked(&self, wanted: Vec<(Kind, String)>) -> Result<Vec<Part>> {
        let mark = self.request.identity.mark();
        let lists = try_join_all(
            wanted
                .iter()
                .map(|(kind, name)| self.named(*kind, name, &mark)),
        )
        .await?;
        let is_ours = |found: &Found| Mark::find(&found.description).as_ref() == Some(&mark);
        Ok(lists
            .into_iter()
            .flatten()
            .filter(is_ours)
            .map(|found| found.part)
            .collect())
    }

    async fn named(&self, kind: Kind, name: &str, mark: &Mark) -> Result<Vec<Found>> {
        let by_name = Filter::by("name", name);
        let network = self.session.network();
        Ok(match kind {
            Kind::Port => network.ports(&by_name).await?.iter().map_into().collect(),
            Kind::Trunk => network.trunks(&by_name).await?.iter().map_into().collect(),
            Kind::Volume => self
                .session
                .volume()
                .list(&by_name)
                .await?
                .iter()
                .map_into()
                .collect(),
            // It has no name, so its whole description is the mark.
            Kind::FloatingIp => {
                let ips = network
                    .floating_ips(&Filter::by("description", mark))
                    .await?;
                ips.iter().map(|ip| Found::floating_ip(name, ip)).collect()
            }
        })
    }

    async fn survey(&self, server_id: &str) -> Result<Vec<Found>> {
        let listed = self.ports("device_id", vec![server_id.to_owned()]).await?;
        let ports = listed
            .ports
            .iter()
            .filter(|port| port.device_id == server_id);
        let ports: Vec<_> = ports
            .sorted_by_key(|port| (port.created_at, &port.name))
            .collect();
        let trunks = ports.iter().filter_map(|port| listed.trunk_of(port));
        let mut found: Vec<Found> = ports
            .iter()
            .copied()
            .map_into()
            .chain(trunks.map_into())
            .collect();

        // Floating IPs and volumes are taken over only from an earlier Machine of ours.
        if self
            .server(server_id)
            .await?
            .is_some_and(|server| server.mark.is_some())
        {
            let ips = self
                .floating_ips(
                    ports
                        .iter()
                        .map(|port| ("port_id", port.id.clone()))
                        .collect(),
                )
                .await?;
            let own = ips.iter().filter(|ip| {
                ports
                    .iter()
                    .any(|port| ip.port_id.as_ref() == Some(&port.id))
            });
            found.extend(own.map(|ip| Found::floating_ip(&self.request.identity.name, ip)));
            for attached in self.session.compute().server(server_id).await?.volumes {
                let volume = unless_gone(self.session.volume().get(&attached.id).await)?;
                found.extend(volume.as_ref().map(Found::from));
            }
        }
        Ok(found)
    }
}

/// As few filters as find everything that matches any of the sorted `terms`.
fn filters(terms: Vec<Term>) -> Vec<Filter> {
    let mut filters: Vec<(&str, usize, Filter)> = Vec::new();
    for (key, value) in terms {
        let bytes = key.len() + value.len() + 2;
        match filters.last_mut() {
            Some((own_key, size, filter)) if *own_key == key && *size + bytes <= QUERY_BYTES => {
                *size += bytes;
                *filter = std::mem::take(filter).and(key, value);
            }
            _ => filters.push((key, bytes, Filter::by(key, value))),
        }
    }
    filters.into_iter().map(|(.., filter)| filter).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_share_a_query_only_if_it_means_any_of_them_and_fits() {
        let ids = (0..200).map(|n| ("id", format!("{n:036}")));
        let queries = filters(
            ids.chain([("name", "a".into()), ("name", "b".into())])
                .collect(),
        );
        assert_eq!(queries.len(), 3);
        assert_eq!(queries[2], Filter::by("name", "a").and("name", "b"));
    }
}
