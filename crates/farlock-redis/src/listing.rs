//! Reads a page of a listing by `errands.lua`.

use std::time::Duration;

use farlock_core::backend::Serial;
use farlock_core::{ClaimInfo, Claimant, Fence, Mode, Queue};
use uuid::Uuid;

pub(crate) fn queues(page: &[u8]) -> Option<Vec<Queue>> {
    let (mut page, mut queues) = (Reader(page), Vec::new());
    while !page.0.is_empty() {
        let name = text(page.counted()?);
        let (damaged, count) = (page.flag()?, page.number()?);
        let claims: Vec<_> = (0..count).map(|_| page.claim()).collect::<Option<_>>()?;
        let claims: Option<Vec<_>> = claims.into_iter().collect();
        let damaged = damaged || claims.is_none();
        queues.push(Queue { name, damaged, claims: claims.unwrap_or_default() });
    }
    Some(queues)
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn flag(&mut self) -> Option<bool> {
        Some(self.bytes()? != [0])
    }

    fn number(&mut self) -> Option<u32> {
        self.bytes().map(u32::from_be_bytes)
    }

    fn double(&mut self) -> Option<u64> {
        Some(f64::from_be_bytes(self.bytes()?) as u64)
    }

    fn counted(&mut self) -> Option<&'a [u8]> {
        let length = self.number()? as usize;
        self.0.split_off(..length)
    }

    /// The inner `None` is for a claim whose stored claimant is damaged.
    fn claim(&mut self) -> Option<Option<ClaimInfo>> {
        let (id, serial) = (Uuid::from_bytes(self.bytes()?), Serial::from_be_bytes(self.bytes()?));
        let ([kind], count, limit) = (self.bytes()?, self.number()?, self.number()?);
        let modes = [Mode::Exclusive, Mode::Write, Mode::Read, Mode::Permits { count, limit }];
        let mode = *modes.get(usize::from(kind).checked_sub(1)?)?;
        let (granted, revoked) = (self.flag()?, self.flag()?);
        let fence = Fence::of_ticket(self.double()?);
        let age = Duration::from_micros(self.double()?);
        let lease_left = Some(Duration::from_micros(self.double()?));
        let claim = |claimant| ClaimInfo {
            claimant,
            serial,
            mode,
            fence,
            granted,
            revoked,
            age,
            lease_left,
        };
        Some(Reader(self.counted()?).claimant(id).map(claim))
    }

    fn claimant(mut self, id: Uuid) -> Option<Claimant> {
        let (pid, [length]) = (self.number()?, self.bytes()?);
        let host = text(self.0.split_off(..length.into())?);
        Some(Claimant { id, host, pid, label: (!self.0.is_empty()).then(|| text(self.0)) })
    }
}
