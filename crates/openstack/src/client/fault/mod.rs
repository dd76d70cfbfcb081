//! Reads a refusal: what it means for the caller, and what of it may be shown.

mod build;
#[cfg(test)]
mod tests;

use cloud::Class::{self, Gone, Invalid, Quota, Throttled, Transient, Waiting};
use cloud::Error;
use cloud::http::{Reply, printable};
use itertools::Itertools;
use serde_json::Value;

pub(super) use self::build::of_build;
use super::Service;

/// Values of [`Error::code`] that callers act on. Neutron's exception names pass through as they
/// are; the other services name no cause, so theirs are told from the message.
pub mod code {
    pub const NO_SERVICE: &str = "ServiceNotInCatalog";
    pub const UNAUTHORIZED: &str = "Unauthorized";
    /// Refused by policy.
    pub const FORBIDDEN: &str = "Forbidden";
    /// A redirect, or a 404 that is not about a resource.
    pub const WRONG_PATH: &str = "WrongPath";
    /// A port given to a new server has a `device_id`.
    pub const PORT_IN_USE: &str = "PortInUse";
    pub const SERVER_LOCKED: &str = "InstanceIsLocked";
    /// The server's state does not allow this now.
    pub const SERVER_STATE: &str = "InstanceInvalidState";
    /// A port of a new server asks for bandwidth, which needs a later microversion.
    pub const PORT_RESOURCE_REQUEST: &str = "CreateWithPortResourceRequestOldVersion";
    /// The cloud takes no tags in the create of a server.
    pub const NO_TAGS_AT_CREATE: &str = "NoTagsAtCreate";
    /// An `If-Match` did not hold.
    pub const STALE_REVISION: &str = "RevisionNumberConstraintFailed";
    pub const NO_SUCH_GROUP: &str = "SecurityGroupNotFound";
    pub const BALANCER_BUSY: &str = "ImmutableObject";
    /// The load balancer is in `ERROR`.
    pub const BALANCER_BROKEN: &str = "LoadBalancerInError";
    /// Cinder gives one answer for every cause, from an attachment to a snapshot.
    pub const VOLUME_NOT_DELETABLE: &str = "VolumeNotDeletable";
    pub const DUPLICATE_MEMBER: &str = "DuplicateMemberEntry";
}

const HIDDEN: &str = "[hidden]";
/// Longer than any ID or digest.
const MAX_BASE64_RUN: usize = 64;

/// A status, a phrase of the exception's name or message in lower case, and what they mean.
/// The first that fits counts.
const RULES: &[(u16, &str, Class, Option<&str>)] = &[
    (
        400,
        "('tags' was unexpected)",
        Invalid,
        Some(code::NO_TAGS_AT_CREATE),
    ),
    // These repeat the request, which may hold any of the later phrases.
    (400, "invalid input for", Invalid, None),
    (400, "marker [", Transient, None),
    (400, "invalid key_name", Waiting, None),
    (400, "could not be found", Waiting, None),
    (400, "not found", Waiting, None),
    (400, "can not find", Waiting, None),
    (400, "unable to find", Waiting, None),
    (400, "failed to get", Waiting, None),
    (400, "invalid image identifier", Waiting, None),
    (400, "not authorized for image", Waiting, None),
    (
        400,
        "until microversion 2.72",
        Invalid,
        Some(code::PORT_RESOURCE_REQUEST),
    ),
    // Cinder's zones, and Nova's demand that a volume be in its server's.
    (400, "availability zone '", Invalid, None),
    (
        400,
        "only supported in these availability zones",
        Invalid,
        None,
    ),
    (400, "attached volumes do not match", Invalid, None),
    (400, "availability zone", Waiting, None),
    (400, "is not active", Waiting, None),
    (
        400,
        "have snapshots",
        Waiting,
        Some(code::VOLUME_NOT_DELETABLE),
    ),
    (400, "status must be", Waiting, None),
    (400, "externalipaddressexhausted", Waiting, None),
    (403, "metadata items", Invalid, None),
    (403, "server_metadata_items", Invalid, None),
    (403, "flavors with zero disk", Invalid, None),
    (403, "quota exceeded", Quota, None),
    (403, "is over a limit for", Quota, None),
    (403, "quota has been met", Quota, None),
    (403, "maximum number of", Quota, None),
    (409, "overquota", Quota, None),
    (409, "is still in use", Waiting, Some(code::PORT_IN_USE)),
    (409, "is locked", Waiting, Some(code::SERVER_LOCKED)),
    (409, "while it is in", Transient, Some(code::SERVER_STATE)),
    (409, "is not ready", Transient, Some(code::SERVER_STATE)),
    (409, "immutable", Transient, Some(code::BALANCER_BUSY)),
    (
        409,
        "another member on this pool",
        Transient,
        Some(code::DUPLICATE_MEMBER),
    ),
    (409, "addresspairandportsecurityrequired", Invalid, None),
    (409, "securitygroupconflict", Invalid, None),
    (409, "trunkplugindriverconflict", Waiting, None),
    (409, "ipaddress", Waiting, None),
    (409, "macaddressinuse", Waiting, None),
    (409, "floatingipportalreadyassociated", Waiting, None),
    (413, "volumesizeexceedslimit", Invalid, None),
    (413, "quota", Quota, None),
    (413, "limitexceeded", Quota, None),
    (413, "rate-limited", Throttled, None),
    (501, "does not support", Waiting, None),
];

