//! Files to the Machines that they ask for, with all that is wrong in them.

use std::collections::BTreeMap;
use std::sync::Arc;

use api::{Infrastructure, Machine, MachineHealthCheck, MachineSet, NodePool};
use bootstrap::Source;
use cloud::{Identity, Problem, Provider, Providers, Validation, Vips};
use itertools::Itertools;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::{Resource, ResourceExt};
use operator::runtime::Key;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::report::{Place, Report, Severity};
use super::{additions, annotations, control_plane, rules};
use crate::commands::render;
use crate::files::File;
use crate::manifest::{self, Object};

/// An object, and the file that it is from.
#[derive(Clone)]
pub(super) struct Origin {
    file: String,
    object: Object,
}

impl Origin {
    pub(super) fn place(&self, path: &str) -> Place {
        Place::in_object(&self.file, &self.object, path)
    }

    /// Reports problems whose paths start at `prefix`.
    fn report(&self, report: &mut Report, prefix: &str, validation: Validation) {
        for (severity, problems) in [
            (Severity::Error, validation.errors),
            (Severity::Warning, validation.warnings),
        ] {
            for Problem { path, error } in problems {
                let path = format!("{prefix}.{path}");
                report.add(
                    severity,
                    self.place(path.trim_matches('.')),
                    error.to_string(),
                );
            }
        }
    }

    fn warn(&self, report: &mut Report, prefix: &str, warnings: Vec<Problem>) {
        let errors = Vec::new();
        self.report(report, prefix, Validation { errors, warnings });
    }

    /// Decodes one of our kinds, and holds it to `rules`.
    fn check<K>(&self, report: &mut Report, rules: impl Fn(&K) -> Validation) -> Option<K>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Serialize,
    {
        report.checked += 1;
        let expected = [
            ("apiVersion", self.object.api_version(), K::api_version(&())),
            ("kind", self.object.kind(), K::kind(&())),
        ];
        for (key, _, wanted) in expected
            .iter()
            .filter(|(_, written, wanted)| written != wanted)
        {
            report.add(
                Severity::Error,
                self.place(key),
                format!("must be {wanted}"),
            );
        }
        let decoded = match self.object.decode::<K>() {
            Ok(decoded) => decoded,
            Err(error) => {
                for mismatch in error.mismatches {
                    report.add(
                        Severity::Error,
                        self.place(&mismatch.path),
                        mismatch.message,
                    );
                }
                return None;
            }
        };
        let mut validation = rules(&decoded.value);
        validation.warnings.extend(
            decoded
                .unknown_keys
                .iter()
                .map(|key| Problem::invalid(&key.path, key.message())),
        );
        let stored = serde_json::to_value(&decoded.value).unwrap_or_default();
        rules::spelling(&self.object.value, &stored, "", &mut validation.warnings);
        self.report(report, "", validation);
        Some(decoded.value)
    }
}

/// Machines that a file asks for, whose provider spec is well-formed.
pub(super) struct Demand {
    pub(super) origin: Origin,
    pub(super) provider: Arc<dyn Provider>,
    pub(super) spec: Value,
    pub(super) identity: Identity,
    pub(super) count: u32,
    /// The pool, if the spec is only an example of what it makes.
    pub(super) pool: Option<NodePool>,
    spec_path: &'static str,
    machine: Machine,
}

impl Demand {
    /// Reports problems of the provider spec.
    pub(super) fn report(&self, report: &mut Report, validation: Validation) {
        self.origin.report(report, self.spec_path, validation);
    }
}

type SecretData = BTreeMap<String, ByteString>;

/// What all files hold together.
pub(super) struct Contents<'a> {
    pub(super) demands: Vec<Demand>,
    pub(super) vips: Vips,
    secrets: BTreeMap<Key, (Place, SecretData)>,
    providers: &'a Providers,
    namespace: &'a str,
}

impl<'a> Contents<'a> {
    pub(super) fn new(providers: &'a Providers, namespace: &'a str) -> Self {
        Self {
            demands: Vec::new(),
            vips: Vips::default(),
            secrets: BTreeMap::new(),
            providers,
            namespace,
        }
    }

    pub(super) fn read(&mut self, source: &File, report: &mut Report) {
        let path = &source.path;
        let file = manifest::file_name(path);
        let documents = match manifest::read(path).map(|bytes| api::document::parse_all(&bytes)) {
            Ok(Ok(documents)) => documents,
            Ok(Err(error)) => {
                return report.add(
                    Severity::Error,
                    Place::in_file(&file, error.line),
                    error.message,
                );
            }
            Err(error) => {
                return report.add(
                    Severity::Error,
                    Place::in_file(&file, None),
                    error.to_string(),
                );
            }
        };
        for document in documents {
            if source.skips(&document.value) {
                continue;
            }
            for &line in &document.repeated_keys {
                report.add(
                    Severity::Warning,
                    Place::in_file(&file, Some(line)),
                    "this key repeats an earlier one, which is lost",
                );
            }
            for object in manifest::objects(document) {
                self.add(
                    Origin {
                        file: file.clone(),
                        object,
                    },
                    report,
                );
            }
        }
    }

