use cloud::{Consent, Identity, Peers, Scope, Timing};
use jiff::Timestamp;

use super::*;
use crate::client::Tag;
use crate::provider::record::Chore;

const NOW: Timestamp = Timestamp::constant(1000, 0);

struct Alone;

impl Peers for Alone {
    fn holder_of(&self, _: &str) -> Option<String> {
        None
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
        lifecycle: Lifecycle::Running,
        addresses: vec![cloud::Address::Internal("10.0.0.1".into())],
        created: NOW,
        mark: Some(me().mark()),
        tags: vec!["Team=other".into()],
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
    record: Record,
    verdict: Verdict,
    facts: Facts,
}

impl Case {
    fn new(goal: Goal, standing: Standing) -> Self {
        let facts = Facts {
            plan: Some(Ok(Plan::default())),
            tags: [("team".into(), "web".into())].into(),
            ..Facts::default()
        };
        Self {
            goal,
            record: Record::default(),
            verdict: Verdict {
                standing,
                surplus: Vec::new(),
                complaint: None,
            },
            facts,
        }
    }

    fn held(change: impl FnOnce(&mut Instance)) -> Self {
        Self::new(Goal::Run, Standing::Held(vm(change)))
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn with_chore(mut self, job: Job, age: i64) -> Self {
        self.record.chore = Some(Chore {
            job: "j".into(),
            started: Timestamp::constant(1000 - age, 0),
        });
        self.facts.chore = Some(job);
        self
    }

    fn decide(mut self) -> (State, Option<Step>, Record) {
        let claim = Claim {
            identity: &me(),
            cluster_tag: "",
            claimed_id: None,
            scope: &Scope::default(),
            consent: &Consent::default(),
            peers: &Alone,
            timing: &Timing::default(),
            now: NOW,
        };
        let (report, step) = decide(
            self.goal,
            &mut self.record,
            &claim,
            self.verdict,
            self.facts,
        );
        (report.state, step, self.record)
    }
}

#[test]
fn each_situation_has_its_step() {
    let untagged = || Case::held(|vm| vm.tags.clear());
    let tag = || {
        Some(Step::TagVm(
            "vm".into(),
            [("team".into(), "web".into())].into(),
        ))
    };
    let failed = || Job::Failed(Error::transient("no"));
    let late = |case: &mut Case| case.verdict.surplus = vec![vm(|vm| vm.id = "late".into())];
    let leftover = |goal, holder| {
        Case::new(goal, Standing::Lost)
            .with(|it| it.facts.disks = vec![disk("d", "DATA-1", holder)])
    };
    let cases = [
        ("at rest", Case::held(|_| {}), None),
        (
            "adopted",
            Case::held(|vm| vm.mark = None),
            Some(Step::Mark("vm".into())),
        ),
        ("untagged", untagged(), tag()),
        (
            "being tagged",
            untagged().with_chore(Job::Pending, 99),
            None,
        ),
        (
            "tagging just failed",
            untagged().with_chore(failed(), 29),
            None,
        ),
        (
            "tagging failed long ago",
            untagged().with_chore(failed(), 30),
            tag(),
        ),
        (
            "a late twin",
            Case::held(|_| {}).with(late),
            Some(Step::Destroy("late".into())),
        ),
        (
            "a late VM holds the name",
            Case::new(Goal::Run, Standing::Vacant).with(late),
            Some(Step::Destroy("late".into())),
        ),
        (
            "deleted",
            Case::held(|_| {}).with(|it| it.goal = Goal::Remove),
            Some(Step::Destroy("vm".into())),
        ),
        (
            "refused",
            Case::new(Goal::Remove, Standing::Refused(String::new())).with(late),
            None,
        ),
        ("lost", leftover(Goal::Run, None), None),
        (
            "lost and deleted",
            leftover(Goal::Remove, None),
            Some(Step::DeleteDisk("d".into())),
        ),
        (
            "its disk serves another",
            leftover(Goal::Remove, Some("other")),
            None,
        ),
    ];
    for (name, case, expected) in cases {
        assert_eq!(case.decide().1, expected, "{name}");
    }
}

#[test]
fn a_deploy_is_recorded_before_it_is_sent() {
    let (_, step, record) = Case::new(Goal::Run, Standing::Vacant).decide();
    assert!(matches!(step, Some(Step::Deploy(_))));
    assert!(record.has_begun() && record.tenure.server.is_open());
}

#[test]
fn only_a_definite_answer_fails_a_machine() {
    let unresolved =
        |error| Case::new(Goal::Run, Standing::Vacant).with(|it| it.facts.plan = Some(Err(error)));
    let halted = |error| {
        Case::held(|vm| vm.lifecycle = Lifecycle::Stopped).with(|it| it.facts.deploy_fault = error)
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
            (State::Failed(failure, _), None, _) => Some(failure),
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
    let case = Case::held(|_| {}).with(|it| {
        (it.record.data_disk, it.facts.disks) = (Some(DataDisk::default()), disks.clone())
    });
    assert_eq!(case.decide().1, Some(Step::TagDisk("own".into())));

    let adopted = |disks| {
        Case::new(Goal::Run, Standing::Adopted(vm(|_| {})))
            .with(|it| it.facts.disks = disks)
            .decide()
            .2
    };
    assert_eq!(adopted(disks).disk_id(), None);
    let tags = vec![Tag {
        key: api::names::MARK_KEY.into(),
        value: me().mark().to_string(),
    }];
    assert_eq!(
        adopted(vec![Volume {
            tags,
            ..disk("own", "DATA-2", Some("vm"))
        }])
        .disk_id(),
        Some("own")
    );
}
