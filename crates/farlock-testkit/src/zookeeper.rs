//! ZooKeeper servers.
