//! The ZooKeeper backend on real servers.

mod access;
mod conformance;
mod curator;
mod damage;
mod ensemble;
mod hand_over;
mod parents;
mod sessions;
mod site;
