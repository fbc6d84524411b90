//! Each stated limit from both sides, in processes with a cap on memory and on processor time.
//!
//! Limits that take a particular scene are tried where that scene is, such as the rate of writes in `comments::input`.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use bytes::Bytes;
use graff_messaging::sink::Sink;
use graff_messaging::{Envelope, Kind};
use graff_tests::bundles::artifacts::{tar_gz, zip};
use graff_tests::bundles::server::{Server, Stack};
use graff_tests::client::{http2, request, whole};
use graff_tests::comments::exports::{post, story};
use graff_tests::comments::receiver::{Call, Receiver};
use graff_tests::comments::{Person, Site, each, token};
use graff_tests::local::{Local, manifest, resource};
use graff_tests::{binary, count};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::proxy::upstream::Upstream;
use crate::proxy::{self, answer, gzip, json_answer};

pub const MIB: usize = 1 << 20;

/// `graff`, which dies past `mib` of heap or two minutes of processor time.
pub fn capped(mib: usize) -> Command {
    let mut command = Command::new("prlimit");
    command.args([&format!("--data={}", mib * MIB), "--cpu=120", "--core=0"]).arg(binary("graff"));
    command
}

enum Input {
    Bytes(Vec<u8>),
    /// So many zeros, which take no room on a disk.
    Sparse(usize),
}

impl<T: Into<Vec<u8>>> From<T> for Input {
    fn from(bytes: T) -> Self {
        Self::Bytes(bytes.into())
    }
}

/// Runs `args` and then a file. It must exit with `code`, and say `words`.
async fn expect(mib: usize, args: &[&str], input: impl Into<Input>, code: i32, words: &str) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("input");
    match input.into() {
        Input::Bytes(bytes) => std::fs::write(&file, bytes).unwrap(),
        Input::Sparse(size) => std::fs::File::create(&file).unwrap().set_len(size as u64).unwrap(),
    }
    expect_of(mib, args, &file, code, words).await;
}

async fn expect_of(mib: usize, args: &[&str], file: &Path, code: i32, words: &str) {
    let mut command = tokio::process::Command::from(capped(mib));
    let output = command.args(args).arg(file).current_dir(file.parent().unwrap()).output();
    let output = output.await.unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.code() == Some(code) && said.contains(words), "{words}: {said:.2000}");
}

#[tokio::test]
async fn a_manifest() {
    let switch = |routes: usize, probes: usize, body: &str| {
        let route = |n| json!({"name": format!("r{n}"), "match": {"path": format!("/{n}")}});
        let side = json!({"url": "http://app.test"});
        let spec = json!({
            "legacy": side, "candidate": side, "compare": {"maxBodySize": body},
            "routes": (0..routes).map(route).collect::<Value>(), "probes": vec![json!({"path": "/"}); probes],
        });
        manifest("app", spec).to_string()
    };
    let largest = switch(500, 100, "32Mi");
    let padded = format!("{largest}\n#{}", "x".repeat(count(MIB, 16 * MIB) - largest.len() - 2));
    let other = |rest: String| format!("apiVersion: v1\nkind: ConfigMap\n{rest}\n---\n{largest}");
    let nested = |levels: usize| other(format!("a: {}{}", "[".repeat(levels), "]".repeat(levels)));
    let aliases = |times: usize| {
        other(format!("a: &a [{}]\nb: [{}]", "x,".repeat(1000), "*a,".repeat(times)))
    };
    for (input, code, words) in [
        (nested(127).into(), 0, "valid: GraffSwitch/app"),
        (nested(MIB).into(), 2, "line 3: nested deeper than 128 levels"),
        (other(format!("a:\n{}", "- ".repeat(MIB))).into(), 2, "deeper than 128 levels"),
        (aliases(count(100, 1000)).into(), 0, "valid: GraffSwitch/app"),
        (aliases(MIB).into(), 2, "line 4: the aliases stand for over 64 MiB"),
        (other("a: &a [*a]".into()).into(), 2, "an alias is within what it names"),
        (Input::from(padded), 0, "valid: GraffSwitch/app"),
        (Input::Sparse(1 << 36), 2, "larger than 16 MiB"),
        (switch(10_000, 1, "1Mi").into(), 2, "spec.routes: must be at most 500 items"),
        (switch(1, 10_000, "1Mi").into(), 2, "spec.probes: must be at most 100 items"),
        (switch(1, 1, "100Gi").into(), 2, "32Mi"),
    ] {
        expect(512, &["validate"], input, code, words).await;
    }
}

