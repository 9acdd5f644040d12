//! What is measured.

use std::time::Duration;

/// Which names the tasks lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Names {
    /// Each task has one of its own, again and again.
    Own,
    /// Each cycle has a new one.
    Fresh,
    /// Each cycle draws one of this many, which all tasks share.
    Shared(usize),
}

/// Tasks that each lock, work and unlock in a loop.
#[derive(Clone, Debug)]
pub struct Workload {
    /// A short name, for tables and command lines.
    pub name: String,
    /// How many clients there are, each with its own connections.
    pub clients: usize,
    /// How many tasks each client has.
    pub tasks: usize,
    /// Which names they lock.
    pub names: Names,
    /// How long they keep the lock: spinning if under a millisecond, and else asleep.
    pub work: Duration,
    /// The percentage of cycles that only read, and so may share the lock.
    pub reads: u8,
}

impl Workload {
    /// One without work or readers.
    pub fn new(name: &str, clients: usize, tasks: usize, names: Names) -> Self {
        Self { name: name.to_owned(), clients, tasks, names, work: Duration::ZERO, reads: 0 }
    }

    /// The five that stores and libraries are compared by.
    pub fn standard() -> Vec<Self> {
        let work = Duration::from_micros(20);
        vec![
            Self::new("reused", 1, 256, Names::Own),
            Self::new("once", 1, 256, Names::Fresh),
            Self { work, ..Self::new("hot", 4, 16, Names::Shared(1)) },
            Self::new("queue", 16, 1, Names::Shared(1)),
            Self::new("alone", 1, 1, Names::Own),
        ]
    }
}
