//! A `graff console` of the real binary.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::run::Process;
use crate::{binary, in_browser, merged};

pub struct Console {
    pub address: SocketAddr,
    pub process: Process,
}

impl Console {
    pub fn start(options: &[&str]) -> Self {
        let mut command = Command::new(binary("graff"));
        command.args(["console", "--listen", "127.0.0.1:0"]).args(options).stdout(Stdio::piped());
        let (mut process, mut line) = (Process(command.spawn().unwrap()), String::new());
        BufReader::new(process.0.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Self {
            address: line.split('/').nth(2).expect("the console names its URL").parse().unwrap(),
            process,
        }
    }

    /// Plays one scene of `tests/devices/console.js`, and gives what it prints.
    pub async fn play(&self, scene: &str, settings: Value) -> String {
        in_browser(
            "console",
            merged(json!({"url": format!("http://{}/", self.address), "scene": scene}), settings),
        )
        .await
    }
}