/// Each upper bound within `schema`: its field, the bound, and values that reach it and that pass it.
fn bounds(schema: &Value, field: &str) -> Vec<(String, f64, [Value; 2])> {
    type Make = fn(f64) -> Value;
    let makers: [(&str, Make); 4] = [
        ("maxLength", |size| "é".repeat(size as usize).into()),
        ("maxItems", |size| vec![json!({}); size as usize].into()),
        ("maxProperties", |size| (0..size as u32).map(|n| (n.to_string(), "")).collect()),
        ("maximum", |size| if size.fract() == 0.0 { json!(size as i64) } else { json!(size) }),
    ];
    let own = makers.into_iter().filter_map(|(keyword, make)| {
        let most = schema[keyword].as_f64()?;
        Some((field.to_owned(), most, [most, most + 1.0].map(make)))
    });
    let mut all: Vec<_> = own.collect();
    let mut add = |schema: &Value, field: String, wrap: &dyn Fn(Value) -> Value| {
        let inner = bounds(schema, &field).into_iter();
        all.extend(inner.map(|(field, most, values)| (field, most, values.map(wrap))));
    };
    for (name, inner) in schema["properties"].as_object().into_iter().flatten() {
        add(inner, format!("{field}.{name}"), &|value| json!({name: value}));
    }
    if let Some(inner) = schema.get("additionalProperties") {
        add(inner, format!("{field}.key"), &|value| json!({"key": value}));
    }
    if let Some(inner) = schema.get("items") {
        add(inner, format!("{field}[0]"), &|value| json!([value]));
    }
    all
}

#[test]
fn every_bound_of_the_crds() {
    for crd in graff_api::crds::all() {
        let kind = crd["spec"]["names"]["kind"].as_str().unwrap();
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let all = bounds(&schema["properties"]["spec"], "spec");
        assert!(!all.is_empty(), "{kind}");
        for (field, most, specs) in all {
            let is_named = specs.map(|spec| {
                let text = resource(kind, "a", spec).to_string();
                let content = graff_api::manifest::read(&text).unwrap().remove(0).content;
                let named = format!("{field}: must be at most {most}");
                content.err().into_iter().flatten().any(|it| it.to_string().starts_with(&named))
            });
            assert_eq!(is_named, [false, true], "{kind} {field}");
        }
    }
}

/// A tar.gz with files of so many MiB of zeros, in gzip members that are packed once.
fn zeros(sizes: &[usize]) -> Vec<u8> {
    let mebibyte = gzip(&vec![0; MIB]);
    let file = |(number, size): (usize, &usize)| {
        let mut header = tar::Header::new_gnu();
        header.set_path(number.to_string()).unwrap();
        header.set_size((size * MIB) as u64);
        header.set_cksum();
        [gzip(header.as_bytes()), mebibyte.repeat(*size)].concat()
    };
    sizes.iter().enumerate().flat_map(file).collect()
}

