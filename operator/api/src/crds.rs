//! The CustomResourceDefinitions, generated from the types.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use crate::bundles::{BundleRelease, BundleServer};
use crate::comments::CommentCluster;
use crate::switch::GraffSwitch;
use crate::yaml;

/// Where a CRD keeps the schema of its one version.
pub(crate) const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";

pub fn all() -> Vec<Value> {
    vec![
        definition::<GraffSwitch>(),
        definition::<BundleRelease>(),
        definition::<BundleServer>(),
        definition::<CommentCluster>(),
    ]
}

/// All definitions as one YAML stream.
pub fn to_yaml() -> Result<String, yaml::Error> {
    all().iter().map(|crd| Ok(format!("---\n{}", yaml::to_string(crd)?))).collect()
}

fn definition<K: CustomResourceExt>() -> Value {
    let mut crd = json!(K::crd());
    // Uninstalling the chart must not delete every resource of the kind.
    crd["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    if let Some(schema) = crd.pointer_mut(SCHEMA) {
        // kstatus calls a resource without a status healthy.
        schema["properties"]["status"]["default"] = json!({"observedGeneration": -1});
        // A server needs no field at all.
        if schema["properties"]["spec"]["required"].is_null() {
            schema["properties"]["spec"]["default"] = json!({});
        }
        tidy(schema);
    }
    crd
}

/// Without `nullable`, the API server drops an explicit null, so rules never meet one.
fn tidy(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.remove("nullable");
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace('\n', " ");
    }
    for (keyword, inner) in schema {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(tidy),
            ("items" | "additionalProperties", inner) => tidy(inner),
            _ => {}
        }
    }
}
