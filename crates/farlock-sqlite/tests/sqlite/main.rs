//! The backend on real files.

mod conformance;
mod files;
