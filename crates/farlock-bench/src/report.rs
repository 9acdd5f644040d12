//! A page of charts and figures that needs no other file.

use std::fmt::Write;

use html_escape::encode_text;

use crate::charts::wait;
use crate::{Result, Row, Schedule, Series, throughput_chart, waits_chart};

/// What some contenders did on some [`Series`].
#[derive(Clone, Debug)]
pub struct Report {
    schedule: Schedule,
    parts: Vec<(Series, Vec<Row>)>,
}

impl Report {
    /// One without figures yet.
    pub fn new(schedule: Schedule) -> Self {
        Self { schedule, parts: Vec::new() }
    }

    /// Adds the rows of all of a series' workloads.
    pub fn add(&mut self, series: Series, rows: Vec<Row>) {
        self.parts.push((series, rows));
    }

    /// The rows of every series.
    pub fn rows(&self) -> Vec<Row> {
        self.parts.iter().flat_map(|(_, rows)| rows).cloned().collect()
    }

    /// The report as an HTML page.
    pub fn html(&self) -> Result<String> {
        let mut body = String::new();
        for (series, rows) in &self.parts {
            let (title, about) = (encode_text(&series.title), encode_text(&series.about));
            writeln!(body, "<h2>{title}</h2>\n<p>{about}</p>")?;
            writeln!(body, "<h3>Throughput by concurrency</h3>\n{}", throughput_chart(rows)?)?;
            let most = rows.iter().map(|row| row.tasks).max().unwrap_or(0);
            let busiest: Vec<Row> = rows.iter().filter(|row| row.tasks == most).cloned().collect();
            writeln!(body, "<h3>Waits with {most} tasks</h3>\n{}", waits_chart(&busiest)?)?;
            write_table(&mut body, rows)?;
        }
        Ok(format!(
            include_str!("report.html"),
            style = include_str!("report.css"),
            version = env!("CARGO_PKG_VERSION"),
            date = humantime::format_rfc3339_seconds(std::time::SystemTime::now()),
            cores = std::thread::available_parallelism()?,
            rounds = self.schedule.rounds,
            duration = humantime::format_duration(self.schedule.duration),
            body = body,
        ))
    }
}

fn write_table(page: &mut String, rows: &[Row]) -> Result<()> {
    page.push_str("<div class=\"figures\"><table>\n<tr>");
    for heading in ["Store", "Tasks", "Cycles/s", "Spread", "Wait p50", "p90", "p99", "Worst"] {
        write!(page, "<th scope=\"col\">{heading}</th>")?;
    }
    page.push_str("</tr>\n");
    for row in rows {
        let Row { tasks, rate, rate_min, rate_max, .. } = row;
        write!(page, "<tr><td>{}</td><td>{tasks}</td>", encode_text(&row.contender))?;
        write!(page, "<td>{rate:.0}</td><td>{rate_min:.0}–{rate_max:.0}</td>")?;
        for micros in [row.wait_p50_us, row.wait_p90_us, row.wait_p99_us, row.wait_max_us] {
            write!(page, "<td>{}</td>", wait(micros.into()))?;
        }
        page.push_str("</tr>\n");
    }
    page.push_str("</table></div>\n");
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::rates_chart;

    fn row(contender: &str, tasks: usize, rate: f64) -> Row {
        Row {
            workload: format!("{tasks} <tasks>"),
            tasks,
            contender: contender.to_owned(),
            rate,
            rate_min: rate * 0.9,
            rate_max: rate * 1.1,
            wait_p50_us: 0,
            wait_p90_us: 90,
            wait_p99_us: 1_250,
            wait_max_us: 2_000_000,
        }
    }

    fn page(rows: Vec<Row>) -> String {
        let mut report = Report::new(Schedule { rounds: 1, duration: Duration::from_secs(1) });
        report.add(Series::standard().remove(0), rows);
        report.html().unwrap()
    }

    #[test]
    fn names_stay_text() {
        let rows = vec![row("<script>&", 1, 12_345.0), row("<script>&", 4, 999_999.0)];
        for markup in [rates_chart(&rows).unwrap(), page(rows)] {
            assert!(markup.contains("&lt;script&gt;&amp;"));
            assert!(!markup.contains("<script") && !markup.contains("<tasks"));
        }
    }

    #[test]
    fn figures_have_three_digits_and_a_unit() {
        let rows = vec![row("a", 1, 12_345.0), row("b", 1, 999_999.0)];
        let (chart, page) = (rates_chart(&rows).unwrap(), page(rows));
        assert!(chart.contains("\n12.3k\n") && chart.contains("\n1M\n"), "{chart}");
        assert!(page.contains("<td>90 µs</td><td>1.25 ms</td><td>2 s</td>"), "{page}");
    }

    #[test]
    fn no_rows_and_no_cycles_can_be_drawn() {
        for rows in [vec![], vec![row("stuck", 1, 0.0)]] {
            assert!(rates_chart(&rows).unwrap().contains("</svg>"));
            assert_eq!(page(rows).matches("</svg>").count(), 2);
        }
    }
}
