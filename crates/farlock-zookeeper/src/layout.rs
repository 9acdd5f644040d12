//! Where things are: `CHROOT/NAMESPACE/NAME/CLAIM`.

use farlock_core::Result;
use percent_encoding::{percent_decode_str, percent_encode_byte};

use crate::errors::misconfigured;

/// The version of all that is stored. It is in the namespace's record and in each claim's name.
pub(crate) const FORMAT: u32 = 1;

/// The data of a lock's parent node. Nodes without it belong to others, and are never swept.
pub(crate) const PARENT_MARK: &[u8] = b"farlock";

pub(crate) struct Layout {
    pub(crate) namespace: String,
    /// Holds the format. No lock has this path, since a dot at the start of a name is escaped.
    pub(crate) record: String,
    /// Written to learn the zxid and the time, and to prove the session alive.
    pub(crate) fence: String,
    /// Written by whoever sweeps.
    pub(crate) sweep: String,
}

impl Layout {
    pub(crate) fn new(chroot: &str, namespace: &str) -> Result<Self> {
        let namespace = format!("{chroot}/{namespace}");
        if namespace.split('/').nth(1) == Some("zookeeper") {
            return Err(misconfigured(
                "/zookeeper is the server's own; choose another chroot or namespace",
            ));
        }
        let record = format!("{namespace}/.farlock");
        let (fence, sweep) = (format!("{record}/fence"), format!("{record}/sweep"));
        Ok(Self { namespace, record, fence, sweep })
    }

    /// The node whose children are the claims on `name`.
    pub(crate) fn parent(&self, name: &str) -> String {
        // With room for a claim's name.
        let mut path = String::with_capacity(self.namespace.len() + name.len() + 80);
        path.push_str(&self.namespace);
        path.push('/');
        escape(name, &mut path);
        path
    }

    pub(crate) fn child(&self, name: &str, child: &str) -> String {
        self.parent(name) + "/" + child
    }
}

/// The lock whose parent is this child of the namespace, if any lock's is.
pub(crate) fn name_of(child: &str) -> Option<String> {
    let name = percent_decode_str(child).decode_utf8().ok()?;
    let mut escaped = String::new();
    escape(&name, &mut escaped);
    (escaped == child).then(|| name.into_owned())
}

/// Escapes as little as it can, so that the paths of a Java service's locks stay as they are.
fn escape(name: &str, into: &mut String) {
    for (index, character) in name.char_indices() {
        if is_refused(character) || matches!((index, character), (_, '/' | '%') | (0, '.')) {
            into.extend(character.encode_utf8(&mut [0; 4]).bytes().map(percent_encode_byte));
        } else {
            into.push(character);
        }
    }
}

fn is_refused(character: char) -> bool {
    character.is_control() || matches!(character, '\u{E000}'..='\u{F8FF}' | '\u{FFF0}'..)
}

pub(crate) fn check_chroot(chroot: String) -> Result<String> {
    let is_bad = |part: &str| matches!(part, "" | "." | "..") || part.contains(is_refused);
    if chroot.contains(',') {
        return Err(misconfigured(
            "the chroot goes after the last host, as in zookeeper://h1:2181,h2:2181/app",
        ));
    }
    if chroot.split('/').skip(1).any(is_bad) {
        return Err(misconfigured(format_args!("the chroot {chroot:?} is not a ZooKeeper path")));
    }
    Ok(chroot)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_path_cannot_hold_is_escaped() {
        let layout = Layout::new("/app", "locks").unwrap();
        for (name, child) in [
            ("stock:1001 é.x", "stock:1001 é.x"),
            ("a/b%", "a%2Fb%25"),
            (".farlock", "%2Efarlock"),
            ("\n\u{1F512}", "%0A%F0%9F%94%92"),
        ] {
            assert_eq!(layout.parent(name), format!("/app/locks/{child}"));
            assert_eq!(name_of(child).as_deref(), Some(name));
        }
    }

    #[test]
    fn a_child_that_no_name_leads_to_is_no_lock() {
        for child in [".farlock", "100%", "%41", "%FF"] {
            assert_eq!(name_of(child), None);
        }
    }

    #[test]
    fn the_servers_own_tree_is_refused() {
        assert!(Layout::new("", "zookeeper").is_err());
        assert!(Layout::new("/zookeeper", "locks").is_err());
        assert!(Layout::new("/app", "zookeeper").is_ok());
    }
}
