//! Reads YAML files, and checks them as the API server would.

use std::sync::LazyLock;

use kube::core::cel::{CompiledSchema, compile_schema, validate_compiled};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::bundles::{BundleRelease, BundleServer};
use crate::comments::CommentCluster;
use crate::switch::GraffSwitch;
use crate::{crds, structural, yaml};

const VERSION: &str = "graff.dev/v1alpha1";
const KINDS: [&str; 4] = ["GraffSwitch", "BundleRelease", "BundleServer", "CommentCluster"];
static CHECKS: LazyLock<[Checks; 4]> = LazyLock::new(|| KINDS.map(Checks::of));

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct FieldError {
    pub field: String,
    pub cause: String,
}

impl FieldError {
    pub fn new(field: impl Into<String>, cause: impl ToString) -> Self {
        Self { field: field.into(), cause: cause.to_string() }
    }
}

pub struct Document {
    /// `KIND/NAME`, or its place in the file.
    pub title: String,
    pub content: Result<Content, Vec<FieldError>>,
}

pub enum Content {
    Switch(Box<GraffSwitch>),
    BundleRelease(Box<BundleRelease>),
    BundleServer(Box<BundleServer>),
    Comments(Box<CommentCluster>),
    /// An object of another API group, which is not checked.
    Foreign(Value),
}

/// Every object in a YAML stream, those in a `List` included.
pub fn read(text: &str) -> Result<Vec<Document>, yaml::Error> {
    let objects = yaml::documents(text)?.into_iter().flat_map(|mut document| {
        match (document["kind"] == "List", document.get_mut("items")) {
            (true, Some(Value::Array(items))) => std::mem::take(items),
            _ => vec![document],
        }
    });
    let document = |(number, object): (usize, Value)| {
        let title = match (object["kind"].as_str(), object["metadata"]["name"].as_str()) {
            (Some(kind), Some(name)) => format!("{kind}/{name}"),
            _ => format!("document {number}"),
        };
        Document { title, content: content(object) }
    };
    Ok((1..).zip(objects).map(document).collect())
}

fn content(object: Value) -> Result<Content, Vec<FieldError>> {
    let wrong = |field, cause: String| Err(vec![FieldError::new(field, cause)]);
    match (object["apiVersion"].as_str(), object["kind"].as_str()) {
        (None, _) => wrong("apiVersion", "is required".into()),
        (_, None) => wrong("kind", "is required".into()),
        (Some(VERSION), Some("GraffSwitch")) => CHECKS[0].apply(object).map(Content::Switch),
        (Some(VERSION), Some("BundleRelease")) => {
            CHECKS[1].apply(object).map(Content::BundleRelease)
        }
        (Some(VERSION), Some("BundleServer")) => CHECKS[2].apply(object).map(Content::BundleServer),
        (Some(VERSION), Some("CommentCluster")) => CHECKS[3].apply(object).map(Content::Comments),
        (_, Some(kind)) if KINDS.contains(&kind) => {
            wrong("apiVersion", format!("must be {VERSION}"))
        }
        (Some(version), _) if version.starts_with("graff.dev/") => {
            wrong("kind", format!("must be one of {}", KINDS.join(", ")))
        }
        _ => Ok(Content::Foreign(object)),
    }
}

/// One kind's schema, with its CEL rules compiled.
struct Checks {
    schema: Value,
    rules: CompiledSchema,
}

impl Checks {
    fn of(kind: &str) -> Self {
        let crd = crds::all().into_iter().find(|crd| crd["spec"]["names"]["kind"] == kind);
        let mut schema =
            crd.and_then(|crd| crd.pointer(crds::SCHEMA).cloned()).expect("the kind has a CRD");
        let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        schema["properties"]["apiVersion"] = json!({"type": "string"});
        schema["properties"]["kind"] = json!({"type": "string"});
        schema["properties"]["metadata"] = open;
        Self { rules: compile_schema(&schema), schema }
    }

    fn apply<K: DeserializeOwned>(&self, mut object: Value) -> Result<K, Vec<FieldError>> {
        // The API server ignores a status that comes with a spec.
        object["status"] = Value::Null;
        let mut errors = Vec::new();
        structural::check(&self.schema, &mut object, "", &mut errors);
        if !object["metadata"]["name"].is_string() {
            errors.push(FieldError::new("metadata.name", "is required, as a string"));
        }
        if errors.is_empty()
            && let Err(broken) = validate_compiled(&self.rules, &object, None)
        {
            errors.extend(
                broken.into_iter().map(|rule| FieldError::new(rule.field_path, rule.message)),
            );
        }
        for error in &mut errors {
            error.field = error.field.trim_start_matches('.').to_owned();
            if error.field.is_empty() {
                error.field = "metadata.name".into();
            }
        }
        // Rules that follow from a field's first error only repeat it.
        errors.dedup_by(|later, earlier| later.field == earlier.field);
        if errors.is_empty() {
            decode(&object, "").map_err(|error| vec![error])
        } else {
            Err(errors)
        }
    }
}

/// Decodes `value`, which stands at the field `parent`; an error names the field at fault.
pub fn decode<T: DeserializeOwned>(value: &Value, parent: &str) -> Result<T, FieldError> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        FieldError::new(format!("{parent}.{}", error.path()).trim_matches('.'), error.inner())
    })
}