    fn add(&mut self, origin: Origin, report: &mut Report) {
        let object = &origin.object;
        origin.warn(report, "", annotations::warnings(object));
        if object.is::<Machine>() {
            if let Some(machine) = origin.check(report, rules::machine) {
                let machine = manifest::as_stored(machine, self.namespace);
                self.demand(origin, "spec.providerSpec.value", machine, 1, report);
            }
        } else if object.is::<MachineSet>() {
            if let Some(set) = origin.check(report, rules::machine_set) {
                let count = set
                    .spec
                    .replicas
                    .map_or(1, |replicas| replicas.try_into().unwrap_or(0));
                let machine = manifest::member(&set, self.namespace);
                self.demand(
                    origin,
                    "spec.template.spec.providerSpec.value",
                    machine,
                    count,
                    report,
                );
            }
        } else if object.is::<NodePool>() {
            self.add_pool(origin, report);
        } else if object.is::<MachineHealthCheck>() {
            origin.check(report, rules::health_check);
        } else if control_plane::is_one(object) {
            report.checked += 1;
            let checked = control_plane::check(object);
            origin.report(report, control_plane::TEMPLATE, checked.validation);
            for (machine, count) in checked.machines {
                let machine = manifest::as_stored(machine, &object.key(self.namespace).namespace);
                self.demand(
                    origin.clone(),
                    control_plane::PROVIDER_SPEC,
                    machine,
                    count,
                    report,
                );
            }
        } else if object.is::<Infrastructure>() {
            if let Ok(infrastructure) = api::lenient::decode::<Infrastructure>(&object.value) {
                self.vips.addresses = infrastructure.value.vips();
            }
        } else if object.is::<Secret>() {
            self.keep_secret(&origin, report);
        } else if object.kind().is_empty() {
            report.add(
                Severity::Error,
                origin.place(""),
                "not a Kubernetes object: it has no kind",
            );
        } else if object.api_version() == Machine::api_version(&()) {
            report.add(
                Severity::Error,
                origin.place("kind"),
                "must be Machine, MachineSet or MachineHealthCheck",
            );
        }
    }

    fn add_pool(&mut self, origin: Origin, report: &mut Report) {
        let errors = report.count(Severity::Error);
        let Some(mut pool) = origin.check(report, |it| rules::node_pool(it, self.providers)) else {
            return;
        };
        pool.metadata.namespace = Some(origin.object.key(self.namespace).namespace);
        let sets = operator::nodepool::example_sets(&pool, self.providers);
        if let Some(set) = sets.first()
            && report.count(Severity::Error) == errors
        {
            let (machine, known) = (manifest::member(set, self.namespace), self.demands.len());
            let count = pool.spec.replicas.or(pool.spec.limits.nodes).unwrap_or(0);
            // What is wrong with the template has been reported.
            let spec_path = "spec.template.spec.providerSpec.value";
            self.demand(origin, spec_path, machine, count, &mut Report::default());
            if let Some(demand) = self.demands.get_mut(known) {
                demand.pool = Some(pool);
            }
        }
    }

    fn demand(
        &mut self,
        origin: Origin,
        spec_path: &'static str,
        machine: Machine,
        count: u32,
        report: &mut Report,
    ) {
        let Some(spec) = machine.provider_spec().cloned() else {
            return;
        };
        let Some(provider) = self.providers.for_spec(&spec) else {
            let served = self
                .providers
                .iter()
                .map(|provider| provider.kind())
                .join(" or ");
            let remedy = format!("must be {served}; Machines of other kinds are left alone");
            return report.add(
                Severity::Error,
                origin.place(&format!("{spec_path}.kind")),
                remedy,
            );
        };
        let identity = Identity {
            namespace: machine.namespace().unwrap_or_default(),
            name: machine.name_any(),
            cluster: machine.cluster().unwrap_or_default().to_owned(),
            ..Identity::default()
        };
        let validation = provider.validate(&spec, &identity);
        let is_well_formed = validation.errors.is_empty();
        origin.report(report, spec_path, validation);
        let dropped = additions::warnings(&origin.object, self.namespace, &**provider, &spec);
        origin.warn(report, spec_path, dropped);
        if is_well_formed {
            self.demands.push(Demand {
                origin,
                provider: Arc::clone(provider),
                spec,
                identity,
                count,
                pool: None,
                spec_path,
                machine,
            });
        }
    }

    fn keep_secret(&mut self, origin: &Origin, report: &mut Report) {
        // SOPS has encrypted it.
        if origin.object.value.get("sops").is_some() {
            return;
        }
        match origin.object.secret() {
            Ok(secret) => {
                let contents = (origin.place(""), secret.data.unwrap_or_default());
                (self.secrets).insert(origin.object.key(self.namespace), contents);
            }
            Err(error) => report.add(Severity::Error, origin.place(""), error.to_string()),
        }
    }

    /// Renders the user data of each Machine whose Secret is among the files.
    pub(super) fn check_user_data(&self, report: &mut Report) {
        for demand in &self.demands {
            let Ok(Some(bootstrap)) = demand.provider.bootstrap(&demand.spec) else {
                continue;
            };
            let namespace = bootstrap
                .secret
                .namespace
                .as_ref()
                .unwrap_or(&demand.identity.namespace);
            let Some((place, data)) = self
                .secrets
                .get(&Key::new(namespace, &bootstrap.secret.name))
            else {
                continue;
            };
            let source = Source::from_secret(data).map_err(anyhow::Error::from);
            if let Err(error) = source
                .and_then(|source| render::with_placeholders(&source, &demand.machine, &bootstrap))
            {
                report.add(
                    Severity::Error,
                    place.clone(),
                    format!("as user data of {}: {error}", demand.origin.object.title()),
                );
            }
        }
    }
}
