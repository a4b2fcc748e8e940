//! The generated part of the manual's page.

use std::fmt::{self, Write};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::chart;
use super::text::{measurement, ratio, tally};
use crate::contender::Contender;
use crate::outcome::Line;

const PAGE: &str = "performance.md";
const CHART: &str = "performance.svg";
const BEGIN: &str = "<!-- begin: written by benches/run --publish -->\n";
const END: &str = "<!-- end: written by benches/run --publish -->\n";

/// Draws the chart in `docs`, and rewrites what is between the markers of the page there.
pub fn publish(docs: &Path, setting: &str, lines: &[Line]) -> Result<()> {
    let results = format!(
        "\n{setting}\n\n{}\n\n![gonet's cost as a share of Go's]({CHART})\n\n{}\n",
        tally(lines),
        table(lines)?,
    );
    let page = splice(&fs::read_to_string(docs.join(PAGE))?, &results);
    let page = page.with_context(|| format!("{PAGE} lacks {BEGIN:?} or {END:?}"))?;
    fs::write(docs.join(CHART), chart::draw(lines)?)?;
    Ok(fs::write(docs.join(PAGE), page)?)
}

fn splice(page: &str, results: &str) -> Option<String> {
    let (before, rest) = page.split_once(BEGIN)?;
    let (_, after) = rest.split_once(END)?;
    Some([before, BEGIN, results, END, after].concat())
}

fn table(lines: &[Line]) -> Result<String, fmt::Error> {
    let mut table = String::from(
        "| workload | gonet | gonet / Go | gonet / others | target, at most |\n\
         | --- | ---: | ---: | --- | --- |\n",
    );
    for line in lines {
        let (label, name) = (&line.row.label, &line.workload.name);
        let gonet = line.summary(Contender::Gonet);
        let gonet = gonet.map(|summary| measurement(line.row.figure, summary));
        let to_go = line.ratio(Contender::Go).map(ratio);
        let others = line
            .workload
            .peers
            .iter()
            .filter(|&&it| it != Contender::Go);
        let to_others =
            others.filter_map(|&it| Some(format!("{it} {:.2}", line.ratio(it)?.median)));
        let verdicts = line.verdicts().map(|verdict| verdict.to_string());
        writeln!(
            table,
            "| {label} (`{name}`) | {} | {} | {} | {} |",
            gonet.unwrap_or_default(),
            to_go.unwrap_or_default(),
            Vec::from_iter(to_others).join(", "),
            Vec::from_iter(verdicts).join("; "),
        )?;
    }
    Ok(table)
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::options::Options;
    use crate::workload::{Figure, Workload};

    #[test]
    fn a_loss_is_in_the_table_with_its_ratio_and_verdict() {
        let workload = &Workload::select(&Options::parse_from(["run", "mutex"])).unwrap()[0];
        let round = |time| vec![[(Figure::Time, time)].into()];
        let trials = [
            (Contender::Gonet, round(30.0)),
            (Contender::Go, round(20.0)),
            (Contender::May, round(60.0)),
        ]
        .into();
        let table = table(&[Line::new(workload, &workload.rows[0], &trials)]).unwrap();
        assert_eq!(
            table.lines().nth(2).unwrap(),
            "| A contended mutex (`mutex`) | 30.0 ns ±0% | 1.50 ±0% | may 0.50 | 1.00 of Go: MISSED |"
        );
    }

    #[test]
    fn only_the_text_between_the_markers_is_replaced() {
        let page = |results| format!("before\n{BEGIN}{results}{END}after\n");
        assert_eq!(splice(&page("old\n"), "new\n"), Some(page("new\n")));
        assert_eq!(splice(&format!("before\n{BEGIN}after\n"), "new\n"), None);
    }

    #[test]
    fn the_manual_has_the_markers() {
        assert!(splice(include_str!("../../../../docs/performance.md"), "").is_some());
    }
}
