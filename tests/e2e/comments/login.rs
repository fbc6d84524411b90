//! Login through a real Keycloak. It takes half a minute to start, so one test tells the whole story.

use graff_tests::free_address;

use super::*;

fn realm() -> Value {
    let user = |name: &str, first: &str, roles: Value| {
        let about = json!({"username": name, "firstName": first, "lastName": "Example", "email": format!("{name}@news.example"), "enabled": true});
        graff_tests::merged(
            graff_tests::merged(about, roles),
            json!({"credentials": [{"type": "password", "value": "secret"}]}),
        )
    };
    let audience = json!({"name": "audience", "protocol": "openid-connect", "protocolMapper": "oidc-audience-mapper",
        "config": {"included.client.audience": "comments", "access.token.claim": "true", "introspection.token.claim": "true"}});
    let client = |id: &str, more| {
        graff_tests::merged(
            json!({"clientId": id, "publicClient": true, "directAccessGrantsEnabled": true}),
            more,
        )
    };
    let browser = json!({"redirectUris": ["http://127.0.0.1/login"], "webOrigins": ["*"], "attributes": {"pkce.code.challenge.method": "S256"}, "protocolMappers": [audience]});
    json!({
        "realm": "graff",
        "enabled": true,
        "roles": {"realm": [{"name": "moderator"}]},
        "users": [
            user("ann", "Ann", json!({})),
            user("mod", "Mod", json!({"realmRoles": ["moderator"]})),
            user("admin", "Admin", json!({"clientRoles": {"realm-management": ["realm-admin"]}})),
        ],
        "clients": [
            client("widget", browser),
            client("brief", json!({"attributes": {"access.token.lifespan": "1"}, "protocolMappers": [audience]})),
            client("other", json!({})),
            {"clientId": "comments", "secret": "a:b+c%d"},
        ],
    })
}

struct Provider {
    issuer: String,
    http: reqwest::Client,
}

impl Provider {
    async fn form(&self, endpoint: &str, body: String) -> Value {
        let request = self.http.post(format!("{}/protocol/openid-connect/{endpoint}", self.issuer));
        let answer = request
            .header("content-type", "application/x-www-form-urlencoded")
            .body(body)
            .send()
            .await
            .unwrap();
        answer.error_for_status().unwrap().json().await.unwrap_or_default()
    }

    async fn tokens(&self, client: &str, user: &str) -> Value {
        self.form(
            "token",
            format!("grant_type=password&client_id={client}&username={user}&password=secret"),
        )
        .await
    }

    async fn log_in(&self, site: &Site, client: &str, user: &str) -> Person {
        site.reader().signed(text(&self.tokens(client, user).await["access_token"]))
    }

    async fn administer(&self, method: &str, path: &str, body: Value) -> Value {
        let (url, token) = (
            self.issuer.replace("/realms", "/admin/realms") + path,
            self.tokens("other", "admin").await,
        );
        let request = self
            .http
            .request(method.parse().unwrap(), url)
            .bearer_auth(text(&token["access_token"]))
            .json(&body);
        request.send().await.unwrap().error_for_status().unwrap().json().await.unwrap_or_default()
    }
}

async fn refusal(person: &Person) -> String {
    text(&person.send("GET", "/user").await.expect(401)["detail"]).into()
}