/// What to change in the spec, where the cloud's own words do not say.
const REMEDIES: &[(&str, &str)] = &[
    (
        "flavors with zero disk",
        "set rootVolume, or choose a flavor with a disk",
    ),
    (
        "destination_type",
        "if the cloud has no local disks, set rootVolume and use no Local device",
    ),
    (
        "attached volumes do not match",
        "give the volumes the server's availabilityZone",
    ),
    (
        "not in the same availability_zone",
        "give the volumes the server's availabilityZone",
    ),
];

/// What is needed of a request to understand its refusal.
pub(super) struct Asked<'a> {
    pub(super) service: Service,
    pub(super) path: &'a [&'a str],
    pub(super) has_body: bool,
    pub(super) secrets: [&'a str; 2],
}

/// An error body in one of OpenStack's shapes. Anything else may be a proxy's, and proves nothing.
struct Fault {
    name: Option<String>,
    message: String,
    /// It cannot be a gateway's, which may well answer in JSON too.
    is_the_services: bool,
}

impl Fault {
    fn parse(reply: &Reply) -> Option<Self> {
        let body: Value = reply.json().ok()?;
        let text = |object: &Value, key: &str| Some(object.get(key)?.as_str()?.to_owned());
        let own_keys = ["badRequest", "overLimit", "NeutronError", "faultstring"];
        let is_the_services =
            request_id(reply).is_some() || own_keys.iter().any(|key| body.get(key).is_some());
        let flat = ["faultstring", "description", "message"];
        if let Some(message) = flat.iter().find_map(|key| text(&body, key)) {
            return Some(Self {
                name: None,
                message,
                is_the_services,
            });
        }
        body.as_object()?.iter().find_map(|(key, inner)| {
            Some(Self {
                message: text(inner, "message")?,
                name: text(inner, "type").or_else(|| Some(key.clone())),
                is_the_services,
            })
        })
    }

    fn names_a_missing_resource(&self) -> bool {
        let name = self.name.as_deref().unwrap_or_default();
        name.ends_with("NotFound") && name != "HTTPNotFound"
    }

    /// Whether the missing resource is the one in the path, and not one that the body refers to.
    fn says_gone(&self, asked: &Asked<'_>) -> bool {
        let ids = || {
            asked
                .path
                .iter()
                .skip(1)
                .step_by(2)
                .filter(|id| **id != "detail")
        };
        let message = self.message.to_lowercase();
        let names_it = ids().any(|id| message.contains(&id.to_lowercase()));
        match asked.service {
            _ if !names_it => false,
            Service::Image => self.message.contains("No image found"),
            Service::Balancer => ids().any(|id| self.message.contains(&format!(" {id} not found"))),
            _ => self.names_a_missing_resource(),
        }
    }
}

/// The cloud lacks the service, or these credentials may not use it.
pub fn is_denied(error: &Error) -> bool {
    let codes = [code::NO_SERVICE, code::FORBIDDEN, code::UNAUTHORIZED];
    codes.iter().any(|code| error.has_code(code))
}

/// The cloud does not have this call, or not for these credentials. Asking again will not help.
pub fn is_unavailable(error: &Error) -> bool {
    error.class == Invalid || super::capabilities::is_hidden(error)
}

/// Octavia and Cinder are optional, and so is the right to use them.
pub fn if_offered<T: Default>(result: cloud::Result<T>) -> cloud::Result<T> {
    match result {
        Err(error) if is_denied(&error) => Ok(T::default()),
        other => other,
    }
}

