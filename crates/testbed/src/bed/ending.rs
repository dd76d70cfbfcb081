//! How a scenario ends: the audit, the report of a failure, and clearing up.

use std::time::{Duration, Instant};

use itertools::Itertools;
use serde_json::Value;

use super::Bed;
use crate::audit::Evidence;
use crate::process::last_lines;
use crate::wait::{beat, patience};
use crate::{Json, Kind, Pattern};

impl Bed {
    /// Fails unless the promise holds. The facts are gathered one after another while the
    /// operator works, so a violation counts only if it lasts.
    pub async fn audit(&self) {
        let deadline = Instant::now() + patience() / 10;
        loop {
            let violations = self.violations().await;
            if violations.is_empty() {
                return;
            }
            let violations = violations.join("\n");
            assert!(Instant::now() < deadline, "the audit failed:\n{violations}");
            tokio::time::sleep(beat()).await;
        }
    }

    /// What the audit objects to at this moment.
    pub async fn violations(&self) -> Vec<String> {
        let (servers, resources) = (self.cloud.servers().await, self.cloud.resources().await);
        let machines = self.cluster.list(Kind::MACHINE).await;
        let sets = self.cluster.list(Kind::MACHINE_SET).await;
        let events = self.cluster.list(Kind::EVENT).await;
        let logs = self.operators.lock().iter().map(|o| o.log()).join("\n");
        let pools = self.cluster.list_if_served(Kind::NODE_POOL).await;
        let statuses = (machines.iter().chain(&sets).chain(&pools)).map(|object| &object["status"]);
        let evidence = Evidence {
            namespace: self.namespace().to_owned(),
            texts: vec![
                ("the log", logs),
                ("an Event", events.iter().join("\n")),
                ("a status", statuses.format("\n").to_string()),
            ],
            secrets: self.secrets(),
            writes: self.proxy.requests(Pattern::writes()),
            declared: self.declared.lock().clone(),
            machines,
            servers,
            resources,
        };
        evidence.violations()
    }

    /// Never returns, but fails the test as soon as a process ends unasked.
    pub(crate) async fn watch_processes(&self) {
        loop {
            self.plane.assert_alive();
            self.operators.lock().iter().for_each(|o| o.assert_alive());
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    pub(crate) fn kill_operators(&self) {
        self.operators.lock().iter().for_each(|o| o.kill());
    }

    pub(crate) async fn report(&self) {
        for operator in self.operators.lock().iter() {
            eprintln!("--- Operator log\n{}", last_lines(&operator.log(), 60));
        }
        let requests = self.proxy.requests(Pattern::any());
        let requests = requests.iter().map(|request| {
            let status = request.reply.as_ref().map(|reply| reply.status.to_string());
            let line = request.line.split('?').next().unwrap_or_default();
            format!("{} {line}", status.as_deref().unwrap_or("---"))
        });
        let mut requests = requests
            .dedup_with_count()
            .map(|(n, line)| format!("{n:4} x {line}"));
        eprintln!(
            "--- Cloud requests\n{}",
            last_lines(&requests.join("\n"), 40)
        );
        let events = self.cluster.list(Kind::EVENT).await;
        let fields = ["/involvedObject/name", "/reason", "/message"];
        let mut events = events.iter().map(|event| words(event, &fields));
        eprintln!("--- Events\n{}", last_lines(&events.join("\n"), 25));
        for kind in [Kind::NODE_POOL, Kind::MACHINE_SET, Kind::MACHINE] {
            for object in self.cluster.list_if_served(kind).await.iter().take(12) {
                let fields = ["/metadata/name", "/status/phase", "/status/errorMessage"];
                eprintln!("--- {} {}", kind.1, words(object, &fields));
                for condition in object.items("/status/conditions") {
                    let fields = ["/type", "/status", "/reason", "/message"];
                    eprintln!("    {}", words(condition, &fields));
                }
            }
        }
    }

    /// Nodes go, since every later operator on this control plane would have to watch them.
    pub(crate) async fn clean_up(&self) {
        self.cloud.clean_up().await;
        for node in self.cluster.list(Kind::NODE).await {
            if node.name().contains(&self.id) {
                self.cluster.object(Kind::NODE, node.name()).delete().await;
            }
        }
    }
}

fn words(object: &Value, pointers: &[&str]) -> String {
    pointers
        .iter()
        .map(|pointer| object.text(pointer))
        .join(" ")
}
