//! The Secrets that a spec names.

use std::collections::BTreeMap;

use crate::health::Health;

/// A Secret of the resource's namespace, by name: its entries, or None if it does not exist.
pub type Secret<'a> = &'a mut dyn FnMut(&str) -> Result<Option<BTreeMap<String, String>>, Health>;

pub fn entries(
    secret: Secret<'_>,
    name: &str,
    field: &str,
) -> Result<BTreeMap<String, String>, Health> {
    secret(name)?.ok_or_else(|| {
        Health::stalled("SecretNotFound", format!("spec.{field}: Secret {name} does not exist"))
    })
}

/// One entry of a Secret, for the spec's `field`.
pub fn entry(
    secret: Secret<'_>,
    at: &graff_api::secret::SecretKeyRef,
    field: &str,
) -> Result<String, Health> {
    let (name, key) = (&at.secret.name, &at.key);
    let missing = || {
        Health::stalled("SecretNotFound", format!("spec.{field}: Secret {name} has no key {key}"))
    };
    entries(secret, name, field)?.remove(key).ok_or_else(missing)
}

/// The same without the white space around it. It must be a URL of one of `schemes`, if there are any.
pub fn url(
    secret: Secret<'_>,
    at: &graff_api::secret::SecretKeyRef,
    field: &str,
    schemes: &[&str],
) -> Result<String, Health> {
    let url = entry(secret, at, field)?.trim().to_owned();
    if schemes.is_empty()
        || url.split_once("://").is_some_and(|(scheme, _)| schemes.contains(&scheme))
    {
        return Ok(url);
    }
    Err(Health::stalled(
        "InvalidSpec",
        format!("spec.{field}: the URL must start with {}://", schemes.join(":// or ")),
    ))
}
