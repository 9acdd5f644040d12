//! What `doctor` prints: the settings that the promises rest on.

use farlock_core::backend::Context;
use farlock_core::{Error, Finding, Result};

use crate::net::Address;
use crate::scripts::SCRIPTS;
use crate::site::Server;

const WAKE_UPS: [&str; 2] = ["PUBLISH", "SUBSCRIBE"];

pub(crate) fn grace(context: &Context) -> Finding {
    let grace = context.options().restart_grace;
    let fix = "a restart or failover can give two holders; remove restart_grace=0 from the URL";
    Finding::new("restart_grace", format!("{grace:?}"), grace.is_zero().then_some(fix))
}

pub(crate) fn primaries(count: usize) -> Finding {
    let fix = "no majority is left to replace a primary, and a forced failover can give two \
               holders; run at least three shards, or stop a primary before replacing it";
    Finding::new("primaries", count.to_string(), (count < 3).then_some(fix))
}

/// The findings on one of several servers, each under its address.
pub(crate) fn one_of_several(address: &Address, findings: Result<Vec<Finding>>) -> Vec<Finding> {
    let unreachable = |error: Error| {
        vec![Finding::new("connection", error.to_string(), Some("bring this server back"))]
    };
    let mut findings = findings.unwrap_or_else(unreachable);
    findings.iter_mut().for_each(|finding| finding.topic.insert_str(0, &format!("{address} ")));
    findings
}

/// `key` is a hash that this server has.
pub(crate) async fn server(
    mut server: Server,
    key: &str,
    context: &Context,
) -> Result<Vec<Finding>> {
    let channel = format!("farlock:wake:{}", context.claimant().id);
    let mut commands = vec![
        format!("EVALSHA 0 1 {key}"),
        format!("HMGET {key} field"),
        format!("HSET {key} field value"),
        format!("HDEL {key} field"),
        format!("HSCAN {key} 0"),
        format!("PUBLISH {channel} message"),
        format!("SUBSCRIBE {channel}"),
    ];
    commands.extend(["TIME", "PING"].map(String::from));
    commands.extend((server.number("connected_slaves") > 0).then(|| "WAIT 0 0".to_owned()));
    commands.extend(server.is_clustered().then(|| "ASKING".to_owned()));
    let words = ["EVAL", &SCRIPTS.inspect.source, "1", key];
    let words: Vec<&str> = words.into_iter().chain(commands.iter().map(String::as_str)).collect();
    let (known, missing): (usize, Option<Vec<String>>) = server.socket.query(&words).await?;
    Ok(vec![
        version(&server),
        rights(missing),
        eviction(&server),
        memory(&server),
        replicas(&server, key, known),
    ])
}

fn version(server: &Server) -> Finding {
    let found = match server.text("valkey_version") {
        version if version.is_empty() => format!("Redis {}", server.text("redis_version")),
        version => format!("Valkey {version}"),
    };
    Finding::new("version", found, None)
}

fn rights(missing: Option<Vec<String>>) -> Finding {
    let Some(missing) = missing else {
        return Finding::new("rights", "this server cannot report them".to_owned(), None);
    };
    if missing.is_empty() {
        return Finding::new("rights", "all that farlock needs".to_owned(), None);
    }
    let grants: String = missing.iter().map(|name| format!(" +{}", name.to_lowercase())).collect();
    let effect = match missing.iter().all(|name| WAKE_UPS.contains(&&**name)) {
        true => "waiters poll instead of being woken",
        false => "some calls will fail",
    };
    let fix = format!("{effect}; run ACL SETUSER <user> ~farlock:* &farlock:*{grants}");
    Finding::new("rights", format!("lacks {}", missing.join(", ")), Some(&fix))
}

fn eviction(server: &Server) -> Finding {
    let fix =
        "held locks can be evicted; set maxmemory-policy to noeviction or a volatile-* policy";
    Finding::new(
        "maxmemory-policy",
        server.text("maxmemory_policy"),
        server.can_evict_locks().then_some(fix),
    )
}

fn memory(server: &Server) -> Finding {
    let (used, limit) = (server.number("used_memory"), server.number("maxmemory"));
    let of = if limit == 0 { "no limit".to_owned() } else { server.text("maxmemory_human") };
    let is_full = limit > 0 && used >= limit && server.text("maxmemory_policy") == "noeviction";
    let fix = "new claims are refused; free some memory or raise maxmemory";
    Finding::new(
        "memory",
        format!("{} of {of}", server.text("used_memory_human")),
        is_full.then_some(fix),
    )
}

fn replicas(server: &Server, key: &str, stored: usize) -> Finding {
    let connected = server.number("connected_slaves") as usize;
    let known = connected.max(stored).max(server.replicas);
    let fix = format!(
        "a failover now can lose holds, and grants are slower; bring the replica back, or if it is \
         gone for good, run HDEL {key} \"\\xffreplicas\" and restart the clients"
    );
    Finding::new(
        "replicas",
        format!("{connected} of {known} connected"),
        (connected < known).then_some(&fix),
    )
}
