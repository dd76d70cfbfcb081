//! Asynchronous jobs.

use cloud::{Error, Result};
use serde::Deserialize;
use serde_json::Value;

use super::reply::{Refusal, decode};
use super::{Client, Command};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Job {
    Pending,
    Done,
    Failed(Error),
}

/// The immediate answer to an asynchronous command.
#[derive(Deserialize)]
pub(crate) struct Accepted {
    pub jobid: String,
    /// What a deploy has made.
    pub id: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Report {
    jobstatus: u8,
    #[serde(default)]
    jobresult: Value,
}

impl Report {
    /// A result that succeeded is never read: its shape differs from release to release.
    pub(super) fn job(self) -> Result<Job> {
        Ok(match self.jobstatus {
            0 => Job::Pending,
            1 => Job::Done,
            _ => Job::Failed(decode::<Refusal>(self.jobresult)?.explain(&Command::new("job"))),
        })
    }
}

impl Client {
    pub(crate) async fn start(&self, command: &Command) -> Result<Accepted> {
        self.call(command).await
    }

    /// Fails as `Gone` once the job has expired, which takes a day by default.
    pub(crate) async fn job(&self, id: &str) -> Result<Job> {
        let command = Command::new("queryAsyncJobResult").with("jobid", id);
        self.call::<Report>(&command).await?.job()
    }
}
