//! Causes a schedule's events, and ends them.

use testbed::{
    CREDENTIALS, Call, Guest, Json, Kind, Pattern, Platform, Refusal, Request, Rule, Value, When,
    json,
};

use super::schedule::{Aim, Event, Fault, Lists};
use super::{BAD, REVISION, Run};
use crate::false_replies::{empty, no_servers, not_found, stale};

impl Run<'_> {
    pub(super) async fn cause(&self, event: Event, position: usize) -> Vec<Rule> {
        let (bed, api) = (self.bed, self.bed.api());
        match event {
            Event::Scale(replicas) => self.scale(replicas).await,
            Event::Edit => {
                self.good_revision.set(Some(position));
                self.revert().await;
            }
            Event::Retag => self.retag(&format!("edit-{position}")).await,
            Event::BadEdit => self.edit(Some(BAD.into()), Some("no label"), None).await,
            Event::Misspell => self.edit(Some(BAD.into()), None, Some("missing")).await,
            Event::Revert => self.revert().await,
            Event::Pause(is_paused) => self.pause(is_paused).await,
            Event::DeleteMachine(pick) => {
                if let Some(machine) = choose(self.set.machines().await, pick) {
                    self.history.borrow_mut().may_go(machine.name());
                    self.machine(&machine).delete().await;
                }
            }
            Event::DestroyServer(pick) => drop(self.destroy_server(pick).await),
            Event::RestartOperator => bed.operator.restart().await,
            Event::ExpireTokens => bed.openstack().simulator().expire_tokens(),
            Event::Cloud(fault, aim) => {
                let creates = Pattern::new("a create", |it| it.call.creates());
                let when = match aim {
                    Aim::Everything => bed.proxy.on(Pattern::any()),
                    Aim::Writes => bed.proxy.on(Pattern::writes()),
                    Aim::NextCreate => bed.proxy.on(creates).once(),
                };
                return vec![inject(when, fault)];
            }
            Event::Kubernetes(fault) => return vec![inject(api.on(Pattern::writes()), fault)],
            Event::StaleLists(lists) => return vec![stale(bed.proxy.on(self.pattern(lists)))],
            Event::EmptyLists(lists) => return vec![empty(bed.proxy.on(self.pattern(lists)))],
            Event::NoServers => return no_servers(bed).into(),
            Event::NotFound => {
                let by_id = r"^(GET|PUT|DELETE) /(network|volumev3|load-balancer)/\S+/(ports|trunks|floatingips|volumes|members)/[0-9a-f-]{36}$";
                return vec![not_found(bed.proxy.on(by_id))];
            }
            Event::FailNodes(count) => {
                for machine in self.set.machines().await.iter().take(count) {
                    self.history.borrow_mut().may_go(machine.name());
                    bed.guests.set(machine.name(), Guest::Unreachable);
                }
            }
            Event::DeleteSecret => bed.cluster.object(Kind::SECRET, CREDENTIALS).remove().await,
            Event::BackUpEtcd => drop(self.backup.replace(Some(bed.plane.backup().await))),
            Event::RestoreEtcd => {
                let (before, backup) = (self.check().await, self.backup.take().unwrap());
                bed.plane.restore(&backup).await;
                self.note_restore(&before).await;
                bed.guests.restart();
            }
            Event::DropWatches => api.drop_watches(),
            Event::ExpireWatches => {
                let status = json!({"status": "Failure", "reason": "Expired", "code": 410});
                let too_old = Refusal::new(200).body(json!({"type": "ERROR", "object": status}));
                api.drop_watches();
                return vec![api.on("/machines\\?.*watch=true").once().refuse(too_old)];
            }
            Event::ApiServerDown => {
                api.drop_watches();
                return vec![api.on(Pattern::any()).lose_request()];
            }
        }
        Vec::new()
    }

    pub(super) async fn end(&self, event: Event, rules: Vec<Rule>) {
        let bed = self.bed;
        rules.iter().for_each(Rule::lift);
        match event {
            Event::FailNodes(_) => bed.guests.set(&self.set.name, Guest::Ready),
            Event::DeleteSecret => drop(bed.secret(CREDENTIALS, bed.cloud.credentials()).await),
            _ => {}
        }
    }

    pub(super) async fn revert(&self) {
        let revision = self.good_revision.get().map(|it| it.to_string());
        self.edit(revision, None, None).await;
    }

    /// A Machine waits for a key pair that is missing, and does not fail.
    async fn edit(&self, revision: Option<String>, label: Option<&str>, key_pair: Option<&str>) {
        let key = match self.schedule.platform {
            Platform::OpenStack => "keyName",
            Platform::CloudStack => "keyPair",
        };
        let key_pair = key_pair.map_or(self.bed.cloud.provider_spec()[key].take(), Value::from);
        let template = json!({
            "metadata": {"annotations": {REVISION: revision}},
            "spec": {
                "metadata": {"labels": {BAD: label}},
                "providerSpec": {"value": {key: key_pair}},
            },
        });
        self.set
            .patch(json!({"spec": {"template": template}}))
            .await;
    }

    async fn retag(&self, tag: &str) {
        let tags = match self.schedule.platform {
            Platform::OpenStack => json!([tag]),
            Platform::CloudStack => json!({"edit": tag}),
        };
        let template = json!({"spec": {"providerSpec": {"value": {"tags": tags}}}});
        self.set
            .patch(json!({"spec": {"template": template}}))
            .await;
    }

    pub(super) async fn pause(&self, is_paused: bool) {
        let value = is_paused.to_string();
        self.set
            .annotate("machinewright/rollout-paused", &value)
            .await;
    }

    pub(super) async fn scale(&self, replicas: usize) {
        let before = self.set.get().await["spec"]["replicas"].as_u64().unwrap() as usize;
        self.history.borrow_mut().scaled_down += before.saturating_sub(replicas);
        self.set.scale(replicas).await;
    }

    async fn destroy_server(&self, pick: usize) -> Option<()> {
        let bed = self.bed;
        let mut servers = bed.cloud.servers().await;
        servers.retain(|server| server.name.starts_with(&self.set.name));
        let server = choose(servers, pick)?;
        let machine = bed.cluster.object(Kind::MACHINE, &server.name);
        if has_unseen_disk(&machine.find().await?) {
            return None;
        }
        self.history.borrow_mut().destroyed(&server.name);
        bed.cloud.destroy(&server.id).await;
        Some(())
    }

    /// Spares the lists that the stated limits need to be true: the search for a server whose
    /// create got no answer, and the last look of a deletion where no record can stand in for it.
    fn pattern(&self, lists: Lists) -> Pattern {
        let needs_last_look = self.schedule.has(Event::outwits_records);
        Pattern::new("a list", move |request| {
            let has = |key| request.parameter(key).is_some();
            match (lists, request.call) {
                (Lists::Servers, Call::ListServers) => !has("name") && !has("keyword"),
                (Lists::Others, Call::Read) if has("command") => {
                    let command = request.parameter("command").unwrap();
                    command.starts_with("list")
                        && (command != "listVolumes" || has("virtualmachineid"))
                }
                (Lists::Others, Call::Read) => {
                    is_list(request) && !(needs_last_look && is_whole(request))
                }
                _ => false,
            }
        })
    }
}

