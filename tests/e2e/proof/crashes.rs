//! Disturbs each write of a recorded life, in each of five ways.

use std::cell::{OnceCell, RefCell};
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{Either, pending, select};
use regex::Regex;
use testbed::{Bed, Call, Object, Platform, Request, Rule, until};

use super::life::{Life, Shape, portrait, portrait_at_rest};
use super::rollout::Rollout;
use super::step::{Stage, Step};
use super::{PLATFORMS, edit, node_pool, side_by_side, variable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    KillBefore,
    KillAfter,
    LoseReply,
    /// The request arrives once the restarted operator has looked for its result in vain.
    DeliverLate,
    DeleteMachine,
}

const MODES: [Mode; 5] = [
    Mode::KillBefore,
    Mode::KillAfter,
    Mode::LoseReply,
    Mode::DeliverLate,
    Mode::DeleteMachine,
];

/// An undisturbed life.
struct Recording {
    life: Life,
    steps: Vec<Step>,
    portrait: Vec<String>,
}

impl Recording {
    fn of(life: Life) -> Self {
        let recording = OnceCell::new();
        life.scenario().run(async |bed| {
            if let Shape::Rolled(rollout) = life.shape {
                let (set, old) = rollout.begin(bed).await;
                let began = Instant::now();
                rollout.complete(bed, &set, &old).await;
                let belongs = |write: &Request| write.at >= began && rollout.may_write(write);
                recording.get_or_init(|| Self {
                    life,
                    steps: Step::record(bed, Stage::Rollout, belongs),
                    portrait: Vec::new(),
                });
                return;
            }
            if life.shape == Shape::Pooled {
                node_pool::complete(bed, &node_pool::begin(bed).await).await;
                recording.get_or_init(|| Self {
                    life,
                    steps: Step::record(bed, Stage::NodePool, node_pool::may_write),
                    portrait: Vec::new(),
                });
                return;
            }
            let machine = life.begin(bed).await;
            life.grow(bed, &machine).await;
            let portrait = portrait_at_rest(bed, &machine).await;
            let grown = Instant::now();
            if life.shape == Shape::Rebooted {
                life.reboot(bed, &machine).await;
            }
            if life.shape == Shape::Edited {
                edit::complete(bed, life.platform, &machine).await;
            }
            let turn = Instant::now();
            machine.delete().await;
            life.end(bed, &machine).await;
            life.assert_drained(bed, &machine).await;

            let midlife = |write: &Request| (grown..turn).contains(&write.at);
            let steps = if life.shape == Shape::Rebooted {
                Step::record(bed, Stage::Repair, midlife)
            } else if life.shape == Shape::Edited {
                Step::record(bed, Stage::Edit, midlife)
            } else {
                let mut steps = Step::record(bed, Stage::Create, |write| write.at < turn);
                steps.extend(Step::record(bed, Stage::Delete, |write| write.at >= turn));
                steps
            };
            recording.get_or_init(|| Self {
                life,
                steps,
                portrait,
            });
        });
        recording.into_inner().unwrap()
    }

    fn points(&self) -> impl Iterator<Item = Point<'_>> {
        let modes = move |step| {
            MODES.map(|mode| Point {
                recording: self,
                step,
                mode,
            })
        };
        self.steps.iter().flat_map(modes)
    }
}

struct Point<'a> {
    recording: &'a Recording,
    step: &'a Step,
    mode: Mode,
}

