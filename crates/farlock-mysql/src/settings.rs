//! The server's settings, and what they mean for the promises.

use std::collections::HashMap;
use std::time::Duration;

use farlock_core::{ErrorKind, Finding, Result};
use farlock_sql::Server;

/// Each statement gives names and values. `SHOW` passes over the names that a server lacks.
pub(crate) const QUERY: &str = "\
    SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'version_comment', 'server_id', \
        'server_uuid', 'hostname', 'port', 'read_only', 'innodb_read_only', 'log_bin', \
        'binlog_format', 'sync_binlog', 'innodb_flush_log_at_trx_commit', 'wsrep_on', \
        'wsrep_provider', \
        'group_replication_group_name', 'group_replication_single_primary_mode', \
        'gtid_slave_pos', 'gtid_executed', 'rpl_semi_sync_master_enabled', \
        'rpl_semi_sync_source_enabled');\
    SHOW GLOBAL STATUS LIKE 'Uptime';\
    SELECT 'engine', COALESCE(engine, 'view') FROM information_schema.tables \
        WHERE table_schema = DATABASE() AND table_name = 'farlock'";

pub(crate) struct Settings(pub(crate) HashMap<String, String>);

impl Settings {
    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn is_on(&self, name: &str) -> bool {
        !matches!(self.get(name), "" | "OFF" | "0")
    }

    pub(crate) fn has_table(&self) -> bool {
        self.0.contains_key("engine")
    }

