//! Each case changes one thing in a request that is approved, so one check alone refuses it.

use std::time::Duration;

use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair, KeyUsagePurpose, SanType};
use serde_json::{Value, json};
use x509_parser::asn1_rs::FromDer;
use x509_parser::x509::X509Name;

use super::decide::{CLIENT_SIGNER, OPENSHIFT_GROUPS, OPENSHIFT_USER, Refusal, SERVING_SIGNER};
use super::request::{AltName, Defect, node_name};
use super::*;
use crate::fixtures::{NOW, ago, claim_refused, condition, machine, object};

const EXTRA_ADDRESS: &str = "192.0.2.7";

fn pem(change: impl FnOnce(&mut CertificateParams)) -> String {
    let mut params = CertificateParams::new(["m".to_owned(), "fd00::1".to_owned()]).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params
        .distinguished_name
        .push(DnType::OrganizationName, "system:nodes");
    params
        .distinguished_name
        .push(DnType::CommonName, "system:node:m");
    change(&mut params);
    params
        .serialize_request(&KeyPair::generate().unwrap())
        .unwrap()
        .pem()
        .unwrap()
}

#[test]
fn a_kubelets_request_is_read() {
    let names = vec![
        AltName::Dns("m".into()),
        AltName::Ip("fd00::1".parse().unwrap()),
    ];
    assert_eq!(
        Request::parse(pem(|_| ()).as_bytes()),
        Ok(Request {
            node: "m".into(),
            names
        })
    );
    let bare = pem(|it| it.subject_alt_names.clear());
    assert_eq!(Request::parse(bare.as_bytes()).unwrap().names, []);
}

#[test]
fn any_other_shape_is_a_flaw() {
    let subject = |part, text: &str| pem(|it| it.distinguished_name.push(part, text));
    let named = |name| pem(|it| it.subject_alt_names.push(name));
    // The third line of the body lies in the public key.
    let spliced = {
        let (a, b) = (pem(|_| ()), pem(|_| ()));
        let lines = a.lines().zip(b.lines()).enumerate();
        lines
            .map(|(n, (a, b))| format!("{}\n", if n == 3 { b } else { a }))
            .collect()
    };
    for (pem, flaw) in [
        ("nonsense".to_owned(), Defect::Encoding),
        (pem(|_| ()).repeat(2), Defect::Encoding),
        (pem(|_| ()).replace(" REQUEST", ""), Defect::Encoding),
        (pem(|_| ()) + &" ".repeat(16 * 1024), Defect::Encoding),
        (
            subject(DnType::OrganizationName, "system:masters"),
            Defect::Subject,
        ),
        (subject(DnType::CommonName, "admin"), Defect::Subject),
        (subject(DnType::CommonName, "system:node:"), Defect::Subject),
        (
            subject(DnType::OrganizationalUnitName, "extra"),
            Defect::Subject,
        ),
        (
            named(SanType::URI("spiffe://x".try_into().unwrap())),
            Defect::Extensions,
        ),
        (
            named(SanType::Rfc822Name("m@example.com".try_into().unwrap())),
            Defect::Extensions,
        ),
        (
            pem(|it| it.key_usages.push(KeyUsagePurpose::KeyCertSign)),
            Defect::Extensions,
        ),
        (spliced, Defect::Signature),
    ] {
        assert_eq!(Request::parse(pem.as_bytes()), Err(flaw), "{pem}");
    }
}

#[test]
fn no_second_name_hides_behind_an_empty_part_of_the_subject() {
    let der =
        |tag: u8, parts: &[&[u8]]| [&[tag, parts.concat().len() as u8], &*parts.concat()].concat();
    let part = |oid: u8, text: &str| {
        der(
            0x31,
            &[&der(
                0x30,
                &[&[6, 3, 0x55, 4, oid], &der(12, &[text.as_bytes()])],
            )],
        )
    };
    let (group, name, other) = (
        part(10, "system:nodes"),
        part(3, "system:node:m"),
        part(3, "system:node:x"),
    );
    let read = |parts: &[&[u8]]| node_name(&X509Name::from_der(&der(0x30, parts)).unwrap().1);
    assert_eq!(read(&[&group, &name]), Some("m".into()));
    assert_eq!(read(&[&group, &name, &der(0x31, &[]), &other]), None);
}

struct Case {
    csr: Arc<Csr>,
    request: Request,
    machines: Vec<Arc<Machine>>,
    node_exists: bool,
}

impl Case {
    fn new(signer: &str, usage: &str, user: &str, groups: &[&str]) -> Self {
        let spec = json!({
            "signerName": signer, "request": "", "usages": ["digital signature", usage],
            "username": user, "groups": groups,
        });
        Self {
            csr: object(
                json!({"metadata": {"creationTimestamp": NOW}}),
                json!({"spec": spec}),
            ),
            request: Request {
                node: "m".into(),
                names: Vec::new(),
            },
            machines: vec![machine("m", json!({}))],
            node_exists: false,
        }
    }

