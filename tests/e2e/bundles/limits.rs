//! A server's limits from both sides, under the caps of [`crate::limits`].

use std::collections::HashSet;
use std::convert::Infallible;

use axum::body::Body;
use bytes::Bytes;
use graff_tests::bundles::artifacts::Files;

use super::*;
use crate::limits::{MIB, capped};

/// With the memory that the chart gives an origin.
async fn server() -> (Server, App) {
    (Server::start_with(Stack::Files, capped(2048), &[]).await, App::new(Protocol::Expo, "shop"))
}

/// An Expo export for iOS, with so many different images of `size` bytes.
fn export(code: Vec<u8>, images: usize, size: usize) -> Files {
    let assets: Value = (0..images).map(|n| json!({"path": n.to_string(), "ext": "png"})).collect();
    let metadata = json!({"fileMetadata": {"ios": {"bundle": "code", "assets": assets}}});
    let image = |n: usize| (n.to_string(), format!("{n:0size$}").into());
    let rest = [("metadata.json".into(), metadata.to_string().into()), ("code".into(), code)];
    (0..images).map(image).chain(rest).collect()
}

/// Releases `files` to all devices. Gives the resource once that is done or refused.
async fn release(server: &mut Server, app: &App, files: &Files, runtime: usize) -> Value {
    let before = server.release(app).await["metadata"]["generation"].as_i64();
    let artifact = server.upload(zip(files)).await;
    let expo = json!({"runtimeVersion": format!("{runtime}.0.0")});
    server.draft(app, json!({"artifact": artifact, "expo": expo, "rollout": {"steps": [100]}}));
    server.save();
    let done = |it: &Value| {
        it["metadata"]["generation"].as_i64() > before
            && (health(it).0 == "Stalled" || standing(it).1 == 100)
    };
    until("the release", 600, async || server.release(app).await, done).await
}

/// The first offer that is not `old`.
async fn next_offer(server: &Server, app: &App, old: Option<&Offer>) -> Offer {
    let offer = async || server.check(app, &Device::number(1)).await.filter(|it| Some(it) != old);
    until("the offer", 30, async || offer().await.is_some(), |is| *is).await;
    offer().await.unwrap()
}

async fn is_served(server: &Server, app: &App, runtime: usize) -> bool {
    let mut ask = app.expo_request(&Device::number(1));
    let version = format!("{runtime}.0.0").parse().unwrap();
    ask.headers_mut().unwrap().insert("expo-runtime-version", version);
    server.run.client().send(ask, "").await.text().contains("launchAsset")
}

#[tokio::test]
async fn an_artifact_that_never_ends() {
    let zeros = || futures::stream::repeat(Ok::<_, Infallible>(Bytes::from(vec![0; MIB])));
    let routes = axum::Router::new().fallback(async move |uri: http::Uri| {
        let length = (uri.path() == "/announced").then_some([("content-length", "68719476736")]);
        (length, Body::from_stream(zeros()))
    });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, routes).into_future());
    let (mut server, app) = server().await;
    for path in ["announced", "chunked"] {
        let (url, digest) = (format!("http://{address}/{path}"), format!("sha256:{:064}", 0));
        let stalled = server.apply(&app, json!({"artifact": {"url": url, "digest": digest}})).await;
        assert!(health(&stalled).2.contains("256 MiB"), "{stalled}");
    }
}

#[tokio::test]
async fn the_runtimes_of_a_channel() {
    let ((mut server, app), last) = (server().await, count(21, 60));
    for runtime in 1..=last {
        release(&mut server, &app, &export(vec![runtime as u8], 0, 0), runtime).await;
    }
    until("the last", 30, async || is_served(&server, &app, last).await, |is| *is).await;
    for runtime in 1..last {
        assert_eq!(is_served(&server, &app, runtime).await, runtime > last - 20, "{runtime}");
    }
}

#[tokio::test]
async fn the_manifests_of_a_channel() {
    let ((mut server, app), files) = (server().await, export(Vec::new(), 5000, 0));
    for runtime in 1..20 {
        let state = release(&mut server, &app, &files, runtime).await;
        if health(&state).0 == "Stalled" {
            assert!(runtime > 4 && health(&state).2.contains("over 6 MiB"), "{runtime}: {state}");
            assert!(is_served(&server, &app, 1).await);
            return assert!(!is_served(&server, &app, runtime).await);
        }
    }
    panic!("all were taken");
}

#[tokio::test]
async fn the_cache_of_an_edge() {
    // About 4,000 images of this size fill it.
    let ((mut server, app), images) = (server().await, count(40, 5000));
    release(&mut server, &app, &export(Vec::new(), images, 16 << 10), 1).await;
    let manifest = next_offer(&server, &app, None).await.whole;
    let (mut client, mut seen) = (server.run.client(), HashSet::new());
    for number in (0..images).chain([images - 1, images.saturating_sub(3500), 0]) {
        let image = client.get(manifest["assets"][number]["url"].as_str().unwrap()).await;
        seen.insert(image.text().parse::<usize>().unwrap());
    }
    assert_eq!(seen, (0..images).collect());
    let fetches = format!("graff_edge_blob_fetches_total {}\n", images + count(0, 1));
    assert!(server.run.metrics().await.contains(&fetches), "{}", server.run.metrics().await);
}

#[tokio::test]
async fn a_bundle_to_patch() {
    let (mut server, app) = server().await;
    let mut asks = Vec::new();
    // Patches are made in order, so once the last is there, the others have had their turn.
    for size in count(&[MIB][..], &[48 * MIB + 1, 48 * MIB]) {
        let (app, mut offers) = (App::new(app.protocol, &format!("app{size}")), Vec::new());
        let mut code = vec![0; *size];
        fastrand::Rng::with_seed(1).fill(&mut code[..MIB / 2]);
        for version in [1, 2] {
            code[100] = version;
            release(&mut server, &app, &export(code.clone(), 0, 0), 1).await;
            offers.push(next_offer(&server, &app, offers.last()).await);
        }
        asks.push((offers[0].name.clone(), offers[1].url.clone()));
    }
    let status = async |(held, url): &(String, String)| {
        let ask = request("HEAD", url).header("a-im", "bsdiff");
        server.run.client().send(ask.header("expo-current-update-id", held), "").await.status
    };
    let last = asks.pop().unwrap();
    until("the patch", 600, async || status(&last).await, |status| *status == 226).await;
    for ask in &asks {
        assert_eq!(status(ask).await, 200);
    }
    // The cap also counts what the allocator has only reserved.
    let peak = server.run.process.peak_memory();
    assert!(peak < 768.0, "{peak} MiB");
}
