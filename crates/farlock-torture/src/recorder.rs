//! Writes the history, from what the clients say and what the run does to them.

use std::fmt::Display;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::Arc;

use farlock_testkit::Scratch;
use parking_lot::{Mutex, MutexGuard};

use crate::history::{History, Message, now};

pub(crate) struct Recorder {
    history: Arc<Mutex<History>>,
    folder: Scratch,
}

impl Recorder {
    pub(crate) fn new() -> Self {
        let history = History { began: now(), ..History::default() };
        Self { history: Arc::new(history.into()), folder: Scratch::new() }
    }

    pub(crate) fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock()
    }

    pub(crate) fn note(&self, event: impl Display) {
        self.history().notes.push((now(), event.to_string()));
    }

    pub(crate) fn fault(&self, fault: impl Display) {
        self.note(fault);
        self.history().faults += 1;
    }

    /// Gives a socket on which a client process may open that many lines.
    pub(crate) fn listen_to(&self, process: u32, lines: usize) -> PathBuf {
        let path = self.folder.path().join(process.to_string());
        let listener = UnixListener::bind(&path).expect("a socket");
        self.history().unfinished.push(process);
        let history = self.history.clone();
        std::thread::spawn(move || {
            for line in listener.incoming().flatten().take(lines) {
                let history = history.clone();
                std::thread::spawn(move || take_down(&line, process, &history));
            }
        });
        path
    }

    pub(crate) fn excuse(&self, process: u32) {
        self.history().unfinished.retain(|&other| other != process);
    }
}

fn take_down(mut line: &UnixStream, process: u32, history: &Mutex<History>) {
    // A process that is killed may leave half a message.
    let messages =
        BufReader::new(line).lines().map_while(|text| serde_json::from_str(&text.ok()?).ok());
    for message in messages {
        let answer = record(message, process, &mut history.lock());
        if answer.is_some_and(|answer| line.write_all(&answer.to_be_bytes()).is_err()) {
            return;
        }
    }
}

fn record(message: Message, process: u32, history: &mut History) -> Option<u64> {
    match message {
        Message::Read { name, fence } => {
            return Some(history.counters.entry(name).or_default().read(fence));
        }
        Message::Write { name, fence, value } => {
            return Some(history.counters.entry(name).or_default().write(fence, value).into());
        }
        Message::Hold(id, hold) => drop(history.holds.insert(id, hold)),
        Message::Wrong(what) => history.wrongs.push((now(), format!("process {process}: {what}"))),
        Message::Finished => history.unfinished.retain(|&other| other != process),
    }
    None
}
