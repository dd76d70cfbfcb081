mod pools;

use std::collections::HashMap;

use cloud::{Address, Class, Consent, Identity, Peers, Scope, Timing};

use super::*;
use crate::client::balancer::{Member, MemberUpdate};
use crate::client::network::{FloatingIp, NewPort, Port, Trunk};
use crate::client::volume::NewVolume;
use crate::provider::effect::MemberChange;
use crate::provider::facts::{Ports, VolumeState};
use crate::provider::record::{Kind, Part};
use crate::resolve::{FloatingIpWish, Plan, PlannedPort, PoolWish};

struct Nobody;

impl Peers for Nobody {
    fn holder_of(&self, _: &str) -> Option<String> {
        None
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
    holders: Vec<Instance>,
    volumes: HashMap<String, VolumeState>,
    marked: Vec<Part>,
    floating_ip: Option<FloatingIp>,
    full_placements: Vec<bool>,
    admission: Result<()>,
    pool_wishes: Vec<Result<PoolWish>>,
    /// Pool and load balancer have empty IDs.
    members: Vec<Member>,
    has_turn: bool,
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
        holders: Vec::new(),
        volumes: HashMap::new(),
        marked: Vec::new(),
        floating_ip: None,
        full_placements: vec![false],
        admission: Ok(()),
        pool_wishes: Vec::new(),
        members: Vec::new(),
        has_turn: true,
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

fn server(lifecycle: Lifecycle) -> Instance {
    let addresses = vec![Address::Internal("10.0.0.9".into())];
    Instance {
        id: "s".into(),
        lifecycle,
        addresses,
        mark: Some(identity().mark()),
        ..Instance::default()
    }
}

fn stranger() -> Instance {
    Instance {
        id: "x".into(),
        ..Instance::default()
    }
}

fn made(kind: Kind, name: &str, id: &str) -> Part {
    let mut part = Part::planned(kind, name);
    part.slot.begin();
    part.slot.fill(id);
    part
}

/// Has made its port.
fn prepared() -> Case {
    fresh().with(|c| {
        c.record.tenure.settle_in(&Scope::default());
        c.record.spec_digest = "digest".into();
        c.record.parts.push(made(Kind::Port, "m-0", "p"));
        c.ports.push(port(""));
    })
}

fn launched(lifecycle: Lifecycle) -> Case {
    prepared().with(|c| {
        c.record.tenure.server.begin();
        c.record.tenure.server.fill("s");
        c.server = Some(server(lifecycle));
    })
}

fn broken(class: Class) -> Case {
    launched(Lifecycle::Broken)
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
            c.record.parts.push(made(Kind::Volume, "m-root", "v"));
            c.volumes.insert("v".into(), state);
        })
    }

    fn answer(&self, question: &Question, facts: &mut Facts) {
        let holders = self
            .holders
            .iter()
            .map(|server| (server.id.clone(), Arc::new(server.clone())));
        let ports = Ports {
            ports: self.ports.clone(),
            trunks: self.trunks.clone(),
            holders: holders.collect(),
        };
        match question {
            Question::Plan { .. } => facts.plan = Some(self.plan.clone()),
            Question::PortsNamed(_) => facts.ports_named = Some(Ok(Arc::new(ports))),
            Question::PortsById(_) => facts.ports_by_id = Some(Ok(Arc::new(ports))),
            Question::Volumes(_) => facts.volumes = Some(Ok(self.volumes.clone())),
            Question::VolumesLeft => facts.volumes_left = Some(Ok(Vec::new())),
            Question::Marked(_) => facts.marked = Some(Ok(self.marked.clone())),
            Question::FloatingIpWish => {
                facts.floating_ip_wish = Some(Ok(Some(FloatingIpWish::Network("public".into()))))
            }
            Question::FloatingIp(_, value) => {
                facts
                    .floating_ips
                    .insert(value.clone(), Some(Ok(self.floating_ip.clone())));
            }
            Question::Admission(_) => facts.admission = Some(self.admission.clone()),
            Question::PoolWishes => facts.pool_wishes = Some(Ok(self.pool_wishes.clone())),
            Question::PoolMembers(_) => {
                let pools = [(String::new(), Ok(self.members.clone()))];
                facts.pool_members = Some(Ok(Arc::new(pools.into())));
            }
            Question::PoolScan => facts.pool_scan = Some(Ok(Arc::default())),
            Question::Turns(_) => {
                facts.turns = Some(Ok([(String::new(), Ok(self.has_turn))].into()))
            }
            Question::Connections(_) => facts.connections = Some(Err(Error::transient("none"))),
            other => panic!("unexpected {other:?}"),
        }
    }

    /// Decides, keeps the record, and gives the outcome and the questions that it took.
    fn outcome(&mut self) -> (Outcome, Vec<Question>) {
        let server = self.server.clone().map(Arc::new);
        let situation = Situation {
            claim: Claim {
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
            spec: &self.spec,
            spec_digest: "digest",
            sightings: &Sightings {
                sought: server.clone(),
                marked: server.into_iter().collect(),
                ..Sightings::default()
            },
            full_placements: &self.full_placements,
        };
        let (mut facts, mut questions) = (Facts::default(), Vec::new());
        loop {
            match decide(&situation, &self.record, &facts) {
                Ok(outcome) => {
                    self.record = outcome.record.clone();
                    return (outcome, questions);
                }
                Err(question) => {
                    assert!(!questions.contains(&question), "asked twice: {question:?}");
                    self.answer(&question, &mut facts);
                    questions.push(question);
                }
            }
        }
    }

    /// The effects in words, else the state.
    fn step(&mut self) -> String {
        let (outcome, _) = self.outcome();
        let first_word = |text: String| text.split(['(', ' ']).next().unwrap().to_owned();
        let effects: Vec<_> = outcome
            .effects
            .iter()
            .map(|effect| match effect {
                Effect::Create { part, .. } => format!("Create {}", part.kind()),
                Effect::Delete { kind, .. } => format!("Delete {kind}"),
                other => first_word(format!("{other:?}")),
            })
            .collect();
        match outcome.report.state {
            _ if !effects.is_empty() => effects.join(", "),
            State::Waiting(wait) => wait.reason.name(),
            State::Failed(failure, _) => failure.as_str().to_owned(),
            State::Working if self.record.is_scrapped => "scrapped".to_owned(),
            other => first_word(format!("{other:?}")),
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
fn parts_come_before_the_server() {
    let left = |device_id: &str| fresh().with(|c| c.ports.push(port(device_id)));
    let retrying = || prepared().with(|c| { c.record.tenure.server.begin(); c.record.tenure.server.clear() });
    assert_steps([
        ("new", fresh(), "Create port"),
        ("a wrong name", fresh().with(|c| c.plan = Err(Error::invalid("x"))), "InvalidConfiguration"),
        ("a missing network", fresh().with(|c| c.plan = Err(Error::waiting("x"))), "Troubled"),
        ("an outage", fresh().with(|c| c.plan = Err(Error::transient("x"))), "Troubled"),
        ("untagged", prepared().with(|c| { c.record.parts[0].needs_tags = true; c.plan.as_mut().unwrap().ports[0].request.tags = vec!["t".into()] }), "Tag"),
        ("prepared", prepared(), "CreateServer"),
        ("the spec was edited", prepared().with(|c| c.record.spec_digest = "old".into()), "Delete port"),
        ("a retry keeps its port", retrying(), "CreateServer"),
        ("a retry has lost its port", retrying().with(|c| c.ports.clear()), "scrapped"),
        ("a port left behind", left(""), "CreateServer"),
        ("a dead server holds it", left("x"), "FreePort"),
        ("a live server holds it", left("x").with(|c| c.holders.push(stranger())), "Create port"),
        ("another cluster's", left("").with(|c| c.ports[0].tags.clear()), "Create port"),
        ("another Machine's", left("").with(|c| c.ports[0].description = "machinewright:a:b:c".into()), "Create port"),
        ("a volume in the making", prepared().with_volume(VolumeState::Busy("creating".into())), "Creating"),
        ("a volume made", prepared().with_volume(VolumeState::Available), "CreateServer"),
        ("a stale reservation", prepared().with_volume(VolumeState::Stranded(vec!["a".into()])), "DeleteAttachment"),
        ("a volume in error", prepared().with_volume(VolumeState::Failed("x".into())), "CreateError"),
    ]);
}

#[test]
fn everything_is_marked_at_birth_and_recorded_beforehand() {
    let (outcome, _) = fresh().outcome();
    assert!(outcome.record.parts[0].slot.is_open());
    assert!(format!("{:?}", outcome.effects).contains("machinewright:here:ns:u"));
    let (outcome, questions) = prepared().outcome();
    assert!(outcome.record.tenure.server.is_open());
    assert!(format!("{:?}", outcome.effects).contains("machinewright:here:ns:u"));
    assert_eq!(questions, [Question::Plan { placement: 0 }]);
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
    assert_eq!(case.step(), "Delete port");
    case.ports.clear();
    assert_eq!([case.step(), case.step()], ["Working", "Create port"]);
}

#[test]
fn a_server_that_no_list_shows_is_found_through_its_port() {
    let mut case = prepared().with(|c| {
        c.ports = vec![port("s")];
        c.holders.push(server(Lifecycle::Building));
    });
    assert_eq!([case.step(), case.step()], ["CreateServer", "Settling"]);
    case.now += 60;
    assert_eq!(case.step(), "Working");
    assert_eq!(case.record.tenure.server.id.as_deref(), Some("s"));
}

#[test]
fn a_port_whose_reply_was_lost_is_found_by_its_mark_or_waited_out() {
    let mut case = fresh();
    assert_eq!([case.step(), case.step()], ["Create port", "Settling"]);
    case.marked.push(Part::existing(Kind::Port, "m-0", "p"));
    assert_eq!(case.step(), "CreateServer");

    let mut case = fresh();
    assert_eq!(case.step(), "Create port");
    case.goal = Goal::Remove;
    assert_eq!(case.step(), "Settling");
    case.now += 60;
    assert_eq!(case.step(), "Removed");
}

#[test]
#[rustfmt::skip]
fn a_server_is_followed_and_looked_after() {
    let running = || launched(Lifecycle::Running);
    let addressed = || running().with(|c| c.record.parts[0].addresses = vec!["10.1.0.9".into()]);
    let floating = |port_id: Option<&str>| running().with(|c| {
        c.spec.as_mut().unwrap().floating_ip_network = "public".into();
        c.record.parts.push(made(Kind::FloatingIp, "m", "f"));
        c.floating_ip = Some(FloatingIp { id: "f".into(), floating_network_id: "public".into(), port_id: port_id.map(Into::into), ..FloatingIp::default() });
    });
    assert_steps([
        ("building", launched(Lifecycle::Building), "Booting"),
        ("running", running(), "Ready"),
        ("running with a spoilt spec", running().with(|c| c.spec = Err(Error::invalid("x"))), "Ready"),
        ("unmarked", running().with(|c| c.server.as_mut().unwrap().mark = None), "MarkServer"),
        ("broken", broken(Class::Transient), "CreateError"),
        ("over quota", broken(Class::Quota), "WaitingForQuota"),
        ("no capacity", broken(Class::NoCapacity), "InsufficientResources"),
        ("gone for good", running().with(|c| { c.record.tenure.provisioned = true; c.server = None }), "Lost"),
        ("gone while building", running().with(|c| c.server = None), "Delete port"),
        ("a port was deleted", addressed().with(|c| c.ports.clear()), "PortLost"),
        ("a port was detached", addressed(), "PortLost"),
        ("a port got another address", addressed().with(|c| c.ports = vec![port("s")]), "Ready"),
        ("wants a floating IP", floating(None).with(|c| c.record.forget("f")), "Create floating IP"),
        ("has it", floating(Some("p")), "Ready"),
        ("it was detached", floating(None), "MoveFloatingIp"),
        ("no longer wants the user's", floating(Some("p")).with(|c| { c.record.forget("f"); c.record.borrowed_ip = Some("198.18.0.9".into()) }), "MoveFloatingIp"),
        ("it was moved", floating(Some("q")), "Troubled"),
        ("wants another", floating(Some("p")).with(|c| c.floating_ip.as_mut().unwrap().floating_network_id.clear()), "Delete floating IP"),
    ]);
    assert_eq!(running().outcome().1, [], "a Machine at rest asks nothing");
}

#[test]
fn a_fallback_starts_from_nothing_and_full_placements_are_skipped() {
    let mut case = broken(Class::NoCapacity).with(|c| c.full_placements = vec![false; 2]);
    assert_eq!([case.step(), case.step()], ["NoCapacity", "DeleteServer"]);
    case.server = None;
    assert_eq!(case.step(), "Delete port");
    case.ports.clear();
    case.step();
    assert_eq!(case.outcome().1[0], Question::Plan { placement: 1 });

    let mut next = fresh().with(|c| c.full_placements = vec![true; 3]);
    assert_eq!(next.outcome().1[0], Question::Plan { placement: 2 });
}

#[test]
#[rustfmt::skip]
fn deletion_goes_server_first_and_spares_what_others_use() {
    let trunked = || prepared().deleted().with(|c| {
        c.record.parts.push(made(Kind::Trunk, "m-0", "t"));
        c.trunks.push(Trunk { id: "t".into(), port_id: "p".into(), ..Trunk::default() });
    });
    let volume = |state| prepared().deleted().with(|c| c.ports.clear()).with_volume(state);
    assert_steps([
        ("a server", launched(Lifecycle::Building).deleted(), "DeleteServer"),
        ("a locked server", launched(Lifecycle::Running).deleted().with(|c| c.server.as_mut().unwrap().locked = true), "ServerLocked"),
        ("an open attempt", prepared().deleted().with(|c| c.record.tenure.server.begin()), "Settling"),
        ("a port", prepared().deleted().with(|c| c.spec = Err(Error::invalid("x"))), "Delete port"),
        ("a trunk on it", trunked(), "Delete trunk"),
        ("a stranger uses both", trunked().with(|c| { c.ports = vec![port("x")]; c.holders.push(stranger()) }), "Removed"),
        ("an earlier provider's port", fresh().deleted().with(|c| c.ports.push(Port { name: "m".into(), ..port("") })), "Delete port"),
        ("a free volume", volume(VolumeState::Available), "Delete volume"),
        ("a volume on its way out", volume(VolumeState::Busy("deleting".into())), "Deleting"),
        ("a volume that is stuck", volume(VolumeState::Busy("error_deleting".into())).with(|c| { c.step(); c.now += 300 }), "DeleteOverdue"),
        ("two floating IPs that were moved", prepared().deleted().with(|c| { c.record.parts.extend([made(Kind::FloatingIp, "m", "f"), made(Kind::FloatingIp, "m", "g")]); c.floating_ip = Some(FloatingIp { port_id: Some("q".into()), ..FloatingIp::default() }) }), "Delete port"),
        ("a floating IP that was moved", prepared().deleted().with(|c| { c.record.parts.push(made(Kind::FloatingIp, "m", "f")); c.floating_ip = Some(FloatingIp { port_id: Some("q".into()), ..FloatingIp::default() }) }), "Delete port"),
        ("a reserved volume", volume(VolumeState::Stranded(vec!["a".into()])), "DeleteAttachment"),
        ("a stranger's volume by now", volume(VolumeState::Attached("x".into())), "Removed"),
        ("nothing", fresh().deleted(), "Removed"),
    ]);
}
