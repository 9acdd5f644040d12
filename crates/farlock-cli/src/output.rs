//! Text for terminals and pipes.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use comfy_table::{Table, presets};

use crate::failure::{Failure, Result};

/// Writes a result to the standard output. A reader that has seen enough is no failure.
pub(crate) fn print(text: impl Display) -> Result<()> {
    match io::stdout().write_all(format!("{text}\n").as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.map_err(Failure::cannot("write the output")),
    }
}

/// Writes one line to the standard error.
pub(crate) fn note(text: impl Display) {
    let _ = io::stderr().write_all(format!("farlock: {}\n", escaped(text)).as_bytes());
}

/// Spells out whatever a terminal would act on or hide.
pub(crate) fn escaped(text: impl Display) -> String {
    // `escape_debug` knows what is printable, but also escapes these three.
    const PLAIN: [char; 3] = ['"', '\'', '\\'];
    let escape = |piece: &str| {
        let rest = piece.trim_end_matches(PLAIN);
        format!("{}{}", rest.escape_debug(), &piece[rest.len()..])
    };
    text.to_string().split_inclusive(PLAIN).map(escape).collect()
}

/// Aligned columns without borders, with every cell escaped.
pub(crate) fn columns<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).add_rows(rows.into_iter().map(|row| row.map(escaped)));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// A duration in its two largest units.
pub(crate) fn roughly(duration: Duration) -> String {
    if duration < Duration::from_secs(60) {
        return format!("{:.1}s", duration.as_secs_f64());
    }
    let exact = humantime::format_duration(Duration::from_secs(duration.as_secs())).to_string();
    exact.split(' ').take(2).collect()
}

pub(crate) fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_terminal_would_act_on_is_escaped() {
        assert_eq!(escaped("a\x1b[2J\n\u{9b}\u{202e}"), r"a\u{1b}[2J\n\u{9b}\u{202e}");
        let plain = "Zoë's \"锁\" C:\\e\u{301} 🔒";
        assert_eq!(escaped(plain), plain);
    }

    #[test]
    fn durations_keep_two_units() {
        assert_eq!(roughly(Duration::from_millis(9_840)), "9.8s");
        assert_eq!(roughly(Duration::from_millis(3_725_500)), "1h2m");
    }
}