#[tokio::test]
async fn login_logout_key_rotation_and_an_outage_of_keycloak() {
    let mut keycloak =
        Service::start("keycloak", LOOPBACK, &[("realm.json", &realm().to_string())]).await;
    let (issuer, port) = (keycloak.url().await, free_address(LOOPBACK).port());
    let oidc = json!({"issuer": issuer, "audience": "comments", "clientId": "widget", "rolesClaim": "realm_access.roles", "introspection": {"secretRef": {"name": "site"}}});
    let spec = json!({"auth": {"signedTokens": null, "oidc": oidc}, "allowedOrigins": [format!("http://localhost:{port}")]});
    let mut site = Site::spawn(
        json!({"client-id": "comments", "client-secret": "wrong"}),
        spec.clone(),
        std::process::Command::new(graff_tests::binary("graff")),
    )
    .await;
    site.until("the wrong secret", |it| {
        graff_tests::local::health(it).2.contains("introspection: HTTP status client error (401")
    })
    .await;
    site.edit(json!({"client-secret": "a:b+c%d"}), json!({})).await;
    site.until_health("Ready", "Serving").await;
    let provider = Provider { issuer, http: site.reader().http };

    let brief = provider.log_in(&site, "brief", "ann").await;
    let tokens = provider.tokens("widget", "ann").await;
    let ann = site.reader().signed(text(&tokens["access_token"]));
    let story = ann.open().await;
    let ids = join_all((0..4).map(|_| ann.comment(&story, "x"))).await;
    let delete = async |person: &Person, place: usize| {
        person.send("DELETE", &format!("/comments/{}", ids[place])).await.status
    };
    assert_eq!(ann.get(&format!("/comments/{}", ids[0])).await["author_name"], "Ann Example");
    assert_eq!(
        [delete(&ann, 0).await, delete(&provider.log_in(&site, "widget", "mod").await, 1).await],
        [204, 204]
    );
    assert!(refusal(&provider.log_in(&site, "other", "admin").await).await.contains("audience"));
    assert!(refusal(&site.person("ann")).await.contains("token"));
    graff_tests::in_browser(
        "oidc",
        json!({"service": format!("http://{}", site.address), "port": port}),
    )
    .await;
    until(
        "the expiry",
        10,
        async || brief.send("GET", "/user").await.json,
        |it| it["detail"] == "the token has expired",
    )
    .await;

    // After her logout her token still has a good signature.
    provider
        .form(
            "logout",
            format!("client_id=widget&refresh_token={}", text(&tokens["refresh_token"])),
        )
        .await;
    assert_eq!(
        [
            delete(&ann, 2).await,
            ann.edit(&ids[2], "y").await.status,
            ann.send("GET", "/user").await.status
        ],
        [401, 401, 200]
    );

    let (realm, old) = (
        provider.administer("GET", "", Value::Null).await,
        provider.administer("GET", "/components?name=rsa-generated", Value::Null).await,
    );
    let key = json!({"name": "next", "providerId": "rsa-generated", "providerType": "org.keycloak.keys.KeyProvider", "parentId": realm["id"], "config": {"priority": ["200"]}});
    provider.administer("POST", "/components", key).await;
    let [rotated, moderator] = [
        provider.log_in(&site, "widget", "ann").await,
        provider.log_in(&site, "widget", "mod").await,
    ];
    let header =
        |person: &Person| jsonwebtoken::decode_header(person.token.as_ref().unwrap()).unwrap().kid;
    assert!(
        header(&rotated) != header(&ann) && rotated.get("/user").await == ann.get("/user").await
    );
    provider
        .administer("DELETE", &format!("/components/{}", text(&old[0]["id"])), Value::Null)
        .await;
    until(
        "the old key to go",
        40,
        async || ann.send("GET", "/user").await.status,
        |status| *status == 401,
    )
    .await;

    keycloak.kill();
    for _ in 0..8 {
        assert_eq!(
            [delete(&moderator, 3).await, moderator.send("GET", "/moderation/queue").await.status],
            [503, 503]
        );
    }
    rotated.comment(&story, "still").await;
    assert_eq!(
        [delete(&rotated, 2).await, rotated.send("DELETE", "/user").await.status],
        [204, 503]
    );

    // A pod that starts now has the last keys from the store. Without any it would refuse every token.
    site.crash_and_restart().await;
    let [rotated, withdrawn] = [rotated, ann].map(|it| site.reader().signed(it.token.unwrap()));
    rotated.comment(&story, "after a restart").await;
    withdrawn.send("GET", "/user").await.expect(503);
    let command = std::process::Command::new(graff_tests::binary("graff"));
    let keyless = Site::spawn(site.entries.clone(), spec, command).await;
    keyless
        .until("the lack of keys", |it| {
            let (_, reason, message) = graff_tests::local::health(it);
            reason == "Deploying"
                && message.contains("spec.auth.oidc: it has no keys yet: discovery")
        })
        .await;
}
