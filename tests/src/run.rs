//! A `graff run` of the real binary.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, Output};

use serde_json::Value;
use tempfile::TempDir;

use crate::binary;
use crate::client::Client;
use crate::local::graff;
use crate::wait::until;

/// A `field` of the process's status, such as VmRSS, in MiB.
pub fn memory(pid: u32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    // A process that has just ended has none.
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap_or("0");
    line.trim_matches(|it: char| !it.is_ascii_digit()).parse::<f64>().unwrap() / 1024.0
}

/// What a process has used, in user and kernel mode.
pub fn cpu_seconds(pid: u32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields = stat.rsplit(") ").next().unwrap().split(' ');
    fields.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

/// A child process that is killed when dropped.
pub struct Process(pub Child);

impl Process {
    /// The most memory that it has held, in MiB.
    pub fn peak_memory(&self) -> f64 {
        memory(self.id(), "VmHWM")
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        let _already_gone = self.0.kill();
        let _reaped = self.0.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The addresses are those of the first service.
pub struct Run {
    pub address: SocketAddr,
    metrics: SocketAddr,
    pub process: Process,
    options: Vec<String>,
    folder: TempDir,
}

fn write(folder: &TempDir, documents: &[Value]) {
    std::fs::write(
        folder.path().join("app.yaml"),
        documents.iter().map(|it| format!("---\n{it}\n")).collect::<String>(),
    )
    .unwrap();
}

impl Run {
    /// `command` runs `graff`; the arguments are added here, and then `options`.
    pub async fn start(documents: &[Value], command: Command, options: &[&str]) -> Self {
        let (folder, nowhere) = (TempDir::new().unwrap(), ([127, 0, 0, 1], 0).into());
        write(&folder, documents);
        let options: Vec<_> = options.iter().map(|it| it.to_string()).collect();
        let process = Self::spawn(command, &folder, nowhere, &options);
        let mut run = Self { address: nowhere, metrics: nowhere, process, options, folder };
        run.find_addresses().await;
        run
    }

    fn spawn(
        mut command: Command,
        folder: &TempDir,
        address: SocketAddr,
        options: &[String],
    ) -> Process {
        let log = std::fs::File::create(folder.path().join("log")).unwrap();
        command.args(["run", "app.yaml", "--state-dir", "state"]).args(options);
        if !options.iter().any(|it| it == "--listen") {
            command.args(["--listen", &address.to_string()]);
        }
        Process(command.current_dir(folder.path()).stderr(log).spawn().unwrap())
    }

    async fn find_addresses(&mut self) {
        let started = |line: &&str| line.contains(r#""serving""#) && line.ends_with('}');
        let log = until(
            "the start",
            60,
            async || self.log(),
            |log| log.lines().any(|line| started(&line)),
        )
        .await;
        let line: Value = serde_json::from_str(log.lines().find(started).unwrap()).unwrap();
        [self.address, self.metrics] =
            ["listen", "metrics"].map(|key| line[key].as_str().unwrap().parse().unwrap());
    }

    pub fn write(&self, documents: &[Value]) {
        write(&self.folder, documents);
    }

    /// `kill -9`, and a new start on the same state.
    pub async fn crash_and_restart(&mut self) {
        self.restart_with(Command::new(binary("graff"))).await;
    }

    pub async fn restart_with(&mut self, command: Command) {
        self.process.kill();
        self.process =
            Self::spawn(command, &self.folder, (self.address.ip(), 0).into(), &self.options);
        self.find_addresses().await;
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.path("log")).unwrap()
    }

    pub fn client(&self) -> Client {
        Client::new(self.address)
    }

    /// Runs a command against this run's state.
    pub async fn graff(&self, args: &[&str]) -> Output {
        graff(&[args, &["--state-dir", self.path("state").to_str().unwrap()]].concat()).await
    }

    /// The resource `KIND/NAME` with its status, or null.
    pub async fn get(&self, name: &str) -> Value {
        let output = self.graff(&["status", name, "-o", "json"]).await;
        serde_json::from_slice::<Value>(&output.stdout).unwrap_or_default()["items"][0].clone()
    }

    pub async fn metrics(&self) -> String {
        Client::new(self.metrics).get("/metrics").await.text()
    }
}
