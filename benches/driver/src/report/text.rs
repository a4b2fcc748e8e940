//! The wording that every kind of report shares.

use std::fmt;

use crate::outcome::{Line, Summary, Verdict};
use crate::workload::Figure;

/// A median to three digits, with its unit and spread.
pub fn measurement(figure: Figure, summary: Summary) -> String {
    let units: &[_] = match figure {
        Figure::Time | Figure::Cpu | Figure::Median | Figure::P99 => &[" ns", " µs", " ms", " s"],
        Figure::Memory => &[" B", " KB", " MB"],
        Figure::Growth => &["×"],
    };
    let thousands = ((summary.median.log10() / 3.0) as usize).min(units.len() - 1);
    let value = summary.median / 1000_f64.powi(thousands as i32);
    let decimals = 2_usize.saturating_sub(value.log10() as usize);
    let (unit, spread) = (units[thousands], summary.spread * 100.0);
    format!("{value:.decimals$}{unit} ±{spread:.0}%")
}

/// How many of the targets hold.
pub fn tally(lines: &[Line]) -> String {
    let verdicts = || lines.iter().flat_map(Line::verdicts);
    let held = verdicts().filter(Verdict::holds).count();
    format!("Targets that hold: {held} of {}.", verdicts().count())
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = if self.holds() { "holds" } else { "MISSED" };
        match self.against {
            Some(peer) => write!(f, "{:.2} of {peer}: {word}", self.limit),
            None => write!(f, "{:.2}×: {word}", self.limit),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_measurement_has_three_digits_and_a_fitting_unit() {
        let show = |figure, median| {
            measurement(
                figure,
                Summary {
                    median,
                    spread: 0.031,
                },
            )
        };
        assert_eq!(show(Figure::Cpu, 8123.0), "8.12 µs ±3%");
        assert_eq!(show(Figure::Time, 118.4), "118 ns ±3%");
        assert_eq!(show(Figure::Memory, 47_000.0), "47.0 KB ±3%");
        assert_eq!(show(Figure::Growth, 0.954), "0.95× ±3%");
    }
}
