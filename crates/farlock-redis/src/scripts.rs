//! The Lua scripts, put together from their modules.

use std::sync::LazyLock;

use redis::aio::ConnectionLike;
use redis::{Cmd, FromRedisValue, RedisResult};

const FORMAT: (&str, &str) = ("format", include_str!("lua/format.lua"));
const STORE: (&str, &str) = ("store", include_str!("lua/store.lua"));
const QUEUE: (&str, &str) = ("queue", include_str!("lua/queue.lua"));
const OPERATIONS: (&str, &str) = ("operations", include_str!("lua/operations.lua"));

pub(crate) static SCRIPTS: LazyLock<Scripts> = LazyLock::new(|| Scripts::on(FORMAT));

pub(crate) struct Scripts {
    pub(crate) hello: Script,
    pub(crate) apply: Script,
    pub(crate) errands: Script,
}

impl Scripts {
    fn on(format: (&str, &str)) -> Self {
        Self {
            hello: Script::new(&[format], include_str!("lua/hello.lua")),
            apply: Script::new(&[format, STORE, QUEUE, OPERATIONS], include_str!("lua/apply.lua")),
            errands: Script::new(&[format, STORE, QUEUE], include_str!("lua/errands.lua")),
        }
    }

    /// The same scripts, reading the time from the key `<hash>:clock`.
    #[cfg(test)]
    pub(crate) fn with_settable_clock() -> Self {
        let clock = r#"{ 0, redis.call("GET", KEYS[1] .. ":clock") }"#;
        Self::on((FORMAT.0, &FORMAT.1.replace(r#"redis.call("TIME")"#, clock)))
    }
}

pub(crate) struct Script {
    source: String,
    hash: String,
}

impl Script {
    /// Redis has no `require`, so each module becomes a function that runs when it is required.
    fn new(modules: &[(&str, &str)], main: &str) -> Self {
        let mut source = "local function require(name)\n".to_owned();
        for (name, body) in modules {
            source += &format!("if name == {name:?} then\n{body}end\n");
        }
        source += "end\n";
        source += main;
        Self { hash: redis::Script::new(&source).get_hash().to_owned(), source }
    }

    /// Falls back on `EVAL`, which also caches the script and needs no right to `SCRIPT`.
    pub(crate) async fn call<T: FromRedisValue>(
        &self,
        connection: &mut impl ConnectionLike,
        key: &str,
        add_arguments: impl Fn(&mut Cmd),
    ) -> RedisResult<T> {
        let command = |name: &str, script: &str| {
            let mut command = Cmd::with_capacity(16, 256);
            add_arguments(command.arg(name).arg(script).arg("1").arg(key));
            command
        };
        match command("EVALSHA", &self.hash).query_async(connection).await {
            Err(error) if error.code() == Some("NOSCRIPT") => {
                command("EVAL", &self.source).query_async(connection).await
            }
            result => result,
        }
    }
}
