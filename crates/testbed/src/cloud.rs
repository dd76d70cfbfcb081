//! The test's own view of a cloud. It bypasses the proxy and shares no code with the operator.

use std::any::Any;

use async_trait::async_trait;
use serde_json::Value;

/// What cloud-neutral scenarios, the guests and the audit need of a cloud. Where tests share
/// one, the lists hold only what belongs to this test.
#[async_trait(?Send)]
pub trait Cloud: Any + Send + Sync {
    /// A provider spec that works, naming the Secrets [`crate::CREDENTIALS`] and
    /// [`crate::USER_DATA`].
    fn provider_spec(&self) -> Value;
    /// The `stringData` of the credentials Secret, which points at the proxy.
    fn credentials(&self) -> Value;
    /// Passwords, keys and tokens, which must show nowhere.
    fn secrets(&self) -> Vec<String>;
    async fn servers(&self) -> Vec<Server>;
    /// Everything that a Machine can own, servers included.
    async fn resources(&self) -> Vec<Resource>;
    /// Starts a server behind the operator's back, and returns its ID.
    async fn launch(&self, name: &str) -> String;
    async fn stop(&self, id: &str);
    async fn destroy(&self, id: &str);
    /// Counts a resource as this test's even if it loses all that says so.
    fn claim(&self, _id: &str) {}
    /// Removes what this test left on a cloud that outlives it.
    async fn clean_up(&self) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Booting,
    Running,
    Stopped,
    Error,
}

#[derive(Clone, Debug)]
pub struct Server {
    pub id: String,
    pub name: String,
    pub state: State,
    pub provider_id: String,
    /// The fixed addresses, IPv4 first.
    pub addresses: Vec<String>,
    pub cpus: u64,
    pub memory_mib: u64,
    /// As the cloud gave it.
    pub raw: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    /// `server`, `port`, `volume` and so on.
    pub kind: &'static str,
    pub id: String,
    pub name: String,
    pub mark: Option<Mark>,
    /// The attributes that change only when somebody changes the resource.
    pub settings: Value,
}

/// Says whose a resource is: `machinewright:<installation>:<namespace>:<machine uid>`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark {
    pub namespace: String,
    pub uid: String,
}

impl Mark {
    /// The mark that ends `text`.
    pub fn ending(text: &str) -> Option<Self> {
        match text.split(':').collect::<Vec<_>>()[..] {
            [.., start, _installation, namespace, uid] if start.ends_with("machinewright") => {
                Some(Self {
                    namespace: namespace.to_owned(),
                    uid: uid.to_owned(),
                })
            }
            _ => None,
        }
    }
}

#[test]
fn a_mark_is_read_from_its_end() {
    let mark = Mark::ending("Note: machinewright:installation:machinewright:uid").unwrap();
    assert_eq!((&*mark.namespace, &*mark.uid), ("machinewright", "uid"));
    assert_eq!(Mark::ending("other:installation:namespace:uid"), None);
}
