//! Results as they come.

use super::text::{measurement, ratio};
use crate::outcome::Line;
use crate::workload::Workload;

/// Prints a workload's name beside each of its rows.
pub fn list(workload: &Workload) {
    for row in &workload.rows {
        println!("{:<20} {}", workload.name, row.label);
    }
}

/// Prints each contender's figure, gonet's ratio to it, and the verdicts.
pub fn print(line: &Line) {
    println!("\n[{}] {}", line.workload.name, line.row.label);
    for contender in line.workload.contenders() {
        let figure = match line.summary(contender) {
            Some(summary) => measurement(line.row.figure, summary),
            None => "failed".to_owned(),
        };
        match line.ratio(contender).map(ratio) {
            Some(ratio) => println!("  {contender:<8} {figure:<15} gonet costs {ratio} of it"),
            None => println!("  {contender:<8} {figure}"),
        }
    }
    for verdict in line.verdicts() {
        println!("  target   at most {verdict}");
    }
}
