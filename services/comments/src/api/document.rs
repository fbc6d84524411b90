//! The OpenAPI document: what the handlers declare, and what holds for all of them.

use serde_json::{Value, json};
use utoipa::PartialSchema;
use utoipa::openapi::OpenApi;

use crate::problem::{MEDIA_TYPE, Problem};

pub fn complete(declared: OpenApi) -> Value {
    let mut document = json!(declared);
    document["info"] = json!({"title": "Graff comments", "version": env!("CARGO_PKG_VERSION")});
    document["components"]["securitySchemes"] =
        json!({"bearer": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}});
    document["components"]["schemas"]["Problem"] = json!(Problem::schema());
    for (path, operations) in document["paths"].as_object_mut().into_iter().flatten() {
        operations
            .as_object_mut()
            .into_iter()
            .flatten()
            .for_each(|(method, operation)| add_common(path, method, operation));
    }
    document
}

fn add_common(path: &str, method: &str, operation: &mut Value) {
    let (is_signed, is_stream) = (!operation["security"].is_null(), path.ends_with("/stream"));
    let responses = &mut operation["responses"];
    for (status, response) in responses.as_object_mut().into_iter().flatten() {
        if response["description"].as_str().is_none_or(str::is_empty) {
            response["description"] =
                status.parse().ok().and_then(|it: http::StatusCode| it.canonical_reason()).into();
        }
    }
    for (status, applies, description) in [
        ("400", true, "`field` is wrong, for the cause in `detail`"),
        ("401", is_signed, "The token is missing, wrong, expired or revoked"),
        ("403", is_signed, "The caller may not do this"),
        ("404", path.contains('{') || path.ends_with("/thread"), "There is no such thing"),
        ("429", is_signed && (method != "get" || is_stream), "Past a limit; see Retry-After"),
        ("503", true, "The store or the identity provider is down or overloaded; see Retry-After"),
    ] {
        if applies {
            let content = json!({MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}});
            responses[status] = json!({"description": description, "content": content});
        }
    }
    if is_stream {
        let item = if is_signed { "Notification" } else { "Comment" };
        let data = json!({"type": "string", "contentMediaType": "application/json", "contentSchema": {"$ref": format!("#/components/schemas/{item}")}});
        responses["200"]["content"]["text/event-stream"]["schema"] =
            json!({"type": "object", "properties": {"id": {"type": "string"}, "data": data}});
    } else if !is_signed {
        responses["304"] = json!({"description": "It still has the ETag in If-None-Match"});
    }
    let header = |name, schema, description| json!({"name": name, "in": "header", "schema": schema, "description": description});
    let header = match method {
        "post"
            if ["/discussions", "/comments", "/replies"].iter().any(|end| path.ends_with(end)) =>
        {
            header(
                "Idempotency-Key",
                json!({"type": "string", "maxLength": 255}),
                "A repeat within seven days returns what the first request made",
            )
        }
        _ if is_stream => header(
            "Last-Event-ID",
            json!({"type": "string", "pattern": "^[0-9]*$", "maxLength": 18}),
            "Where to resume",
        ),
        _ => return,
    };
    let declared = operation["parameters"].as_array().into_iter().flatten().cloned();
    operation["parameters"] = declared.chain([header]).collect();
}
