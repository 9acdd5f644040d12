//! Charts of [`Row`]s, as SVG.

use plotters::coord::Shift;
use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::{Result, Row};

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

const WIDTH: u32 = 760;
const LINE: u32 = 20;
const FONT: (&str, u32) = ("sans-serif", 16);
const GRID: RGBColor = RGBColor(226, 229, 233);
/// Okabe and Ito's colours, which most colour-blind readers can tell apart.
const COLORS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(213, 94, 0),
    RGBColor(86, 180, 233),
    RGBColor(60, 60, 60),
];

/// Bars of each contender's rate, grouped by workload, with a line from the slowest round to the
/// fastest. Each workload has its own scale, since their rates differ by orders of magnitude.
pub fn rates_chart(rows: &[Row]) -> Result<String> {
    let contenders = distinct(rows, |row| &row.contender);
    let workloads = distinct(rows, |row| &row.workload);
    let longest = contenders.iter().map(|name| name.chars().count()).max().unwrap_or(0);
    let labels = (20 + 8 * longest as i32).min(WIDTH as i32 / 2);
    let full = f64::from(WIDTH as i32 - labels - 90);
    let text = |side| TextStyle::from(FONT).pos(Pos::new(side, VPos::Center));
    let heading = TextStyle::from(FONT.into_font().style(FontStyle::Bold));
    svg(LINE * (rows.len() + 2 * workloads.len()) as u32, |area| {
        let mut lines = (1..).map(|line| line * LINE as i32);
        for workload in workloads {
            let group = || rows.iter().filter(|row| row.workload == workload);
            let most = group().map(|row| row.rate_max).fold(1.0, f64::max);
            let x = |rate: f64| labels + (full * rate / most) as i32;
            let top = lines.next().unwrap_or_default() - 8;
            area.draw_text(&format!("{workload} (cycles a second)"), &heading, (8, top))?;
            for (row, y) in group().zip(&mut lines) {
                let place = contenders.iter().position(|name| *name == row.contender);
                let fill = color(place.unwrap_or(0)).filled();
                area.draw_text(&row.contender, &text(HPos::Right), (labels - 8, y))?;
                area.draw(&Rectangle::new([(labels, y - 8), (x(row.rate), y + 8)], fill))?;
                area.draw(&PathElement::new([(x(row.rate_min), y), (x(row.rate_max), y)], BLACK))?;
                area.draw_text(&short(row.rate), &text(HPos::Left), (x(row.rate_max) + 6, y))?;
            }
            lines.next();
        }
        Ok(())
    })
}

/// A line for each contender of its rate by the number of tasks, with the spread of the rounds.
pub fn throughput_chart(rows: &[Row]) -> Result<String> {
    let mut tasks: Vec<usize> = rows.iter().map(|row| row.tasks).collect();
    tasks.sort_unstable();
    tasks.dedup();
    let point = |row: &Row| {
        let step = tasks.partition_point(|&fewer| fewer < row.tasks);
        vec![Point { step, least: row.rate_min, value: row.rate, most: row.rate_max }]
    };
    let steps = tasks.iter().map(usize::to_string).collect();
    lines(rows, point, Steps(steps), ("Tasks", "Cycles a second"), short)
}

/// A line for each contender through the percentiles of its waits. The rows are of one workload.
pub fn waits_chart(rows: &[Row]) -> Result<String> {
    let points = |row: &Row| {
        let waits = [row.wait_p50_us, row.wait_p90_us, row.wait_p99_us, row.wait_max_us];
        let point = |(step, value)| Point { step, least: value, value, most: value };
        waits.map(f64::from).into_iter().enumerate().map(point).collect()
    };
    let steps = ["p50", "p90", "p99", "worst"].map(String::from).into();
    lines(rows, points, Steps(steps), ("Percentile", "Wait for the lock"), wait)
}

struct Point {
    step: usize,
    least: f64,
    value: f64,
    most: f64,
}

/// An axis of evenly spaced, named steps.
#[derive(Clone)]
struct Steps(Vec<String>);

impl Ranged for Steps {
    type FormatOption = DefaultFormatting;
    type ValueType = usize;

