//! Java programs that use Curator, driven one line at a time.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use crate::{Process, Scratch, program};

const CURATOR: &str = "/usr/share/java/curator-recipes.jar:/usr/share/java/slf4j-nop.jar";

/// `java`, set up to start quickly and stay small.
pub fn light_java() -> Command {
    let mut java = Command::new(program("java", None));
    java.args(["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xms32m", "-Xmx256m"]);
    java
}

/// `java`, with both compilers and room to grow.
pub fn fast_java() -> Command {
    let mut java = Command::new(program("java", None));
    java.args(["-XX:+UseSerialGC", "-Xms1g", "-Xmx1g"]);
    java
}

/// A compiled class.
pub struct CuratorProgram {
    class: &'static str,
    folder: Scratch,
}

/// A [`CuratorProgram`] that runs until this is dropped.
pub struct RunningProgram {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    _process: Process,
}

impl CuratorProgram {
    /// Compiles the `source` of `class`, which must give no warning.
    pub fn compile(class: &'static str, source: &str) -> Self {
        let folder = Scratch::new();
        let file = folder.path().join(format!("{class}.java"));
        std::fs::write(&file, source).expect("a source file");
        let mut javac = Command::new(program("javac", None));
        javac.args(["-J-XX:+UseSerialGC", "-J-XX:TieredStopAtLevel=1"]);
        // Debian's manifests name jars that it does not install.
        javac.args(["-Xlint:all,-path", "-Werror", "-cp", CURATOR]).arg(file);
        let output = javac.output().expect("javac to run");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Self { class, folder }
    }

    /// Starts it on `java`, with one argument.
    pub fn start(&self, mut java: Command, argument: &str) -> RunningProgram {
        let classes = format!("{}:{CURATOR}", self.folder.path().display());
        java.args(["-XX:-UsePerfData", "-cp", &classes, self.class, argument]);
        let mut process = Process::spawn(java.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let input = process.child().stdin.take().expect("a pipe");
        let output = BufReader::new(process.child().stdout.take().expect("a pipe"));
        RunningProgram { input, output, _process: process }
    }
}

impl RunningProgram {
    /// Writes a line to it.
    pub fn tell(&mut self, line: &str) {
        writeln!(self.input, "{line}").expect("a running program");
    }

    /// Blocks until it has written a line.
    pub fn hear(&mut self) -> String {
        let mut line = String::new();
        let length = self.output.read_line(&mut line).expect("a line of text");
        assert!(length > 0, "the Java program has ended");
        line.trim_end().to_owned()
    }

    /// Writes a line, and gives the answer.
    pub fn ask(&mut self, line: &str) -> String {
        self.tell(line);
        self.hear()
    }
}
