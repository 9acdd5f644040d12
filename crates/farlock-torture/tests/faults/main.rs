//! Short torture runs, and the scenarios that need a real proxy, process, clock or server.

mod scenarios;
mod stage;
mod torture;

const PROGRAM: &str = env!("CARGO_BIN_EXE_farlock-torture");
