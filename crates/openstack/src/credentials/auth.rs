//! Makes a Keystone v3 login of a cloud's `auth` keys.

use cloud::{Error, Result};
use secrecy::SecretString;
use serde_json::{Value, json};

use super::entry::Entry;

/// Parts of an `auth_type` that needs a browser, a second factor or another party.
const UNSUPPORTED_TYPES: [&str; 8] = [
    "oidc",
    "oauth",
    "saml",
    "adfs",
    "kerb",
    "totp",
    "multifactor",
    "tokenless",
];

#[derive(Clone, Debug)]
pub(crate) enum Proof {
    /// The body of a request for a token.
    Exchange(SecretString),
    /// A token that came without a project. Exchanging it would lose the one it has.
    ScopedToken,
}

/// The method follows from the keys. Returns the proof, and the secret in it.
pub(super) fn proof(entry: &Entry) -> Result<(Proof, SecretString)> {
    let auth = Auth(entry);
    let kind = entry.text("auth_type")?.unwrap_or_default().to_lowercase();
    if let Some(part) = UNSUPPORTED_TYPES.iter().find(|part| kind.contains(*part)) {
        return Err(Error::waiting(format!(
            "auth_type: {part} logins are not supported; \
             log in that way once, and create an application credential"
        )));
    }
    let (method, details, scope, secret) = if let Some(token) = auth.get("token")? {
        let token = token.trim();
        let Some(scope) = auth.scope()? else {
            return Ok((Proof::ScopedToken, token.into()));
        };
        ("token", json!({"id": token}), Some(scope), token)
    } else if let Some(password) = auth.get("password")? {
        let user = with(auth.user("auth.password")?, "password", password.into());
        ("password", json!({"user": user}), auth.scope()?, password)
    } else if let Some(secret) = auth.get("application_credential_secret")? {
        // Keystone refuses a scope here: the credential has its own.
        let details = with(auth.application_credential()?, "secret", secret.into());
        ("application_credential", details, None, secret)
    } else {
        return Err(Error::waiting(
            "auth has no password, application_credential_secret or token",
        ));
    };
    let mut body = json!({"identity": {"methods": [method], method: details}});
    if let Some(scope) = scope {
        body = with(body, "scope", scope);
    }
    Ok((
        Proof::Exchange(json!({"auth": body}).to_string().into()),
        secret.into(),
    ))
}

fn with(mut object: Value, key: &str, value: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.insert(key.to_owned(), value);
    }
    object
}

struct Auth<'a>(&'a Entry);

impl<'a> Auth<'a> {
    fn get(&self, key: &str) -> Result<Option<&'a str>> {
        self.0.text(&format!("auth.{key}"))
    }

    fn application_credential(&self) -> Result<Value> {
        if let Some(id) = self.get("application_credential_id")? {
            return Ok(json!({"id": id}));
        }
        let name = self.get("application_credential_name")?.ok_or_else(|| {
            Error::waiting(
                "auth.application_credential_secret needs auth.application_credential_id",
            )
        })?;
        Ok(json!({"name": name, "user": self.user("auth.application_credential_name")?}))
    }

    fn user(&self, needed_by: &str) -> Result<Value> {
        if let Some(id) = self.get("user_id")? {
            return Ok(json!({"id": id}));
        }
        let missing = || Error::waiting(format!("{needed_by} needs auth.username or auth.user_id"));
        let name = self
            .get("username")?
            .or(self.get("user_name")?)
            .ok_or_else(missing)?;
        Ok(json!({"name": name, "domain": self.domain("user", "project")?}))
    }

    /// Without one, Keystone uses the user's default project.
    fn scope(&self) -> Result<Option<Value>> {
        if let Some(id) = self.get("trust_id")? {
            return Ok(Some(json!({"OS-TRUST:trust": {"id": id}})));
        }
        if let Some(id) = self.get("project_id")?.or(self.get("tenant_id")?) {
            return Ok(Some(json!({"project": {"id": id}})));
        }
        if let Some(name) = self.get("project_name")?.or(self.get("tenant_name")?) {
            let domain = self.domain("project", "user")?;
            return Ok(Some(json!({"project": {"name": name, "domain": domain}})));
        }
        match self.get("system_scope")? {
            Some(_) => Err(Error::waiting(
                "auth.system_scope gives no project to make servers in; set auth.project_name",
            )),
            None => Ok(None),
        }
    }

    /// The domain of the user or the project, from the most specific key that is set.
    fn domain(&self, of: &str, other: &str) -> Result<Value> {
        let keys = [
            format!("{of}_domain_id"),
            format!("{of}_domain_name"),
            "domain_id".to_owned(),
            "domain_name".to_owned(),
            "default_domain".to_owned(),
            "default_domain_id".to_owned(),
            "default_domain_name".to_owned(),
            format!("{other}_domain_id"),
            format!("{other}_domain_name"),
        ];
        for key in keys {
            if let Some(value) = self.get(&key)? {
                let by = if key.ends_with("_name") { "name" } else { "id" };
                return Ok(json!({by: value}));
            }
        }
        Err(Error::waiting(format!(
            "a {of} name needs its domain; set auth.{of}_domain_name (often Default)"
        )))
    }
}
