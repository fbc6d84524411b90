//! CPU time of a server for each request, under wrk on core 1.

use std::net::SocketAddr;
use std::process::Command;

use graff_tests::run::cpu_seconds;

pub struct Run {
    pub micros_per_request: f64,
    pub per_second: f64,
}

pub fn wrk(pid: u32, url: &str, options: &[&str]) -> Run {
    let before = cpu_seconds(pid);
    let mut wrk = Command::new("taskset");
    wrk.args(["-c", "1", "wrk", "-t1", "--timeout=10s", "-d1s"]).args(options).arg(url);
    let report = String::from_utf8(wrk.output().unwrap().stdout).unwrap();
    assert!(!report.contains("Non-2xx") && !report.contains("Socket errors"), "{report}");
    let requests: f64 = report
        .split(" requests in")
        .next()
        .unwrap()
        .split_whitespace()
        .last()
        .unwrap()
        .parse()
        .unwrap();
    assert!(requests > 0.0, "{report}");
    Run {
        micros_per_request: (cpu_seconds(pid) - before) * 1e6 / requests,
        per_second: report
            .split("Requests/sec:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse()
            .unwrap(),
    }
}

/// Two contestants take turns of a second, after a warm-up. The machine's speed drifts, and hits both
/// halves of a round alike, so this gives the round with the median ratio.
pub fn in_turns(
    contestants: [(u32, SocketAddr); 2],
    path: &str,
    options: &[&str],
    rounds: usize,
) -> [Run; 2] {
    by_url(
        contestants.map(|(pid, address)| (pid, format!("http://{address}{path}"))),
        options,
        rounds,
    )
}

pub fn by_url(contestants: [(u32, String); 2], options: &[&str], rounds: usize) -> [Run; 2] {
    let round = |_| contestants.each_ref().map(|(pid, url)| wrk(*pid, url, options));
    let mut all: Vec<_> = (0..=rounds).map(round).skip(1).collect();
    let ratio = |[first, second]: &[Run; 2]| first.micros_per_request / second.micros_per_request;
    all.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
    all.swap_remove(rounds / 2)
}