    fn openshift() -> Self {
        Self::new(
            CLIENT_SIGNER,
            "client auth",
            OPENSHIFT_USER,
            &OPENSHIFT_GROUPS,
        )
    }

    fn shared_token() -> Self {
        Self::new(
            CLIENT_SIGNER,
            "client auth",
            "system:bootstrap:shared",
            &["system:bootstrappers"],
        )
    }

    fn own_token() -> Self {
        let groups = ["system:bootstrappers", "system:bootstrappers:machinewright"];
        Self::new(
            CLIENT_SIGNER,
            "client auth",
            "system:bootstrap:abcdef",
            &groups,
        )
        .issued(json!("abcdef"))
    }

    fn serving() -> Self {
        Self::new(
            SERVING_SIGNER,
            "server auth",
            "system:node:m",
            &["system:nodes", "system:authenticated"],
        )
        .machine(json!({"status": {"nodeRef": {"name": "m"}}}))
        .names(&["M", "10.0.0.1", "fd00::1"])
    }

    fn spec(mut self, patch: Value) -> Self {
        self.csr = object(json!(self.csr), json!({"spec": patch}));
        self
    }

    fn machine(mut self, patch: Value) -> Self {
        self.machines[0] = object(json!(self.machines[0]), patch);
        self
    }

    fn issued(self, token: Value) -> Self {
        let status = json!({"version": 1, "machineUID": "m", "kind": "K", "joinToken": token});
        self.machine(json!({"status": {"providerStatus": status}}))
    }

    fn born(self, seconds_ago: i64) -> Self {
        self.machine(json!({"metadata": {"creationTimestamp": ago(seconds_ago)}}))
    }

    fn up(self, seconds_ago: i64) -> Self {
        self.machine(json!({"status": {"conditions": [condition("InstanceExists", "True", "", seconds_ago)]}}))
    }

    /// As the Machine controller leaves it after each of these states of `InstanceExists`.
    fn through(self, states: &[(&str, i64)]) -> Self {
        let mut stored = api::ProviderStatus::new(&self.machines[0], "K");
        states.iter().fold(self, |case, &(status, seconds_ago)| {
            let exists = condition("InstanceExists", status, "", seconds_ago);
            let case = case.machine(json!({"status": {"conditions": [exists]}}));
            stored.note_server(&case.machines[0]);
            case.machine(json!({"status": {"providerStatus": stored}}))
        })
    }

    fn names(mut self, names: &[&str]) -> Self {
        let name = |text: &&str| {
            text.parse()
                .map_or(AltName::Dns(text.to_string()), AltName::Ip)
        };
        self.request.names = names.iter().map(name).collect();
        self
    }

    fn refusal(&self) -> Option<Refusal> {
        let facts = Facts {
            machines: &self.machines,
            extra_addresses: &[EXTRA_ADDRESS.parse().unwrap()],
            node_exists: self.node_exists,
            join_window: Duration::from_secs(7200),
        };
        decide(
            &self.csr,
            Purpose::of(&self.csr).unwrap(),
            &self.request,
            &facts,
        )
        .err()
    }
}

#[test]
fn matching_requests_are_approved() {
    let rsa = json!({"usages": ["key encipherment", "client auth", "digital signature"]});
    let dotted = json!({"status": {"addresses": [{"type": "InternalDNS", "address": "M."}]}});
    let cases = [
        Case::openshift(),
        Case::shared_token(),
        Case::own_token(),
        Case::serving().names(&["m", EXTRA_ADDRESS]),
        Case::serving(),
        Case::openshift().spec(rsa),
        Case::openshift().machine(dotted),
        Case::openshift().born(-10),
        Case::openshift().born(90_000).up(7200),
        Case::own_token().born(90_000),
        // The first server was given up, and another made much later.
        (Case::openshift()
            .born(90_000)
            .machine(json!({"spec": {"providerID": null}})))
        .through(&[("True", 80_000), ("False", 70_000), ("True", 10)]),
    ];
    for (number, case) in cases.iter().enumerate() {
        assert_eq!(case.refusal(), None, "case {number}");
    }
}

