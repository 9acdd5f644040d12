//! What `doctor` says about an ensemble.

use farlock_core::{Finding, Result};

use crate::link::Link;

impl Link {
    pub(crate) async fn inspect(&self) -> Result<Vec<Finding>> {
        let found = format!("{:?}", self.client.session_timeout());
        Ok(vec![Finding { topic: "session time-out".to_owned(), found, fix: None }])
    }
}
