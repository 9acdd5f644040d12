//! The `farlock` binary as users run it, on real stores.
#![cfg(target_os = "linux")]

mod bench;
mod every_store;
mod outliving;
mod running;
mod site;
mod terminal;
mod usage;