impl Point<'_> {
    fn name(&self) -> String {
        let life = self.recording.life.name();
        format!("{life}/{}/{:?}", self.step, self.mode)
    }

    /// Returns whether the life came by the step.
    fn run(&self) -> bool {
        let mut scenario = self.recording.life.scenario();
        if self.mode == Mode::DeliverLate && testbed::lab().is_none() {
            scenario = scenario.flag("--settling-time", "5s");
        }
        let rule = RefCell::new(None);
        scenario.run(async |bed| self.live(bed, &rule).await);
        rule.take().is_some_and(|rule: Rule| rule.hits() > 0)
    }

    async fn live(&self, bed: &Bed, armed: &RefCell<Option<Rule>>) {
        let life = self.recording.life;
        let arm = |stage| {
            let rule = (stage == self.step.stage).then(|| self.arm(bed))?;
            Some(armed.borrow_mut().insert(rule).clone())
        };

        if let Shape::Rolled(rollout) = life.shape {
            let (set, old) = rollout.begin(bed).await;
            let (rule, stage) = (arm(Stage::Rollout), rollout.complete(bed, &set, &old));
            self.disturbed(bed, &old, rule, stage).await;
            return rollout
                .assert_outcome(bed, &set, self.mode == Mode::DeleteMachine)
                .await;
        }

        if life.shape == Shape::Pooled {
            let set = node_pool::begin(bed).await;
            let (rule, stage) = (arm(Stage::NodePool), node_pool::complete(bed, &set));
            self.disturbed(bed, &set, rule, stage).await;
            return node_pool::assert_outcome(bed, self.mode == Mode::DeleteMachine).await;
        }

        let rule = arm(Stage::Create);
        let machine = life.begin(bed).await;
        let growth = async {
            life.grow(bed, &machine).await;
            self.await_portrait(bed, &machine).await;
        };
        let mut has_grown = self.disturbed(bed, &machine, rule, growth).await;

        if life.shape == Shape::Rebooted {
            let rule = arm(Stage::Repair);
            let reboot = life.reboot(bed, &machine);
            has_grown = self.disturbed(bed, &machine, rule, reboot).await;
        }

        if life.shape == Shape::Edited {
            let rule = arm(Stage::Edit);
            let edit = edit::complete(bed, life.platform, &machine);
            has_grown = self.disturbed(bed, &machine, rule, edit).await;
        }

        let rule = arm(Stage::Delete);
        machine.delete().await;
        let end = life.end(bed, &machine);
        self.disturbed(bed, &machine, rule, end).await;
        if has_grown {
            life.assert_drained(bed, &machine).await;
        }
    }

    fn arm(&self, bed: &Bed) -> Rule {
        let when = self.step.api.proxy(bed).on(self.step.pattern(bed)).once();
        match self.mode {
            Mode::KillBefore | Mode::DeliverLate | Mode::DeleteMachine => when.hold_request(),
            Mode::KillAfter => when.hold_reply(),
            Mode::LoseReply => when.lose_reply(),
        }
    }

    /// Sees a stage through, and strikes when `rule` is met. Returns whether the stage got to its end.
    async fn disturbed(
        &self,
        bed: &Bed,
        machine: &Object,
        rule: Option<Rule>,
        stage: impl Future<Output = ()>,
    ) -> bool {
        let met = async {
            match &rule {
                Some(rule) => rule.hit(1).await,
                None => pending().await,
            }
        };
        let rest = match select(Box::pin(stage), Box::pin(met)).await {
            Either::Left(_) => None,
            Either::Right((_, stage)) => Some(stage),
        };
        let Some(rule) = &rule else { return true };
        if rule.hits() == 0 {
            rule.lift();
            return true;
        }
        self.strike(bed, machine, rule).await;
        let is_cut_short = self.mode == Mode::DeleteMachine
            && matches!(self.step.stage, Stage::Create | Stage::Edit | Stage::Repair);
        if let Some(rest) = rest.filter(|_| !is_cut_short) {
            rest.await;
        }
        !is_cut_short
    }

    async fn strike(&self, bed: &Bed, machine: &Object, rule: &Rule) {
        let proxy = self.step.api.proxy(bed);
        let answered = async || {
            let is_answered = async || {
                proxy
                    .requests(self.step.kin())
                    .iter()
                    .all(|it| it.reply.is_some())
            };
            until("the write is answered", is_answered).await;
        };
        match self.mode {
            Mode::KillBefore => bed.operator.restart().await,
            Mode::KillAfter => {
                answered().await;
                bed.operator.restart().await;
            }
            Mode::LoseReply => {}
            Mode::DeliverLate => {
                bed.operator.restart().await;
                let is_ready = async || bed.operator.probe("/readyz").await == Some(200);
                until("the operator is back", is_ready).await;
                // It lists nothing if it has nothing left to do.
                let looks = bed.proxy.sees(2, Call::ListServers);
                let _ = tokio::time::timeout(Duration::from_secs(2), looks).await;
                rule.lift();
                answered().await;
            }
            Mode::DeleteMachine => {
                match self.step.stage {
                    Stage::NodePool => node_pool::delete_machines(bed).await,
                    _ => machine.delete().await,
                }
                rule.lift();
            }
        }
    }

    /// Waits until the Machine has all that an undisturbed one has, and no more.
    async fn await_portrait(&self, bed: &Bed, machine: &Object) {
        let (wanted, mut now) = (&self.recording.portrait, Vec::new());
        let alike = until("the Machine is like the recorded one", async || {
            now = portrait(bed, machine).await;
            now == *wanted
        });
        if let Err(panic) = AssertUnwindSafe(alike).catch_unwind().await {
            assert_eq!(now, *wanted);
            resume_unwind(panic);
        }
    }
}

