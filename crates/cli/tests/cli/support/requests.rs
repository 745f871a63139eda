//! Answering a run that waits: from another command, or at its terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serde_json::Value;

use super::runs::Started;
use super::{Ended, Machine, wait_until};

/// The one request of a run that has suspended.
pub(crate) struct Request {
    pub(crate) id: String,
    pub(crate) preview: String,
}

impl Ended {
    #[track_caller]
    pub(crate) fn waits_for(self, kind: &str) -> Request {
        let result = self.exits(3).json();
        let [request] = &result["waiting_on"].as_array().unwrap()[..] else { panic!("{result:#}") };
        assert_eq!(request["kind"], kind, "{request:#}");
        let text = |name: &str| request[name].as_str().unwrap().to_owned();
        Request { id: text("id"), preview: text("preview") }
    }
}

impl Machine {
    pub(crate) fn resume(&self) -> Ended {
        self.donegate(&["resume", "last", "--json"])
    }

    /// `approve` or `deny`, and then `resume`.
    #[track_caller]
    pub(crate) fn decide(&self, decision: &str, request: &Request) -> Ended {
        self.donegate(&[decision, &request.id]).exits(0);
        self.resume()
    }

    /// Starts `donegate` as a shell does: in the foreground of a terminal.
    pub(crate) fn at_terminal(&self, args: &[&str]) -> Terminal {
        let keys = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&keys).and_then(|()| unlockpt(&keys)).unwrap();
        let (name, flags) =
            (ptsname(&keys, []).unwrap(), OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC);
        let line = || rustix::fs::open(&name, flags, Mode::empty()).unwrap();
        let mut command = self.program("setsid");
        command.args(["--ctty", env!("CARGO_BIN_EXE_donegate")]).args(args).env("TERM", "xterm");
        let started = Started(command.stdin(line()).stdout(line()).stderr(line()).spawn().unwrap());
        let terminal = Terminal { started, keys: keys.into(), screen: Arc::default() };
        let (mut output, screen) = (terminal.keys.try_clone().unwrap(), terminal.screen.clone());
        std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut chunk) {
                screen.lock().unwrap().extend(&chunk[..length]);
            }
        });
        terminal
    }
}

pub(crate) struct Terminal {
    started: Started,
    keys: File,
    screen: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    /// Gives what was shown since the last call, up to the end of `words`.
    #[track_caller]
    pub(crate) fn shows(&self, words: &str) -> String {
        let end = || {
            let screen = self.screen.lock().unwrap();
            screen
                .windows(words.len())
                .position(|it| it == words.as_bytes())
                .map(|at| at + words.len())
        };
        wait_until(|| end().is_some());
        let end = end().unwrap();
        String::from_utf8_lossy(self.screen.lock().unwrap().drain(..end).as_slice()).into()
    }

    pub(crate) fn press(&self, keys: &str) {
        (&self.keys).write_all(keys.as_bytes()).unwrap();
    }

    pub(crate) fn exit(mut self) -> Option<i32> {
        wait_until(|| self.started.0.try_wait().unwrap().is_some());
        self.started.0.wait().unwrap().code()
    }
}

/// The outcome of each action in a result.
pub(crate) fn outcomes(result: &Value) -> Vec<&str> {
    result["actions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["outcome"].as_str().unwrap_or("open"))
        .collect()
}
