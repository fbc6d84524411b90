//! Notifications on their way to devices.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use web_push_native::p256::SecretKey;
use web_push_native::p256::elliptic_curve::sec1::ToEncodedPoint;

use super::*;

const AUTH: [u8; 16] = [7; 16];

fn browser_key() -> SecretKey {
    SecretKey::from_slice(&[9; 32]).unwrap()
}

async fn subscribe(person: &Person, endpoint: String) -> graff_tests::comments::Answer {
    let keys = json!({"p256dh": BASE64.encode(browser_key().public_key().to_encoded_point(false)), "auth": BASE64.encode(AUTH)});
    person
        .call(
            "POST",
            "/user/devices",
            json!({"endpoint": endpoint, "expirationTime": null, "keys": keys}),
        )
        .await
}

/// A push service and a relay in one, which answers as the path or the device's token says.
async fn rig(engine: &'static str) -> (Site, Receiver) {
    let answer = |call: &graff_tests::comments::receiver::Call| match &*call.path {
        "/slow" => None,
        "/gone" => Some(404),
        "/broken" => Some(500),
        _ => Some(if call.body.windows(5).any(|it| it == b"stale") { 410 } else { 201 }),
    };
    let receiver =
        Receiver::start(LOOPBACK, true, move |call| Some((answer(call)?, String::new()))).await;
    let relay = graff_tests::merged(
        from_secret("relay"),
        json!({"url": format!("https://{}/relay", receiver.address)}),
    );
    let spec = json!({"caBundle": receiver.pem, "push": {"contact": "mailto:team@news.example", "hosts": [receiver.address], "relay": relay}});
    let database = Database::new(engine).await;
    let site = Site::start(json!({"database": database.url, "relay": format!("whsec_{}", BASE64_STANDARD.encode("the key"))}), spec).await;
    (Site { database: Some(database), ..site }, receiver)
}

#[tokio::test]
async fn every_device_gets_it_and_one_that_is_gone_is_dropped() {
    for engine in ["sqlite", "postgres", "mysql", "neo4j"] {
        let (site, receiver) = rig(engine).await;
        let (ann, bob) = (site.person("ann"), site.person("bob"));
        // It was Bob's before Ann logged in on it.
        for (person, path) in [(&bob, "browser"), (&ann, "browser"), (&ann, "gone")] {
            subscribe(person, format!("https://{}/{path}", receiver.address)).await.id();
        }
        for token in ["phone", "stale"] {
            ann.call("POST", "/user/devices", json!({"token": token, "platform": "ios"}))
                .await
                .id();
        }
        assert_eq!(
            subscribe(&ann, format!("https://{}/", site.address)).await.expect(400)["field"],
            "endpoint"
        );
        let key = BASE64
            .decode(text(&ann.get("/user/push-key").await["application_server_key"]))
            .unwrap();
        let reply = bob.reply(&ann.comment(&ann.open().await, "a").await, &"😀".repeat(5000)).await;

        let call = receiver.until("/browser", 1, 30).await.remove(0);
        let message =
            web_push_native::decrypt(call.body.to_vec(), &browser_key(), &AUTH.into()).unwrap();
        assert!(
            serde_json::from_slice::<Value>(&message).unwrap()["comment_id"] == reply
                && call.body.len() < 4096
        );
        let jwt = call
            .header("authorization")
            .strip_prefix("vapid t=")
            .unwrap()
            .strip_suffix(&format!(", k={}", BASE64.encode(&key)))
            .unwrap();
        let mut rules = jsonwebtoken::Validation::new(jsonwebtoken::Algorithm::ES256);
        rules.set_audience(&[format!("https://{}", receiver.address)]);
        let claims = jsonwebtoken::decode::<Value>(
            jwt,
            &jsonwebtoken::DecodingKey::from_ec_der(&key),
            &rules,
        )
        .unwrap()
        .claims;
        assert_eq!(
            (text(&claims["sub"]), call.header("content-encoding")),
            ("mailto:team@news.example", "aes128gcm")
        );
        assert!(
            receiver
                .until("/relay", 2, 30)
                .await
                .iter()
                .all(|call| call.verified(b"the key")["notification"]["comment_id"] == reply)
        );

        let left = until(
            "two devices",
            30,
            async || each(&ann.all("/user/devices").await, "token"),
            |it| *it == json!([null, "phone"]),
        )
        .await;
        assert_eq!(
            (receiver.calls("/browser").len(), bob.all("/user/devices").await.len()),
            (1, 0),
            "{left}"
        );
        let phone = format!("/user/devices/{}", text(&ann.all("/user/devices").await[1]["id"]));
        assert_eq!(
            [bob.send("DELETE", &phone).await.status, ann.send("DELETE", &phone).await.status],
            [404, 204]
        );
        ann.send("DELETE", "/user/devices").await.expect(204);
        assert!(ann.all("/user/devices").await.is_empty());
    }
}

#[tokio::test]
async fn a_slow_or_broken_target_delays_nobody_else() {
    let (site, receiver) = rig("sqlite").await;
    let (ann, story) = (site.person("ann"), site.person("ann").open().await);
    for path in ["slow", "broken", "quick"] {
        subscribe(&site.person(path), format!("https://{}/{path}", receiver.address)).await.id();
        site.person(path).follow(&story).await;
    }
    // More than the workers could all wait for.
    join_all((0..300).map(|_| ann.comment(&story, "a"))).await;
    receiver.until("/quick", 300, 60).await;
    let slow = receiver.calls("/slow").len();
    assert!(
        (1..=24).contains(&slow),
        "{slow} calls to the slow one ended or began before the quick one had all"
    );
}
