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

/// Workloads that differ only in their number of tasks.
#[derive(Clone, Debug)]
pub struct Series {
    /// A heading for reports.
    pub title: String,
    /// What the tasks do, and what that shows.
    pub about: String,
    /// From the fewest tasks to the most.
    pub workloads: Vec<Workload>,
}

impl Series {
    /// The two that `farlock bench` runs. They reuse their names, and so leave little to sweep.
    pub fn standard() -> Vec<Self> {
        let separate =
            |tasks| Workload::new(&format!("separate names x{tasks}"), 1, tasks, Names::Own);
        let one = |tasks| Workload {
            work: Duration::from_micros(20),
            ..Workload::new(&format!("one name x{}", 4 * tasks), 4, tasks, Names::Shared(1))
        };
        vec![
            Self {
                title: "Separate names".to_owned(),
                about: "Each task of one client locks a name of its own. One task shows the \
                        store's latency, and many show its capacity."
                    .to_owned(),
                workloads: [1, 4, 16, 64, 256].map(separate).into(),
            },
            Self {
                title: "One name".to_owned(),
                about: "The tasks of four clients compete for one mutex, and work under it for \
                        20 µs. This shows how fast the lock changes hands."
                    .to_owned(),
                workloads: [1, 4, 16].map(one).into(),
            },
        ]
    }
}
