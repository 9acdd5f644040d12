//! Removes the rows of dead claims and idle locks, in every namespace, so that one that is no
//! longer used is cleared too.

use farlock_core::Result;

use crate::queue::{Claim, Queue};
use crate::reads::{Key, list};
use crate::writes::Writes;
use crate::{Database, Dialect, Micros, Table};

const SECOND: Micros = 1_000_000;

/// How long a row stays after its last use. Using it again is cheaper than making a new one.
const IDLE: Micros = SECOND;

/// A row whose ticket is further than this ahead of the clock and the floor stays, since it would
/// drag every other lock's tickets with it.
const MAX_LEAD: Micros = 24 * 60 * 60 * SECOND;

/// Below the 500 members that SQLite allows a union.
const PAGE: usize = 400;

impl<D: Database> Table<D> {
    /// Says whether there is more to do.
    pub(crate) async fn sweep_page(&mut self) -> Result<bool> {
        let cursor = match self.sweep_cursor.take() {
            Some(cursor) => cursor,
            None if self.is_sweep_due().await? => Key::new(Vec::new()),
            None => return Ok(false),
        };
        let idle_since = self.header.now - IDLE;
        let page = self.read(Vec::new(), self.reads.ended(&cursor, idle_since, PAGE)).await?;
        let highest = self.header.now.max(self.header.floor) + MAX_LEAD;
        let (mut floor, mut keys, mut with_lines) = (0, Vec::new(), Vec::new());
        for records in page.locks() {
            let last_ticket = records.iter().map(|r| r.ticket.max(r.line_ticket)).fold(0, i64::max);
            if last_ticket > highest || records.iter().any(|record| Claim::of(record).is_err()) {
                continue;
            }
            let has_line = records.iter().any(|record| record.line_ticket != 0);
            // A busy line's tickets would raise the floor past claims that are being made.
            if !has_line || last_ticket < idle_since {
                floor = last_ticket.max(floor);
            }
            let list = if has_line { &mut with_lines } else { &mut keys };
            list.push(Key::new(records[0].key.clone()));
        }
        self.sweep_cursor = page.cut_at(PAGE + 1).map(|key| Key::new(key.to_vec()));

        let Dialect { greatest, by_key, delete, .. } = D::DIALECT;
        let mut writes = self.clear_lines(&with_lines).await?;
        let swept = if self.sweep_cursor.is_none() { ",keep_time=@now" } else { "" };
        writes.push(format!(
            "UPDATE {by_key} SET ticket={greatest}(ticket,{floor}){swept} \
             WHERE lock_key=x'' AND slot=x''"
        ));
        keys.append(&mut with_lines);
        if !keys.is_empty() {
            writes.push(format!(
                "{delete} WHERE lock_key IN ({}) AND slot=x'' AND line_ticket=0 \
                 AND ticket<={floor} AND expire_time<{idle_since} AND keep_time<{idle_since}",
                list(&keys)
            ));
        }
        self.read(writes, self.reads.rows(&[], &[])).await?;
        Ok(self.sweep_cursor.is_some())
    }

    /// One sweep serves all clients.
    async fn is_sweep_due(&mut self) -> Result<bool> {
        self.read(Vec::new(), self.reads.rows(&[], &[])).await?;
        let pause = (self.writer.lease / 2).min(15 * SECOND);
        Ok(!(0..pause).contains(&self.header.now.saturating_sub(self.header.swept)))
    }

    /// Removes these locks' expired claims, and gives the statements that mark their lines empty
    /// if they are.
    async fn clear_lines(&mut self, keys: &[Key]) -> Result<Vec<String>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let mut writes = Writes::default();
        writes.expiries.extend(keys);
        let fronts = self.reads.fronts(&writes.expiries, &[], 1);
        let fronts = self.read(writes.statements(&self.writer, &self.header), fronts).await?;
        let mut writes = Writes::default();
        for key in keys {
            if let Ok(queue) = Queue::of(fronts.of(key), 1)
                && queue.claims.is_empty()
                && queue.line_ticket != 0
            {
                writes.reopenings.push((key, queue.line_ticket));
            }
        }
        Ok(writes.statements(&self.writer, &self.header))
    }
}
