//! Kubernetes objects out of the files that users hand to a command.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context as _, anyhow, ensure};
use api::document::{self, Document};
use api::{Machine, MachineSet, lenient};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::{Resource, ResourceExt};
use operator::runtime::Key;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::files;

/// Stands for the random end of a generated name, which has this length.
pub(crate) const NAME_SUFFIX: &str = "xxxxx";

/// Reads a file, or standard input for `-`.
pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    if path == Path::new("-") {
        document::read_limited(io::stdin())
    } else {
        document::read_limited(File::open(path)?)
    }
}

/// How messages name a file.
pub(crate) fn file_name(path: &Path) -> String {
    match path == Path::new("-") {
        true => "<stdin>".to_owned(),
        false => path.display().to_string(),
    }
}

/// The objects of all files and directories, for a command that stops at the first fault.
pub(crate) fn read_objects(paths: &[PathBuf]) -> anyhow::Result<Vec<Object>> {
    let mut all = Vec::new();
    for found in paths.iter().flat_map(|path| files::find(path)) {
        let source = found.map_err(|it| anyhow!("{}: {}", it.name, it.cause))?;
        let file = file_name(&source.path);
        let bytes = read(&source.path).with_context(|| file.clone())?;
        let documents = document::parse_all(&bytes).map_err(|error| match error.line {
            Some(line) => anyhow!("{file}:{line}: {}", error.message),
            None => anyhow!("{file}: {}", error.message),
        })?;
        let manifests = documents.into_iter().filter(|it| !source.skips(&it.value));
        for object in manifests.flat_map(objects) {
            ensure!(
                !object.kind().is_empty(),
                "{file}:{}: not a Kubernetes object: it has no kind",
                object.line("")
            );
            all.push(object);
        }
    }
    Ok(all)
}

/// One object of a file, on its own or from a list.
#[derive(Clone)]
pub(crate) struct Object {
    pub(crate) value: Value,
    document: Rc<Document>,
    /// Where in its document it is.
    prefix: String,
}

/// The objects of `document`, with lists of any form unpacked.
pub(crate) fn objects(document: Document) -> Vec<Object> {
    fn unpack(value: &Value, prefix: String, document: &Rc<Document>, objects: &mut Vec<Object>) {
        let is_list = text(value, "kind").is_empty() || text(value, "kind").ends_with("List");
        match (value, field(value, "items")) {
            (Value::Array(items), _) => {
                for (index, item) in items.iter().enumerate() {
                    unpack(item, format!("{prefix}[{index}]"), document, objects);
                }
            }
            (_, Some(items)) if is_list => {
                unpack(items, format!("{prefix}.items"), document, objects)
            }
            (Value::Null, _) => {}
            _ => objects.push(Object {
                value: value.clone(),
                document: Rc::clone(document),
                prefix,
            }),
        }
    }
    let document = Rc::new(document);
    let mut objects = Vec::new();
    unpack(&document.value, String::new(), &document, &mut objects);
    objects
}

fn field<'a>(value: &'a Value, key: &str) -> Option<&'a Value> {
    let other_case = || {
        value
            .as_object()?
            .iter()
            .find(|(other, _)| other.eq_ignore_ascii_case(key))
    };
    value
        .get(key)
        .or_else(|| other_case().map(|(_, value)| value))
}

fn text<'a>(value: &'a Value, key: &str) -> &'a str {
    field(value, key)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

impl Object {
    pub(crate) fn kind(&self) -> &str {
        text(&self.value, "kind")
    }

    pub(crate) fn api_version(&self) -> &str {
        text(&self.value, "apiVersion")
    }

    /// Such as `MachineSet/workers`.
    pub(crate) fn title(&self) -> String {
        let metadata = field(&self.value, "metadata").unwrap_or(&Value::Null);
        let name = [text(metadata, "name"), text(metadata, "generateName")]
            .into_iter()
            .find(|name| !name.is_empty());
        name.map_or_else(
            || self.kind().to_owned(),
            |name| format!("{}/{name}", self.kind()),
        )
    }

    /// `namespace` is for an object that names none.
    pub(crate) fn key(&self, namespace: &str) -> Key {
        let metadata = field(&self.value, "metadata").unwrap_or(&Value::Null);
        let own = Some(text(metadata, "namespace")).filter(|it| !it.is_empty());
        Key::new(own.unwrap_or(namespace), text(metadata, "name"))
    }

    /// The Secret as it would be stored, with everything in `data`.
    pub(crate) fn secret(&self) -> anyhow::Result<Secret> {
        // The decoder's words could quote a character of the secret.
        let decoded = self.decode::<Secret>().ok();
        let remedy = "not a valid Secret: data takes base64, and stringData takes text";
        let mut secret = decoded.context(remedy)?.value;
        let texts = secret.string_data.take().into_iter().flatten();
        (secret.data.get_or_insert_default())
            .extend(texts.map(|(key, text)| (key, ByteString(text.into_bytes()))));
        Ok(secret)
    }

    /// Whether it is meant to be a `K`. Other projects have kinds of the same names.
    pub(crate) fn is<K: Resource<DynamicType = ()>>(&self) -> bool {
        let others = [
            "cluster.x-k8s.io/",
            "karpenter.sh/",
            "hypershift.openshift.io/",
        ];
        self.kind().eq_ignore_ascii_case(&K::kind(&()))
            && !others.iter().any(|it| self.api_version().starts_with(it))
    }

    pub(crate) fn line(&self, path: &str) -> usize {
        self.document.line(&format!("{}.{path}", self.prefix))
    }

    /// Leaves out the type, which the caller knows, and the status of a dump.
    pub(crate) fn decode<T: DeserializeOwned>(
        &self,
    ) -> Result<lenient::Decoded<T>, lenient::Error> {
        let mut value = self.value.clone();
        if let Some(keys) = value.as_object_mut() {
            keys.retain(|key, _| !["apiVersion", "kind", "status"].contains(&key.as_str()));
        }
        lenient::decode(&value)
    }
}

/// The Machine as the API server would store it: with a name and a namespace.
pub(crate) fn as_stored(mut machine: Machine, namespace: &str) -> Machine {
    let metadata = &mut machine.metadata;
    metadata
        .namespace
        .get_or_insert_with(|| namespace.to_owned());
    if let (None, Some(prefix)) = (&metadata.name, &metadata.generate_name) {
        metadata.name = Some(format!("{prefix}{NAME_SUFFIX}"));
    }
    machine
}

/// A Machine such as the set would make.
pub(crate) fn member(set: &MachineSet, namespace: &str) -> Machine {
    let name = format!("{}-{NAME_SUFFIX}", set.name_any());
    as_stored(operator::new_machine(set, &name), namespace)
}