#[tokio::test]
async fn an_artifact() {
    let files = |count: usize, name: usize| -> Vec<_> {
        (0..count).map(|n| (format!("{n:0name$}"), Vec::new())).collect()
    };
    let expo = |assets: usize| {
        let ios =
            json!({"bundle": "a", "assets": vec![json!({"path": "a", "ext": "png"}); assets]});
        let metadata = json!({"fileMetadata": {"ios": ios}}).to_string();
        zip(&vec![("metadata.json".into(), metadata.into()), ("a".into(), Vec::new())])
    };
    let pack = ["bundle", "pack", "-o", "packed.zip"];
    for (input, code, words) in [
        (Input::from(tar_gz(&files(count(200, 20_000), 1))), 0, "BundleRelease"),
        (tar_gz(&files(count(20_001, 200_000), 1)).into(), 2, "more than 20000 files"),
        (expo(5000).into(), 0, "BundleRelease"),
        (expo(50_000).into(), 2, "more than 5000 assets"),
        (zip(&files(1, 1024)).into(), 0, "BundleRelease"),
        (zip(&files(1, 60_000)).into(), 2, "longer than 1024 bytes"),
        (zip(&files(300, 60_000)).into(), 2, "its list of files is missing, or over 16 MiB"),
        (zeros(count(&[1], &[128; 4])).into(), 0, "BundleRelease"),
        (zeros(count(&[4000], &[128; 40])).into(), 2, "128 MiB for a file, or 512 MiB for all"),
        (Input::Sparse(1 << 36), 2, "larger than 256 MiB"),
    ] {
        expect(512, &pack, input, code, words).await;
    }
    // What can't be made smaller is within the limits of the files, and past that of the archive.
    for &(each, code, words) in count(&[][..], &[(85, 0, "BundleRelease"), (86, 2, "256 MiB")]) {
        let (folder, mut noise) = (tempfile::tempdir().unwrap(), vec![0; each * MIB]);
        fastrand::Rng::with_seed(1).fill(&mut noise);
        let files = ["a", "b", "c"].map(|name| (name.to_owned(), noise.clone())).into();
        let path = graff_tests::bundles::artifacts::write_folder(&folder.path().join("a"), &files);
        expect_of(2048, &pack, &path, code, words).await;
    }
}

#[tokio::test]
async fn a_request_file() {
    let (_port, down) = Upstream::down();
    let down = down["url"].as_str().unwrap();
    let check = ["check", "--legacy", down, "--candidate", down, "--requests"];
    // The check gives up on a side that is down, so this costs only the reading.
    let line = format!("/{}\n", "a".repeat(count(2, 1022)));
    let list = line.repeat(count(8 * MIB, 1024 * MIB) / line.len());
    expect(count(256, 2560), &check, list, 2, "legacy gave no answer").await;
    expect(256, &check, Input::Sparse(1 << 36), 2, "larger than 1024 MiB").await;
}

async fn switch(legacy: &Upstream, candidate: &Upstream, patch: Value) -> Local {
    Local::start_with(proxy::spec(legacy, candidate, patch), capped(1024)).await
}

#[tokio::test]
async fn a_compared_document() {
    let side = |leaf: &'static str| {
        Upstream::start(leaf, move |request| {
            let (shape, size) = request.uri().path()[1..].split_once('/').unwrap();
            let size: usize = size.parse().unwrap();
            std::future::ready(json_answer(match shape {
                "levels" => ["[".repeat(size), leaf.into(), "]".repeat(size)].concat(),
                _ => format!("[{}{leaf}]", "0,".repeat(size - 2)),
            }))
        })
    };
    let (legacy, candidate) = (side("1").await, side("2").await);
    let local = switch(&legacy, &candidate, json!({"compare": {"maxBodySize": "32Mi"}})).await;
    for (turn, (shape, most, far)) in
        (1..).zip([("levels", 127, MIB), ("values", 2 * MIB, 8 * MIB)])
    {
        assert_eq!(local.client().get(&format!("/{shape}/{most}")).await.status, 200);
        local.counts(turn, turn, turn - 1).await;
        assert_eq!(local.client().get(&format!("/{shape}/{far}")).await.status, 200);
        local.counts(turn, turn, turn).await;
    }
}

