//! What an edge costs, with many apps and a different device on each request.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Instant;

use graff_tests::bundles::app::{App, Device, Protocol};
use graff_tests::bundles::artifacts::{Files, zip};
use graff_tests::bundles::server::{Edge, Server, Stack};
use graff_tests::client::{Client, request};
use graff_tests::local::secret;
use graff_tests::wait::until;
use graff_tests::{binary, free_address, merged, repository};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::nginx::Nginx;
use crate::{Row, wrk};

/// The number of apps that the targets are for.
pub const USUAL: usize = 900;

/// In place of `@APP@` and `@DEVICE@`, each request gets a random app and a new device.
const SCRIPT: &str = r#"
local n = os.time() % 100000 * 1000000 + math.floor(os.clock() * 1000000) * 7919
local before, between, after = template:match("^(.-)@APP@(.-)@DEVICE@(.*)$")
function request()
  n = n + 1
  return before .. string.format("%04d", math.random(apps) - 1) .. between .. string.format("%036.0f", n) .. after
end"#;

pub fn graff_on(core: &str) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", core]).arg(binary("graff"));
    command
}

fn app(protocol: Protocol, number: usize) -> App {
    App::new(protocol, &format!("app{number:04}"))
}

/// `count` apps of one protocol, each with a release for all devices and a later one for half.
async fn catalogue(protocol: Protocol, count: usize, keys: &str) -> (Server, f64) {
    let mut server = Server::start_with(Stack::Files, graff_on("1"), &[]).await;
    server.add(secret("signing", json!({"key": keys})));
    let signed =
        json!({"expo": {"signingKey": {"secretKeyRef": {"name": "signing", "key": "key"}}}});
    let mut seconds = 0.0;
    for code in ["A", "B"] {
        let mut files = app(protocol, 0).files(code);
        if protocol == Protocol::Expo {
            files[3].1 = json!({"name": "App", "description": "x".repeat(700)}).to_string().into();
        }
        let spec = json!({"artifact": server.artifacts.put(zip(&files)), "rollout": {"steps": [50], "gate": {"minDuration": "1h"}}});
        let spec = if protocol == Protocol::Expo { merged(spec, signed.clone()) } else { spec };
        (0..count).for_each(|number| server.draft(&app(protocol, number), spec.clone()));
        let started = Instant::now();
        server.save();
        let published = |log: &String| {
            log.matches(r#""Published""#).count() >= count * if code == "A" { 1 } else { 2 }
        };
        until("all releases", 900, async || published(&server.run.log()), |all| *all).await;
        seconds = started.elapsed().as_secs_f64();
    }
    (server, seconds)
}

/// A check as a client makes it. A host holds the newest version of up to 300 packages, but for one.
fn check(protocol: Protocol, packages: usize) -> String {
    let head = "HTTP/1.1\r\nHost: updates.test\r\nX-Forwarded-For: 10.1.2.3\r\n";
    match protocol {
        Protocol::Expo => format!(
            "GET /expo/default/app@APP@/manifest {head}expo-protocol-version: 1\r\nexpo-platform: ios\r\nexpo-runtime-version: 1.0.0\r\n\
             accept: multipart/mixed,application/expo+json,application/json\r\neas-client-id: @DEVICE@\r\n\
             expo-expect-signature: sig, keyid=\"main\"\r\nexpo-current-update-id: 00000000-0000-4000-8000-000000000001\r\n\r\n"
        ),
        Protocol::CodePush => {
            format!(
                "GET /v0.1/public/codepush/update_check?deployment_key=app@APP@&app_version=1.2.0&client_unique_id=@DEVICE@ {head}\r\n"
            )
        }
        Protocol::Package => {
            let held: String =
                (1..packages).map(|number| format!(r#","app{number:04}":2"#)).collect();
            let body = format!(
                r#"{{"packages":{{"app@APP@":0{held}}},"device":{{"id":"@DEVICE@","platform":"ios","hostVersion":"1.2.0"}}}}"#
            );
            let length = body.len() + 4 + 36 - "@APP@@DEVICE@".len();
            format!(
                "POST /packages/v1/default/check {head}Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n{body}"
            )
        }
    }
}

/// nginx on core 0, with `location /` as given and `file` at `/blobs/`.
pub async fn baseline(location: &str, file: &[u8]) -> (TempDir, Nginx, SocketAddr) {
    let (folder, address) = (TempDir::new().unwrap(), free_address(Ipv4Addr::LOCALHOST.into()));
    std::fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o755)).unwrap();
    std::fs::write(folder.path().join("file"), file).unwrap();
    let http = format!(
        "tcp_nopush on; server {{ listen {address}; root {}; location / {{ {location} }} }}",
        folder.path().display()
    );
    let nginx = Nginx::start(folder.path(), "baseline", 0, &http, address).await;
    (folder, nginx, address)
}

async fn check_cost(edge: &Edge, apps: usize, template: &str, what: &str) -> Row {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let one = template.replace("@APP@", "0000").replace("@DEVICE@", &"0".repeat(36)).replacen(
        "\r\n",
        "\r\nConnection: close\r\n",
        1,
    );
    let (mut stream, mut answer) =
        (tokio::net::TcpStream::connect(edge.address).await.unwrap(), String::new());
    stream.write_all(one.as_bytes()).await.unwrap();
    stream.read_to_string(&mut answer).await.unwrap();
    assert!(answer.contains("/blobs/"), "{answer}");
    let size = answer.split_once("\r\n\r\n").unwrap().1.len();

    let (folder, nginx, address) =
        baseline(&format!("return 200 '{}';", "x".repeat(size)), &[]).await;
    let script = folder.path().join("check.lua");
    std::fs::write(&script, format!("local apps, template = {apps}, {template:?}{SCRIPT}"))
        .unwrap();
    let contestants = [(edge.process.id(), edge.address), (nginx.0.id(), address)];
    let [graff, nginx] =
        wrk::in_turns(contestants, "/", &["-c64", "-s", script.to_str().unwrap()], 7);
    Row::new(
        format!("CPU per check, {what}, {size} B, {apps} apps"),
        "µs",
        graff.micros_per_request,
    )
    .beside("nginx", nginx.micros_per_request)
}

/// From the command's start until all `edges` answer by it.
async fn reach(server: &Server, edges: &[&Edge], app: &App, command: &str) -> f64 {
    let (mut client, mut changing) = (Client::new(edges[0].address), None);
    for device in (0..200).map(Device::number) {
        let offer = app.check(&mut client, &device).await.unwrap().unwrap();
        changing = changing.or((offer.name == if command == "promote" { "v1" } else { "v2" })
            .then_some((device, offer)));
    }
    let ((device, before), started) = (changing.unwrap(), Instant::now());
    server.decide(app, &[command]).await;
    for edge in edges {
        until(
            command,
            30,
            async || {
                app.check(&mut Client::new(edge.address), &device).await.unwrap().unwrap().name
            },
            |name| *name != before.name,
        )
        .await;
    }
    started.elapsed().as_secs_f64()
}

async fn checks(apps: usize, keys: &str) -> Vec<Row> {
    let (mut rows, target) = (Vec::new(), |target| (apps == USUAL).then_some(target));
    for protocol in [Protocol::Expo, Protocol::CodePush, Protocol::Package] {
        let (server, publishing) = catalogue(protocol, apps, keys).await;
        let edge = server.edge(graff_on("0")).await.until_ready().await;
        let kinds = match protocol {
            Protocol::Expo => vec![(1, "Expo, signed".to_owned())],
            Protocol::CodePush => vec![(1, "CodePush".into())],
            Protocol::Package => {
                [1, 300].map(|count| (count, format!("{count} of the packages"))).into()
            }
        };
        for (packages, what) in kinds {
            rows.push(
                check_cost(&edge, apps, &check(protocol, packages), &what)
                    .await
                    .at_most(target(2.0)),
            );
        }
        if protocol == Protocol::Expo {
            rows.push(
                Row::new(
                    format!("Peak memory of an edge, {apps} Expo apps"),
                    "MiB",
                    edge.process.peak_memory(),
                )
                .at_most(target(64.0)),
            );
            rows.push(Row::new(
                format!("A new release for each of {apps} Expo apps at once"),
                "s",
                publishing,
            ));
        } else if protocol == Protocol::CodePush {
            let others = [
                server.edge(graff_on("0")).await.until_ready().await,
                server.edge(graff_on("0")).await.until_ready().await,
            ];
            for (command, what) in [("promote", "step"), ("abort", "rollback")] {
                let mut worst: f64 = 0.0;
                for number in 0..10 {
                    worst = worst.max(
                        reach(
                            &server,
                            &[&edge, &others[0], &others[1]],
                            &app(protocol, number),
                            command,
                        )
                        .await,
                    );
                }
                rows.push(
                    Row::new(
                        format!("A {what} reaches all 3 edges, {apps} apps, worst of 10"),
                        "s",
                        worst,
                    )
                    .at_most(target(1.0)),
                );
            }
        }
    }
    rows
}

fn read_folder(folder: &std::path::Path) -> Files {
    let mut files = graff_bundles::archive::Files::new().unwrap();
    files.add_folder(folder, "").unwrap();
    files.iter().map(|(path, _)| (path.to_owned(), files.read(path).unwrap())).collect()
}

/// With the two real exports, which differ in one line.
async fn blobs(exports: &std::path::Path) -> Vec<Row> {
    let (mut server, app, mut offers) = (
        Server::start_with(Stack::Files, graff_on("1"), &[]).await,
        app(Protocol::Expo, 0),
        Vec::new(),
    );
    let mut started = Instant::now();
    for name in ["a", "b"] {
        let artifact = server.artifacts.put(zip(&read_folder(&exports.join(name))));
        started = Instant::now();
        server.apply(&app, json!({"artifact": artifact, "rollout": {"steps": [100]}})).await;
        offers.push(server.check(&app, &Device::number(1)).await.unwrap());
    }
    let mut rows = vec![Row::new(
        "From an edit to a published real export",
        "s",
        started.elapsed().as_secs_f64(),
    )];
    let edge = server.edge(graff_on("0")).await.until_ready().await;
    let path = |url: &Value| url.as_str().unwrap().parse::<http::Uri>().unwrap().path().to_owned();
    let (bundle, image) =
        (path(&offers[1].whole["launchAsset"]["url"]), path(&offers[1].whole["assets"][0]["url"]));
    let get = async |path: &str, header: &str, value: &str| {
        Client::new(edge.address)
            .send(
                request("GET", path)
                    .header("expo-current-update-id", &offers[0].name)
                    .header(header, value),
                "",
            )
            .await
    };
    until(
        "the patch",
        60,
        async || get(&bundle, "a-im", "bsdiff").await.status,
        |status| *status == 226,
    )
    .await;
    let kilobytes =
        async |header, value| get(&bundle, header, value).await.body.len() as f64 / 1000.0;
    let patch =
        Row::new("Download for a one-line change, Expo", "KB", kilobytes("a-im", "bsdiff").await);
    rows.push(patch.beside("brotli", kilobytes("accept-encoding", "br").await).at_most(Some(0.15)));

    for (path, encoding) in [(&image, "identity"), (&bundle, "br"), (&bundle, "identity")] {
        let body = get(path, "accept-encoding", encoding).await.body;
        let (_folder, nginx, address) = baseline("try_files /file =404;", &body).await;
        let contestants = [(edge.process.id(), edge.address), (nginx.0.id(), address)];
        let [graff, nginx] = wrk::in_turns(
            contestants,
            path,
            &["-c64", "-H", &format!("Accept-Encoding: {encoding}")],
            7,
        );
        let size = if body.len() < 1000 {
            format!("{} B", body.len())
        } else {
            format!("{} KB", body.len() / 1000)
        };
        rows.push(
            Row::new(format!("CPU per blob, {size}"), "µs", graff.micros_per_request)
                .beside("nginx", nginx.micros_per_request)
                .at_most(Some(1.5)),
        );
    }
    rows
}

pub async fn measure(apps: usize) -> Vec<Row> {
    let script = async |name: &str, args: &[&str]| {
        graff_tests::cluster::run(repository(name).to_str().unwrap(), args, "").await.unwrap()
    };
    let (cache, folder) = (script("tests/devices/install", &[]).await, TempDir::new().unwrap());
    script("tests/devices/run", &["expo", "keys", folder.path().to_str().unwrap()]).await;
    let keys = std::fs::read_to_string(folder.path().join("private-key.pem")).unwrap();
    let mut rows = checks(apps, &keys).await;
    if apps == USUAL {
        rows.extend(blobs(&std::path::Path::new(cache.trim()).join("exports")).await);
    }
    rows
}
