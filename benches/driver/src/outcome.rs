//! From trials to medians, ratios and verdicts.

use std::collections::BTreeMap;

use crate::contender::Contender;
use crate::trial::Trials;
use crate::workload::{Figure, Row, Workload};

/// One contender's figure over all rounds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub median: f64,
    /// Half the distance from the lowest round to the highest, as a share of a median above 0.
    pub spread: Option<f64>,
}

impl Summary {
    fn of(mut rounds: Vec<f64>) -> Self {
        rounds.sort_by(f64::total_cmp);
        let last = rounds.len() - 1;
        let median = rounds[last / 2].midpoint(rounds[last.div_ceil(2)]);
        let spread = (median > 0.0).then(|| (rounds[last] - rounds[0]) / 2.0 / median);
        Self { median, spread }
    }
}

/// A target, and what was measured against it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    pub scale: Scale,
    pub value: f64,
    pub limit: f64,
}

/// What a verdict's numbers are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    /// Shares of a peer's figure.
    ShareOf(Contender),
    /// The figure itself.
    Absolute(Figure),
}

impl Verdict {
    pub fn holds(&self) -> bool {
        self.value <= self.limit
    }
}

/// A row of the table, with its results.
#[derive(Debug)]
pub struct Line<'a> {
    pub workload: &'a Workload,
    pub row: &'a Row,
    pub summaries: BTreeMap<Contender, Summary>,
}

impl<'a> Line<'a> {
    pub fn new(workload: &'a Workload, row: &'a Row, trials: &Trials) -> Self {
        let summaries = trials.iter().map(|(&contender, rounds)| {
            let figures = rounds.iter().map(|figures| figures[&row.figure]);
            (contender, Summary::of(figures.collect()))
        });
        Self {
            workload,
            row,
            summaries: summaries.collect(),
        }
    }

    /// Whether no contender failed.
    pub fn is_complete(&self) -> bool {
        self.summaries.len() == self.workload.contenders().count()
    }

    /// gonet's median as a share of `peer`'s, if the figure is a cost.
    pub fn ratio(&self, peer: Contender) -> Option<f64> {
        let ratio = self.median(Contender::Gonet)? / self.median(peer)?;
        (self.row.figure.is_cost() && peer != Contender::Gonet).then_some(ratio)
    }

    /// The row's targets, apart from those whose contenders did not run.
    pub fn verdicts(&self) -> impl Iterator<Item = Verdict> {
        let shares = self.row.targets.iter().filter_map(|(&peer, &limit)| {
            Some(Verdict {
                scale: Scale::ShareOf(peer),
                value: self.ratio(peer)?,
                limit,
            })
        });
        let limit = match self.row.figure {
            Figure::Growth => Some(self.workload.logarithmic_growth()),
            _ => self.row.limit,
        };
        let absolute = self.median(Contender::Gonet).zip(limit);
        shares.chain(absolute.map(|(value, limit)| Verdict {
            scale: Scale::Absolute(self.row.figure),
            value,
            limit,
        }))
    }

    fn median(&self, contender: Contender) -> Option<f64> {
        Some(self.summaries.get(&contender)?.median)
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::contender::Contender::{Epoll, Go, Gonet, Tokio};
    use crate::options::Options;

    /// Whether each target of a workload's first row holds, given one round's figures.
    fn judge(name: &str, figures: &[(Contender, f64)]) -> Vec<bool> {
        let workload = &Workload::select(&Options::parse_from(["run", name])).unwrap()[0];
        let row = &workload.rows[0];
        let trial = |&(contender, value)| (contender, vec![[(row.figure, value)].into()]);
        let line = Line::new(workload, row, &figures.iter().map(trial).collect());
        line.verdicts().map(|verdict| verdict.holds()).collect()
    }

    #[test]
    fn a_summary_is_the_median_and_half_the_range() {
        assert_eq!(
            Summary::of(vec![9.0, 1.0, 2.0]),
            Summary {
                median: 2.0,
                spread: Some(2.0)
            }
        );
        assert_eq!(Summary::of(vec![9.0, 1.0, 5.0, 3.0]).median, 4.0);
    }

    #[test]
    fn each_target_is_judged_against_its_own_peer() {
        assert_eq!(
            judge("echo", &[(Gonet, 7.0), (Tokio, 6.0), (Epoll, 6.5)]),
            [false, true]
        );
    }

    #[test]
    fn a_target_whose_peer_did_not_run_is_not_judged() {
        assert_eq!(judge("echo", &[(Gonet, 8.0), (Epoll, 7.0)]), [false]);
    }

    #[test]
    fn a_limit_is_judged_whatever_the_peers_measure() {
        assert_eq!(judge("busy-drain", &[(Gonet, 9e6), (Go, 3e5)]), [true]);
        assert_eq!(judge("logger", &[(Gonet, 0.002), (Go, 0.5)]), [false]);
    }

    #[test]
    fn growth_may_be_logarithmic_and_no_more() {
        assert_eq!(judge("scale-conns", &[(Gonet, 1.41)]), [true]);
        assert_eq!(judge("scale-conns", &[(Gonet, 1.42)]), [false]);
    }
}
