mod pools;

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use cloud::lifecycle::{AnyQuery, Facts, Outcome, Query, Record as _, Situation, driver};
use cloud::{
    Address, Class, Consent, Error, Goal, Identity, Instance, InstanceState, Observed,
    OwnershipContext, Peers, Result, Scope, State, Timing,
};
use jiff::Timestamp;

use super::backend::{Connection, Inputs};
use super::create::{ReserveQuota, ResolveSpec};
use super::record::Record;
use super::resources::floating_ip::{ReadFloatingIp, ResolveFloatingIp};
use super::resources::leftover_volumes::FindLeftovers;
use super::resources::member::balancers::{
    CheckPool, CountConnections, DescribeBalancer, ListAllMembers, ListMembers, LockBalancers,
    ReadMember,
};
use super::resources::member::join::ResolvePools;
use super::resources::port::{ListPorts, Listed};
use super::resources::volume::{ReadVolumes, VolumeState};
use super::resources::{FindMarked, FindUnused, Found, Kind, Resource};
use crate::client::BalancerFeatures;
use crate::client::balancer::{Member, MemberUpdate};
use crate::client::network::{FloatingIp, NewPort, Port, Trunk};
use crate::client::volume::NewVolume;
use crate::resolve::{DesiredFloatingIp, DesiredMember, Plan, PlannedPort};
use crate::spec::Spec;

/// A query that has yet to be answered.
struct Pending<'a>(Option<Box<dyn Any>>, &'a mut Facts);

impl Pending<'_> {
    fn on<Q: Query<Connection>>(mut self, answer: impl FnOnce(&Q) -> Result<Q::Answer>) -> Self {
        match self.0.take().map(|query| query.downcast::<Q>()) {
            Some(Ok(query)) => {
                let answer = answer(&query);
                self.1.insert(*query, answer);
            }
            Some(Err(other)) => self.0 = Some(other),
            None => {}
        }
        self
    }
}

struct Nobody;

impl Peers for Nobody {
    fn holder_of(&self, _: &str) -> Option<String> {
        None
    }

    fn other_servers(&self) -> usize {
        0
    }
}

fn identity() -> Identity {
    Identity {
        installation: "here".into(),
        namespace: "ns".into(),
        name: "m".into(),
        uid: "u".into(),
        cluster: "prod".into(),
    }
}

/// Machine `m`, whose plan has the port `m-0`, and the cloud that it finds.
struct Case {
    goal: Goal,
    spec: Result<Spec>,
    plan: Result<Plan>,
    record: Record,
    server: Option<Instance>,
    ports: Vec<Port>,
    trunks: Vec<Trunk>,
    users: Vec<Instance>,
    volumes: HashMap<String, VolumeState>,
    marked: Vec<Found>,
    floating_ip: Option<FloatingIp>,
    full_placements: Vec<bool>,
    admission: Result<()>,
    desired_members: Vec<Result<DesiredMember>>,
    /// Pool and load balancer have empty IDs.
    members: Vec<Member>,
    unlisted_member: Option<Member>,
    balancer: BalancerFeatures,
    pool: Result<()>,
    has_lock: bool,
    now: i64,
}

fn fresh() -> Case {
    let mut plan = Plan::default();
    let request = NewPort {
        name: "m-0".into(),
        ..NewPort::default()
    };
    plan.ports.push(PlannedPort {
        request,
        trunk: false,
    });
    Case {
        goal: Goal::Run,
        spec: Ok(Spec::default()),
        plan: Ok(plan),
        record: Record::default(),
        server: None,
        ports: Vec::new(),
        trunks: Vec::new(),
        users: Vec::new(),
        volumes: HashMap::new(),
        marked: Vec::new(),
        floating_ip: None,
        full_placements: vec![false],
        admission: Ok(()),
        desired_members: Vec::new(),
        members: Vec::new(),
        unlisted_member: None,
        balancer: BalancerFeatures::default(),
        pool: Ok(()),
        has_lock: true,
        now: 0,
    }
}

fn port(device_id: &str) -> Port {
    Port {
        id: "p".into(),
        name: "m-0".into(),
        device_id: device_id.into(),
        tags: vec!["ns-prod".into()],
        ..Port::default()
    }
}

