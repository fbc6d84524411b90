//! A site with a million comments: importing them, reading pages, posting, and streams.

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use futures::future::join_all;
use graff_tests::comments::{Site, each, exports, token};
use graff_tests::run::Process;
use graff_tests::service::Service;
use graff_tests::wait::{seconds, until};
use graff_tests::{binary, free_address, repository};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::bundles::{baseline, graff_on};
use crate::{Row, median, wrk};

pub const USUAL: u64 = 1_000_000;
const STREAMS: usize = 10_000;
/// No two requests have the same URL, so none shares another's query.
const APART: &str =
    "local n = 0\nfunction request() n = n + 1; return wrk.format(nil, wrk.path .. '&n=' .. n) end";
const POSTS: &str = "function request()
  local headers = {Authorization = 'Bearer ' .. tokens[math.random(#tokens)]}
  return wrk.format('POST', paths[math.random(#paths)], headers, '{\"content\": \"' .. string.rep('A fair point. ', 16) .. '\"}')
end";

/// `/1` and `/2` have 1,000 and 100,000 top-level comments, `/3` is a story with 2,500, and each other one has 100.
/// The last 1,000 of `/2` repeat those of `/1`, so that a page there differs in nothing but its depth.
fn write_export(path: &Path, comments: u64) {
    let mut parts = vec![(1, 1000, 0.0), (2, 99_000, 0.0), (2, 1000, 0.0), (3, 2500, 0.6)];
    let last = 3 + (comments - 103_500) / 100;
    parts.extend((4..=last).map(|id| (id, 100, 0.6)));
    let (mut file, mut next) = (std::io::BufWriter::new(std::fs::File::create(path).unwrap()), 1);
    let threads = (1..=last).map(|id| exports::thread(id, &format!("/{id}")));
    let posts = parts.into_iter().flat_map(|(id, size, replies)| {
        let ids = next..next + size;
        next = ids.end;
        exports::retold(if size == 1000 { 1 } else { ids.start }, id, ids, replies)
    });
    [exports::start()]
        .into_iter()
        .chain(threads)
        .chain(posts)
        .chain([exports::END.into()])
        .for_each(|text| file.write_all(text.as_bytes()).unwrap());
}

/// Runs a command of `graff comments`, and gives its seconds and its memory.
async fn timed(site: &Site, verb: &str, file: &str) -> (f64, f64) {
    let (began, mut command, mut memory) = (Instant::now(), Command::new(binary("graff")), 0.0);
    command
        .args(["comments", verb, "site"])
        .arg(site.path(file))
        .arg("--state-dir")
        .arg(site.path("state"));
    let mut process = Process(command.stdout(Stdio::null()).spawn().unwrap());
    loop {
        memory = process.peak_memory().max(memory);
        seconds(0.05).await;
        if let Some(status) = process.0.try_wait().unwrap() {
            assert!(status.success());
            return (began.elapsed().as_secs_f64(), memory);
        }
    }
}

async fn list_of(site: &Site, article: u64) -> String {
    format!(
        "/discussions/{}/comments",
        site.reader().get(&format!("/thread?key=/{article}")).await["id"].as_str().unwrap()
    )
}

/// On core 0, with the comments of `/1`.
async fn isso(folder: &Path) -> (Process, SocketAddr) {
    let (address, config, export) = (
        free_address(Ipv4Addr::LOCALHOST.into()),
        folder.join("isso.cfg"),
        folder.join("isso.xml"),
    );
    let settings = format!(
        "[general]\ndbpath = {}/isso.db\nhost = http://{address}/\n[server]\nlisten = http://{address}\n",
        folder.display()
    );
    std::fs::write(&config, settings).unwrap();
    std::fs::write(&export, exports::story(exports::conversation(1, 1, 1000, 0.0))).unwrap();
    let isso = || {
        let mut command = Command::new("taskset");
        command
            .args(["-c", "0"])
            .arg(repository("tests/lab/pip"))
            .args(["isso==0.14.0", "isso", "-c"])
            .arg(&config);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command
    };
    assert!(
        isso()
            .args(["import", "-t", "disqus", "--empty-id"])
            .arg(export)
            .status()
            .unwrap()
            .success()
    );
    let process = Process(isso().arg("run").spawn().unwrap());
    until(
        "Isso",
        30,
        async || tokio::net::TcpStream::connect(address).await.is_ok(),
        |is_up| *is_up,
    )
    .await;
    let page: Value = serde_json::from_slice(
        &graff_tests::client::Client::new(address).get("/?uri=/story&limit=20").await.body,
    )
    .unwrap();
    assert_eq!(
        (page["replies"].as_array().unwrap().len(), &page["total_replies"]),
        (20, &json!(1000))
    );
    (process, address)
}

/// How often in a second Neo4j gives 8 clients the nodes of a first page, with no names, Markdown or HTTP.
async fn bare_pages(url: &str, discussion: &str) -> f64 {
    const PAGE: &str = "MATCH (n:Comment) WHERE n.listed_under = $id AND n.creation_date IS NOT NULL AND n.id IS NOT NULL \
        WITH n ORDER BY n.listed_under, n.creation_date, n.id LIMIT 20 RETURN properties(n)";
    let database = graff_graph::Database::new(url).unwrap();
    let read = async |_| {
        let (mut session, began, mut count) =
            (database.session().await.unwrap(), Instant::now(), 0);
        while began.elapsed().as_secs() < 1 {
            assert_eq!(
                session.run(PAGE, graff_graph::params!(id: discussion)).await.unwrap().len(),
                20
            );
            count += 1;
        }
        f64::from(count) / began.elapsed().as_secs_f64()
    };
    let mut rates = Vec::new();
    for _ in 0..7 {
        rates.push(join_all((0..8).map(read)).await.iter().sum());
    }
    median(rates.split_off(2))
}

async fn pages(site: &mut Site, name: &str, is_embedded: bool) -> Vec<Row> {
    site.restart_with(graff_on("0")).await;
    let (small, large, pid) = (list_of(site, 1).await, list_of(site, 2).await, site.process.id());
    let url = |site: &Site, path: &str| format!("http://{}/api/v1{path}", site.address);
    let body = site.reader().request("GET", &small).send().await.unwrap().bytes().await.unwrap();
    // From its cache of open files, since its config can't hold so long a text.
    let (_folder, nginx, address) = baseline("try_files /file =404;", &body).await;
    let [graff, nginx] = wrk::by_url(
        [(pid, url(site, &small)), (nginx.0.id(), format!("http://{address}/"))],
        &["-c64"],
        5,
    );
    let hot = Row::new(
        format!("{name}: CPU for a hot page of 20, {} KB", body.len() / 1000),
        "µs",
        graff.micros_per_request,
    );
    let mut rows = vec![hot.beside("nginx", nginx.micros_per_request).at_most(Some(3.0))];

    let cursor = site.reader().get(&format!("{large}?offset=98980")).await["next_cursor"].take();
    let deep = format!("{large}?cursor={}", cursor.as_str().unwrap());
    let texts =
        async |path| each(site.reader().get(path).await["items"].as_array().unwrap(), "content");
    assert_eq!(texts(&deep).await, texts(&small).await);
    let (script, (isso, address)) = (site.path("apart.lua"), isso(&site.path("")).await);
    std::fs::write(&script, APART).unwrap();
    let (options, first) =
        (["-c8", "-s", script.to_str().unwrap()], (pid, url(site, &format!("{small}?limit=20"))));
    wrk::wrk(pid, &first.1, &[&options[..], &["-d5s"]].concat());
    let [graff, isso] = wrk::by_url(
        [first.clone(), (isso.id(), format!("http://{address}/?uri=/story&limit=20"))],
        &options,
        5,
    );
    // A database server's own time counts too, so those go by the clock.
    let [graff, isso] = [graff, isso]
        .map(|it| if is_embedded { 1e6 / it.micros_per_request } else { it.per_second });
    let uncached =
        Row::new(format!("{name}: uncached pages of 20 from 1,000 comments"), "/s", graff)
            .beside("Isso", isso);
    rows.push(uncached.at_least(50.0));
    if let Some(neo4j) = site.entries["database"].as_str().filter(|it| it.starts_with("neo4j")) {
        let bare = bare_pages(neo4j, small.split('/').nth(2).unwrap()).await;
        rows.push(
            Row::new(format!("{name}: the same"), "/s", graff).beside("its nodes alone", bare),
        );
    }
    let [deep, near] = wrk::by_url([(pid, url(site, &deep)), first], &options, 7);
    let deep = Row::new(format!("{name}: the same, 99,000 deep in 100,000"), "/s", deep.per_second)
        .beside("the first of 1,000", near.per_second);
    rows.push(deep.at_least(0.9));
    rows
}

/// What a browser gets before the reader scrolls, with the heads of the answers.
async fn first_screen(site: &Site) -> f64 {
    let mut bytes = 0;
    for path in ["/widget.js", "/login.json", "/api/v1/thread?key=/3&order=oldest"] {
        let answer = site
            .client()
            .send(graff_tests::client::request("GET", path).header("accept-encoding", "gzip"), "")
            .await;
        assert_eq!(answer.status, 200);
        bytes += answer.body.len()
            + answer
                .headers
                .iter()
                .map(|(name, value)| name.as_str().len() + value.len() + 4)
                .sum::<usize>();
    }
    bytes as f64 / 1000.0
}

/// 1,000 users write to 100 stories, half of the time in reply.
async fn posts(site: &mut Site, name: &str, target: Option<f64>) -> Vec<Row> {
    site.restart_with(Command::new(binary("graff"))).await;
    let mut paths = Vec::new();
    for article in 10..110 {
        let list = list_of(site, article).await;
        paths.push(format!(
            "/api/v1/comments/{}/replies",
            site.reader().get(&list).await["items"][0]["id"].as_str().unwrap()
        ));
        paths.push(format!("/api/v1{list}"));
    }
    let table = |items: Vec<String>| format!("{items:?}").replace('[', "{").replace(']', "}");
    let tokens = (0..1000)
        .map(|number| token(json!({"sub": number, "name": format!("Reader {number}")})))
        .collect();
    std::fs::write(
        site.path("posts.lua"),
        format!("local tokens, paths = {}, {}\n{POSTS}", table(tokens), table(paths)),
    )
    .unwrap();
    let (began, ann) = (Instant::now(), site.person("ann"));
    let root = ann.write(&list_of(site, 9).await, "x").await.id();
    let run = wrk::wrk(
        site.process.id(),
        &format!("http://{}/", site.address),
        &["-c64", "-d10s", "-s", site.path("posts.lua").to_str().unwrap()],
    );
    // Messages are taken oldest first, so this one's notification is about the last.
    site.person("bob").reply(&root, "y").await;
    until(
        "the backlog",
        900,
        async || ann.all("/user/notifications").await.len(),
        |count| *count > 0,
    )
    .await;
    let posts = Row::new(format!("{name}: durable posts from 64 clients"), "/s", run.per_second);
    let whole = Row::new(
        format!("{name}: the same, until all are notified"),
        "/s",
        site.metric("posted_total").await / began.elapsed().as_secs_f64(),
    );
    vec![target.into_iter().fold(posts, Row::at_least), whole]
}

/// While 10,000 users each hold a stream, others are replied to 70 times a second.
async fn streams(site: &mut Site, name: &str) -> Vec<Row> {
    site.restart_with(Command::new(binary("graff"))).await;
    graff_runtime::server::raise_file_limit();
    let mut idle = Vec::new();
    for number in 0..STREAMS {
        let mut stream = tokio::net::TcpStream::connect(site.address).await.unwrap();
        let head = format!(
            "GET /api/v1/user/notifications/stream HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {}\r\n\r\n",
            token(json!({"sub": number}))
        );
        stream.write_all(head.as_bytes()).await.unwrap();
        assert!(stream.read(&mut [0; 1024]).await.unwrap() > 0);
        idle.push(stream);
    }
    assert_eq!(site.metric("streams").await, STREAMS as f64);
    let mut people = Vec::new();
    for number in 0..70 {
        let person = site.person(&format!("author{number}"));
        people.push((
            person.write(&list_of(site, 200 + number).await, "x").await.id(),
            person.notifications().await,
        ));
    }
    let (bob, start) = (&site.person("bob"), tokio::time::Instant::now());
    let converse =
        async |(number, (root, mut stream)): (u32, (String, graff_tests::comments::Stream))| {
            let mut millis = Vec::new();
            for second in 0..25 {
                let due =
                    start + Duration::from_secs(second) + Duration::from_secs(1) * number / 70;
                tokio::time::sleep_until(due).await;
                let (id, event) = tokio::join!(bob.reply(&root, "y"), stream.within(60.0));
                assert_eq!(event.unwrap()["comment_id"], id);
                millis.push(due.elapsed().as_secs_f64() * 1000.0);
            }
            // The first seconds warm connections and plans up.
            millis.split_off(5)
        };
    let mut millis = join_all((0..).zip(people).map(converse)).await.concat();
    millis.sort_by(f64::total_cmp);
    vec![
        Row::new(
            format!("{name}: memory with 10,000 open streams"),
            "MiB",
            site.process.peak_memory(),
        )
        .at_most(Some(200.0)),
        Row::new(
            format!("{name}: post to stream at 70 a second, p99"),
            "ms",
            millis[millis.len() * 99 / 100],
        )
        .at_most(Some(100.0)),
    ]
}

/// PostgreSQL has RabbitMQ and Redis beside it. Past the usual size, only what grows with it is measured.
pub async fn measure(engine: &'static str, comments: u64) -> Vec<Row> {
    let (name, options, others): (_, _, &[_]) = match engine {
        "postgres" => (
            "PostgreSQL",
            "-c fsync=on -c shared_buffers=1GB -c max_wal_size=4GB",
            &[("bus", "rabbitmq"), ("redis", "redis")],
        ),
        "mysql" => (
            "MySQL",
            "--innodb-buffer-pool-size=1G --innodb-redo-log-capacity=1G --innodb-log-buffer-size=64M --innodb-flush-method=fsync",
            &[],
        ),
        "neo4j" => ("Neo4j", "-Xmx2g -XX:+UseParallelGC", &[]),
        _ => ("SQLite", "", &[]),
    };
    let (is_embedded, mut services, mut entries) = (engine == "sqlite", Vec::new(), json!({}));
    for (key, service) in [("database", engine)].iter().chain(others).filter(|_| !is_embedded) {
        services.push(
            Service::start(service, Ipv4Addr::LOCALHOST.into(), &[("options", options)]).await,
        );
        entries[key] = services[services.len() - 1].url().await.into();
    }
    let (mut site, name) = (
        Site::start(entries, json!({})).await,
        &if comments > USUAL { format!("{name}, {comments} comments") } else { name.into() },
    );
    write_export(&site.path("export.xml"), comments);
    let (time, memory) = timed(&site, "import", "export.xml").await;
    let has_targets = matches!(engine, "sqlite" | "postgres");
    let import =
        Row::new(format!("{name}: importing Disqus's export"), "/s", comments as f64 / time);
    let mut rows = vec![
        if has_targets { import.at_least(10_000.0) } else { import },
        Row::new(
            format!("{name}: memory of that command and the site together"),
            "MiB",
            memory + site.process.peak_memory(),
        )
        .at_most(has_targets.then_some(200.0)),
        Row::new(
            format!("{name}: exporting an archive"),
            "/s",
            comments as f64 / timed(&site, "export", "archive.gz").await.0,
        ),
    ];
    if is_embedded {
        rows.push(
            Row::new(
                "Opening a story with 2,500 comments, with the widget",
                "KB",
                first_screen(&site).await,
            )
            .at_most(Some(50.0)),
        );
    }
    rows.extend(pages(&mut site, name, is_embedded).await);
    if comments == USUAL {
        rows.extend(streams(&mut site, name).await);
    }
    rows.extend(posts(&mut site, name, is_embedded.then_some(2000.0)).await);
    rows
}
