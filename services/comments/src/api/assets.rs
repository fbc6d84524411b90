//! What is served as it was built: the widget, the moderators' page, and the OpenAPI document.

use std::sync::Arc;

use axum::Router;
use axum::routing::{MethodRouter, get};
use http::HeaderMap;
use http::header::{CONTENT_SECURITY_POLICY, HeaderValue, REFERRER_POLICY};
use serde_json::{Value, json};

use super::pages::respond;
use super::{PREFIX, State};
use crate::Site;
use crate::cache::Page;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const HTML: &str = "text/html; charset=utf-8";
/// Logging in takes calls to the identity provider.
const POLICY: &str = "default-src 'none'; script-src 'self'; connect-src *; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// One script of `parts`, which share a scope, with the style sheet as the constant `STYLE`.
fn script(parts: &[&str]) -> String {
    let style = Value::from(include_str!("../../web/style.css"));
    format!("(() => {{\n\"use strict\";\nconst STYLE = {style};\n{}}})();\n", parts.concat())
}

fn asset(body: String, media_type: &'static str) -> MethodRouter<Arc<Site>> {
    let page = Arc::new(Page::new(body, None));
    get(async move |asked: HeaderMap| {
        let mut response = respond(&page, &asked, media_type, "public, max-age=300");
        response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
        response.headers_mut().insert(REFERRER_POLICY, HeaderValue::from_static("no-referrer"));
        response
    })
}

/// What a page needs to log a reader in. Null without OpenID Connect or a `clientId`.
async fn login(site: State) -> axum::Json<Value> {
    let login = site.login.provider().and_then(|provider| {
        let discovery = &provider.known.load_full()?.published.discovery;
        let (authorize, token) = (&discovery.authorization_endpoint, &discovery.token_endpoint);
        let (client, origins) = (provider.config.client_id.as_ref()?, &site.settings().allowed_origins);
        Some(json!({"client": client, "audience": provider.config.audience, "authorize": authorize, "token": token, "origins": origins}))
    });
    axum::Json(login.into())
}

pub fn routes(document: Value) -> Router<Arc<Site>> {
    let [dom, client] = [include_str!("../../web/dom.js"), include_str!("../../web/client.js")];
    let widget = script(&[
        dom,
        client,
        include_str!("../../web/comment.js"),
        include_str!("../../web/widget.js"),
    ]);
    Router::new()
        .route("/widget.js", asset(widget, SCRIPT))
        .route(
            "/moderate.js",
            asset(script(&[dom, client, include_str!("../../web/moderate.js")]), SCRIPT),
        )
        .route("/moderate", asset(include_str!("../../web/moderate.html").into(), HTML))
        .route("/login", asset(include_str!("../../web/login.html").into(), HTML))
        .route("/login.js", asset(include_str!("../../web/login.js").into(), SCRIPT))
        .route("/login.json", get(login))
        .route(&format!("{PREFIX}/openapi.json"), asset(document.to_string(), "application/json"))
}