#[test]
fn every_request_needs_one_fit_machine_of_its_name() {
    for valid in [
        Case::openshift,
        Case::shared_token,
        Case::own_token,
        Case::serving,
    ] {
        let usages = valid().csr.spec.usages.clone().unwrap();
        let twins = vec![valid().machines[0].clone(); 2];
        let renamed =
            json!({"status": {"addresses": [{"type": "InternalDNS", "address": "other"}]}});
        for (case, refusal) in [
            (
                valid().spec(json!({"usages": usages[1..]})),
                Refusal::Usages,
            ),
            (
                valid().spec(json!({"usages": [usages[0], usages[1], "cert sign"]})),
                Refusal::Usages,
            ),
            (
                valid().spec(json!({"groups": ["system:authenticated"]})),
                Refusal::Groups,
            ),
            (
                Case {
                    machines: Vec::new(),
                    ..valid()
                },
                Refusal::NoMachine,
            ),
            (
                Case {
                    machines: twins,
                    ..valid()
                },
                Refusal::SeveralMachines,
            ),
            (
                valid().machine(json!({"metadata": {"deletionTimestamp": NOW}})),
                Refusal::MachineUnfit,
            ),
            (
                valid().machine(json!({"status": {"phase": "Failed"}})),
                Refusal::MachineUnfit,
            ),
            (valid().machine(claim_refused("m")), Refusal::MachineUnfit),
            (
                valid().machine(json!({"status": {"addresses": []}})),
                Refusal::NoAddresses,
            ),
            (valid().machine(renamed), Refusal::NodeName),
        ] {
            assert_eq!(case.refusal(), Some(refusal));
        }
    }
}

#[test]
fn a_client_certificate_is_for_a_first_join_with_the_right_credential() {
    let extra_group = [&OPENSHIFT_GROUPS[..], &["admins"]].concat();
    let linked = json!({"status": {"nodeRef": {"name": "elsewhere"}}});
    for (case, refusal) in [
        (
            Case::openshift().spec(json!({"groups": extra_group})),
            Refusal::Groups,
        ),
        (Case::own_token().names(&["m"]), Refusal::ClientAltNames),
        (Case::own_token().machine(linked), Refusal::AlreadyJoined),
        (
            Case {
                node_exists: true,
                ..Case::own_token()
            },
            Refusal::NodeExists,
        ),
        (
            Case::own_token().issued(json!("ghijkl")),
            Refusal::WrongToken,
        ),
        (Case::own_token().issued(Value::Null), Refusal::WrongToken),
        (
            Case::shared_token().issued(json!("abcdef")),
            Refusal::WrongToken,
        ),
        (
            Case::openshift().issued(json!("abcdef")),
            Refusal::WrongToken,
        ),
        (
            Case::shared_token().issued(json!(["damaged"])),
            Refusal::WrongToken,
        ),
        (Case::shared_token().born(-11), Refusal::TooEarly),
        (Case::shared_token().born(7201), Refusal::TooLate),
        (Case::openshift().born(90_000).up(7201), Refusal::TooLate),
        (
            Case::openshift().born(90_000).through(&[
                ("True", 7201),
                ("Unknown", 20),
                ("True", 10),
            ]),
            Refusal::TooLate,
        ),
    ] {
        assert_eq!(case.refusal(), Some(refusal));
    }
}

#[test]
fn a_rebuild_opens_the_join_window_again() {
    for (seconds_ago, refusal) in [(10, None), (7201, Some(Refusal::TooLate))] {
        let record = json!({"rebuiltAt": ago(seconds_ago)}).to_string();
        let rebuilt = json!({"metadata": {"annotations": {"machinewright/rebuild": record}}});
        let case = Case::shared_token().born(90_000).machine(rebuilt);
        assert_eq!(case.refusal(), refusal);
    }
}

#[test]
fn a_serving_certificate_is_for_the_requesters_own_addresses() {
    let foreign = |name: &str| {
        (
            Case::serving().names(&["m", name]),
            Refusal::ForeignAltName(name.into()),
        )
    };
    for (case, refusal) in [
        (
            Case::serving().spec(json!({"groups": ["system:nodes"]})),
            Refusal::Groups,
        ),
        (
            Case::serving().spec(json!({"username": "system:node:other"})),
            Refusal::OtherNode,
        ),
        (Case::serving().names(&[]), Refusal::NoAltNames),
        foreign("10.0.0.2"),
        foreign("kubernetes.default"),
    ] {
        assert_eq!(case.refusal(), Some(refusal));
    }
}

#[test]
fn settled_and_unrelated_requests_are_not_judged() {
    let settled = ["Approved", "Denied", "Failed"]
        .map(|it| json!({"status": {"conditions": [{"type": it, "status": "True"}]}}));
    let unrelated = [
        json!({"spec": {"signerName": "kubernetes.io/kube-apiserver-client"}}),
        json!({"spec": {"signerName": SERVING_SIGNER}}),
        json!({"spec": {"username": "system:node:m"}}),
    ];
    for patch in settled.into_iter().chain(unrelated) {
        assert_eq!(
            Purpose::of(&object(json!(Case::own_token().csr), patch.clone())),
            None,
            "{patch}"
        );
    }
}