fn server(state: InstanceState) -> Instance {
    let addresses = vec![Address::Internal("10.0.0.9".into())];
    Instance {
        id: "s".into(),
        name: "m".into(),
        state,
        addresses,
        mark: Some(identity().mark()),
        tags: vec!["ns-prod".into()],
        ..Instance::default()
    }
}

fn stranger() -> Instance {
    Instance {
        id: "x".into(),
        ..Instance::default()
    }
}

fn made(kind: Kind, name: &str, id: &str) -> Resource {
    let mut resource = Resource::planned(kind, name);
    resource.attempt.begin();
    resource.attempt.succeed(id);
    resource
}

/// Has made its port.
fn prepared() -> Case {
    fresh().with(|c| {
        c.record.server.set_scope(&Scope::default());
        c.record.spec_digest = "digest".into();
        c.record.resources.push(made(Kind::Port, "m-0", "p"));
        c.ports.push(port(""));
    })
}

fn launched(state: InstanceState) -> Case {
    prepared().with(|c| {
        c.record.server.attempt.begin();
        c.record.server.attempt.succeed("s");
        c.server = Some(server(state));
    })
}

fn broken(class: Class) -> Case {
    launched(InstanceState::Broken)
        .with(|c| c.server.as_mut().unwrap().fault = Some(Error::new(class, "fault")))
}

impl Case {
    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn deleted(self) -> Self {
        self.with(|c| c.goal = Goal::Remove)
    }

    fn with_volume(self, state: VolumeState) -> Self {
        self.with(|c| {
            c.plan.as_mut().unwrap().volumes.push(NewVolume {
                name: "m-root".into(),
                ..NewVolume::default()
            });
            c.record.resources.push(made(Kind::Volume, "m-root", "v"));
            c.volumes.insert("v".into(), state);
        })
    }

    #[rustfmt::skip]
    fn answer(&self, query: Box<dyn AnyQuery<Connection>>, facts: &mut Facts) {
        let asked = format!("{query:?}");
        let listed = Listed {
            ports: self.ports.clone(),
            trunks: self.trunks.clone(),
            servers: self.users.iter().map(|it| (it.id.clone(), Arc::new(it.clone()))).collect(),
        };
        let state = |id: &String| self.volumes.get(id).cloned().unwrap_or(VolumeState::Gone);
        let pending = Pending(Some(query), facts)
            .on(|_: &ResolveSpec| self.plan.clone())
            .on(|_: &ListPorts| Ok(Arc::new(listed)))
            .on(|read: &ReadVolumes| Ok(read.ids.iter().map(state).collect()))
            .on(|_: &FindLeftovers| Ok(Vec::new()))
            .on(|_: &FindMarked| Ok(self.marked.clone()))
            .on(|_: &FindUnused| Ok(Vec::new()))
            .on(|_: &ReadMember| Ok(self.unlisted_member.clone()))
            .on(|_: &DescribeBalancer| Ok(self.balancer.clone()))
            .on(|_: &CheckPool| self.pool.clone())
            .on(|_: &ResolveFloatingIp| Ok(Some(DesiredFloatingIp::Network("public".into()))))
            .on(|_: &ReadFloatingIp| Ok(self.floating_ip.clone()))
            .on(|_: &ReserveQuota| Ok(self.admission.clone().err().map(Into::into)))
            .on(|_: &ResolvePools| Ok(self.desired_members.clone()))
            .on(|_: &ListMembers| Ok(Arc::new([(String::new(), Ok(self.members.clone()))].into())))
            .on(|_: &ListAllMembers| Ok(Arc::default()))
            .on(|_: &LockBalancers| Ok([(String::new(), Ok(self.has_lock))].into()))
            .on(|_: &CountConnections| Err(Error::transient("none")));
        assert!(pending.0.is_none(), "unexpected {asked}");
    }

