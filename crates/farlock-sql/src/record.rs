//! Rows, and how claims are written in them.

use farlock_core::backend::Serial;
use farlock_core::{Claimant, ErrorKind, Fence, Mode, Result};
use futures_util::{Stream, TryStreamExt};
use sqlx::{ColumnIndex, Decode, Either, Row};
use uuid::Uuid;

use crate::Micros;

/// What `mode` says in the header, the row with the empty key.
pub(crate) const FORMAT: &str = "farlock 1";

/// What `mode` says in an empty seat.
pub(crate) const FREE: &str = "free";

pub(crate) const MAX_TICKET: i64 = Fence::MAX_TICKET as i64;

/// The columns of every query, in the order of [`Record`]'s fields.
pub(crate) const COLUMNS: &str =
    "lock_key,slot,lock_value,mode,ticket,line_ticket,expire_time,keep_time,revoked,@now";

/// A claim's id: its client's, then its serial.
pub(crate) type LockValue = [u8; 24];

/// One row, not yet checked.
#[derive(Debug)]
pub(crate) struct Record {
    pub(crate) key: Vec<u8>,
    pub(crate) slot: Vec<u8>,
    pub(crate) value: Vec<u8>,
    pub(crate) mode: Vec<u8>,
    pub(crate) ticket: i64,
    /// In a lock's own row, the last ticket of its line, or zero if the line is known to be
    /// empty. In a row of the line, its ticket again, since the index that orders the line must
    /// not change when a seat is taken.
    pub(crate) line_ticket: i64,
    pub(crate) expire_time: Micros,
    pub(crate) keep_time: Micros,
    pub(crate) revoked: i64,
    pub(crate) now: Micros,
    /// Only listings ask for it.
    pub(crate) claimant: Vec<u8>,
}

/// What came back from a [`Trip`](crate::Trip).
#[derive(Debug, Default)]
pub struct Reply {
    /// The rows of each query that gave any.
    pub(crate) results: Vec<Vec<Record>>,
    /// How many rows its last statement matched.
    pub(crate) matched: u64,
}

/// Gathers what sqlx yields for a trip. `matched` reads the count of one statement's rows.
pub async fn reply<Done, R: Row>(
    mut replies: impl Stream<Item = sqlx::Result<Either<Done, R>>> + Unpin,
    matched: fn(&Done) -> u64,
) -> sqlx::Result<Reply>
where
    usize: ColumnIndex<R>,
    for<'r> i64: Decode<'r, R::Database>,
    for<'r> Vec<u8>: Decode<'r, R::Database>,
{
    let (mut reply, mut records) = (Reply::default(), Vec::new());
    while let Some(item) = replies.try_next().await? {
        match item {
            Either::Left(done) if records.is_empty() => reply.matched = matched(&done),
            Either::Left(_) => reply.results.push(std::mem::take(&mut records)),
            Either::Right(row) => records.push(Record {
                key: row.try_get_unchecked(0)?,
                slot: row.try_get_unchecked(1)?,
                value: row.try_get_unchecked(2)?,
                mode: row.try_get_unchecked(3)?,
                ticket: row.try_get_unchecked(4)?,
                line_ticket: row.try_get_unchecked(5)?,
                expire_time: row.try_get_unchecked(6)?,
                keep_time: row.try_get_unchecked(7)?,
                revoked: row.try_get_unchecked(8)?,
                now: row.try_get_unchecked(9)?,
                claimant: if row.len() > 10 { row.try_get_unchecked(10)? } else { Vec::new() },
            }),
        }
    }
    Ok(reply)
}

/// Refuses any answer to [`FORMAT_QUERY`](crate::FORMAT_QUERY) but this release's format.
pub fn check_format(stored: &[u8]) -> Result<()> {
    if stored == FORMAT.as_bytes() {
        return Ok(());
    }
    Err(ErrorKind::Unsupported.because(format_args!(
        "the table farlock is in the format {:?}, and this release reads {FORMAT:?}; upgrade \
         farlock",
        String::from_utf8_lossy(stored)
    )))
}

/// What the header says.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Header {
    /// No row that the sweep removed had a larger ticket.
    pub(crate) floor: i64,
    /// When a client first found the table on this server, after it had been on another.
    pub(crate) promoted: Micros,
    pub(crate) swept: Micros,
    pub(crate) now: Micros,
}

impl Header {
    pub(crate) fn of(record: &Record) -> Result<Self> {
        check_format(&record.mode)?;
        if !(0..MAX_TICKET).contains(&record.ticket) {
            return Err(ErrorKind::Damaged
                .because("the row with the empty lock_key in the table farlock has a bad ticket"));
        }
        let Record { ticket: floor, expire_time: promoted, keep_time: swept, now, .. } = *record;
        Ok(Self { floor, promoted, swept, now })
    }
}

pub(crate) fn lock_value(client: Uuid, serial: Serial) -> LockValue {
    let mut value = [0; 24];
    value[..16].copy_from_slice(client.as_bytes());
    value[16..].copy_from_slice(&serial.to_be_bytes());
    value
}

/// The words are as long as [`FREE`], since InnoDB updates a row in place only if it keeps its size.
pub(crate) fn mode_text(mode: Mode) -> String {
    match mode {
        Mode::Exclusive => "excl".to_owned(),
        Mode::Write => "writ".to_owned(),
        Mode::Read => "read".to_owned(),
        Mode::Permits { count, limit } => format!("{count}/{limit}"),
    }
}

pub(crate) fn parse_mode(text: &[u8]) -> Option<Mode> {
    match text {
        b"excl" => Some(Mode::Exclusive),
        b"writ" => Some(Mode::Write),
        b"read" => Some(Mode::Read),
        _ => {
            let (count, limit) = str::from_utf8(text).ok()?.split_once('/')?;
            let (count, limit) = (count.parse().ok()?, limit.parse().ok()?);
            (1..=limit).contains(&count).then_some(Mode::Permits { count, limit })
        }
    }
}

/// The pid, the host and any label, a line each. Only the label can hold line breaks.
pub(crate) fn claimant_text(claimant: &Claimant) -> String {
    let label = claimant.label.as_ref().map(|label| format!("\n{label}")).unwrap_or_default();
    format!("{}\n{}{label}", claimant.pid, claimant.host.replace('\n', " "))
}

/// The client and serial of a claim. What cannot be read of it is left empty.
pub(crate) fn parse_claimant(value: &LockValue, text: &[u8]) -> (Claimant, Serial) {
    let text = String::from_utf8_lossy(text);
    let mut lines = text.splitn(3, '\n');
    let claimant = Claimant {
        id: Uuid::from_slice(&value[..16]).unwrap_or_default(),
        pid: lines.next().and_then(|pid| pid.parse().ok()).unwrap_or(0),
        host: lines.next().unwrap_or_default().to_owned(),
        label: lines.next().map(str::to_owned),
    };
    (claimant, value.last_chunk().copied().map_or(0, Serial::from_be_bytes))
}
