//! SQLite.

use super::Store;

pub(super) const STORES: &[Store] = &[];
