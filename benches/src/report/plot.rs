//! Times on a log scale, like Figure 9 of the K-Waay paper, and bytes beside them.

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::results::{BYTES, MICROSECONDS, Results, quantity};

const WIDTH: u32 = 1000;
const TIME_WIDTH: u32 = 680;
const LABEL_WIDTH: u32 = 210;
const BAR_PITCH: u32 = 26;
const HEAD: u32 = 60;
const AXIS: u32 = 28;
const FOOT: u32 = 28;

/// Okabe and Ito's colours, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 4] =
    [RGBColor(0, 114, 178), RGBColor(86, 180, 233), RGBColor(230, 159, 0), RGBColor(0, 158, 115)];
const GREY: RGBColor = RGBColor(130, 130, 130);
const FAINT: RGBColor = RGBColor(225, 225, 225);

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// One line of the plot.
pub struct Bar {
    label: String,
    /// Microseconds, by metric.
    phases: Vec<(String, f64)>,
    bytes: f64,
}

impl Bar {
    /// The sum of a subject's `phases`, and its metric `size`.
    pub fn new(label: &str, results: &Results, subject: &str, phases: &[&str], size: &str) -> Self {
        let median = |metric| results.median(subject, metric).unwrap_or(0.0);
        let phases = phases.iter().map(|&phase| (phase.to_owned(), median(phase))).collect();
        Self { label: label.to_owned(), phases, bytes: median(size) }
    }

    fn total(&self) -> f64 {
        self.phases.iter().map(|(_, micros)| micros).sum()
    }
}

pub(super) fn draw(bars: &[Bar], captions: [&str; 2], footer: &str) -> Result<String> {
    let mut svg = String::new();
    let height = HEAD + BAR_PITCH * bars.len() as u32 + AXIS + FOOT;
    {
        let root = SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area();
        root.fill(&WHITE)?;
        let place = |x: u32, y: u32| (x as i32, y as i32);
        root.draw_text(captions[0], &text(18, HPos::Left), place(LABEL_WIDTH, 18))?;
        root.draw_text(captions[1], &text(18, HPos::Left), place(TIME_WIDTH + 12, 18))?;
        root.draw_text(footer, &text(14, HPos::Left).color(&GREY), place(12, height - FOOT / 2))?;
        legend(&root, bars)?;
        let (left, right) = root.margin(HEAD, FOOT, 0, 0).split_horizontally(TIME_WIDTH);
        times(&left, bars)?;
        sizes(&right, bars)?;
        root.present()?;
    }
    Ok(svg)
}

fn legend(root: &Area<'_>, bars: &[Bar]) -> Result<()> {
    let Some(bar) = bars.first().filter(|bar| bar.phases.len() > 1) else { return Ok(()) };
    let mut x = LABEL_WIDTH as i32;
    for ((name, _), colour) in bar.phases.iter().zip(COLOURS) {
        root.draw(&Rectangle::new([(x, 37), (x + 12, 49)], colour.filled()))?;
        root.draw_text(name, &text(15, HPos::Left), (x + 17, 43))?;
        x += 36 + 7 * name.len() as i32;
    }
    Ok(())
}

/// A bar ends at its total on the log scale, and is divided in proportion to its phases.
fn times(area: &Area<'_>, bars: &[Bar]) -> Result<()> {
    let exponents = || bars.iter().map(|bar| bar.total().log10());
    let low = (exponents().fold(f64::MAX, f64::min) - 0.3).floor();
    let high = exponents().fold(low, f64::max);
    let high = high + (high - low) * 0.2;
    let mut chart = ChartBuilder::on(area)
        .margin_left(LABEL_WIDTH)
        .margin_bottom(AXIS)
        .build_cartesian_2d(low..high, bars.len() as f64..0.0)?;
    for exponent in low as i32..=high as i32 {
        let tick = match 10f64.powi(exponent) {
            micros if exponent < 3 => format!("{micros} µs"),
            micros => format!("{} ms", micros / 1e3),
        };
        let ends = [(exponent.into(), 0.0), (exponent.into(), bars.len() as f64)];
        chart.draw_series([PathElement::new(ends, FAINT)])?;
        let (x, y) = chart.backend_coord(&ends[1]);
        let (left, top) = area.get_base_pixel();
        area.draw_text(&tick, &text(15, HPos::Center), (x - left, y - top + 12))?;
    }
    for (index, bar) in bars.iter().enumerate() {
        let (y, end) = (index as f64 + 0.5, bar.total().log10());
        let mut start = low;
        for ((_, micros), colour) in bar.phases.iter().zip(COLOURS.into_iter().cycle()) {
            let next = start + (end - low) * micros / bar.total();
            chart.draw_series((next > start).then(|| block(start, next, y, colour)))?;
            start = next;
        }
        let name = Text::new(bar.label.clone(), (-8, 0), text(16, HPos::Right));
        chart.draw_series([EmptyElement::at((low, y)) + name])?;
        chart.draw_series([
            EmptyElement::at((end, y)) + value(quantity(bar.total(), MICROSECONDS))
        ])?;
    }
    Ok(())
}

/// Linear, so that a large size looks large.
fn sizes(area: &Area<'_>, bars: &[Bar]) -> Result<()> {
    let most = bars.iter().map(|bar| bar.bytes).fold(1.0, f64::max);
    let mut chart = ChartBuilder::on(area)
        .margin_left(12)
        .margin_bottom(AXIS)
        .build_cartesian_2d(0.0..most * 1.4, bars.len() as f64..0.0)?;
    for (index, bar) in bars.iter().enumerate() {
        let y = index as f64 + 0.5;
        chart.draw_series([block(0.0, bar.bytes, y, GREY)])?;
        chart
            .draw_series([EmptyElement::at((bar.bytes, y)) + value(quantity(bar.bytes, BYTES))])?;
    }
    Ok(())
}

fn block(start: f64, end: f64, y: f64, colour: RGBColor) -> Rectangle<(f64, f64)> {
    Rectangle::new([(start, y - 0.33), (end, y + 0.33)], colour.filled())
}

fn value(value: String) -> Text<'static, (i32, i32), String> {
    Text::new(value, (6, 0), text(15, HPos::Left))
}

fn text(size: u32, anchor: HPos) -> TextStyle<'static> {
    TextStyle::from(("sans-serif", size).into_font()).pos(Pos::new(anchor, VPos::Center))
}