pub(super) fn of_service(asked: &Asked<'_>, reply: &Reply) -> Error {
    let fault = Fault::parse(reply);
    let (mut class, code) = classify(asked, reply.status.as_u16(), fault.as_ref());
    if class == Invalid && fault.as_ref().is_none_or(|it| !it.is_the_services) {
        class = Transient;
    }
    let mut error = describe(class, reply, fault.as_ref(), &asked.secrets);
    let remedy = REMEDIES.iter().find(|it| error.message.contains(it.0));
    if let (Invalid, Some((_, remedy))) = (class, remedy) {
        error.message = format!("{}; {remedy}", error.message);
    }
    let name = fault
        .and_then(|fault| fault.name)
        .map(|name| printable(&name));
    error.code = code.map(str::to_owned).or(name);
    error
}

/// For fuzzing: what the reply would mean from a login, and from each service about this ID.
pub fn read_refusal(reply: &Reply, id: &str) -> impl Iterator<Item = Error> {
    let of = |service| {
        let asked = Asked {
            service,
            path: &["things", id],
            has_body: false,
            secrets: ["secret", ""],
        };
        of_service(&asked, reply)
    };
    let services = [Service::Compute, Service::Image, Service::Balancer];
    services
        .map(of)
        .into_iter()
        .chain([of_login(reply, "secret")])
}

/// No refusal of a login is final: the user can always mend the credentials.
pub(super) fn of_login(reply: &Reply, secret: &str) -> Error {
    let fault = Fault::parse(reply);
    let (class, remedy) = match (reply.status.as_u16(), &fault) {
        (408 | 429 | 500.., _) => (Transient, ""),
        (401, _) => (
            Waiting,
            "; check the credentials, and that they have a role in the project",
        ),
        (300..=399 | 404 | 405, None) => (Waiting, "; check auth.auth_url"),
        _ => (Waiting, ""),
    };
    let mut error = describe(class, reply, fault.as_ref(), &[secret]);
    error.message += remedy;
    error
}

pub(super) fn with_request_id(error: Error, reply: &Reply) -> Error {
    Error {
        request_id: request_id(reply).map(printable),
        ..error
    }
}

fn request_id(reply: &Reply) -> Option<&str> {
    (reply.header("x-openstack-request-id")).or(reply.header("x-compute-request-id"))
}

fn classify(
    asked: &Asked<'_>,
    status: u16,
    fault: Option<&Fault>,
) -> (Class, Option<&'static str>) {
    let words = fault.map(|f| format!("{} {}", f.name.as_deref().unwrap_or_default(), f.message));
    let words = words.unwrap_or_default().to_lowercase();
    if let Some((.., class, code)) = RULES.iter().find(|r| r.0 == status && words.contains(r.1)) {
        return (*class, *code);
    }
    match (status, fault) {
        (401, _) => (Waiting, Some(code::UNAUTHORIZED)),
        (403, _) => (Waiting, Some(code::FORBIDDEN)),
        (404, Some(fault)) if fault.says_gone(asked) => (Gone, None),
        (404, Some(fault)) if asked.has_body && fault.names_a_missing_resource() => (Waiting, None),
        (404, Some(fault)) if fault.names_a_missing_resource() => (Transient, None),
        (300..=399 | 404, _) => (Transient, Some(code::WRONG_PATH)),
        (400 | 413 | 422, Some(_)) => (Invalid, None),
        (429, _) => (Throttled, None),
        _ => (Transient, None),
    }
}

fn describe(class: Class, reply: &Reply, fault: Option<&Fault>, secrets: &[&str]) -> Error {
    let status = reply.status;
    let message = match fault {
        Some(fault) => {
            let words = printable(&redact(&fault.message, secrets).replace("<br />", " "));
            format!("{} (HTTP {})", words.trim_end_matches('.'), status.as_u16())
        }
        None if status.is_redirection() => format!("HTTP {status}; redirects are not followed"),
        None => format!("HTTP {status}"),
    };
    with_request_id(Error::new(class, message), reply)
}

/// Schema errors repeat what was sent, whole or in part.
fn redact(message: &str, secrets: &[&str]) -> String {
    let mut message = match (message.split_once("Value: {"), message.rsplit_once("}. ")) {
        (Some((before, _)), Some((_, after))) => format!("{before}{after}"),
        _ => message.to_owned(),
    };
    for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
        message = message.replace(secret, HIDDEN);
    }
    let is_base64 = |c: &char| c.is_ascii_alphanumeric() || "+/=".contains(*c);
    let runs = message.chars().chunk_by(is_base64);
    let shown = runs
        .into_iter()
        .map(|(base64, run)| match String::from_iter(run) {
            run if base64 && run.len() > MAX_BASE64_RUN => HIDDEN.to_owned(),
            run => run,
        });
    shown.collect()
}
