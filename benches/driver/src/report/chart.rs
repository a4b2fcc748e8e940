//! The chart: gonet's cost as a share of Go's, in bars that grow either way from parity.

use std::fmt::{self, Write};

use crate::contender::Contender;
use crate::outcome::Line;

const WIDTH: f64 = 900.0;
const ROW_HEIGHT: f64 = 22.0;
const TOP: f64 = 76.0;
const PLOT_LEFT: f64 = 390.0;
const PLOT_WIDTH: f64 = 480.0;
/// The scale is logarithmic, from this many halvings to as many doublings. Longer bars are cut.
const OCTAVES: i32 = 4;

const BETTER: &str = "#2a7ab0";
const SHORT_OF_TARGET: &str = "#e0a030";
const WORSE: &str = "#c4452f";

/// Draws every line that has a ratio to Go, as SVG.
pub fn draw(lines: &[Line]) -> Result<String, fmt::Error> {
    let with_ratio = |line| Some((line, Line::ratio(line, Contender::Go)?.median));
    let bars: Vec<_> = lines.iter().filter_map(with_ratio).collect();
    let bottom = TOP + ROW_HEIGHT * bars.len() as f64;
    let height = bottom + ROW_HEIGHT;

    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
<text x="16" y="24" font-size="15" font-weight="bold">gonet's cost as a share of Go's (less is better)</text>
<text x="16" y="44"><tspan fill="{BETTER}">■ better than Go</tspan><tspan dx="14" fill="{SHORT_OF_TARGET}">■ better, but short of the target</tspan><tspan dx="14" fill="{WORSE}">■ worse than Go</tspan><tspan dx="14">| target</tspan></text>
"#
    );
    for octave in -OCTAVES..=OCTAVES {
        gridline(&mut svg, 2_f64.powi(octave), bottom)?;
    }
    for (index, &(line, ratio)) in bars.iter().enumerate() {
        bar(&mut svg, line, ratio, TOP + ROW_HEIGHT * index as f64)?;
    }
    Ok(svg + "</svg>\n")
}

fn position(ratio: f64) -> f64 {
    let from_parity = (ratio.log2() / f64::from(OCTAVES)).clamp(-1.0, 1.0);
    (PLOT_LEFT + PLOT_WIDTH * (1.0 + from_parity) / 2.0).round()
}

fn gridline(svg: &mut String, ratio: f64, bottom: f64) -> fmt::Result {
    let x = position(ratio);
    writeln!(svg, r#"<path d="M{x} {TOP}V{bottom}" stroke="gainsboro"/>"#)?;
    writeln!(
        svg,
        r#"<text x="{x}" y="{TOP}" dy="-6" text-anchor="middle">{ratio}</text>"#
    )
}

fn bar(svg: &mut String, line: &Line, ratio: f64, top: f64) -> fmt::Result {
    let target = line.row.targets.get(&Contender::Go).copied();
    let colour = match target {
        _ if ratio > 1.0 => WORSE,
        Some(limit) if ratio > limit => SHORT_OF_TARGET,
        _ => BETTER,
    };
    let label = line.row.label.replace('&', "&amp;").replace('<', "&lt;");
    let (parity, end, figure_end) = (position(1.0), position(ratio), PLOT_LEFT - 14.0);
    write!(
        svg,
        r#"<g transform="translate(0 {top})"><text x="16" y="15">{label}</text><text x="{figure_end}" y="15" text-anchor="end" font-weight="bold">{ratio:.2}</text><path d="M{parity} 11H{end}" stroke="{colour}" stroke-width="14"/>"#
    )?;
    if let Some(x) = target.map(position) {
        write!(
            svg,
            r#"<path d="M{x} 1v20" stroke="black" stroke-width="2"/>"#
        )?;
    }
    writeln!(svg, "</g>")
}