fn path(request: &Request) -> &str {
    request.line.split('?').next().unwrap()
}

fn is_list(request: &Request) -> bool {
    let last = path(request).rsplit('/').next().unwrap();
    (last == "detail" || last.ends_with('s'))
        && !["limits", "details", "stats", "os-extra_specs"].contains(&last)
}

/// Whether it lists all of a kind that a Machine can own.
fn is_whole(request: &Request) -> bool {
    let is_of = |kind| path(request).ends_with(kind);
    request.parameter("project_id").is_some()
        || is_of("/members")
        || (is_of("/volumes/detail") && request.parameter("name").is_none())
}

fn choose<T>(mut items: Vec<T>, pick: usize) -> Option<T> {
    let index = pick.checked_rem(items.len())?;
    Some(items.swap_remove(index))
}

/// A stated limit: only its VM leads to a CloudStack data disk that is not yet recorded.
fn has_unseen_disk(machine: &Value) -> bool {
    let disk = &machine["status"]["providerStatus"]["record"]["dataDisk"];
    disk.is_object() && disk["id"].is_null()
}

fn inject(when: When, fault: Fault) -> Rule {
    match fault {
        Fault::Duplicate => when.duplicate(),
        Fault::Refuse(status) => when.refuse(status),
        Fault::FailAfter(status) => when.refuse_after(status),
        Fault::LoseRequest => when.lose_request(),
        Fault::LoseReply => when.lose_reply(),
        Fault::Hang => when.once().hold_reply(),
        Fault::Truncate => when.garble(),
        Fault::NotJson => when.replace("<html><body>Please log in to the proxy</body></html>"),
    }
}
