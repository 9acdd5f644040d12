//! The backend on real servers. Tests of MySQL itself have `conda_` in their paths.

mod conformance;
