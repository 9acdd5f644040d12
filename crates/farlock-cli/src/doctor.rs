//! `doctor`.

use std::time::{Duration, Instant};

use farlock::{ErrorKind, Finding, Lock, Locks};

use crate::failure::{NO, Result};
use crate::output::{columns, counted, note, print, roughly};
use crate::store::Store;

const SAMPLES: usize = 9;

/// Reports what it could learn even when no lock can be taken, since that may hold the reason.
pub(crate) async fn examine(locks: &Locks, store: &Store) -> Result<u8> {
    let grace = locks.ping().await?;
    if !grace.is_zero() {
        note(format_args!("waiting {} for the store's restart grace to end", roughly(grace)));
        tokio::time::sleep(grace).await;
    }
    let cycle = median(async || lock_and_unlock(locks).await).await;
    let round_trip = median(async || locks.ping().await.map(drop)).await?;
    let inspection = locks.inspect().await;

    let mut findings = vec![
        Finding::fact("Store", store),
        Finding::fact("Namespace", &locks.options().namespace),
        lease(locks.lease(), round_trip),
        Finding::fact("Round trip", millis(round_trip)),
    ];
    findings.extend(cycle.iter().map(|&cycle| Finding::fact("Lock and unlock", millis(cycle))));
    findings.extend(inspection.iter().flatten().cloned());
    print(columns(findings.iter().flat_map(rows)))?;
    cycle.and(inspection)?;

    let fixes = findings.iter().filter(|finding| finding.fix.is_some()).count();
    if fixes == 0 {
        print("\nLocks work, and no setting that farlock can see weakens a promise.")?;
        return Ok(0);
    }
    let settings = counted(fixes, "setting weakens", "settings weaken");
    print(format_args!("\nLocks work, but {settings} a promise."))?;
    Ok(NO)
}

async fn lock_and_unlock(locks: &Locks) -> farlock::Result<()> {
    let name = format!("farlock-doctor:{}", locks.claimant().id);
    let taken = || ErrorKind::Damaged.because("a lock that nobody else knows of is taken");
    locks.mutex(name).try_lock().await?.ok_or_else(taken)?.unlock().await
}

async fn median(call: impl AsyncFn() -> farlock::Result<()>) -> farlock::Result<Duration> {
    let mut times = [Duration::ZERO; SAMPLES];
    for time in &mut times {
        let began = Instant::now();
        call().await?;
        *time = began.elapsed();
    }
    times.sort();
    Ok(times[SAMPLES / 2])
}

/// A renewal gets a sixth of the lease, in which it may have to connect and log in first.
fn lease(lease: Duration, round_trip: Duration) -> Finding {
    let needed = 30 * round_trip;
    let fix = (lease < needed).then(|| {
        format!("renewals may be late at this latency; set lease to {} or more", roughly(needed))
    });
    Finding { fix, ..Finding::fact("Lease", humantime::format_duration(lease)) }
}

fn millis(duration: Duration) -> String {
    format!("{:.2} ms", duration.as_secs_f64() * 1e3)
}

fn rows(finding: &Finding) -> impl Iterator<Item = [String; 3]> {
    let verdict = if finding.fix.is_some() { "WARN" } else { "ok" };
    let found = [verdict.to_owned(), finding.topic.clone(), finding.found.clone()];
    let fix = finding.fix.iter().map(|fix| [String::new(), String::new(), format!("Fix: {fix}")]);
    [found].into_iter().chain(fix)
}