    /// Decides, keeps the record, and gives the outcome and the queries that it took.
    fn outcome(&mut self) -> (Outcome<Connection>, Vec<String>) {
        let server = self.server.clone().map(Arc::new);
        let situation = Situation {
            context: OwnershipContext {
                identity: &identity(),
                cluster_tag: "ns-prod",
                claimed_id: None,
                scope: &Scope::default(),
                consent: &Consent::default(),
                peers: &Nobody,
                timing: &Timing::default(),
                now: Timestamp::constant(self.now, 0),
            },
            goal: self.goal,
            observed: &Observed {
                by_id: server.clone(),
                marked: server.into_iter().collect(),
                ..Observed::default()
            },
            provider_id_prefix: "openstack:///",
            inputs: &Inputs {
                spec: self.spec.clone(),
                spec_digest: "digest".into(),
                vips: Vec::new(),
                matched_at: None,
                full_placements: self.full_placements.clone(),
            },
        };
        let (mut facts, mut queries) = (Facts::default(), Vec::new());
        loop {
            match driver::run::<Connection>(&situation, &self.record, &facts) {
                Ok(outcome) => {
                    self.record = outcome.record.clone();
                    return (outcome, queries);
                }
                Err(query) => {
                    let asked = format!("{query:?}");
                    assert!(!queries.contains(&asked), "asked twice: {asked}");
                    self.answer(query, &mut facts);
                    queries.push(asked);
                }
            }
        }
    }

    /// The effects in words, else the state.
    fn step(&mut self) -> String {
        let (outcome, _) = self.outcome();
        let in_words = |text: String| {
            let words: Vec<_> = text.split(['(', ' ', ',']).collect();
            match words[..] {
                ["Create", _, _, request, ..] => format!("Create {}", request.replace("New", "")),
                ["Delete", kind, ..] => format!("Delete {kind}"),
                _ => words[0].to_owned(),
            }
        };
        let effects: Vec<_> = outcome
            .effects
            .iter()
            .map(|it| in_words(format!("{it:?}")))
            .collect();
        match outcome.report.state {
            _ if !effects.is_empty() => effects.join(", "),
            State::Waiting(wait) => wait.reason.name(),
            State::Failed(failure, _) => failure.as_str().to_owned(),
            State::Working if self.record.is_rolling_back() => "rolling back".to_owned(),
            other => in_words(format!("{other:?}")),
        }
    }
}

fn assert_steps<const N: usize>(table: [(&str, Case, &str); N]) {
    for (situation, mut case, expected) in table {
        assert_eq!(case.step(), expected, "{situation}");
    }
}

#[test]
#[rustfmt::skip]
fn resources_come_before_the_server() {
    let left = |device_id: &str| fresh().with(|c| c.ports.push(port(device_id)));
    let retrying = || prepared().with(|c| { c.record.server.attempt.begin(); c.record.server.attempt.clear() });
    assert_steps([
        ("new", fresh(), "Create Port"),
        ("a wrong name", fresh().with(|c| c.plan = Err(Error::invalid("x"))), "InvalidConfiguration"),
        ("a missing network", fresh().with(|c| c.plan = Err(Error::waiting("x"))), "Retry"),
        ("an outage", fresh().with(|c| c.plan = Err(Error::transient("x"))), "Retry"),
        ("untagged", prepared().with(|c| { c.record.resources[0].needs_tags = true; c.plan.as_mut().unwrap().ports[0].request.tags = vec!["t".into()] }), "Tag"),
        ("prepared", prepared(), "CreateServer"),
        ("the spec was edited", prepared().with(|c| c.record.spec_digest = "old".into()), "Delete Port"),
        ("a retry keeps its port", retrying(), "CreateServer"),
        ("a retry has lost its port", retrying().with(|c| c.ports.clear()), "rolling back"),
        ("a port left behind", left(""), "CreateServer"),
        ("a dead server holds it", left("x"), "FreePort"),
        ("a live server holds it", left("x").with(|c| c.users.push(stranger())), "Create Port"),
        ("another cluster's", left("").with(|c| c.ports[0].tags.clear()), "Create Port"),
        ("another project's", left("").with(|c| c.ports[0].project_id = "other".into()), "Create Port"),
        ("another Machine's", left("").with(|c| c.ports[0].description = "machinewright:a:b:c".into()), "Create Port"),
        ("a volume in the making", prepared().with_volume(VolumeState::Busy("creating".into())), "Creating"),
        ("a volume made", prepared().with_volume(VolumeState::Available), "CreateServer"),
        ("a stale reservation", prepared().with_volume(VolumeState::Reserved(vec!["a".into()])), "DeleteAttachment"),
        ("a volume in error", prepared().with_volume(VolumeState::Failed(Error::transient("x"))), "CreateError"),
    ]);
}