    /// `READ COMMITTED` takes no gap locks, but cannot be logged as statements.
    pub(crate) fn isolation(&self) -> &'static str {
        match self.is_on("log_bin") && self.get("binlog_format") == "STATEMENT" {
            true => "REPEATABLE READ",
            false => "READ COMMITTED",
        }
    }

    /// Refuses a server on which locks would not exclude.
    pub(crate) fn check(&self) -> Result<()> {
        let version = self.get("version");
        let mut numbers = version.split(['.', '-']).map(|part| part.parse().unwrap_or(0));
        let release: (u32, u32) = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
        if release < if version.contains("MariaDB") { (10, 6) } else { (8, 0) } {
            return Err(ErrorKind::Unsupported.because(format_args!(
                "the server is {version:?}; farlock needs MySQL 8 or MariaDB 10.6, or later"
            )));
        }
        let is_multi_primary = self.is_on("group_replication_group_name")
            && !self.is_on("group_replication_single_primary_mode");
        // Percona's wsrep_on is not a global setting.
        let is_galera = match self.get("wsrep_on") {
            "" => !matches!(self.get("wsrep_provider"), "" | "none"),
            _ => self.is_on("wsrep_on"),
        };
        let clusters = [
            (is_galera, "a Galera cluster"),
            (is_multi_primary, "multi-primary Group Replication"),
            (self.get("engine").eq_ignore_ascii_case("ndbcluster"), "an NDB cluster"),
        ];
        if let Some((_, cluster)) = clusters.iter().find(|(is_one, _)| *is_one) {
            return Err(ErrorKind::Unsupported.because(format_args!(
                "the server is part of {cluster}, where two nodes could each grant the same \
                 lock; use a server that is the only writer"
            )));
        }
        if self.is_on("read_only") || self.is_on("innodb_read_only") {
            return Err(ErrorKind::Unavailable
                .because("the server is read-only, as a replica is; farlock needs the primary"));
        }
        match self.get("engine") {
            "" | "InnoDB" => Ok(()),
            engine => Err(ErrorKind::Misconfigured.because(format_args!(
                "the table farlock is of the kind {engine:?}, and needs InnoDB's transactions; \
                 run ALTER TABLE farlock ENGINE = InnoDB"
            ))),
        }
    }

    fn flushes_commits(&self) -> bool {
        matches!(self.get("innodb_flush_log_at_trx_commit"), "1" | "3")
    }

    /// Recovery from a crash rolls back what the binary log lacks.
    fn flushes_binary_log(&self) -> bool {
        !self.is_on("log_bin") || self.get("sync_binlog") == "1"
    }

    pub(crate) fn server(&self) -> Server {
        let id: u64 = self.get("server_id").parse().unwrap_or(0);
        let mut identity = match self.get("server_uuid") {
            "" => format!("{id} {}:{}", self.get("hostname"), self.get("port")),
            uuid => format!("{id} {uuid}"),
        }
        .into_bytes();
        identity.truncate(320);
        let is_foreign = |set: &str| !set.is_empty() && !set.starts_with(self.get("server_uuid"));
        let is_durable = self.flushes_commits() && self.flushes_binary_log();
        Server {
            identity,
            // A proxy can move a connection to another server, and an administrator's writes
            // succeed on a read-only one. Newer MariaDBs give the setting as a word.
            is_fit: format!("@@server_id={id} AND CONCAT(@@read_only) IN ('0','OFF')"),
            was_replica: self.is_on("gtid_slave_pos")
                || self.get("gtid_executed").split(',').map(str::trim).any(is_foreign),
            // The uptime is a difference of whole seconds, and so up to one too long.
            forgetful_uptime: (!is_durable).then(|| {
                Duration::from_secs(self.get("Uptime").parse().unwrap_or(0u64).saturating_sub(1))
            }),
        }
    }

    pub(crate) fn findings(&self) -> Vec<Finding> {
        let forgets = "a crash of the host can lose grants, so each restart costs the restart \
                       grace, and a min_hold longer than that can end early";
        let setting = |name: &str, is_right: bool| {
            let fix = (!is_right).then(|| format!("set {name} = 1: {forgets}"));
            Finding { topic: name.to_owned(), found: self.get(name).to_owned(), fix }
        };
        let version = format!("{} ({})", self.get("version"), self.get("version_comment"));
        let mut findings = vec![
            Finding::fact("version", version),
            Finding::fact("table", format!("farlock, {}", self.get("engine"))),
            Finding::fact("writer", "takes writes, and is in no multi-writer cluster"),
            setting("innodb_flush_log_at_trx_commit", self.flushes_commits()),
        ];
        if self.is_on("log_bin") {
            findings.push(setting("sync_binlog", self.flushes_binary_log()));
            let is_semi_sync = self.is_on("rpl_semi_sync_master_enabled")
                || self.is_on("rpl_semi_sync_source_enabled");
            findings.push(Finding::fact(
                "replication",
                match is_semi_sync {
                    true => "semi-synchronous",
                    false => "any replica is asynchronous; restart_grace covers its promotion",
                },
            ));
        }
        findings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(settings: &[(&str, &str)]) -> Result<()> {
        let owned = settings.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()));
        Settings(owned.collect()).check()
    }

    #[test]
    fn old_servers_are_refused() {
        for version in ["8.0.11", "9.6.0", "10.6.4-MariaDB", "11.0.2-MariaDB-log"] {
            assert_eq!(check(&[("version", version)]), Ok(()));
        }
        for version in ["5.7.44-log", "10.5.9-MariaDB", ""] {
            assert_eq!(check(&[("version", version)]).unwrap_err().kind(), ErrorKind::Unsupported);
        }
    }

    #[test]
    fn galera_is_refused_where_only_its_provider_shows() {
        let provider = |path| check(&[("version", "8.0.36-28.1"), ("wsrep_provider", path)]);
        assert_eq!(provider("none"), Ok(()));
        assert!(provider("libgalera_smm.so").unwrap_err().cause().contains("Galera"));
    }

    #[test]
    fn group_replication_is_refused_only_with_several_primaries() {
        let group = |single| {
            check(&[
                ("version", "8.4.0"),
                ("group_replication_group_name", "a"),
                ("group_replication_single_primary_mode", single),
            ])
        };
        assert_eq!(group("ON"), Ok(()));
        assert!(group("OFF").unwrap_err().cause().contains("multi-primary Group Replication"));
    }
}
