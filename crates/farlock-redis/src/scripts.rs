//! The Lua scripts, put together from their modules.

use std::sync::LazyLock;

const FORMAT: (&str, &str) = ("format", include_str!("lua/format.lua"));
const STORE: (&str, &str) = ("store", include_str!("lua/store.lua"));
const QUEUE: (&str, &str) = ("queue", include_str!("lua/queue.lua"));
const OPERATIONS: (&str, &str) = ("operations", include_str!("lua/operations.lua"));
const SHORTCUTS: (&str, &str) = ("shortcuts", include_str!("lua/shortcuts.lua"));

pub(crate) static SCRIPTS: LazyLock<Scripts> = LazyLock::new(|| Scripts::on(FORMAT));

pub(crate) struct Scripts {
    pub(crate) hello: Script,
    /// The one script that also runs without `watch.lua` around it.
    pub(crate) bare_apply: Script,
    pub(crate) apply: Script,
    pub(crate) seal: Script,
    pub(crate) errands: Script,
    pub(crate) inspect: Script,
}

impl Scripts {
    fn on(format: (&str, &str)) -> Self {
        let watched = |modules: &[(&str, &str)], main| {
            Script::new(&[modules, &[("main", main)]].concat(), include_str!("lua/watch.lua"))
        };
        let apply = include_str!("lua/apply.lua");
        Self {
            hello: watched(&[format], include_str!("lua/hello.lua")),
            bare_apply: Script::new(&[format, SHORTCUTS, STORE, QUEUE, OPERATIONS], apply),
            apply: watched(&[format, SHORTCUTS, STORE, QUEUE, OPERATIONS], apply),
            seal: watched(&[format, STORE, QUEUE], include_str!("lua/seal.lua")),
            errands: watched(&[format, STORE, QUEUE], include_str!("lua/errands.lua")),
            inspect: Script::new(&[format], include_str!("lua/inspect.lua")),
        }
    }

    /// The same scripts, which read the time from the key `<hash>:clock`, and add their wake-ups to
    /// the key `<hash>:hints`.
    #[cfg(test)]
    pub(crate) fn for_replay() -> Self {
        let clock = r#"{ 0, redis.call("GET", KEYS[1] .. ":clock") }"#;
        let format = FORMAT.1.replace(r#"redis.call("TIME")"#, clock);
        let publish = r#""PUBLISH", "farlock:wake:" .. client"#;
        Self::on((FORMAT.0, &format.replace(publish, r#""APPEND", KEYS[1] .. ":hints""#)))
    }
}

pub(crate) struct Script {
    pub(crate) source: String,
    pub(crate) hash: String,
}

impl Script {
    /// Redis has no `require`, so each module becomes code that runs when it is required. The
    /// format, which every other needs, runs only once.
    fn new(modules: &[(&str, &str)], main: &str) -> Self {
        let mut source = "local loaded\nlocal function require(name)\n".to_owned();
        source += "if name == \"format\" and loaded then return loaded end\n";
        for (name, body) in modules {
            source += &format!("if name == {name:?} then\n{body}end\n");
        }
        source += "end\nloaded = require(\"format\")\n";
        source += main;
        Self { hash: redis::Script::new(&source).get_hash().to_owned(), source }
    }
}
