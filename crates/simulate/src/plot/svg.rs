//! Line and bar charts, each an SVG document of its own.

use super::scale::Scale;
use crate::metrics::Spread;

const WIDTH: f64 = 520.0;
const TOP: f64 = 34.0;
const RIGHT: f64 = WIDTH - 18.0;
/// Room for a letter of a label.
const LETTER_WIDTH: f64 = 7.5;
/// Okabe and Ito's, which the colour-blind can tell apart, with a darker yellow.
const COLOURS: [&str; 8] = [
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#8c7a00", "#d55e00", "#000000",
];

/// `text`, fit to stand between tags.
pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

fn colour(series: usize) -> &'static str {
    COLOURS[series % COLOURS.len()]
}

/// How a line is drawn. Once the colours run out, it is dashed.
fn stroke(series: usize) -> String {
    let dashes = ["none", "7 3", "2 2"][series / COLOURS.len() % 3];
    format!(r#"stroke="{}" stroke-dasharray="{dashes}""#, colour(series))
}

fn text(x: f64, y: f64, anchor: &str, text: &str) -> String {
    format!(
        r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{}</text>"#,
        escape(text)
    )
}

fn rule([x1, y1, x2, y2]: [f64; 4], stroke: &str) -> String {
    format!(r#"<path d="M{x1:.1} {y1:.1}L{x2:.1} {y2:.1}" stroke="{stroke}"/>"#)
}

fn document(title: &str, height: f64, body: &str) -> String {
    let title = escape(title);
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" role="img" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12"><title>{title}</title><text x="8" y="18" font-size="14" font-weight="bold">{title}</text>{body}</svg>"#
    ) + "\n"
}

/// A line. One with no name is not in the legend.
pub struct Line {
    /// What the legend calls it.
    pub name: String,
    /// Each x and its y, from left to right.
    pub points: Vec<(f64, Spread)>,
}

/// Lines over a shared axis. Few points are marked, each with its deviation.
///
/// The axes also cover the points of `corners`, so that charts can share them.
pub fn lines(title: &str, axis: &str, lines: &[Line], corners: &[(f64, f64)]) -> String {
    let (left, bottom) = (62.0, 250.0);
    let points = || lines.iter().flat_map(|line| &line.points);
    let ends = |y: &Spread| [-1.0, 1.0].map(|sign| y.mean + sign * y.deviation.unwrap_or(0.0));
    let xs = Scale::covering(
        points()
            .map(|point| point.0)
            .chain(corners.iter().map(|corner| corner.0)),
    );
    let reach = || points().flat_map(|point| ends(&point.1));
    let may_be_log = corners.is_empty() && points().all(|point| point.1.mean > 0.0);
    let log = Scale::logarithmic(reach()).filter(|_| may_be_log);
    let title = format!("{title}{}", if log.is_some() { " (log)" } else { "" });
    let ys = log
        .unwrap_or_else(|| Scale::covering(reach().chain(corners.iter().map(|corner| corner.1))));
    let (to_x, to_y) = (|x| xs.place(x, left, RIGHT), |y| ys.place(y, bottom, TOP));

    let mut body = text((left + RIGHT) / 2.0, bottom + 32.0, "middle", axis);
    for (value, label) in ys.marks() {
        body += &rule([left, to_y(value), RIGHT, to_y(value)], "#ddd");
        body += &text(left - 6.0, to_y(value) + 4.0, "end", &label);
    }
    for (value, label) in xs.marks() {
        body += &rule([to_x(value), bottom, to_x(value), bottom + 4.0], "#888");
        body += &text(to_x(value), bottom + 17.0, "middle", &label);
    }
    let mut height = bottom + 42.0;
    for (series, line) in lines.iter().enumerate() {
        let (colour, is_sparse) = (colour(series), line.points.len() <= 24);
        let places = line
            .points
            .iter()
            .map(|(x, y)| format!("{:.1},{:.1} ", to_x(*x), to_y(y.mean)));
        body += &format!(
            r#"<polyline points="{}" fill="none" {} stroke-width="{}"/>"#,
            String::from_iter(places),
            stroke(series),
            if is_sparse { 2 } else { 1 },
        );
        for (x, y) in line.points.iter().filter(|_| is_sparse) {
            let (x, [low, high]) = (to_x(*x), ends(y).map(to_y));
            body += &rule([x, low, x, high], colour);
            body += &format!(
                r#"<circle cx="{x:.1}" cy="{:.1}" r="3" fill="{colour}"/>"#,
                to_y(y.mean)
            );
        }
        if !line.name.is_empty() {
            let x = 24.0 + 122.0 * (series % 4) as f64;
            let y = bottom + 42.0 + 17.0 * (series / 4) as f64;
            body += &format!(
                r#"<path d="M{x} {}h17" {} stroke-width="3"/>"#,
                y + 5.0,
                stroke(series)
            );
            body += &text(x + 21.0, y + 9.0, "start", &line.name);
            height = y + 18.0;
        }
    }
    document(&title, height, &body)
}

/// A bar from 0 for each name, with its value and deviation.
pub fn bars(title: &str, bars: &[(String, Spread)], decimals: usize) -> String {
    let letters = bars.iter().map(|bar| bar.0.chars().count()).max();
    let left = (LETTER_WIDTH * letters.unwrap_or(0) as f64).clamp(100.0, WIDTH / 2.0);
    let (right, pitch) = (RIGHT - 160.0, 22.0);
    let reach = |value: &Spread| value.mean + value.deviation.unwrap_or(0.0);
    let most = bars
        .iter()
        .map(|bar| reach(&bar.1))
        .fold(f64::MIN_POSITIVE, f64::max);
    let to_x = |value: f64| left + (right - left) * value.max(0.0) / most;
    let mut body = String::new();
    for (series, (name, value)) in bars.iter().enumerate() {
        let (y, width) = (TOP + pitch * series as f64, to_x(value.mean) - left);
        body += &text(left - 6.0, y + 12.0, "end", name);
        body += &format!(
            r#"<rect x="{left}" y="{y}" width="{width:.1}" height="16" fill="{}"/>"#,
            colour(series)
        );
        if let Some(deviation) = value.deviation {
            body += &rule(
                [
                    to_x(value.mean - deviation),
                    y + 8.0,
                    to_x(reach(value)),
                    y + 8.0,
                ],
                "#666",
            );
        }
        body += &text(
            to_x(reach(value)) + 6.0,
            y + 12.0,
            "start",
            &value.text(decimals),
        );
    }
    document(title, TOP + pitch * bars.len() as f64 + 4.0, &body)
}
