//! WebSocket, server-sent events, gRPC, HTTP/2 and TLS.

use std::sync::Arc;

use futures::{SinkExt, StreamExt};
use graff_tests::client::http2;
use http::Version;
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message;

use super::*;

#[tokio::test]
async fn a_websocket_is_one_tunnel_to_one_side_and_outlives_a_mode_change() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let legacy = graff_tests::local::url(listener.local_addr().unwrap());
    tokio::spawn(async move {
        let (sink, messages) = tokio_tungstenite::accept_async(listener.accept().await.unwrap().0)
            .await
            .unwrap()
            .split();
        messages.forward(sink).await
    });
    let candidate = Upstream::json("candidate", "1").await;
    let mut local = switch(&candidate, &candidate, json!({"legacy": legacy})).await;

    let stream = TcpStream::connect(local.address).await.unwrap();
    let (mut socket, _) =
        tokio_tungstenite::client_async("ws://app.test/chat", stream).await.unwrap();
    for mode in ["Shadow", "Candidate"] {
        socket.send(Message::text(mode)).await.unwrap();
        assert_eq!(socket.next().await.unwrap().unwrap(), Message::text(mode));
        local.edit(json!({"mode": mode})).await;
    }
    socket.send(Message::Ping("still".into())).await.unwrap();
    assert!(socket.next().await.unwrap().is_ok() && candidate.seen().is_empty());
    local.counts(0, 0, 1).await;
}

#[tokio::test]
async fn the_first_event_of_a_stream_is_not_held_back() {
    let endless = |name| {
        Upstream::start(name, |request| async move {
            let (mut sender, body) = stream();
            sender.send_data("data: 1\n\n".into()).await.unwrap();
            std::mem::forget(sender);
            answer(200, &request.uri().path()[1..]).body(body).unwrap()
        })
    };
    let (legacy, candidate) = (endless("legacy").await, endless("candidate").await);
    let mut local = switch(&legacy, &candidate, json!({})).await;
    let first_event = async |local: &Local, path, accept| {
        let mut client = local.client();
        let asked =
            client.start(request("GET", path).header("accept", accept).body(whole("")).unwrap());
        let mut response =
            tokio::time::timeout(Duration::from_secs(10), asked).await.unwrap().unwrap();
        assert_eq!(response.frame().await.unwrap().unwrap().into_data().unwrap(), "data: 1\n\n");
    };
    first_event(&local, "/text/event-stream", "text/event-stream").await;
    assert!(candidate.seen().is_empty());
    first_event(&local, "/text/event-stream", "*/*").await;
    local.counts(0, 0, 2).await;

    // A stream that doesn't say so waits for the deadline in Compare, and not at all in Shadow.
    for patch in
        [json!({"mode": "Shadow"}), json!({"mode": "Compare", "compare": {"deadline": "100ms"}})]
    {
        local.edit(patch).await;
        first_event(&local, "/text/plain", "*/*").await;
    }
}

#[tokio::test]
async fn grpc_streams_both_ways_to_one_side_and_its_trailers_arrive() {
    let legacy = Upstream::start("legacy", |mut request| async move {
        let (mut sender, body) = stream();
        tokio::spawn(async move {
            while let Some(Ok(frame)) = request.frame().await {
                sender.send(frame).await.unwrap();
            }
            sender
                .send_trailers([("grpc-status".parse().unwrap(), 0.into())].into_iter().collect())
                .await
                .unwrap();
        });
        answer(200, "application/grpc").body(body).unwrap()
    })
    .await;
    let candidate = Upstream::json("candidate", "1").await;
    let routes = json!([{"name": "all", "match": {"path": "/{*rest}"}, "readOnly": true}]);
    let local = switch(&legacy, &candidate, json!({"routes": routes})).await;

    let (mut sender, body) = stream();
    let call = request("POST", "http://app.test/pkg.Echo/Chat")
        .header("content-type", "application/grpc")
        .header("te", "trailers");
    let mut response =
        http2(local.address).await.send_request(call.body(body).unwrap()).await.unwrap();
    sender.send_data(Bytes::from_static(b"\0\0\0\0\x02hi")).await.unwrap();
    assert_eq!(
        response.frame().await.unwrap().unwrap().into_data().unwrap(),
        b"\0\0\0\0\x02hi"[..]
    );
    drop(sender);
    assert_eq!(response.collect().await.unwrap().trailers().unwrap()["grpc-status"], "0");

    let seen = &legacy.seen()[0];
    assert_eq!((seen.version, &*seen.uri), (Version::HTTP_2, "http://app.test/pkg.Echo/Chat"));
    assert!(seen.headers["te"] == "trailers" && candidate.seen().is_empty());
}

#[tokio::test]
async fn an_http2_client_is_compared_across_an_http1_and_an_http2_side() {
    let (legacy, candidate) =
        (Upstream::json("legacy", "[1]").await, Upstream::json("candidate", "[1.0]").await);
    let local = switch(&legacy, &candidate, json!({"candidate": {"http2": true}})).await;
    let asked =
        request("GET", "http://a.test:81/x").header("cookie", "a=1").header("cookie", "b=2");
    let response =
        http2(local.address).await.send_request(asked.body(whole("")).unwrap()).await.unwrap();
    assert_eq!(Reply::of(response).await.unwrap().text(), "[1.0]");

    let (old, new) = (&legacy.seen()[0], &candidate.seen()[0]);
    assert_eq!(
        (old.version, &*old.uri, new.version, &*new.uri),
        (Version::HTTP_11, "/x", Version::HTTP_2, "http://a.test:81/x")
    );
    assert_eq!([&old.headers["host"], &old.headers["cookie"]], ["a.test:81", "a=1; b=2"]);
}

#[tokio::test]
async fn a_tls_side_is_verified_and_may_have_its_own_host_and_prefix() {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let mut settings =
        graff_runtime::tls::server_config(&made.cert.pem(), &made.signing_key.serialize_pem())
            .unwrap();
    settings.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
    let secure = Upstream::start_with("secure", Some(Arc::new(settings).into()), |_| async {
        json_answer("1")
    })
    .await;
    let url = |host| format!("https://{host}:{}/v2/", secure.address.port());
    let mut local =
        Local::start(json!({"candidate": {"url": url("localhost"), "host": "api.test"}})).await;
    assert_eq!(local.client().get("/a").await.status, 502, "an unknown certificate");

    for (patch, status) in [
        (json!({"caBundle": made.cert.pem()}), 200),
        (json!({"http2": true}), 200),
        (json!({"url": url("127.0.0.1")}), 502),
    ] {
        local.edit(json!({"candidate": patch})).await;
        assert_eq!(local.client().get("/a?b").await.status, status);
    }
    let seen = secure.seen();
    assert_eq!(
        [&*seen[0].uri, seen[0].headers["host"].to_str().unwrap(), &seen[1].uri],
        ["/v2/a?b", "api.test", "https://api.test/v2/a?b"]
    );
}
