//! The operator's process: the built binary, under the shipped RBAC.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitStatus;

use parking_lot::Mutex;
use rustix::process::Signal;

use crate::process::{Process, command, free_port};
use crate::{eventually, http_client, until};

/// The operator's timing in tests: flag, value on a simulator, value on a real cloud.
const TIMING: [(&str, &str, &str); 9] = [
    ("--drain-interval", "200ms", "2s"),
    ("--poll-interval", "100ms", "2s"),
    ("--full-list-interval", "500ms", "6s"),
    ("--settling-time", "2s", "30s"),
    ("--retry-min", "100ms", "1s"),
    ("--retry-max", "1s", "5s"),
    ("--lookup-ttl", "1s", "30s"),
    ("--secret-poll-interval", "500ms", "2s"),
    ("--cloud-rate", "200", "20"),
];

/// How to start the operator.
#[derive(Clone)]
pub(crate) struct Launch {
    pub(crate) binary: PathBuf,
    /// What precedes the flags.
    arguments: Vec<String>,
    pub(crate) flags: BTreeMap<String, String>,
    pub(crate) environment: BTreeMap<String, String>,
}

impl Launch {
    pub(crate) fn new(binary: PathBuf) -> Self {
        let real = crate::lab().is_some();
        let timing = TIMING.map(|(flag, fast, slow)| (flag, if real { slow } else { fast }));
        Self {
            binary,
            arguments: vec!["run".into()],
            flags: timing.map(|(flag, to)| (flag.into(), to.into())).into(),
            environment: BTreeMap::new(),
        }
    }
}

pub struct Operator {
    launch: Mutex<Launch>,
    process: Mutex<Option<Process>>,
    log: PathBuf,
    health: String,
    metrics: String,
}

impl Operator {
    pub(crate) fn new(launch: Launch, log: PathBuf) -> Self {
        let [health, metrics] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
        Self {
            launch: launch.into(),
            process: Mutex::default(),
            log,
            health,
            metrics,
        }
    }

    /// Sets a flag for the next start. An empty value gives the bare flag.
    pub fn flag(&self, name: &str, value: &str) {
        self.launch.lock().flags.insert(name.into(), value.into());
    }

    /// Sets a variable for the next start.
    pub fn env(&self, name: &str, value: &str) {
        let environment = &mut self.launch.lock().environment;
        environment.insert(name.into(), value.into());
    }

    /// Removes a flag for the next start.
    pub fn unflag(&self, name: &str) {
        self.launch.lock().flags.remove(name);
    }

    /// Removes every flag for the next start, but the loopback addresses.
    pub fn clear_flags(&self) {
        self.launch.lock().flags.clear();
    }

    /// Has the next start run this in place of `machinewright run`.
    pub fn launch_as(&self, binary: impl Into<PathBuf>, arguments: &[&str]) {
        let mut launch = self.launch.lock();
        launch.binary = binary.into();
        launch.arguments = arguments.iter().map(|&word| word.into()).collect();
    }

    /// Starts the process, and waits until it answers its health probe.
    pub async fn start(&self) {
        assert!(self.process.lock().is_none(), "the operator already runs");
        let launch = self.launch.lock().clone();
        let flags = launch.flags.iter().map(|(name, value)| match &**value {
            "" => name.clone(),
            value => format!("{name}={value}"),
        });
        let mut command = command(&launch.binary);
        command
            .args(&launch.arguments)
            .args(["--health-addr", &self.health])
            .args(["--metrics-bind-address", &self.metrics])
            .args(flags)
            .envs(&launch.environment);
        *self.process.lock() = Some(Process::spawn(&mut command, self.log.clone()));
        let healthy = async || self.probe("/healthz").await == Some(200);
        until("the operator is healthy", healthy).await;
    }

    /// Ends the process without warning.
    pub fn kill(&self) {
        self.process.lock().take();
    }

    /// Kills the process and starts it again.
    pub async fn restart(&self) {
        self.kill();
        self.start().await;
    }

    /// Asks the process to shut down, and waits until it has.
    pub async fn stop(&self) -> ExitStatus {
        self.terminate();
        self.exit().await
    }

    /// Asks the process to shut down, without waiting.
    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    /// Waits for the process to end. An end that nobody waits for fails the test.
    pub async fn exit(&self) -> ExitStatus {
        let mut process = self.process.lock().take().expect("the operator runs");
        eventually("the operator exits", async || process.exit_status()).await
    }

    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    pub fn process_id(&self) -> u32 {
        self.process
            .lock()
            .as_ref()
            .expect("the operator runs")
            .id()
    }

    /// Everything that it has printed, over all its starts.
    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// The status that the health address gives for `path`, if it answers.
    pub async fn probe(&self, path: &str) -> Option<u16> {
        let reply = http_client().get(format!("http://{}{path}", self.health));
        Some(reply.send().await.ok()?.status().as_u16())
    }

    pub async fn metrics(&self) -> String {
        let reply = http_client().get(format!("http://{}/metrics", self.metrics));
        let reply = reply.send().await.expect("the metrics endpoint");
        reply.text().await.expect("metrics")
    }

    pub(crate) fn replica(&self, log: PathBuf) -> Self {
        Self::new(self.launch.lock().clone(), log)
    }

    pub(crate) fn binary(&self) -> PathBuf {
        self.launch.lock().binary.clone()
    }

    pub(crate) fn assert_alive(&self) {
        let status = self.process.lock().as_mut().and_then(Process::exit_status);
        assert_eq!(status, None, "the operator ended by itself");
    }

    fn signal(&self, signal: Signal) {
        let mut process = self.process.lock();
        process.as_mut().expect("the operator runs").signal(signal);
    }
}
