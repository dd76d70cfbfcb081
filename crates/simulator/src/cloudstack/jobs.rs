//! Asynchronous jobs. Nothing runs in the background: due jobs finish when the cloud is next asked.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::refusal::{Refusal, Reply};
use super::request::Params;
use super::state::{State, new_id};

type Work = Box<dyn FnOnce(&mut State) -> Reply + Send>;

pub(super) struct Job {
    id: String,
    /// The VM that it works on.
    subject: Option<String>,
    due: Instant,
    work: Option<Work>,
    result: Option<Reply>,
}

impl State {
    /// Returns the job's ID. Jobs of one VM run in order.
    pub(super) fn submit(
        &mut self,
        subject: Option<&str>,
        takes: Duration,
        work: impl FnOnce(&mut Self) -> Reply + Send + 'static,
    ) -> String {
        let queued = subject.and_then(|vm| self.pending(vm).map(|job| job.due).max());
        let id = new_id();
        self.jobs.push(Job {
            id: id.clone(),
            subject: subject.map(str::to_owned),
            due: queued.unwrap_or_else(Instant::now) + takes,
            work: Some(Box::new(work)),
            result: None,
        });
        id
    }

    fn pending<'a>(&'a self, vm: &'a str) -> impl Iterator<Item = &'a Job> {
        (self.jobs.iter())
            .filter(move |job| job.work.is_some() && job.subject.as_deref() == Some(vm))
    }

    pub(super) fn pending_job<'a>(&'a self, vm: &'a str) -> Option<&'a str> {
        self.pending(vm).next().map(|job| job.id.as_str())
    }

    pub(super) fn finish_due_jobs(&mut self) {
        let now = Instant::now();
        for index in 0..self.jobs.len() {
            let due = self.jobs.get_mut(index).filter(|job| job.due <= now);
            let Some(work) = due.and_then(|job| job.work.take()) else {
                continue;
            };
            let result = work(self);
            if let Some(job) = self.jobs.get_mut(index) {
                job.result = Some(result);
            }
        }
    }

    pub(super) fn query_job(&self, params: &Params) -> Reply {
        let id = params.required("jobid")?;
        let job = self.jobs.iter().find(|job| job.id == id);
        let job = job.ok_or_else(|| Refusal::unknown_id("jobid", id))?;
        let (status, code, result) = match &job.result {
            None => (0, 0, Value::Null),
            Some(Ok(result)) => (1, 0, result.clone()),
            Some(Err(refusal)) => (
                2,
                530,
                json!({"errorcode": refusal.code, "errortext": refusal.text}),
            ),
        };
        Ok(json!({
            "jobid": id,
            "jobstatus": status,
            "jobresultcode": code,
            "jobresult": result,
            "jobinstanceid": job.subject,
        }))
    }
}
