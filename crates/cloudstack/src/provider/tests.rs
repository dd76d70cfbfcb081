use std::any::Any;
use std::sync::Arc;

use cloud::lifecycle::{Facts, Record as _, Situation, driver};
use cloud::{
    Class, Consent, Error, Failure, Goal, Identity, Instance, InstanceState, Observed,
    OwnershipContext, Peers, Result, Scope, State, Timing,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::backend::{Connection, Inputs};
use super::disk::Disks;
use super::record::{DataDisk, Record, StartedJob};
use super::vm::{ReadJob, ResolveSpec};
use crate::client::{Job, Tag, Volume};
use crate::plan::Plan;
use crate::spec::Spec;

const NOW: Timestamp = Timestamp::constant(1000, 0);

struct Alone;

impl Peers for Alone {
    fn holder_of(&self, _: &str) -> Option<String> {
        None
    }

    fn other_servers(&self) -> usize {
        0
    }
}

fn me() -> Identity {
    Identity {
        uid: "me".into(),
        ..Identity::default()
    }
}

/// Running, marked and tagged.
fn vm(change: impl FnOnce(&mut Instance)) -> Arc<Instance> {
    let mut vm = Instance {
        id: "vm".into(),
        state: InstanceState::Running,
        addresses: vec![cloud::Address::Internal("10.0.0.1".into())],
        created: NOW,
        mark: Some(me().mark()),
        tags: vec!["machinewright-cluster=".into(), "Team=other".into()],
        ..Instance::default()
    };
    change(&mut vm);
    Arc::new(vm)
}

fn disk(id: &str, name: &str, vm: Option<&str>) -> Volume {
    Volume {
        id: id.into(),
        name: name.into(),
        created: NOW,
        vm: vm.map(Into::into),
        ..Volume::default()
    }
}

struct Case {
    goal: Goal,
    spec: Spec,
    record: Record,
    observed: Observed,
    claimed_id: Option<&'static str>,
    last_job: Option<Job>,
    plan: Result<Plan>,
    deploy_job: Option<Job>,
    disks: Vec<Volume>,
}

fn tagged(tags: Value) -> Spec {
    let spec = json!({
        "credentialsSecret": {"name": "keys"}, "template": "t", "serviceOffering": "s", "tags": tags,
    });
    Spec::checked(&spec).unwrap()
}

fn fresh() -> Case {
    Case {
        goal: Goal::Run,
        spec: tagged(json!({"team": "web"})),
        record: Record::default(),
        observed: Observed::default(),
        claimed_id: None,
        last_job: None,
        plan: Ok(Plan::default()),
        deploy_job: None,
        disks: Vec::new(),
    }
}

fn deployed(change: impl FnOnce(&mut Instance)) -> Case {
    fresh().with(|it| {
        it.record.server.set_scope(&Scope::default());
        it.record.server.attempt.begin();
        it.record.server.attempt.succeed("vm");
        it.observed.by_id = Some(vm(change));
    })
}

impl Case {
    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn deleted(self) -> Self {
        self.with(|it| it.goal = Goal::Remove)
    }

    fn with_job(mut self, job: Job, age: i64) -> Self {
        self.record.last_job = Some(StartedJob {
            id: "j".into(),
            started: Timestamp::constant(1000 - age, 0),
        });
        self.last_job = Some(job);
        self
    }

    /// With the effects in words.
    fn decide(self) -> (State, String, Record) {
        let situation = Situation {
            context: OwnershipContext {
                identity: &me(),
                cluster_tag: "",
                claimed_id: self.claimed_id,
                scope: &Scope::default(),
                consent: &Consent::default(),
                peers: &Alone,
                timing: &Timing::default(),
                now: NOW,
            },
            goal: self.goal,
            observed: &self.observed,
            provider_id_prefix: "cloudstack:///",
            inputs: &Inputs {
                spec: Some(self.spec),
                has_data_disk: false,
                last_job: self.last_job,
            },
        };
        let mut facts = Facts::default();
        loop {
            let query: Box<dyn Any> =
                match driver::run::<Connection>(&situation, &self.record, &facts) {
                    Ok(it) => return (it.report.state, format!("{:?}", it.effects), it.record),
                    Err(query) => query,
                };
            match query
                .downcast::<Disks>()
                .map_err(|it| it.downcast::<ReadJob>())
            {
                Ok(disks) if *disks == Disks::Marked => facts.insert(*disks, Ok(Vec::new())),
                Ok(disks) => facts.insert(*disks, Ok(self.disks.clone())),
                Err(Ok(job)) => facts.insert(*job, Ok(self.deploy_job.clone())),
                Err(Err(other)) => {
                    facts.insert(*other.downcast::<ResolveSpec>().unwrap(), self.plan.clone())
                }
            }
        }
    }
}

#[test]
#[rustfmt::skip]
fn each_situation_has_its_step() {
    let untagged = || deployed(|vm| vm.tags.truncate(1));
    let tag = r#"[Tag("vm", {"team": "web"})]"#;
    let failed = || Job::Failed(Error::transient("no"));
    let late = |case: &mut Case| case.observed.marked = vec![vm(|vm| vm.id = "late".into())];
    let broken = |case: &mut Case| case.observed.marked = vec![vm(|vm| (vm.id, vm.state) = ("late".into(), InstanceState::Broken))];
    let given_up = |case: &mut Case| { case.record.server.attempt.clear(); case.observed.by_id = None };
    let lost = |holder| deployed(|_| {}).with(|it| {
        (it.record.server.provisioned, it.observed.by_id) = (true, None);
        it.record.data_disk = Some(DataDisk { id: Some("d".into()), settled: true });
        it.disks = vec![disk("d", "DATA-1", holder)];
    });
    let anothers = |vm: &mut Instance| vm.mark = Some(Identity { installation: "other".into(), ..Identity::default() }.mark());
    for (name, case, expected) in [
        ("at rest", deployed(|_| {}), "[]"),
        ("adopted", deployed(|vm| vm.mark = None), r#"[Mark("vm")]"#),
        ("untagged", untagged(), tag),
        ("being tagged", untagged().with_job(Job::Pending, 99), "[]"),
        ("tagging just failed", untagged().with_job(failed(), 29), "[]"),
        ("tagging failed long ago", untagged().with_job(failed(), 30), tag),
        ("a late twin", deployed(|_| {}).with(late), r#"[Destroy("late")]"#),
        ("a late VM is the only one", deployed(|_| {}).with(given_up).with(late), "[]"),
        ("a broken one holds the name", deployed(|_| {}).with(given_up).with(broken), r#"[Destroy("late")]"#),
        ("deleted", deployed(|_| {}).deleted(), r#"[Destroy("vm")]"#),
        ("refused", deployed(anothers).deleted().with(late), "[]"),
        ("lost", lost(None), "[]"),
        ("lost and deleted", lost(None).deleted(), r#"[DeleteDisk("d")]"#),
        ("its disk serves another", lost(Some("other")).deleted(), "[]"),
    ] {
        assert_eq!(case.decide().1, expected, "{name}");
    }
}

#[test]
#[rustfmt::skip]
fn an_edit_of_tags_removes_only_what_the_spec_put_there() {
    let edited = |tags, present: &str| {
        let with_tags = |vm: &mut Instance| drop(vm.tags.splice(1.., present.split(' ').map(Into::into)));
        let record = deployed(|_| {}).decide().2;
        deployed(with_tags).with(|it| (it.record, it.spec) = (record, tagged(tags)))
    };
    let untag = r#"[Untag("vm", ["team"])]"#;
    for (name, case, effects, state) in [
        ("removed", edited(json!({}), "team=web x=1"), untag, State::Working),
        ("gone", edited(json!({}), "x=1"), "[]", State::Ready),
        ("changed", edited(json!({"team": "db"}), "team=web x=1"), untag, State::Working),
        ("to be put back", edited(json!({"team": "db"}), "x=1"), r#"[Tag("vm", {"team": "db"})]"#, State::Working),
        ("respelt", edited(json!({"Team": "web"}), "team=web"), "[]", State::Ready),
        ("a job runs", edited(json!({}), "x=1").with_job(Job::Pending, 1), "[]", State::Working),
    ] {
        let (reported, sent, _) = case.decide();
        assert_eq!((&*sent, reported), (effects, state), "{name}");
    }
}

#[test]
fn a_deploy_is_recorded_before_it_is_sent() {
    let (_, effects, record) = fresh().decide();
    assert!(effects.starts_with("[Deploy("));
    assert!(record.has_begun() && record.server.attempt.is_open());
}

#[test]
fn only_a_definite_answer_fails_a_machine() {
    let unresolved = |error| fresh().with(|it| it.plan = Err(error));
    let halted = |error: Option<Error>| {
        deployed(|vm| vm.state = InstanceState::Stopped).with(|it| {
            (it.record.deploy_job, it.deploy_job) = (Some("j".into()), error.map(Job::Failed))
        })
    };
    for (case, expected) in [
        (
            unresolved(Error::invalid("")),
            Some(Failure::InvalidConfiguration),
        ),
        (unresolved(Error::transient("")), None),
        (unresolved(Error::waiting("")), None),
        (halted(None), None),
        (
            halted(Some(Error::transient(""))),
            Some(Failure::CreateError),
        ),
        (
            halted(Some(Error::new(Class::NoCapacity, ""))),
            Some(Failure::InsufficientResources),
        ),
    ] {
        let failure = match case.decide() {
            (State::Failed(failure, _), effects, _) if effects == "[]" => Some(failure),
            _ => None,
        };
        assert_eq!(failure, expected);
    }
}

#[test]
fn only_the_disk_that_came_with_the_vm_is_claimed() {
    let moved_here = Volume {
        created: Timestamp::UNIX_EPOCH,
        ..disk("old", "DATA-1", Some("vm"))
    };
    let disks = vec![
        disk("pv", "pvc-1", Some("vm")),
        moved_here,
        disk("own", "DATA-2", Some("vm")),
    ];
    let case = deployed(|_| {})
        .with(|it| (it.record.data_disk, it.disks) = (Some(DataDisk::default()), disks.clone()));
    assert_eq!(case.decide().1, r#"[MarkDisk("own")]"#);

    let adopted = |disks| {
        let found = Some(vm(|_| {}));
        let case = fresh()
            .with(|it| (it.claimed_id, it.observed.by_id, it.disks) = (Some("vm"), found, disks));
        case.decide().2
    };
    assert_eq!(adopted(disks).disk_id(), None);
    let tags = vec![Tag {
        key: api::names::MARK_KEY.into(),
        value: me().mark().to_string(),
    }];
    let marked = Volume {
        tags,
        ..disk("own", "DATA-2", Some("vm"))
    };
    assert_eq!(adopted(vec![marked]).disk_id(), Some("own"));
}