/// Runs the points of these lives that `POINT` selects, or else those that `default` does.
fn crash(lives: &[Life], default: &str) {
    let wanted =
        Regex::new(&variable("POINT").unwrap_or(default.into())).expect("POINT is a regex");
    // A pattern that begins with a life's name spares the recording of the others.
    let is_named = |life: &&Life| wanted.as_str().starts_with(&life.name());
    let has_name = !wanted.as_str().contains('|') && lives.iter().any(|life| is_named(&life));
    let lives = lives.iter().filter(|life| !has_name || is_named(life));
    let recordings: Vec<_> = lives.copied().map(Recording::of).collect();
    let points = recordings.iter().flat_map(Recording::points);
    let points: Vec<_> = points
        .filter(|point| wanted.is_match(&point.name()))
        .collect();

    let skipped = AtomicUsize::new(0);
    let target = testbed::lab().map_or("chaos", |_| "chaos-openstack");
    let command = |point: &Point| format!("make {target} POINT={}", point.name());
    side_by_side(&points, command, |point| {
        if !(0..3).any(|_| point.run()) {
            assert!(
                point.step.may_be_skipped(),
                "the life never came by this step"
            );
            println!("not reached: {}", point.name());
            skipped.fetch_add(1, Ordering::Relaxed);
        }
    });
    for Recording { life, steps, .. } in &recordings {
        println!("{}: {} writes", life.name(), steps.len());
        steps.iter().for_each(|step| println!("  {step}"));
    }
    println!(
        "{} points passed, {skipped:?} of them not reached",
        points.len()
    );
}

fn lives(shape: Shape) -> [Life; 2] {
    PLATFORMS.map(|platform| Life { platform, shape })
}

/// The server's create is where a mistake costs most.
#[test]
fn sim_the_most_dangerous_points() {
    let points = [
        "(POST:compute:servers|deployVirtualMachine)/1/(KillAfter|DeliverLate)",
        "POST:network:ports/1/KillBefore",
        "POST:kube-system:secrets/1/DeleteMachine",
    ];
    crash(&lives(Shape::Full), &points.join("|"));
}

#[test]
#[ignore = "takes minutes: make chaos"]
fn sim_every_point() {
    // Only a rebuild writes to the cloud, so OpenStack is enough.
    let rolled = [
        Rollout::Surge,
        Rollout::NoSurge,
        Rollout::InPlace,
        Rollout::Rebuild,
    ]
    .map(|rollout| Life {
        platform: Platform::OpenStack,
        shape: Shape::Rolled(rollout),
    });
    let lone = [Shape::Full, Shape::Rebooted, Shape::Edited].map(lives);
    let pooled = Life {
        platform: Platform::OpenStack,
        shape: Shape::Pooled,
    };
    crash(&[lone.as_flattened(), &rolled, &[pooled]].concat(), "");
}

#[test]
#[ignore = "takes minutes, and is meant for real OpenStack: make chaos-openstack"]
fn every_point_of_a_plain_machine() {
    crash(
        &[Life {
            platform: Platform::OpenStack,
            shape: Shape::Plain,
        }],
        "",
    );
}
