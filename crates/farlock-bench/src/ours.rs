//! farlock as a contender.

use std::sync::Arc;

use async_trait::async_trait;
use farlock::{Handle, Locks, Owner};

use crate::{Contender, Locker, Result, Section};

/// Which kind of lock to take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A plain mutex.
    Mutex,
    /// A fair mutex.
    Fair,
    /// A mutex taken twice by one owner.
    Reentrant,
    /// The side of a read-write lock that the section needs.
    ReadWrite,
    /// The one permit of a semaphore.
    Semaphore,
    /// A multi-lock of two mutexes.
    Multi,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 6] =
        [Self::Mutex, Self::Fair, Self::Reentrant, Self::ReadWrite, Self::Semaphore, Self::Multi];
}

/// farlock on the store at a URL.
pub struct Farlock {
    name: String,
    url: String,
    kind: Kind,
}

impl Farlock {
    /// Takes plain mutexes.
    pub fn at(url: impl Into<String>) -> Self {
        Self { name: "farlock".to_owned(), url: url.into(), kind: Kind::Mutex }
    }

    /// Takes another kind of lock.
    pub fn taking(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    /// Goes by another name in tables.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }
}

#[async_trait]
impl Contender for Farlock {
    fn name(&self) -> String {
        self.name.clone()
    }

    async fn client(&self, _tasks: usize) -> Result<Arc<dyn Locker>> {
        Ok(Arc::new(Client(farlock::connect(&self.url).await?, self.kind)))
    }
}

struct Client(Locks, Kind);

#[async_trait]
impl Locker for Client {
    async fn cycle(&self, name: &str, section: &mut Section<'_>) -> Result<()> {
        let Self(locks, kind) = self;
        let guard = match kind {
            Kind::Mutex => locks.mutex(name),
            Kind::Fair => locks.fair_mutex(name),
            Kind::Reentrant => {
                let mutex = locks.mutex(name).owned_by(&Owner::new());
                let (outer, inner) = (mutex.clone().await?, mutex.await?);
                section.run().await;
                inner.unlock().await?;
                return Ok(outer.unlock().await?);
            }
            Kind::ReadWrite if section.only_reads() => locks.rwlock(name).read(),
            Kind::ReadWrite => locks.rwlock(name).write(),
            Kind::Semaphore => locks.semaphore(name, 1).permits(1),
            Kind::Multi => Handle::all([locks.mutex(name), locks.mutex(format!("{name}+"))]),
        }
        .await?;
        section.run().await;
        Ok(guard.unlock().await?)
    }

    async fn close(&self) -> Result<()> {
        Ok(self.0.shutdown().await?)
    }
}
