use secrecy::ExposeSecret;

use super::*;

const ACCESS: &str =
    "api-url = https://cloud.example.com/client/api\napi-key = key\nsecret-key = hunter2\n";

fn read(keys: &[(&str, &str)]) -> Result<Credentials> {
    let data = keys
        .iter()
        .map(|(key, value)| (key.to_string(), value.as_bytes().into()));
    Credentials::read(&cloud::Credentials {
        data: std::sync::Arc::new(data.collect()),
        ..Default::default()
    })
}

fn ini(text: &str) -> Result<Credentials> {
    read(&[(INI_KEY, &text.replace("ACCESS", ACCESS))])
}

#[test]
fn secret_keys_make_one_environment() {
    let credentials = read(&[
        ("api-url", "https://cloud.example.com/client/api\n"),
        ("api-key", "key"),
        ("secret-key", "hunter2\r\n"),
        ("verify-ssl", "false"),
    ])
    .unwrap();
    let access = &credentials.environment("").unwrap().access;
    assert_eq!(access.secret_key.expose_secret(), "hunter2");
    assert!(access.tls.insecure);
    assert_eq!(credentials.provider_id_form, Form::ClusterApi);
    assert!(!format!("{credentials:?}").contains("hunter2"));
}

#[test]
fn a_global_section_makes_one_environment() {
    let credentials = ini("[Global]\nACCESS project-id = web\nregion = south").unwrap();
    let environment = credentials.environment("").unwrap();
    assert_eq!(
        (environment.project.as_str(), environment.region.as_deref()),
        ("web", Some("south"))
    );
    assert!(!environment.access.tls.insecure);
    assert_eq!(credentials.provider_id_form, Form::External);
}

#[test]
fn several_environments_must_be_told_apart() {
    let credentials = ini(
        "[global]\nenvironment-label = example.com/dc\ninternal-ip-index = 1\n\
         [environment \"a\"]\nACCESS [environment \"b\"]\nACCESS ssl-no-verify = yes\n[custom-command]\nx = y",
    )
    .unwrap();
    assert_eq!(
        (credentials.provider_id_form, credentials.nics.internal),
        (Form::Custom, 1)
    );
    assert!(credentials.environment("b").unwrap().access.tls.insecure);
    for name in ["", "c"] {
        assert!(
            credentials
                .environment(name)
                .unwrap_err()
                .message
                .ends_with(r#""a", "b""#)
        );
    }
}

#[test]
fn the_form_of_provider_ids_can_be_chosen() {
    let credentials = ini("[global]\nACCESS provider-id-format = cloudstack").unwrap();
    assert_eq!(credentials.provider_id_form, Form::ClusterApi);
}

#[test]
fn errors_name_the_key() {
    for (text, start) in [
        ("", "api-url: is missing"),
        (
            "[environment \"a\"]\nACCESS api-key =",
            "environment \"a\": api-key: is missing",
        ),
        (
            "[environment \"a/b\"]\nACCESS",
            "environment \"a/b\": the name is part of providerIDs",
        ),
        (
            "[global]\nACCESS api-url = file:///etc/passwd",
            "api-url: must be like",
        ),
        (
            "[global]\nACCESS ssl-no-verify = perhaps",
            "ssl-no-verify: must be true or false",
        ),
        (
            "[global]\nACCESS external-ip-index = eth1",
            "external-ip-index: must be a whole number",
        ),
        (
            "[global]\nACCESS provider-id-format = aws",
            "provider-id-format: must be custom-cloudstack",
        ),
    ] {
        let message = ini(text).unwrap_err().message;
        assert!(
            message.starts_with(&format!("the credentials Secret: cloud-config: {start}")),
            "{message}"
        );
    }
    assert!(
        read(&[("clouds.yaml", "")])
            .unwrap_err()
            .message
            .contains("needs the keys")
    );
}
