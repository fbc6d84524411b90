//! How blobs are served, fetched and collected.

use std::io::Read;

use futures::future::join_all;

use super::*;

/// Over five megabytes, so that it comes from the origin in pieces and leaves the edge in several.
fn large_code() -> String {
    let mut random = fastrand::Rng::with_seed(2);
    let block: String = std::iter::repeat_with(|| random.alphanumeric()).take(100_003).collect();
    block.repeat(53)
}

async fn path_of(server: &Server, app: &App) -> String {
    server
        .check(app, &Device::number(1))
        .await
        .unwrap()
        .url
        .parse::<http::Uri>()
        .unwrap()
        .path()
        .into()
}

#[tokio::test]
async fn a_blob_is_immutable_tagged_compressed_and_served_in_ranges() {
    let (mut server, [app, ..]) = (Server::start(Stack::Files).await, App::all());
    for code in ["a small bundle, which is kept in memory".to_owned(), large_code()] {
        server.publish(&app, &code, steps(&[100])).await;
        let (path, mut client, size) =
            (path_of(&server, &app).await, server.run.client(), code.len());
        let mut get = async |method, headers: &[(&str, &str)]| {
            client
                .send(
                    headers
                        .iter()
                        .fold(request(method, &path), |it, (name, value)| it.header(*name, *value)),
                    "",
                )
                .await
        };
        let plain = get("GET", &[("accept-encoding", "br;q=0, identity")]).await;
        assert!(
            plain.body == code.as_bytes()
                && plain.headers["cache-control"].to_str().unwrap().contains("immutable")
        );
        let tag = plain.headers["etag"].to_str().unwrap();
        assert_eq!(get("GET", &[("if-none-match", tag)]).await.status, 304);
        assert_eq!(get("HEAD", &[]).await.headers["content-length"], size.to_string());
        for (range, part) in [
            ("bytes=3-9", 3..10),
            ("bytes=7-", 7..size),
            ("bytes=-5", size - 5..size),
            ("bytes=2-99999999", 2..size),
        ] {
            let reply =
                get("GET", &[("range", range), ("if-range", tag), ("accept-encoding", "br")]).await;
            assert_eq!(
                (reply.status, reply.headers["content-range"].to_str().unwrap()),
                (206, &*format!("bytes {}-{}/{size}", part.start, part.end - 1))
            );
            assert!(reply.body == code.as_bytes()[part]);
        }
        assert_eq!(get("GET", &[("range", "bytes=99999999-")]).await.status, 416);
        assert_eq!(
            get("GET", &[("range", "bytes=3-9"), ("if-range", "\"other\"")]).await.status,
            200
        );
        for (accepted, encoding) in [("gzip, br", "br"), ("gzip", "gzip")] {
            let (reply, mut text) =
                (get("GET", &[("accept-encoding", accepted)]).await, String::new());
            assert!(reply.headers["content-encoding"] == encoding && reply.headers["etag"] != tag);
            match encoding {
                "br" => brotli::Decompressor::new(&reply.body[..], 4096)
                    .read_to_string(&mut text)
                    .unwrap(),
                _ => {
                    flate2::read::GzDecoder::new(&reply.body[..]).read_to_string(&mut text).unwrap()
                }
            };
            assert!(text == code);
        }
        assert_eq!(client.connections, 1);

        let mut sender = graff_tests::client::http2(server.run.address).await;
        let ask = request("GET", &format!("http://app.test{path}"))
            .body(graff_tests::client::whole(""))
            .unwrap();
        assert!(
            graff_tests::client::Reply::of(sender.send_request(ask).await.unwrap())
                .await
                .unwrap()
                .body
                == code.as_bytes()
        );
    }
    for path in [format!("/blobs/{}.png", "0".repeat(64)), "/blobs/../bundles.db".into()] {
        assert_eq!(server.run.client().get(&path).await.status, 404);
    }
}

#[tokio::test]
async fn misses_that_come_together_make_one_fetch() {
    let (mut server, [_, app, _]) = (Server::start(Stack::Postgres).await, App::all());
    server.publish(&app, "A", json!({})).await;
    let path = path_of(&server, &app).await;
    server.relays[1].freeze(true);
    let replies = join_all((0..50).map(async |_| server.run.client().get(&path).await.status));
    let thaw = async {
        until(
            "all requests",
            30,
            async || server.run.metrics().await,
            |it| it.contains("graff_edge_blobs_total 50"),
        )
        .await;
        server.relays[1].freeze(false);
    };
    assert_eq!(tokio::join!(replies, thaw).0, [200; 50]);
    assert!(server.run.metrics().await.contains("graff_edge_blob_fetches_total 1\n"));
}

#[tokio::test]
async fn a_cdn_takes_over_the_urls_of_releases_that_exist() {
    let mut server = Server::start(Stack::Files).await;
    for app in App::all() {
        server.publish(&app, "A", json!({})).await;
    }
    server.edit_server(json!({"cdnUrl": "https://cdn.test/updates/"})).await;
    for app in App::all() {
        let url = async || server.check(&app, &Device::number(1)).await.unwrap().url;
        until("the CDN's URL", 30, url, |url| url.starts_with("https://cdn.test/updates/blobs/"))
            .await;
    }
}

on_every_stack! {
    async fn blobs_that_nothing_needs_go_after_the_retention_time(server) {
        let [gone, kept, _] = App::all();
        let mut paths = Vec::new();
        for app in [&gone, &kept] {
            server.publish(app, "A", json!({})).await;
            paths.push(path_of(&server, app).await);
        }
        server.publish(&kept, "B", steps(&[100])).await;
        server.documents.remove("BundleRelease/expo");
        server.edit_server(json!({"retention": "1s"})).await;
        // A new edge each time, as an old one would answer from its cache.
        let status = async |path: &str| {
            let edge = server.edge(Command::new(binary("graff"))).await.until_ready().await;
            Client::new(edge.address).get(path).await.status
        };
        until("the collection", 60, async || status(&paths[0]).await, |it| *it == 404).await;
        assert_eq!(status(&paths[1]).await, 200);
    }
}