#[tokio::test]
async fn a_head() {
    let side = Upstream::start("side", |request| {
        let size = |name| {
            request.headers().get(name).map_or(0, |it| it.to_str().unwrap().parse().unwrap())
        };
        let head = answer(200, "text/plain").header("long", "a".repeat(size("bytes")));
        let head = (0..size("lines")).fold(head, |head, _| head.header("more", "a"));
        std::future::ready(head.body(whole("")).unwrap())
    })
    .await;
    let local = switch(&side, &side, json!({"mode": "Legacy"})).await;
    let lines = |count| vec![("more", "a".to_owned()); count];
    for (headers, status) in [
        (vec![("long", "a".repeat(255 << 10))], 200),
        (vec![("long", "a".repeat(MIB))], 431),
        (lines(90), 200),
        (lines(1000), 431),
        (vec![("bytes", (255 << 10).to_string())], 200),
        (vec![("bytes", (16 * MIB).to_string())], 502),
        (vec![("lines", "90".into())], 200),
        (vec![("lines", "1000".into())], 502),
    ] {
        let ask = headers.iter().fold(request("GET", "/"), |ask, (name, it)| ask.header(*name, it));
        match local.client().try_send(ask.body(whole("")).unwrap()).await {
            Ok(reply) => assert_eq!(reply.status, status, "{}", headers[0].0),
            // The proxy reads no further, which can reset the connection before its answer is read.
            Err(error) => assert!(headers[0].1.len() == MIB, "{error}"),
        }
    }
}

#[tokio::test]
async fn an_idle_connection() {
    let side = Upstream::json("side", "{}").await;
    let local = switch(&side, &side, json!({"mode": "Legacy"})).await;
    let check = async |said: &str, wait: u64| {
        let mut stream = tokio::net::TcpStream::connect(local.address).await.unwrap();
        stream.write_all(said.as_bytes()).await.unwrap();
        let mut answer = Vec::new();
        let closed = timeout(Duration::from_secs(wait), stream.read_to_end(&mut answer)).await;
        assert_eq!(closed.is_ok(), wait > 120, "{said:?} and {wait} s");
    };
    let starts = ["", "P", "GET / HTTP/1.1\r\nHost: a", "GET / HTTP/1.1\r\nHost: a\r\n\r\n"];
    let cases =
        count(&[2][..], &[115, 130]).iter().flat_map(|wait| starts.map(|it| check(it, *wait)));
    futures::future::join_all(cases).await;
}

#[tokio::test]
async fn events_that_wait_for_the_sink() {
    let receiver = Receiver::start([127, 0, 0, 1].into(), false, |_| Some((200, "".into()))).await;
    let sink = Sink::start(&format!("http://{}/", receiver.address), None).unwrap();
    let event = |n: usize| Envelope { data: n.into(), ..Envelope::new(Kind::Event, "a") };
    // Nothing is sent before this task first waits.
    assert_eq!((0..40_000).filter(|n| sink.offer(&event(*n))).count(), 4096);
    let number = |call: &Call| serde_json::from_slice::<Value>(&call.body).unwrap()["data"].take();
    assert!(receiver.until("/", 4096, 120).await.iter().map(number).eq(0..4096));
}

#[tokio::test]
async fn bodies_that_wait_for_the_candidate() {
    let body = Bytes::from(vec![b'a'; 16 * MIB]);
    let legacy = Upstream::start("legacy", move |_| std::future::ready(json_answer(body.clone())));
    let (legacy, candidate) = (legacy.await, Upstream::hanging("candidate").await);
    let patch = json!({"mode": "Shadow", "compare": {"maxBodySize": "32Mi"}});
    let local = switch(&legacy, &candidate, patch).await;
    for _ in 0..32 {
        assert_eq!(local.client().get("/").await.body.len(), 16 * MIB);
    }
    let peak = local.process.peak_memory();
    assert!((100.0..320.0).contains(&peak), "{peak} MiB");
}

