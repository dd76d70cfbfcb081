//! Child processes, scratch directories and ports, none of which outlives this process.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

/// Two shells that each block on a pipe from this process. However it ends, the kernel closes the
/// pipes: one shell then kills its process group, which every child joins, and the other removes
/// the scratch files.
struct Undertakers {
    killer: Child,
    _sweeper: Child,
    scratch: PathBuf,
}

static UNDERTAKERS: LazyLock<Undertakers> = LazyLock::new(|| {
    let scratch = tempfile::Builder::new().prefix("machinewright-").tempdir();
    let scratch = scratch.expect("a temporary directory").keep();
    let at_exit = |script: &str| {
        Command::new("sh")
            .args(["-c", &format!("read -r _; {script}"), "sh"])
            .arg(&scratch)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .expect("sh starts")
    };
    Undertakers {
        killer: at_exit("kill -s KILL 0"),
        _sweeper: at_exit(r#"sleep 1; rm -rf "$1""#),
        scratch,
    }
});

/// A directory that is removed when dropped, or else when this process ends.
pub fn scratch_dir() -> TempDir {
    tempfile::tempdir_in(&UNDERTAKERS.scratch).expect("a scratch directory")
}

/// A free loopback port. It lies below the range from which the kernel serves outgoing
/// connections, so none of those can take it before its user binds it.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| u32::from(rand::random::<u16>()).into());
    (0..15_000)
        .map(|_| 10_000 + (NEXT.fetch_add(1, Ordering::Relaxed) % 15_000) as u16)
        .find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
        .expect("a free port")
}

/// A command that ends with this process, and sees none of the user's credentials or proxies.
pub fn command(program: impl AsRef<Path>) -> Command {
    let inherited = ["PATH", "LLVM_PROFILE_FILE", "RUST_BACKTRACE", "RUST_LOG"];
    let mut command = Command::new(program.as_ref());
    command
        .env_clear()
        .envs(std::env::vars().filter(|(name, _)| inherited.contains(&name.as_str())))
        .env("HOME", &UNDERTAKERS.scratch)
        .current_dir(crate::repository())
        .stdin(Stdio::null())
        .process_group(UNDERTAKERS.killer.id().cast_signed());
    command
}

/// A program that runs in the background until dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Starts a [`command`], appending its output to `log`.
    pub fn spawn(command: &mut Command, log: PathBuf) -> Self {
        let file = File::options().create(true).append(true).open(&log);
        let file = file.expect("a log file");
        command.stdout(file.try_clone().expect("a log file"));
        let child = command.stderr(file).spawn();
        let child = child.unwrap_or_else(|e| panic!("{:?}: {e}", command.get_program()));
        Self { child, log }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("a child's status")
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn signal(&mut self, signal: Signal) {
        // The ID of a child that was reaped may be somebody else's by now.
        if self.exit_status().is_none() {
            kill_process(Pid::from_child(&self.child), signal).expect("a signal to a child");
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// What a program that ran to its end left behind.
#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Runs a [`command`] with `input` on its standard input.
    pub async fn of(command: Command, input: &str) -> Self {
        let mut command = tokio::process::Command::from(command);
        command.stdin(Stdio::piped()).kill_on_drop(true);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = command.spawn();
        let mut child = child.unwrap_or_else(|e| panic!("{:?}: {e}", command.as_std()));
        let mut stdin = child.stdin.take().expect("a piped input");
        // A program may exit without reading its input.
        let feed = async move { stdin.write_all(input.as_bytes()).await.ok() };
        let both = async { tokio::join!(feed, child.wait_with_output()).1 };
        let output = tokio::time::timeout(crate::wait::patience(), both).await;
        let output = output.unwrap_or_else(|_| panic!("{:?} never ended", command.as_std()));
        let output = output.expect("a child's output");
        Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }

    /// The standard output of a program that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }
}

pub(crate) fn last_lines(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    /// The test runs itself as the victim, which starts a child and is then killed outright.
    #[tokio::test]
    async fn nothing_outlives_a_killed_process() {
        if std::env::var_os("VICTIM").is_some() {
            let dir = scratch_dir();
            let child = Process::spawn(command("sleep").arg("600"), dir.path().join("log"));
            eprintln!("{} {}", child.id(), dir.path().display());
            return std::future::pending().await;
        }
        let mut victim = command(std::env::current_exe().unwrap())
            .args(["nothing_outlives_a_killed_process", "--nocapture"])
            .env("VICTIM", "1")
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(victim.stderr.take().unwrap()).lines();
        let line = lines.next().unwrap().unwrap();
        let (pid, dir) = line.split_once(' ').unwrap();
        let sleeps = async || {
            let mut ps = command("ps");
            ps.args(["-o", "stat=", "-p", pid]);
            Output::of(ps, "")
                .await
                .stdout
                .trim()
                .starts_with(['S', 'R', 'D'])
        };
        assert!(sleeps().await && Path::new(dir).exists());

        victim.kill().unwrap();
        victim.wait().unwrap();

        let gone = async || !sleeps().await && !Path::new(dir).exists();
        crate::until("the child and its files are gone", gone).await;
    }
}
