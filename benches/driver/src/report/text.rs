//! The wording that every kind of report shares.

use std::fmt;

use crate::outcome::{Line, Scale, Standing, Summary, Verdict};
use crate::workload::Figure;

/// A median with its unit and spread.
pub fn measurement(figure: Figure, summary: Summary) -> String {
    with_spread(&quantity(figure, summary.median), summary)
}

/// A ratio with its spread.
pub fn ratio(summary: Summary) -> String {
    with_spread(&format!("{:.2}", summary.median), summary)
}

fn with_spread(median: &str, summary: Summary) -> String {
    match summary.spread() {
        Some(spread) => format!("{median} ±{:.0}%", spread * 100.0),
        None => median.to_owned(),
    }
}

/// A value to three digits, with its unit.
fn quantity(figure: Figure, value: f64) -> String {
    let (value, units): (_, &[_]) = match figure {
        Figure::Time | Figure::Cpu | Figure::Median | Figure::P99 | Figure::Probe => {
            (value, &[" ns", " µs", " ms", " s"])
        }
        Figure::Memory => (value, &[" B", " KB", " MB"]),
        Figure::Dropped => (value * 100.0, &["%"]),
        Figure::Jobs => return format!("{value} jobs"),
    };
    let thousands = ((value.log10() / 3.0) as usize).min(units.len() - 1);
    let value = value / 1000_f64.powi(thousands as i32);
    let decimals = 2_usize.saturating_sub(value.log10() as usize);
    format!("{value:.decimals$}{}", units[thousands])
}

/// How many of the targets hold.
pub fn tally(lines: &[Line]) -> String {
    let [held, close, missed] =
        [Standing::Holds, Standing::WithinSpread, Standing::Missed].map(|standing| {
            let verdicts = lines.iter().flat_map(Line::verdicts);
            verdicts.filter(|it| it.standing() == standing).count()
        });
    format!("Targets: {held} hold, {close} are within the spread, and {missed} are missed.")
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = match self.standing() {
            Standing::Holds => "holds",
            Standing::WithinSpread => "within the spread",
            Standing::Missed => "MISSED",
        };
        match self.scale {
            Scale::ShareOf(peer) => write!(f, "{:.2} of {peer}: {word}", self.limit),
            Scale::Absolute(figure) => write!(f, "{}: {word}", quantity(figure, self.limit)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_measurement_has_three_digits_and_a_fitting_unit() {
        let show = |figure, median| {
            let (low, high) = (median * 0.97, median * 1.03);
            measurement(figure, Summary { low, median, high })
        };
        assert_eq!(show(Figure::Cpu, 8123.0), "8.12 µs ±3%");
        assert_eq!(show(Figure::Time, 118.4), "118 ns ±3%");
        assert_eq!(show(Figure::Memory, 47_000.0), "47.0 KB ±3%");
        assert_eq!(show(Figure::Dropped, 0.254), "25.4% ±3%");
    }
}