#[tokio::test]
async fn a_check_for_packages() {
    let server = Server::start_with(Stack::Files, capped(1024), &[]).await;
    for (packages, size, status, words) in [
        (2000, 512 << 10, 200, "updates"),
        (40_000, 512 << 10, 400, "at most 2000 packages"),
        (1, 600 << 10, 413, "512"),
    ] {
        let packages: Value = (0..packages).map(|n| (n.to_string(), 0)).collect();
        let body = json!({"device": {"id": "a", "hostVersion": "1.0.0"}, "packages": packages});
        let mut body = body.to_string().into_bytes();
        body.resize(size, b' ');
        let reply =
            server.run.client().send(request("POST", "/packages/v1/default/check"), body).await;
        assert!(reply.status == status && reply.text().contains(words), "{reply:?}");
    }
}

async fn site() -> Site {
    let site = Site::spawn(json!({}), json!({}), capped(2048)).await;
    site.until_health("Ready", "Serving").await;
    site
}

#[tokio::test]
async fn a_request_to_a_site() {
    let site = site().await;
    let (ann, moderator) = (site.person("ann"), site.person("mod"));
    let story = ann.open().await;
    let (list, comment) =
        (format!("/discussions/{story}/comments"), ann.comment(&story, "a").await);
    let (report, ruling) =
        (format!("/comments/{comment}/reports"), format!("/moderation/comments/{comment}"));
    let text = |size: usize| "é".repeat(size);
    let padded = |size: usize| format!(r#"{{"content": "a"}}{}"#, " ".repeat(size - 16));
    let url = |size: usize| format!("{list}?{}", "a".repeat(size - "/api/v1?".len() - list.len()));
    let get = |path: String| ("GET", path, Value::Null);
    let post = |path: &str, body: Value| ("POST", path.to_owned(), body);
    type Ask<'a> = &'a dyn Fn(usize) -> (&'static str, String, Value);
    let table: [(usize, usize, Ask<'_>); 10] = [
        (30_000, 250_000, &|n| post(&list, json!({"content": text(n)}))),
        (500, 250_000, &|n| post("/discussions", json!({"title": text(n), "content": "c"}))),
        (2048, 250_000, &|n| post("/discussions", json!({"title": "t", "key": text(n)}))),
        (1000, 250_000, &|n| post(&report, json!({"reason": text(n)}))),
        (1000, 250_000, &|n| {
            ("PATCH", ruling.clone(), json!({"status": "visible", "note": text(n)}))
        }),
        (512 << 10, 600 << 10, &|n| post(&list, padded(n).into())),
        (32 << 10, 60_000, &|n| get(url(n))),
        (100, 3000, &|n| {
            get(format!("/counts?{}", (0..n).map(|n| format!("key={n}&")).collect::<String>()))
        }),
        (100, 1 << 31, &|n| get(format!("{list}?limit={n}"))),
        (1_000_000, 1 << 31, &|n| get(format!("{list}?offset={n}"))),
    ];
    for (most, far, ask) in table {
        for size in [most, most + 1, far] {
            let (method, path, body) = ask(size);
            let answer = moderator.call(method, &path, body).await;
            let is_named = answer.status == 400
                && answer.json["detail"].as_str().unwrap().contains(&most.to_string());
            assert!(
                if size == most { answer.status < 300 } else { is_named },
                "{path:.60} at {size}: {}",
                answer.json
            );
        }
    }
    site.person(&"a".repeat(255)).comment(&story, "a").await;
    for n in 0..40 {
        ann.call("POST", "/user/devices", json!({"token": n.to_string()})).await.id();
    }
    let newest: Value = (20..40).map(|n| n.to_string()).collect();
    assert_eq!(each(&ann.all("/user/devices").await, "token"), newest);
}

#[tokio::test]
async fn the_streams_of_a_site() {
    graff_runtime::server::raise_file_limit();
    let site = site().await;
    let (own, public) = (
        "/user/notifications/stream",
        format!("/discussions/{}/stream", site.person("ann").open().await),
    );
    let mut open = Vec::new();
    // A stream that has no room is refused, or ends at once so that a browser tries again.
    let mut ask = async |person: &Person, path: &str, times: usize, expected: usize| {
        for _ in 0..times {
            open.push(person.request("GET", path).send().await.unwrap());
        }
        assert_eq!(site.metric("streams").await, expected as f64);
    };
    ask(&site.person("ann"), own, 100, 64).await;
    if count(false, true) {
        ask(&site.reader(), &public, 15_100, 15_000).await;
        ask(&site.person("bob"), own, 64, 15_064).await;
        // The rest share connections, as a host may allow a process no more than 20,000 files.
        let (url, mut shared) = (format!("http://site.test/api/v1{own}"), Vec::new());
        for user in 0..200 {
            let mut sender = http2(site.address).await;
            let bearer = format!("Bearer {}", token(json!({"sub": user})));
            for _ in 0..50 {
                let ask = request("GET", &url).header("authorization", &bearer);
                shared.push(sender.send_request(ask.body(whole("")).unwrap()).await.unwrap());
            }
        }
        assert_eq!(site.metric("streams").await, 20_000.0);
        site.person("cem").open().await;
    }
}

#[tokio::test]
async fn an_import() {
    let site = site().await;
    let state = site.path("state");
    let import = ["comments", "import", "--state-dir", state.to_str().unwrap(), "site"];
    let one = |id, html: &str, first: &str| story([post(id, 1, 0, "Al", html, first)]);
    let beside = |size: usize| format!("<picture>{}</picture>", "a".repeat(size));
    let archive = |size: usize| {
        let record = r#"{"mailbox":{"id":"ann","number":1}"#;
        let spaces = " ".repeat(size - record.len() - 2);
        format!(
            "{{\"graff_comments\":{{\"format\":1}}}}\n{record}{spaces}}}\n{{\"end\":{{\"records\":1}}}}"
        )
    };
    let quotes = "<blockquote>".repeat(16) + &"a\n".repeat(130_000);
    for (export, code, words) in [
        (one(1, &"a".repeat(256 << 10), ""), 0, "1 added"),
        (one(2, &"a".repeat(4 * MIB), ""), 0, "comment 2 is left out: it has over 256 KiB"),
        (one(3, "a", &beside(count(MIB, 31 * MIB))), 0, "1 added"),
        (one(4, "a", &beside(count(33, 1024) * MIB)), 2, "a record has over 32 MiB"),
        (archive(4 * MIB), 0, "0 added"),
        (archive(64 * MIB), 2, "line 2: a record has over 4 MiB"),
        (one(5, &quotes, ""), 0, "1 added"),
    ] {
        expect(512, &import, export, code, words).await;
    }
    // Whatever was imported can be restored.
    expect(512, &import, site.export().await, 0, "0 added, 4 there already").await;
    assert_eq!(site.export().await.matches(&"a".repeat(256 << 10)).count(), 1);
}

#[tokio::test]
async fn replies_to_replies() {
    let site = site().await;
    let chain =
        (1..=count(10_001, 100_000)).map(|id| post(id, 1, id - 1, "Al", &format!("no{id}."), ""));
    let said = site.import(story(chain)).await.unwrap();
    assert!(said.starts_with("Comments: ") && !said.contains("comment 10000 "), "{said}");
    assert!(said.contains("comment 10001 is put at the top"), "{said}");
    let archive = site.export().await;
    let id = |number: u32| {
        let line = archive.lines().find(|line| line.contains(&format!("no{number}."))).unwrap();
        serde_json::from_str::<Value>(line).unwrap()["comment"]["id"].as_str().unwrap().to_owned()
    };
    let ann = site.person("ann");
    ann.reply(&id(9999), "the last that fits").await;
    let refusal = ann.write(&format!("/comments/{}/replies", id(10_000)), "a").await.expect(400);
    assert!(refusal["detail"].as_str().unwrap().contains("10000 deep"));
}
