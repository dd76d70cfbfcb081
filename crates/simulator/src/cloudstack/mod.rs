//! CloudStack: one signed endpoint with jobs, projects and both forms of absence.
//!
//! It was written from CloudStack's source and recorded replies, not against a live cloud. Its
//! zones, projects, templates, offerings and networks are in `catalog::seed`.

mod catalog;
mod deploy;
mod jobs;
#[cfg(test)]
mod peer;
mod refusal;
mod request;
mod state;
mod tags;
mod vms;
mod volumes;

use std::io;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{RawQuery, State as Shared};
use axum::http::{Method, StatusCode};
use axum::routing::any;
use axum::{Json, Router};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use url::form_urlencoded::Serializer;

use self::request::Params;
use self::state::State;
pub use self::state::{Fault, Nic, Settings, Vm, Volume};
use crate::server::Server;

const PATH: &str = "/client/api";

/// A running simulator. Dropping it stops the server.
pub struct CloudStack {
    server: Server,
    state: Arc<Mutex<State>>,
}

impl CloudStack {
    pub async fn start(settings: Settings) -> io::Result<Self> {
        let state = Arc::new(Mutex::new(State::new(settings)));
        let router = Router::new()
            .route(PATH, any(serve))
            .with_state(Arc::clone(&state));
        Ok(Self {
            server: Server::start(router).await?,
            state,
        })
    }

    pub fn api_url(&self) -> String {
        format!("{}{PATH}", self.server.url)
    }

    pub fn settings(&self) -> Settings {
        self.state().settings.clone()
    }

    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.state().settings);
    }

    pub fn inject(&self, fault: Fault) {
        self.state().faults.push_back(fault);
    }

    /// The ID of a `zone`, `project`, `serviceoffering` or other entry of the catalog.
    pub fn id_of(&self, item: &str, name: &str) -> Option<String> {
        self.state().named(item, name).map(|entry| entry.id.clone())
    }

    /// Removes an entry, as when the account loses a project.
    pub fn withdraw(&self, item: &str, name: &str) {
        self.state()
            .catalog
            .retain(|entry| entry.item != item || entry.name != name);
    }

    pub fn vms(&self) -> Vec<Vm> {
        self.state().vms.clone()
    }

    pub fn volumes(&self) -> Vec<Volume> {
        self.state().volumes.clone()
    }

    /// Deploys a small VM behind the client's back, and returns its ID. An empty `project` is none.
    pub fn launch(&self, name: &str, project: &str, network: &str) -> Result<String, String> {
        let mut query = Serializer::new(String::new());
        query.append_pair("name", name);
        for (parameter, item, name) in [
            ("zoneid", "zone", "zone-a"),
            ("templateid", "template", "flatcar"),
            ("serviceofferingid", "serviceoffering", "small"),
            ("networkids", "network", network),
            ("projectid", "project", project),
        ] {
            if !name.is_empty() {
                query.append_pair(
                    parameter,
                    &self.id_of(item, name).ok_or(format!("no {item} {name}"))?,
                );
            }
        }
        let reply = self
            .state()
            .deploy(&Params::parse(&query.finish(), b"", true));
        let reply = reply.map_err(|refusal| refusal.text)?;
        Ok(reply
            .get("id")
            .and_then(Value::as_str)
            .unwrap_or_default()
            .into())
    }

    pub fn edit_vm(&self, id: &str, change: impl FnOnce(&mut Vm)) {
        self.state()
            .vms
            .iter_mut()
            .find(|vm| vm.id == id)
            .map(change);
    }

    /// Gives a VM a further disk, as a storage driver would.
    pub fn attach_volume(&self, volume: Volume) {
        self.state().volumes.push(volume);
    }

    /// Removes a VM. Asking for its ID gives an empty list.
    pub fn expunge(&self, id: &str) {
        self.state().expunge(id);
    }

    /// Removes a VM and its row in the database. Asking for its ID is an error.
    pub fn purge(&self, id: &str) {
        let mut state = self.state();
        state.expunge(id);
        state.removed.retain(|removed| removed != id);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        current(&self.state)
    }
}

fn current(state: &Mutex<State>) -> MutexGuard<'_, State> {
    let mut state = state.lock();
    state.finish_due_jobs();
    state
}

async fn serve(
    Shared(state): Shared<Arc<Mutex<State>>>,
    method: Method,
    RawQuery(query): RawQuery,
    form: Bytes,
) -> (StatusCode, Json<Value>) {
    let params = Params::parse(&query.unwrap_or_default(), &form, method == Method::POST);
    let (code, mut body) = match current(&state).answer(&params) {
        Ok(body) => (200, body),
        Err(refusal) => (refusal.code, refusal.body()),
    };
    drop_nulls(&mut body);
    let envelope = format!("{}response", params.command().to_lowercase());
    let status = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (status, Json(json!({envelope: body})))
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}