    fn map(&self, step: &usize, pixels: (i32, i32)) -> i32 {
        RangedCoordf64::from(-0.25..self.0.len() as f64 - 0.75).map(&(*step as f64), pixels)
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<usize> {
        self.range().collect()
    }

    fn range(&self) -> std::ops::Range<usize> {
        0..self.0.len()
    }
}

/// The vertical scale is logarithmic, so that a slow store is as legible as a fast one.
fn lines(
    rows: &[Row],
    points: impl Fn(&Row) -> Vec<Point>,
    steps: Steps,
    (across, up): (&str, &str),
    label: fn(f64) -> String,
) -> Result<String> {
    const PLOT: u32 = 300;
    let contenders = distinct(rows, |row| &row.contender);
    let level = |value: f64| value.max(1.0);
    let all = || rows.iter().flat_map(&points);
    let decade = |value: f64| level(value).log10().floor() as i32;
    let bottom = 10f64.powi(all().map(|point| decade(point.least)).min().unwrap_or(0));
    let top = 10f64.powi(all().map(|point| decade(point.most)).max().unwrap_or(0) + 1);
    svg(PLOT + LINE * contenders.len() as u32 + 8, |area| {
        let (plot, legend) = area.split_vertically(PLOT);
        let mut chart = ChartBuilder::on(&plot)
            .margin(12)
            .x_label_area_size(44)
            .y_label_area_size(76)
            .build_cartesian_2d(steps.clone(), (bottom..top).log_scale())?;
        chart
            .configure_mesh()
            .label_style(FONT)
            .bold_line_style(GRID)
            .light_line_style(GRID.mix(0.4))
            .x_desc(across)
            .y_desc(up)
            .y_labels(8)
            .x_label_formatter(&|step| steps.0.get(*step).cloned().unwrap_or_default())
            .y_label_formatter(&|value| label(*value))
            .draw()?;
        for (place, name) in contenders.into_iter().enumerate() {
            let own = rows.iter().filter(|row| row.contender == name);
            let mut line: Vec<Point> = own.flat_map(&points).collect();
            line.sort_by_key(|point| point.step);
            let (pen, fill) = (color(place).stroke_width(2), color(place).filled());
            let at = |point: &Point| (point.step, level(point.value));
            chart.draw_series(LineSeries::new(line.iter().map(at), pen))?;
            chart.draw_series(line.iter().map(|point| Circle::new(at(point), 3, fill)))?;
            chart.draw_series(line.iter().map(|point| {
                PathElement::new([point.least, point.most].map(|y| (point.step, level(y))), pen)
            }))?;
            let y = (LINE * place as u32) as i32;
            legend.draw(&Rectangle::new([(88, y + 1), (100, y + 13)], fill))?;
            legend.draw_text(name, &FONT.into(), (108, y + 2))?;
        }
        Ok(())
    })
}

fn svg(height: u32, draw: impl FnOnce(&Area<'_>) -> Result<()>) -> Result<String> {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area();
        area.fill(&WHITE)?;
        draw(&area)?;
        area.present()?;
    }
    Ok(svg)
}

/// In order of first appearance.
fn distinct<'a>(rows: &'a [Row], field: impl Fn(&'a Row) -> &'a String) -> Vec<&'a str> {
    let mut seen = Vec::new();
    for value in rows.iter().map(field) {
        if !seen.contains(&value.as_str()) {
            seen.push(value);
        }
    }
    seen
}

fn color(place: usize) -> RGBColor {
    COLORS[place % COLORS.len()]
}

fn short(count: f64) -> String {
    scaled(count, ["", "k", "M"])
}

pub(crate) fn wait(micros: f64) -> String {
    scaled(micros, [" µs", " ms", " s"])
}

/// To three digits, in the largest of units that are each a thousand times the last.
fn scaled(value: f64, units: [&str; 3]) -> String {
    let step = [1e3, 1e6].iter().filter(|&&unit| value >= unit * 0.9995).count();
    let value = value / 1e3f64.powi(step as i32);
    let precision = if value < 10.0 {
        100.0
    } else if value < 100.0 {
        10.0
    } else {
        1.0
    };
    format!("{}{}", (value * precision).round() / precision, units[step])
}
