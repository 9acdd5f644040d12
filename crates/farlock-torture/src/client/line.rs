//! A task's line to the recorder.

use std::path::Path;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::history::Message;

pub(super) struct Line(UnixStream);

impl Line {
    pub(super) async fn open(socket: &Path) -> Self {
        Self(UnixStream::connect(socket).await.expect("a recorder"))
    }

    pub(super) async fn tell(&mut self, message: &Message) {
        let text = serde_json::to_string(message).expect("JSON") + "\n";
        self.0.write_all(text.as_bytes()).await.expect("a recorder");
    }

    pub(super) async fn ask(&mut self, message: &Message) -> u64 {
        self.tell(message).await;
        self.0.read_u64().await.expect("a recorder")
    }
}
