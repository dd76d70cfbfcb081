//! What the cloud says of a NodePool.

use api::NodePool;
use cloud::{Problem, Providers, Validation, Vips};
use itertools::Itertools;
use operator::nodepool::Catalog;

use super::offline::Demand;
use super::report::{Report, Severity};
use crate::local_credentials::LocalCredentials;
use crate::offerings::OfferingRow;

pub(super) async fn ask_cloud(
    demand: &Demand,
    pool: &NodePool,
    (providers, local): (&Providers, &LocalCredentials),
    vips: &Vips,
    report: &mut Report,
) {
    let read = async {
        let (provider, credentials) = (local.for_pool(pool, providers))
            .map_err(|error| error.context("no credentials (--offline needs none)"))?;
        let catalog = Catalog::read(pool, provider, &credentials).await?;
        Ok::<_, cloud::Error>((catalog, credentials))
    };
    let place = |path: &str| demand.origin.place(path);
    let (catalog, credentials) = match read.await {
        Ok(read) => read,
        Err(error) => return report.add(Severity::Error, place(""), error.to_string()),
    };
    // A wrong name in the template fails every offering in the same words, after its own name.
    let cause = |it: &&Problem| it.error.message.split_once(": ").map(|it| it.1.to_owned());
    for Problem { path, error } in catalog.problems.iter().unique_by(cause) {
        report.add(Severity::Error, place(path), error.to_string());
    }
    let (provider, identity) = (&demand.provider, &demand.identity);
    let mut warnings = Vec::new();
    for offering in catalog.offerings.iter().unique_by(|it| &it.id.flavor) {
        let preview = provider.preview(&credentials, &offering.spec, identity, vips, demand.count);
        warnings.extend(preview.await.map_or_else(|it| it, |it| it.warnings));
    }
    // The pool works within the quota, whatever its limits allow.
    warnings.retain(|it| it.error.class != cloud::Class::Quota);
    let warnings = warnings
        .into_iter()
        .unique_by(|it| it.error.message.clone());
    let validation = Validation {
        errors: Vec::new(),
        warnings: warnings.collect(),
    };
    demand.report(report, validation);
    (report.offerings).extend(catalog.offerings.iter().map(OfferingRow::new));
}
