//! The ZooKeeper backend on real servers.

mod conformance;
