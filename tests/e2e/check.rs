//! `graff check`.

use graff_tests::local::{graff, manifest};
use serde_json::{Value, json};

use crate::cli::sample;
use crate::proxy::upstream::Upstream;

struct Checked {
    code: i32,
    out: String,
    errors: String,
}

async fn check(sides: [&Value; 2], requests: impl AsRef<[u8]>, options: &[&str]) -> Checked {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, requests).unwrap();
    let [legacy, candidate] = sides.map(|side| side["url"].as_str().unwrap());
    let fixed = [
        "check",
        "--legacy",
        legacy,
        "--candidate",
        candidate,
        "--requests",
        file.path().to_str().unwrap(),
    ];
    let output = graff(&[&fixed, options].concat()).await;
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Checked {
        code: output.status.code().unwrap(),
        out: text(output.stdout),
        errors: text(output.stderr),
    }
}

#[tokio::test]
async fn all_four_kinds_of_file_find_the_same_difference() {
    let (legacy, rewrite) = (sample("legacy", "").await, sample("rewrite", "price").await);
    let requests = [("GET", "/api/tags"), ("GET", "/api/projects/1"), ("POST", "/api/projects")];
    let lines = |line: fn(&str, &str) -> String| {
        requests.map(|(method, path)| line(method, path)).join("\n")
    };
    let har = requests.map(|(method, path)| {
        json!({"request": {"method": method, "url": format!("https://a.test{path}"), "headers": [{"name": ":path", "value": path}]}})
    });
    let probes = requests.map(|(method, path)| json!({"method": method, "path": path}));
    let list = lines(|method, path| format!("{method} {path}").replace("GET ", ""));
    let in_utf_16 = format!("\u{feff}{list}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files = [
        format!("\u{feff}# saved on Windows\r\n\r\n{}\r\n", list.replace('\n', " \r\n")),
        lines(|method, path| {
            format!(
                r#"192.0.2.1 - - [01/Mar/2026:12:00:00 +0000] "{method} {path} HTTP/1.1" 200 5"#
            )
        }),
        format!("{:#}", json!({"log": {"version": "1.2", "entries": har}})),
        graff_api::yaml::to_string(&manifest(
            "app",
            json!({"candidate": rewrite, "probes": probes}),
        ))
        .unwrap(),
    ];
    for file in files.map(String::into_bytes).into_iter().chain([in_utf_16]) {
        let checked = check([&legacy, &rewrite], &file, &["-o", "json"]).await;
        let report: Value = serde_json::from_str(&checked.out).unwrap();
        assert_eq!(
            json!([checked.code, report["compared"], report["mismatched"], report["skipped"]]),
            json!([1, 2, 1, 1]),
            "{}",
            String::from_utf8_lossy(&file)
        );
        assert_eq!(
            report["endpoints"]["GET /api/projects/{id}"]["differences"]["$.price"]["legacy"],
            "10.99"
        );
        assert_eq!(check([&legacy, &rewrite], &file, &["--ignore", "$.price"]).await.code, 0);
    }
    let rules = json!({"candidate": rewrite, "probes": probes, "compare": {"tolerance": [{"path": "$.price", "absolute": 0.01}]}});
    assert_eq!(check([&legacy, &rewrite], manifest("app", rules).to_string(), &[]).await.code, 0);
}

#[tokio::test]
async fn writes_are_sent_only_when_asked_for() {
    let side = Upstream::json("side", "1").await;
    assert_eq!(check([&side.side(); 2], "DELETE /a", &[]).await.code, 2);
    assert!(side.seen().is_empty());
    assert_eq!(check([&side.side(); 2], "DELETE /a", &["--writes", "-H", "X-A: b"]).await.code, 0);
    assert!(side.seen().len() == 2 && side.seen()[0].headers["x-a"] == "b");
}

#[tokio::test]
async fn an_unreadable_line_is_named_and_the_rest_run() {
    let side = sample("legacy", "").await;
    let checked = check(
        [&side; 2],
        b"/api/tags\r\n\r\nno slash here at all\r\n/caf\xe9\r\n/api/users/1",
        &[],
    )
    .await;
    assert!(
        checked.errors.contains("line 3: ") && checked.errors.contains("line 4: it is not UTF-8"),
        "{}",
        checked.errors
    );
    assert!(checked.code == 0 && checked.out.contains("2 compared"), "{}", checked.out);
    let junk = "junk\n".repeat(2000);
    assert!(check([&side; 2], &junk, &[]).await.out.contains("2000 unreadable"));
    let report = check([&side; 2], &junk, &["-o", "json"]).await.out;
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!(report["unreadable"].as_array().unwrap().len(), 1000);
}

#[tokio::test]
async fn a_check_that_proves_nothing_exits_2() {
    let (side, (_socket, down)) = (sample("legacy", "").await, Upstream::down());
    for (sides, file, cause) in [
        ([&side, &side], "", "no request"),
        ([&side, &side], "nonsense", "line 1"),
        ([&side, &side], "/api/me", "proves nothing"),
        ([&side, &side], r#"{"log": {"entries": ["#, "not a HAR file"),
        ([&down, &side], "/api/tags", "legacy gave no answer"),
        ([&side, &down], "/api/tags", "the candidate served no request"),
        ([&json!({"url": "a.test"}), &side], "/api/tags", "--legacy"),
    ] {
        let checked = check(sides, file, &[]).await;
        assert!(
            checked.code == 2 && checked.errors.contains(cause),
            "{file}: {} {}",
            checked.code,
            checked.errors
        );
    }
}

#[tokio::test]
async fn junit_is_well_formed_whatever_the_answers_hold() {
    let legacy = Upstream::json("legacy", "<a href=\"x\">]]>&\u{1}").await;
    let candidate = Upstream::json("candidate", "1").await;
    let checked =
        check([&legacy.side(), &candidate.side()], "/a&b\nPOST /c\n<bad>", &["-o", "junit"]).await;
    let document = roxmltree::Document::parse(&checked.out).unwrap();
    let first = |tag| document.descendants().find(|node| node.has_tag_name(tag)).unwrap();
    assert_eq!(
        ["tests", "failures", "skipped"].map(|name| first("testsuite").attribute(name).unwrap()),
        ["2", "1", "1"]
    );
    assert_eq!(first("testcase").attribute("name"), Some("GET /a&b"));
    assert!(first("failure").text().unwrap().contains("<a href=\"x\">]]>&"));
}

#[tokio::test]
async fn an_answer_too_large_to_compare_does_not_hide_a_failure() {
    let legacy =
        Upstream::start("legacy", |_| async { crate::proxy::json_answer(vec![b' '; 5 << 20]) })
            .await;
    assert_eq!(
        check([&legacy.side(), &sample("rewrite", "errors").await], "/export", &[]).await.code,
        1
    );
}
