use super::*;
use crate::{Address, Error, Lifecycle, Mark};

const NOW: i64 = 10_000;

struct Holder(Option<&'static str>);

impl Peers for Holder {
    fn holder_of(&self, _: &str) -> Option<String> {
        self.0.map(str::to_owned)
    }
}

/// One Machine, `machines/worker-1`, and what it finds.
struct Case {
    tenure: Tenure,
    sightings: Sightings,
    claimed_id: Option<&'static str>,
    consent: Consent,
    holder: Holder,
    now: i64,
}

fn identity() -> Identity {
    Identity {
        installation: "here".into(),
        namespace: "machines".into(),
        name: "worker-1".into(),
        uid: "u1".into(),
        cluster: "prod".into(),
    }
}

fn scope(project: &str) -> Scope {
    Scope {
        project: project.into(),
        region: "RegionOne".into(),
    }
}

fn at(second: i64) -> Timestamp {
    Timestamp::constant(second, 0)
}

fn server(id: &str) -> Instance {
    Instance {
        id: id.into(),
        name: "worker-1".into(),
        created: at(NOW),
        ..Instance::default()
    }
}

fn marked(id: &str, installation: &str, namespace: &str, uid: &str) -> Instance {
    let mark = Mark {
        installation: installation.into(),
        namespace: namespace.into(),
        uid: uid.into(),
    };
    Instance {
        mark: Some(mark),
        ..server(id)
    }
}

fn own(id: &str) -> Instance {
    marked(id, "here", "machines", "u1")
}

fn fresh() -> Case {
    Case {
        tenure: Tenure::default(),
        sightings: Sightings::default(),
        claimed_id: None,
        consent: Consent::default(),
        holder: Holder(None),
        now: NOW,
    }
}

impl Case {
    fn attempted(mut self) -> Self {
        self.tenure.settle_in(&scope("demo"));
        self.tenure.server.begin();
        self
    }

    fn recorded(self, id: &str) -> Self {
        let mut case = self.attempted();
        case.tenure.server.fill(id);
        case
    }

    fn claiming(mut self, id: &'static str) -> Self {
        self.claimed_id = Some(id);
        self
    }

    fn finding(mut self, server: Instance) -> Self {
        self.sightings.sought = Some(Arc::new(server));
        self
    }

    fn seeing(mut self, server: Instance) -> Self {
        self.sightings.marked.push(Arc::new(server));
        self
    }

    fn beside(mut self, server: Instance) -> Self {
        self.sightings.namesakes.push(Arc::new(server));
        self
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn claim<T>(&mut self, ask: impl FnOnce(&mut Tenure, &Claim<'_>, &Sightings) -> T) -> T {
        let claim = Claim {
            identity: &identity(),
            cluster_tag: "machines-prod",
            claimed_id: self.claimed_id,
            scope: &scope("demo"),
            consent: &self.consent,
            peers: &self.holder,
            timing: &Timing::default(),
            now: at(self.now),
        };
        ask(&mut self.tenure, &claim, &self.sightings)
    }

    fn judge(&mut self) -> String {
        let verdict = self.claim(|tenure, claim, sightings| tenure.judge(claim, sightings));
        let mut words = vec![match verdict.standing {
            Standing::Held(server) => format!("held {}", server.id),
            Standing::Adopted(server) => format!("adopted {}", server.id),
            Standing::Blocked(_) => "blocked".into(),
            Standing::Refused(_) => "refused".into(),
            Standing::Undecided(wait, _) => wait.reason.name(),
            plain => format!("{plain:?}").to_lowercase(),
        }];
        words.extend(
            verdict
                .surplus
                .iter()
                .map(|server| format!("surplus {}", server.id)),
        );
        words.extend(verdict.complaint.map(|wait| wait.reason.name()));
        words.join(", ")
    }
}

fn assert_verdicts<const N: usize>(table: [(&str, Case, &str); N]) {
    for (situation, mut case, expected) in table {
        assert_eq!(case.judge(), expected, "{situation}");
    }
}

#[test]
#[rustfmt::skip]
fn namesakes_are_adopted_only_with_proof() {
    let tagged = |tag: &str| Instance { tags: vec![tag.into()], ..server("s") };
    let installed = |cluster: &str| Instance { clusters: vec![cluster.into()], ..server("s") };
    let foreign = || Instance { tags: vec!["machines-prod".into()], ..marked("s", "there", "machines", "u9") };
    assert_verdicts([
        ("none", fresh(), "vacant"),
        ("this cluster's tag", fresh().beside(tagged("machines-prod")), "adopted s"),
        ("this cluster's installer", fresh().beside(installed("prod")), "adopted s"),
        ("another cluster's tag", fresh().beside(tagged("machines-test")), "blocked"),
        ("another cluster's installer", fresh().beside(installed("test")), "blocked"),
        ("nothing to go by", fresh().beside(server("s")), "blocked"),
        ("several", fresh().beside(tagged("machines-prod")).beside(server("t")), "blocked"),
        ("a same-named cluster's", fresh().beside(foreign()), "blocked"),
        ("handed over", fresh().beside(foreign()).with(|c| c.consent.adopt_from = Some("there".into())), "adopted s"),
        ("an earlier self's", fresh().beside(marked("s", "here", "machines", "u0")), "adopted s"),
        ("another namespace's", fresh().beside(marked("s", "here", "other", "u0")), "blocked"),
        ("held by a peer", fresh().beside(tagged("machines-prod")).with(|c| c.holder = Holder(Some("a/b"))), "blocked"),
    ]);
}

#[test]
#[rustfmt::skip]
fn provider_ids_are_checked() {
    let claiming = |server| fresh().claiming("s").finding(server);
    let renamed = Instance { name: "worker-2".into(), ..marked("s", "here", "machines", "u2") };
    assert_verdicts([
        ("unmarked", claiming(server("s")), "adopted s"),
        ("unmarked, held by a peer", claiming(server("s")).with(|c| c.holder = Holder(Some("a/b"))), "refused"),
        ("our mark beats a peer", claiming(own("s")).with(|c| c.holder = Holder(Some("a/b"))), "adopted s"),
        ("restored backup", claiming(marked("s", "here", "machines", "u0")), "adopted s"),
        ("another Machine's", claiming(renamed), "refused"),
        ("copied manifest", claiming(marked("s", "there", "machines", "u1")), "refused"),
        ("consent for a third", claiming(marked("s", "there", "m", "u")).with(|c| c.consent.adopt_from = Some("x".into())), "refused"),
        ("taken over since", fresh().recorded("s").finding(marked("s", "there", "m", "u")), "refused"),
        ("changed", fresh().recorded("s").claiming("t").finding(own("s")), "held s, ProviderIDChanged"),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_absence_counts_only_in_the_right_project() {
    assert_verdicts([
        ("recorded here", fresh().recorded("s").claiming("s"), "lost"),
        ("recorded elsewhere", fresh().recorded("s").claiming("s").with(|c| c.tenure.scope = Some(scope("other"))), "WrongProject"),
        ("nothing recorded", fresh().claiming("s"), "WrongProject"),
        ("others of the cluster seen", fresh().claiming("s").with(|c| c.sightings.shows_cluster = true), "lost"),
        ("vouched for", fresh().claiming("s").with(|c| c.consent.server_gone = Some("s".into())), "lost"),
        ("another vouched for", fresh().claiming("s").with(|c| c.consent.server_gone = Some("t".into())), "WrongProject"),
        ("a peer holds it elsewhere", fresh().claiming("s").with(|c| { c.sightings.shows_cluster = true; c.holder = Holder(Some("a/b")) }), "refused"),
        ("providerID removed", fresh().recorded("s").with(|c| c.tenure.provisioned = true), "lost"),
        ("before it had booted", fresh().recorded("s"), "forfeited"),
    ]);
}

#[test]
#[rustfmt::skip]
fn one_of_several_marked_servers_stays() {
    let older = || Instance { created: at(1), ..own("old") };
    assert_verdicts([
        ("the oldest", fresh().attempted().seeing(own("new")).seeing(older()), "held old, surplus new"),
        ("not an earlier attempt's", fresh().attempted().attempted().seeing(own("new")).seeing(Instance { attempt: Some(1), ..older() }), "held new, surplus old"),
        ("the recorded", fresh().recorded("new").finding(own("new")).seeing(own("new")).seeing(older()), "held new, surplus old"),
        ("none after its time", fresh().attempted().with(|c| c.tenure.server.clear()).seeing(older()), "vacant, surplus old"),
    ]);
}

#[test]
fn an_unknown_outcome_is_waited_out_and_ends_with_a_fresh_look() {
    let mut case = fresh().attempted();
    let needs_look = |case: &mut Case| case.claim(|tenure, claim, _| tenure.needs_namesakes(claim));
    assert_eq!(case.judge(), "Settling");
    case.now += 59;
    assert_eq!(
        (needs_look(&mut case), case.judge().as_str()),
        (false, "Settling")
    );
    case.now += 1;
    assert_eq!(
        (needs_look(&mut case), case.judge().as_str()),
        (true, "forfeited")
    );
    assert_eq!(case.judge(), "vacant");
}

#[test]
fn only_a_booted_server_is_held_for_good() {
    let running = Instance {
        lifecycle: Lifecycle::Running,
        ..own("s")
    };
    let booted = Instance {
        addresses: vec![Address::Internal("10.0.0.9".into())],
        ..running.clone()
    };
    let broken = Instance {
        lifecycle: Lifecycle::Broken,
        fault: Some(Error::transient("x")),
        ..own("s")
    };
    let mut case = fresh().recorded("s");
    let mut follow = |server: &Instance, age| {
        case.now = NOW + age;
        match case.claim(|tenure, claim, _| tenure.follow(claim, server)) {
            Course::Booting(wait, _) | Course::NotRunning(wait) => wait.reason.name(),
            Course::Stillborn(_) => "stillborn".into(),
            Course::Running => "running".into(),
        }
    };
    assert_eq!(follow(&own("s"), 299), "Booting");
    assert_eq!(follow(&running, 300), "BootOverdue");
    assert_eq!(follow(&broken, 301), "stillborn");
    assert_eq!(follow(&booted, 302), "running");
    assert_eq!(follow(&broken, 303), "ServerNotRunning");
}

#[test]
fn a_deletion_is_repeated_ever_more_slowly_until_it_is_overdue() {
    let mut case = fresh().recorded("s");
    let (mut requests, mut reasons) = (Vec::new(), Vec::new());
    while case.now < NOW + 900 {
        match case.claim(|tenure, claim, _| tenure.remove(claim, &own("s"))) {
            Removal::Request => {
                requests.push(case.now - NOW);
                case.tenure.deletion_accepted(at(case.now));
            }
            Removal::Await(wait, again_at) => {
                reasons.push(wait.reason);
                case.now = again_at.unwrap().as_second();
            }
        }
    }
    reasons.dedup();
    assert_eq!(requests, [0, 30, 60, 120, 240, 480, 780]);
    assert_eq!(reasons, [Reason::Deleting, Reason::DeleteOverdue]);

    let locked = Instance {
        locked: true,
        ..own("s")
    };
    let removal = case.claim(|tenure, claim, _| tenure.remove(claim, &locked));
    assert!(matches!(removal, Removal::Await(wait, None) if wait.reason == Reason::ServerLocked));
}

/// A crash fell between the writes of the providerID and of the record, and the server is gone.
#[test]
fn a_provider_id_rules_out_another_attempt() {
    let mut case = fresh().attempted().claiming("a");
    assert_eq!(case.judge(), "Settling");
    case.now += 60;
    assert_eq!(case.judge(), "lost");
}
