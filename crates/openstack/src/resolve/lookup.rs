//! Reads of the cloud, shared by all Machines with the same credentials.

use std::collections::BTreeMap;
use std::time::Duration;

use cloud::{Result, unless_gone};
use tokio::time::Instant;

use super::choose::Named;
use crate::client::balancer::Pool;
use crate::client::compute::{Flavor, ServerGroup};
use crate::client::image::Image;
use crate::client::network::{Network, SecurityGroup, Subnet};
use crate::client::volume::VolumeType;
use crate::client::{Capabilities, Extension, Filter, OptionalRead, Session};
use crate::spec::ImageSelector;

/// Neutron's query parameters.
pub(super) type Query = Vec<(&'static str, String)>;

/// What Neutron lists by a filter.
pub(super) trait Listed: Named + Send + Sync + 'static {
    fn list(session: &Session, filter: &Filter) -> impl Future<Output = Result<Vec<Self>>> + Send;
}

macro_rules! listed {
    ($($type:ident, $method:ident;)*) => {$(
        impl Listed for $type {
            async fn list(session: &Session, filter: &Filter) -> Result<Vec<Self>> {
                session.network().$method(filter).await
            }
        }
    )*};
}

listed! {
    Network, networks;
    Subnet, subnets;
    SecurityGroup, security_groups;
}

/// An answer of `None` for a list means that the cloud hides it.
#[derive(Clone, Copy)]
pub(super) struct Lookup<'a> {
    pub(super) session: &'a Session,
    /// Answers must date from this time, less the slack.
    horizon: Option<(Instant, Duration)>,
}

impl<'a> Lookup<'a> {
    pub(super) fn new(session: &'a Session) -> Self {
        Self {
            session,
            horizon: None,
        }
    }

    pub(super) fn no_older_than(self, time: Instant, slack: Duration) -> Self {
        Self {
            horizon: Some((time, slack)),
            ..self
        }
    }

    /// Any answer in the cache will do for a suggestion.
    pub(super) fn at_any_age(self) -> Self {
        Self::new(self.session)
    }

    async fn cached<T, F>(self, key: &str, fetch: impl FnOnce(Session) -> F) -> Result<T>
    where
        T: Clone + Send + Sync + 'static,
        F: Future<Output = Result<T>>,
    {
        self.session.cached_within(self.max_age(), key, fetch).await
    }

    fn max_age(self) -> Duration {
        self.horizon
            .map_or(Duration::MAX, |(time, slack)| time.elapsed() + slack)
    }

    pub(super) fn capabilities(self) -> Capabilities<'a> {
        self.session.capabilities().no_older_than(self.max_age())
    }

    pub(super) async fn require(self, extension: Extension) -> Result<()> {
        self.capabilities().network().await?.require(extension)
    }

    pub(super) fn project_id(self) -> &'a str {
        &self.session.account().project_id
    }

    pub(super) async fn flavors(self) -> Result<Vec<Flavor>> {
        self.cached("flavors", async |it| it.compute().flavors().await)
            .await
    }

    pub(super) async fn extra_specs(self, flavor: &Flavor) -> Result<BTreeMap<String, String>> {
        let key = format!("extra specs {}", flavor.id);
        self.cached(&key, async |it| it.compute().extra_specs(flavor).await)
            .await
    }

    pub(super) async fn compute_zones(self) -> Result<Option<BTreeMap<String, bool>>> {
        self.cached("compute zones", async |it| {
            let answer = it.compute().zones();
            it.capabilities()
                .optional(OptionalRead::ComputeZones, answer)
                .await
        })
        .await
    }

    pub(super) async fn key_pairs(self) -> Result<Option<Vec<String>>> {
        self.cached("key pairs", async |it| {
            let answer = it.compute().key_pairs();
            it.capabilities()
                .optional(OptionalRead::KeyPairs, answer)
                .await
        })
        .await
    }

    pub(super) async fn server_groups(self) -> Result<Vec<ServerGroup>> {
        self.cached("server groups", async |it| {
            it.compute().server_groups().await
        })
        .await
    }

    pub(super) async fn images_named(self, name: &str) -> Result<Vec<Image>> {
        let key = format!("images named {name}");
        self.cached(&key, async |it| it.image().named(name).await)
            .await
    }

    pub(super) async fn community_images(self, name: &str) -> Result<Vec<Image>> {
        let key = format!("community images named {name}");
        self.cached(&key, async |it| it.image().of_community(name).await)
            .await
    }

    pub(super) async fn images_matching(self, selector: &ImageSelector) -> Result<Vec<Image>> {
        let key = format!("images matching {selector:?}");
        self.cached(&key, async |it| it.image().matching(selector).await)
            .await
    }

    pub(super) async fn image_members(self, id: &str) -> Result<Option<Vec<String>>> {
        self.cached(&format!("members of image {id}"), async |it| {
            let answer = it.image().members(id);
            it.capabilities()
                .optional(OptionalRead::ImageMembers, answer)
                .await
        })
        .await
    }

    pub(super) async fn image(self, id: &str) -> Result<Option<Image>> {
        let key = format!("image {id}");
        self.cached(&key, async |it| unless_gone(it.image().get(id).await))
            .await
    }

    pub(super) async fn images(self) -> Result<Vec<Image>> {
        self.cached("images", async |it| it.image().all().await)
            .await
    }

    pub(super) async fn volume_zones(self) -> Result<Option<BTreeMap<String, bool>>> {
        self.cached("volume zones", async |it| {
            let answer = it.volume().zones();
            it.capabilities()
                .optional(OptionalRead::VolumeZones, answer)
                .await
        })
        .await
    }

    pub(super) async fn volume_types(self) -> Result<Option<Vec<VolumeType>>> {
        self.cached("volume types", async |it| {
            let answer = it.volume().types();
            it.capabilities()
                .optional(OptionalRead::VolumeTypes, answer)
                .await
        })
        .await
    }

    pub(super) async fn pools(self) -> Result<Vec<Pool>> {
        self.cached("pools", async |it| {
            it.balancer().pools(&Filter::default()).await
        })
        .await
    }

    pub(super) async fn list<T: Listed>(self, query: &Query) -> Result<Vec<T>> {
        let filter = query
            .iter()
            .fold(Filter::default(), |filter, (key, value)| {
                filter.and(key, value)
            })
            .or_any_case();
        let key = format!("{query:?}");
        self.cached(&key, async |it| T::list(&it, &filter).await)
            .await
    }
}