#[test]
fn everything_is_marked_at_birth_and_recorded_beforehand() {
    let (outcome, _) = fresh().outcome();
    assert!(outcome.record.resources[0].attempt.is_open());
    assert!(format!("{:?}", outcome.effects).contains("machinewright:here:ns:u"));
    let (outcome, queries) = prepared().outcome();
    assert!(outcome.record.server.attempt.is_open());
    assert!(format!("{:?}", outcome.effects).contains("machinewright:here:ns:u"));
    assert_eq!(queries, ["ResolveSpec(0)"]);
}

#[test]
fn a_machine_that_does_not_fit_begins_nothing() {
    let mut case = fresh().with(|c| c.admission = Err(Error::new(Class::Quota, "no cores")));
    assert_eq!(case.step(), "WaitingForQuota");
    assert!(!case.record.has_begun());
}

#[test]
fn after_an_unknown_outcome_the_next_attempt_gets_new_ports() {
    let mut case = prepared();
    assert_eq!([case.step(), case.step()], ["CreateServer", "Settling"]);
    case.now += 60;
    assert_eq!(case.step(), "Delete Port");
    case.ports.clear();
    assert_eq!([case.step(), case.step()], ["Working", "Create Port"]);
}

#[test]
fn a_server_that_no_list_shows_is_found_through_its_port() {
    let mut case = prepared().with(|c| {
        c.ports = vec![port("s")];
        c.users.push(server(InstanceState::Building));
    });
    assert_eq!([case.step(), case.step()], ["CreateServer", "Settling"]);
    case.now += 60;
    assert_eq!(case.step(), "Working");
    assert_eq!(case.record.server.id(), Some("s"));
}

#[test]
fn a_port_whose_reply_was_lost_is_found_by_its_mark_or_waited_out() {
    let mut case = fresh();
    assert_eq!([case.step(), case.step()], ["Create Port", "Settling"]);
    case.marked.push(Found::from(&port("")));
    assert_eq!(case.step(), "CreateServer");

    let mut case = fresh();
    assert_eq!(case.step(), "Create Port");
    case.goal = Goal::Remove;
    assert_eq!(case.step(), "Settling");
    case.now += 60;
    assert_eq!(case.step(), "Removed");
}

#[test]
#[rustfmt::skip]
fn a_server_is_followed_and_looked_after() {
    let running = || launched(InstanceState::Running);
    let addressed = || running().with(|c| c.record.resources[0].addresses = vec!["10.1.0.9".into()]);
    let floating = |port_id: Option<&str>| running().with(|c| {
        c.spec.as_mut().unwrap().floating_ip_network = "public".into();
        c.record.resources.push(made(Kind::FloatingIp, "m", "f"));
        c.floating_ip = Some(FloatingIp { id: "f".into(), floating_network_id: "public".into(), port_id: port_id.map(Into::into), ..FloatingIp::default() });
    });
    assert_steps([
        ("building", launched(InstanceState::Building), "Booting"),
        ("running", running(), "Ready"),
        ("running with a spoilt spec", running().with(|c| c.spec = Err(Error::invalid("x"))), "Ready"),
        ("unmarked", running().with(|c| c.server.as_mut().unwrap().mark = None), "MarkServer"),
        ("broken", broken(Class::Transient), "CreateError"),
        ("over quota", broken(Class::Quota), "WaitingForQuota"),
        ("no capacity", broken(Class::NoCapacity), "InsufficientResources"),
        ("gone for good", running().with(|c| { c.record.server.provisioned = true; c.server = None }), "Lost"),
        ("gone while building", running().with(|c| c.server = None), "Delete Port"),
        ("a port was deleted", addressed().with(|c| c.ports.clear()), "PortLost"),
        ("a port was detached", addressed(), "PortLost"),
        ("a port got another address", addressed().with(|c| c.ports = vec![port("s")]), "Ready"),
        ("wants a floating IP", floating(None).with(|c| c.record.forget("f")), "Create FloatingIp"),
        ("has it", floating(Some("p")), "Ready"),
        ("it was detached", floating(None), "MoveFloatingIp"),
        ("no longer wants the user's", floating(Some("p")).with(|c| { c.record.forget("f"); c.record.borrowed_ip = Some("198.18.0.9".into()) }), "MoveFloatingIp"),
        ("a list omits the user's", running().with(|c| { c.record.borrowed_ip = Some("198.18.0.9".into()); c.server.as_mut().unwrap().addresses.push(Address::External("198.18.0.9".into())) }), "Retry"),
        ("it was moved", floating(Some("q")), "Retry"),
        ("wants another", floating(Some("p")).with(|c| c.floating_ip.as_mut().unwrap().floating_network_id.clear()), "Delete FloatingIp"),
    ]);
    assert_eq!(running().outcome().1, [""; 0], "a Machine at rest asks nothing");
}

