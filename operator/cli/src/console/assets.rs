//! The page, which is served as it is written.

use axum::Router;
use axum::routing::get;
use http::header::CONTENT_TYPE;

macro_rules! files {
    ($($name:literal),*) => { [$((concat!("/", $name), include_str!(concat!("../../web/", $name)))),*] };
}

/// The comment widget's way to build elements, as a module.
const DOM: &str = concat!(
    include_str!("../../../../services/comments/web/dom.js"),
    "export { counted, h, when };"
);

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let files = files![
        "flow.js",
        "icon.svg",
        "live.js",
        "main.js",
        "overview.js",
        "parts.js",
        "plot.js",
        "release.js",
        "resource.js",
        "site.js",
        "style.css",
        "switch.js",
        "sync.js"
    ];
    let all =
        files.into_iter().chain([("/", include_str!("../../web/index.html")), ("/dom.js", DOM)]);
    all.fold(Router::new(), |routes, (path, text)| {
        let media_type = match path.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/html; charset=utf-8",
        };
        routes.route(path, get(move || async move { ([(CONTENT_TYPE, media_type)], text) }))
    })
}
