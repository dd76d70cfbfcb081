//! User data as the user wrote it, and the steps that turn it into a server's.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;

use crate::{Inputs, UserData, ct, template};

/// As much as a Secret holds.
const MAX_BYTES: usize = 1 << 20;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the key userData is missing")]
    MissingKey,
    #[error("the key postprocessor must be exactly `ct`, without a newline, or be absent")]
    UnknownPostprocessor,
    #[error("{0} bytes are over the limit of {MAX_BYTES}")]
    TooLarge(usize),
    #[error(
        "it takes {encoded} bytes as base64, and the cloud accepts {limit}; shorten it, or let the server fetch the rest"
    )]
    Oversize { encoded: usize, limit: usize },
    #[error(
        "even gzipped it takes {encoded} bytes as base64, and the cloud accepts {limit}; shorten it, or let the server fetch the rest"
    )]
    OversizeGzipped { encoded: usize, limit: usize },
    #[error("a template must be UTF-8; convert it, or add the key disableTemplating")]
    NotUtf8,
    #[error(transparent)]
    Template(#[from] template::Error),
    #[error("postprocessor ct: {0}")]
    Ct(ct::Error),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub disable_templating: bool,
    /// Converts a Container Linux Config to Ignition.
    pub ct: bool,
}

/// The inputs that a source mentions, of those that take a request to get.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    pub token: bool,
    pub endpoint: bool,
    pub authority: bool,
}

/// Holds text rather than a parsed template, which can be a hundred times larger.
pub struct Source {
    body: Body,
    ct: bool,
    needs: Needs,
}

enum Body {
    Verbatim(Vec<u8>),
    Template(String),
}

impl Source {
    /// Reads the `data` of a user-data Secret.
    pub fn from_secret(data: &BTreeMap<String, ByteString>) -> Result<Self, Error> {
        let bytes = data.get("userData").ok_or(Error::MissingKey)?;
        let ct = match data.get("postprocessor") {
            Some(name) if name.0 != b"ct" => return Err(Error::UnknownPostprocessor),
            name => name.is_some(),
        };
        Self::new(
            &bytes.0,
            Options {
                disable_templating: data.contains_key("disableTemplating"),
                ct,
            },
        )
    }

    pub fn new(bytes: &[u8], options: Options) -> Result<Self, Error> {
        if bytes.len() > MAX_BYTES {
            return Err(Error::TooLarge(bytes.len()));
        }
        let has_actions = bytes.windows(2).any(|pair| pair == b"{{");
        let is_binary = bytes.starts_with(GZIP_MAGIC) || bytes.contains(&0);
        let (body, needs) = match str::from_utf8(bytes) {
            _ if options.disable_templating || !has_actions => {
                (Body::Verbatim(bytes.to_vec()), Needs::default())
            }
            Ok(text) => (Body::Template(text.to_owned()), Inputs::needed_by(text)?),
            Err(_) if is_binary => (Body::Verbatim(bytes.to_vec()), Needs::default()),
            Err(_) => return Err(Error::NotUtf8),
        };
        Ok(Self {
            body,
            ct: options.ct,
            needs,
        })
    }

    pub fn needs(&self) -> Needs {
        self.needs
    }

    pub fn render(&self, inputs: &Inputs) -> Result<UserData, Error> {
        let bytes = match &self.body {
            Body::Verbatim(bytes) => bytes.clone(),
            Body::Template(text) => template::render(text, &inputs.data())?.into_bytes(),
        };
        Ok(UserData::new(if self.ct {
            ct::transpile(&bytes).map_err(Error::Ct)?.into_bytes()
        } else {
            bytes
        }))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::inputs::tests::render;

    fn secret(entries: &[(&str, &[u8])]) -> Result<Vec<u8>, Error> {
        let data = entries
            .iter()
            .map(|(key, value)| (key.to_string(), ByteString(value.to_vec())));
        render(&Source::from_secret(&data.collect())?)
    }

    #[test]
    fn reads_the_keys_of_a_secret() {
        let template = ("userData", b"{{ .Machine.Name }}".as_slice());
        assert_eq!(secret(&[template]).unwrap(), b"worker-0");
        assert_eq!(
            secret(&[template, ("disableTemplating", b"false")]).unwrap(),
            template.1
        );
        assert_eq!(secret(&[("value", b"text")]), Err(Error::MissingKey));
        for name in ["", "ct\n", "CT", "butane"] {
            assert_eq!(
                secret(&[template, ("postprocessor", name.as_bytes())]),
                Err(Error::UnknownPostprocessor)
            );
        }
    }

    #[test]
    fn the_postprocessor_reads_what_the_template_made() {
        let config = b"passwd: {users: [{name: {{ .Machine.Name }} }]}";
        let ignition = secret(&[("userData", config), ("postprocessor", b"ct")]).unwrap();
        let ignition: serde_json::Value = serde_json::from_slice(&ignition).unwrap();
        assert_eq!(ignition["passwd"]["users"][0]["name"], "worker-0");
    }

    #[test]
    fn what_is_no_template_passes_unchanged() {
        let large = vec![b'#'; MAX_BYTES];
        for data in [
            br#"{"ignition":{"config":{"merge":[{"source":"https://a/b"}]},"version":"3.4.0"}}"#
                .as_slice(),
            b"#cloud-config\r\nruncmd: [echo ${HOME}]\r\n",
            b"\x1f\x8b\x08{{ .Token }}\xff",
            b"\xff\x00{{",
            b"caf\xe9",
            &large,
        ] {
            assert!(secret(&[("userData", data)]).unwrap() == data);
        }
    }

    #[test]
    fn refuses_what_it_cannot_render() {
        assert_eq!(
            secret(&[("userData", b"caf\xe9 {{ .Token }}")]),
            Err(Error::NotUtf8)
        );
        assert_eq!(
            secret(&[("userData", &vec![b'#'; MAX_BYTES + 1])]),
            Err(Error::TooLarge(MAX_BYTES + 1))
        );
    }

    #[test]
    fn knows_what_a_template_needs() {
        let needs = |token, endpoint, authority| Needs {
            token,
            endpoint,
            authority,
        };
        for (text, expected) in [
            (
                "{{ .Machine.Name }} .Token {{ .Machine.Labels.Token }} {{/* .Token */}}",
                needs(false, false, false),
            ),
            ("{{ .Token }}", needs(true, false, false)),
            (
                "{{ range .Machine.Labels }}{{ len ($.Token) }}{{ end }}",
                needs(true, false, false),
            ),
            (
                r#"{{ define "a" }}{{ (.).Token }}{{ end }}"#,
                needs(true, false, false),
            ),
            ("{{ call .GetMasterEndpoint }}", needs(false, true, false)),
            (
                "{{ .APIServerEndpoint }}{{ .CACert }}",
                needs(false, true, true),
            ),
            ("{{ .K3sToken }}", needs(true, false, true)),
            ("{{ .APIServerHost }}", needs(false, true, false)),
            ("{{ .CACertHashes }}", needs(false, false, true)),
        ] {
            assert_eq!(
                Source::new(text.as_bytes(), Options::default())
                    .unwrap()
                    .needs(),
                expected,
                "{text}"
            );
        }
    }

    proptest! {
        #[test]
        fn any_bytes_pass_when_templating_is_off(bytes: Vec<u8>) {
            let data = [b"{{", bytes.as_slice()].concat();
            prop_assert_eq!(secret(&[("userData", &data), ("disableTemplating", b"")]).unwrap(), data);
        }
    }
}
