//! The permanent nodes of a namespace, made by its first client.

use farlock_core::backend::Ticket;
use farlock_core::{Fence, Result};
use zookeeper_client::{Acl, Acls, Client, CreateMode, Error as Refusal, Permission, Stat};

use crate::errors::{self, damaged, misconfigured, newer_format};
use crate::layout::FORMAT;
use crate::session::Session;

/// How many zxids a millisecond of the fence node's creation time outweighs.
const ZXIDS_PER_MILLISECOND: u64 = 1 << 13;

pub(crate) struct Namespace {
    /// That of the namespace's node, which every node below it gets.
    pub(crate) acl: Vec<Acl>,
    /// The fence node, as this connection first found it.
    pub(crate) fence: Stat,
}

impl Namespace {
    /// Ends with a write, so that the server has caught up with all that this session did on
    /// earlier connections, and nothing more of theirs can take effect.
    pub(crate) async fn open(client: &Client, session: &Session) -> Result<Self> {
        let layout = &session.layout;
        let acl = match read_acl(client, &layout.namespace).await? {
            Some(acl) => acl,
            None => create(client, session).await?,
        };
        let options = CreateMode::Persistent.with_acls(Acls::new(&acl));
        let ensure = async |path: &str, data: &[u8]| match client.create(path, data, &options).await
        {
            Ok(_) | Err(Refusal::NodeExists) => Ok(()),
            Err(refusal) => Err(errors::at(&layout.namespace, refusal)),
        };
        let mut record = client.get_data(&layout.record).await;
        if matches!(record, Err(Refusal::NoNode)) {
            ensure(&layout.record, format!("format {FORMAT}").as_bytes()).await?;
            record = client.get_data(&layout.record).await;
        }
        let (data, record) = record.map_err(|refusal| errors::at(&layout.record, refusal))?;
        check_format(&layout.record, &data)?;
        if record.num_children < 2 {
            ensure(&layout.fence, b"").await?;
            ensure(&layout.sweep, b"").await?;
        }
        let fence = client.set_data(&layout.fence, b"", None).await;
        Ok(Self { acl, fence: fence.map_err(|refusal| errors::at(&layout.fence, refusal))? })
    }

    /// The ticket of a claim that the transaction `zxid` made.
    ///
    /// Zxids start again when an ensemble loses its data. The fence node is then made anew, and
    /// its later creation time lifts the new tickets over the old.
    pub(crate) fn ticket(&self, zxid: i64) -> Ticket {
        let floor = self.fence.ctime.unsigned_abs().saturating_mul(ZXIDS_PER_MILLISECOND);
        floor.saturating_add(zxid.unsigned_abs()).min(Fence::MAX_TICKET + 1)
    }
}

fn check_format(path: &str, data: &[u8]) -> Result<()> {
    let text = String::from_utf8_lossy(data);
    match text.strip_prefix("format ").and_then(|number| number.parse().ok()) {
        Some(FORMAT) => Ok(()),
        Some(format) if format > FORMAT => Err(newer_format(path, format)),
        _ => Err(damaged(format_args!("{path:?} should hold the text \"format {FORMAT}\""))),
    }
}

/// Makes the namespace's node and those above it. They take the ACL of the nearest node that
/// exists. If that lets anyone write and there is a login, they are for that login alone.
async fn create(client: &Client, session: &Session) -> Result<Vec<Acl>> {
    let namespace = &session.layout.namespace;
    let mut acl = Acls::anyone_all().to_vec();
    let mut missing = vec![namespace.as_str()];
    for (end, _) in namespace.rmatch_indices('/') {
        let above = &namespace[..end.max(1)];
        if let Some(found) = read_acl(client, above).await? {
            acl = found;
            break;
        }
        missing.push(above);
    }
    for path in missing.into_iter().rev() {
        // A chroot may come to be shared, so only the namespace is closed to others.
        let private = path == namespace && is_open(&acl) && session.address.has_password();
        let acl = if private { Acls::creator_all() } else { Acls::new(&acl) };
        match client.create(path, b"", &CreateMode::Persistent.with_acls(acl)).await {
            Ok(_) | Err(Refusal::NodeExists) => {}
            Err(refusal) => return Err(errors::at(path, refusal)),
        }
    }
    read_acl(client, namespace).await?.ok_or_else(|| errors::at(namespace, Refusal::NoNode))
}

async fn read_acl(client: &Client, path: &str) -> Result<Option<Vec<Acl>>> {
    let is_masked = |entry: &Acl| entry.scheme() == "digest" && entry.id().ends_with(":x");
    match client.get_acl(path).await {
        Ok((acl, _)) if acl.iter().any(is_masked) => Err(misconfigured(format_args!(
            "farlock copies the ACL of {path:?} to its nodes, and ZooKeeper hides it from this \
             client; log in as someone whom it gives the rights cdrwa"
        ))),
        Ok((acl, _)) => Ok(Some(acl)),
        Err(Refusal::NoNode) => Ok(None),
        Err(refusal) => Err(errors::at(path, refusal)),
    }
}

/// Whether anyone at all may delete a claim under this ACL.
pub(crate) fn is_open(acl: &[Acl]) -> bool {
    acl.iter().any(|entry| entry.scheme() == "world" && entry.permission().has(Permission::DELETE))
}
