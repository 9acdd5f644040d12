//! A client process: how the run starts one, and what it does.

mod line;
mod set_nx;
mod task;
mod turn;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use farlock::Lock;
use farlock_testkit::Process;
use fastrand::Rng;
use futures_util::future::try_join_all;
use line::Line;
use serde::{Deserialize, Serialize};
use task::{Group, Task};

use crate::Subject;
use crate::history::{Message, now};
use crate::recorder::Recorder;

/// The groups, and how many of a client's tasks work in each.
const GROUPS: [(Group, usize); 3] = [(Group::Slow, 2), (Group::Hot, 4), (Group::Wide, 24)];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Brief {
    pub(crate) number: u32,
    pub(crate) seed: u64,
    pub(crate) subject: Subject,
    pub(crate) url: String,
    pub(crate) lease: Duration,
    pub(crate) has_queues: bool,
    pub(crate) pause: Duration,
}

pub(crate) struct Running {
    program: PathBuf,
    brief: Brief,
    process: Process,
}

impl Running {
    pub(crate) fn start(program: &Path, brief: Brief, recorder: &Recorder) -> Self {
        let socket = recorder
            .listen_to(brief.number, 1 + GROUPS.iter().map(|(_, tasks)| tasks).sum::<usize>());
        let mut command = Command::new(program);
        command.arg("client").arg(socket).arg(serde_json::to_string(&brief).expect("JSON"));
        Self {
            program: program.into(),
            brief,
            process: Process::spawn(command.stdin(Stdio::piped())),
        }
    }

    pub(crate) fn number(&self) -> u32 {
        self.brief.number
    }

    pub(crate) fn process(&self) -> &Process {
        &self.process
    }

    /// Kills the process and starts another, whose number ends in the same digit.
    pub(crate) fn replace(&mut self, recorder: &Recorder) {
        self.check_it_lives(recorder);
        let _ = self.process.child().kill();
        recorder.excuse(self.number());
        let (number, seed) = (self.number() + 10, Rng::with_seed(self.brief.seed).u64(..));
        *self = Self::start(&self.program, Brief { number, seed, ..self.brief.clone() }, recorder);
    }

    pub(crate) fn ask_to_finish(&mut self) {
        self.process.child().stdin.take();
    }

    pub(crate) fn check_it_lives(&mut self, recorder: &Recorder) {
        if let Ok(Some(status)) = self.process.child().try_wait()
            && recorder.history().unfinished.contains(&self.number())
        {
            recorder.excuse(self.number());
            let crash = format!("process {} ended with {status}", self.number());
            recorder.history().wrongs.push((now(), crash));
        }
    }
}

/// Works until its input ends, finishes, and stays connected until it is killed.
pub async fn work(socket: &Path, brief: &str) {
    // A panic on one of the library's own tasks would otherwise pass unseen.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(101);
    }));
    let brief: Brief = serde_json::from_str(brief).expect("a brief");
    let finishing = Arc::new(AtomicBool::new(false));
    let told = finishing.clone();
    std::thread::spawn(move || {
        std::io::stdin().lines().next();
        told.store(true, Ordering::SeqCst);
    });

    let locks = farlock::connect_lazy(&brief.url).expect("a good URL");
    let mut line = Line::open(socket).await;
    let mut rng = Rng::with_seed(brief.seed);
    let mut tasks = Vec::new();
    for (group, count) in GROUPS {
        for index in 0..count {
            let (brief, locks, line) = (brief.clone(), locks.clone(), Line::open(socket).await);
            let task = Task { brief, group, locks, line, rng: rng.fork() };
            let share = (index..task.names()).step_by(count);
            tasks.push(tokio::spawn(task.work_until(finishing.clone(), share)));
        }
    }
    try_join_all(tasks).await.expect("no panic");
    while locks.load() != farlock::Load::default() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    line.tell(&Message::Finished).await;
    std::future::pending().await
}

/// Takes the mutex `name`, puts `waiters` fair calls in line behind it, and prints its fence and
/// the time of day. It then says for each line of input whether it still holds the lock.
pub async fn hold(url: &str, name: &str, waiters: usize) -> farlock::Result<()> {
    let locks = farlock::connect(url).await?;
    let guard = locks.mutex(name).await?;
    for _ in 0..waiters {
        tokio::spawn(locks.fair_mutex(name).lock());
    }
    let time = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    println!("{} {}", guard.fence(), time.as_secs());
    std::io::stdin().lines().for_each(|_| println!("{}", guard.is_held()));
    guard.unlock().await
}