#[test]
fn a_fallback_starts_from_nothing_and_full_placements_are_skipped() {
    let mut case = broken(Class::NoCapacity).with(|c| c.full_placements = vec![false; 2]);
    assert_eq!([case.step(), case.step()], ["NoCapacity", "DeleteServer"]);
    case.server = None;
    assert_eq!(case.step(), "Delete Port");
    case.ports.clear();
    case.step();
    assert_eq!(case.outcome().1[0], "ResolveSpec(1)");

    let mut next = fresh().with(|c| c.full_placements = vec![true; 3]);
    assert_eq!(next.outcome().1[0], "ResolveSpec(2)");
}

#[test]
#[rustfmt::skip]
fn deletion_goes_server_first_and_spares_what_others_use() {
    let trunked = || prepared().deleted().with(|c| {
        c.record.resources.push(made(Kind::Trunk, "m-0", "t"));
        c.trunks.push(Trunk { id: "t".into(), port_id: "p".into(), ..Trunk::default() });
    });
    let volume = |state| prepared().deleted().with(|c| c.ports.clear()).with_volume(state);
    assert_steps([
        ("a server", launched(InstanceState::Building).deleted(), "DeleteServer"),
        ("a locked server", launched(InstanceState::Running).deleted().with(|c| c.server.as_mut().unwrap().locked = true), "ServerLocked"),
        ("an open attempt", prepared().deleted().with(|c| c.record.server.attempt.begin()), "Settling"),
        ("a port", prepared().deleted().with(|c| c.spec = Err(Error::invalid("x"))), "Delete Port"),
        ("a trunk on it", trunked(), "Delete Trunk"),
        ("a stranger uses both", trunked().with(|c| { c.ports = vec![port("x")]; c.users.push(stranger()) }), "Removed"),
        ("an earlier provider's port", fresh().deleted().with(|c| c.ports.push(Port { name: "m".into(), ..port("") })), "Delete Port"),
        ("a free volume", volume(VolumeState::Available), "DeleteVolume"),
        ("a volume on its way out", volume(VolumeState::Busy("deleting".into())), "Deleting"),
        ("a volume that is stuck", volume(VolumeState::Busy("error_deleting".into())).with(|c| { c.step(); c.now += 300 }), "DeleteOverdue"),
        ("two floating IPs that were moved", prepared().deleted().with(|c| { c.record.resources.extend([made(Kind::FloatingIp, "m", "f"), made(Kind::FloatingIp, "m", "g")]); c.floating_ip = Some(FloatingIp { port_id: Some("q".into()), ..FloatingIp::default() }) }), "Delete Port"),
        ("a floating IP that was moved", prepared().deleted().with(|c| { c.record.resources.push(made(Kind::FloatingIp, "m", "f")); c.floating_ip = Some(FloatingIp { port_id: Some("q".into()), ..FloatingIp::default() }) }), "Delete Port"),
        ("a reserved volume", volume(VolumeState::Reserved(vec!["a".into()])), "DeleteAttachment"),
        ("a stranger's volume by now", volume(VolumeState::Attached("x".into())), "Removed"),
        ("nothing", fresh().deleted(), "Removed"),
    ]);
}

#[test]
fn missing_tags_are_sent_again_only_once() {
    let mut case =
        launched(InstanceState::Running).with(|c| c.server.as_mut().unwrap().tags.clear());
    assert_eq!(case.step(), "TagServer");
    case.record.was_tagged_again = true;
    assert_eq!(case.step(), "Ready");
}
