//! From trials to medians, ratios and verdicts.

use std::collections::BTreeMap;
use std::iter;

use crate::contender::Contender;
use crate::trial::Trials;
use crate::workload::{Figure, Row, Workload};

/// The median and the quartiles of some rounds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub low: f64,
    pub median: f64,
    pub high: f64,
}

impl Summary {
    fn of(rounds: impl IntoIterator<Item = f64>) -> Self {
        let mut rounds = Vec::from_iter(rounds);
        rounds.sort_by(f64::total_cmp);
        let last = rounds.len() - 1;
        Self {
            low: rounds[last / 4],
            median: rounds[last / 2].midpoint(rounds[last.div_ceil(2)]),
            high: rounds[last - last / 4],
        }
    }

    /// Half the distance between the quartiles, as a share of a median above 0.
    pub fn spread(self) -> Option<f64> {
        (self.median > 0.0).then(|| (self.high - self.low) / 2.0 / self.median)
    }
}

/// A target, and what was measured against it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    pub scale: Scale,
    pub measured: Summary,
    pub limit: f64,
}

/// On which side of its target a measurement is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Holds,
    /// The target is between the quartiles, so another run could show either side.
    WithinSpread,
    Missed,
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
    pub fn standing(&self) -> Standing {
        if self.measured.high <= self.limit {
            Standing::Holds
        } else if self.measured.low > self.limit {
            Standing::Missed
        } else {
            Standing::WithinSpread
        }
    }
}

/// A row of the table, with its results.
#[derive(Debug)]
pub struct Line<'a> {
    pub workload: &'a Workload,
    pub row: &'a Row,
    /// Each contender's figure in each round.
    rounds: BTreeMap<Contender, Vec<f64>>,
}

impl<'a> Line<'a> {
    pub fn new(workload: &'a Workload, row: &'a Row, trials: &Trials) -> Self {
        let rounds = trials.iter().map(|(&contender, rounds)| {
            let figures = rounds.iter().map(|figures| figures[&row.figure]);
            (contender, figures.collect())
        });
        Self {
            workload,
            row,
            rounds: rounds.collect(),
        }
    }

    /// Whether no contender failed.
    pub fn is_complete(&self) -> bool {
        self.rounds.len() == self.workload.contenders().count()
    }

    pub fn summary(&self, contender: Contender) -> Option<Summary> {
        Some(Summary::of(self.rounds.get(&contender)?.iter().copied()))
    }

    /// gonet's figure as a share of `peer`'s in the same round, if the figure is a cost.
    pub fn ratio(&self, peer: Contender) -> Option<Summary> {
        if !self.row.figure.is_cost() || peer == Contender::Gonet {
            return None;
        }
        let pairs = iter::zip(self.rounds.get(&Contender::Gonet)?, self.rounds.get(&peer)?);
        Some(Summary::of(pairs.map(|(gonet, peer)| gonet / peer)))
    }

    /// The row's targets, apart from those whose contenders did not run.
    pub fn verdicts(&self) -> impl Iterator<Item = Verdict> {
        let shares = self.row.targets.iter().filter_map(|(&peer, &limit)| {
            Some(Verdict {
                scale: Scale::ShareOf(peer),
                measured: self.ratio(peer)?,
                limit,
            })
        });
        let absolute = self.summary(Contender::Gonet).zip(self.row.limit);
        shares.chain(absolute.map(|(measured, limit)| Verdict {
            scale: Scale::Absolute(self.row.figure),
            measured,
            limit,
        }))
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::Standing::{Holds, Missed, WithinSpread};
    use super::*;
    use crate::contender::Contender::{Epoll, Go, Gonet, Tokio};
    use crate::options::Options;

    /// How each target of a workload's first row stands, given the figures of `N` rounds.
    fn judge<const N: usize>(name: &str, figures: &[(Contender, [f64; N])]) -> Vec<Standing> {
        let workload = &Workload::select(&Options::parse_from(["run", name])).unwrap()[0];
        let row = &workload.rows[0];
        let round = |value| [(row.figure, value)].into();
        let trial = |&(contender, values): &(_, [f64; N])| (contender, values.map(round).into());
        let line = Line::new(workload, row, &figures.iter().map(trial).collect());
        line.verdicts().map(|verdict| verdict.standing()).collect()
    }

    #[test]
    fn a_summary_leaves_out_the_outer_quarters() {
        let summary = Summary::of([90.0, 1.0, 4.0, 3.0, 5.0]);
        assert_eq!((summary.median, summary.spread()), (4.0, Some(0.25)));
        assert_eq!(Summary::of([9.0, 1.0, 5.0, 3.0]).median, 4.0);
    }

    #[test]
    fn a_verdict_needs_both_quartiles_on_one_side_of_the_target() {
        let against_ten = |gonet| judge("mutex", &[(Gonet, gonet), (Go, [10.0; 5])]);
        assert_eq!(against_ten([7.0, 8.0, 9.0, 10.0, 50.0]), [Holds]);
        assert_eq!(against_ten([7.0, 8.0, 9.0, 11.0, 50.0]), [WithinSpread]);
        assert_eq!(against_ten([1.0, 10.0, 12.0, 13.0, 14.0]), [WithinSpread]);
        assert_eq!(against_ten([1.0, 11.0, 12.0, 13.0, 14.0]), [Missed]);
    }

    #[test]
    fn a_round_that_is_slow_for_all_does_not_widen_the_spread() {
        let figures = [(Gonet, [9.0, 18.0, 36.0]), (Go, [10.0, 20.0, 40.0])];
        assert_eq!(judge("mutex", &figures), [Holds]);
    }

    #[test]
    fn each_target_is_judged_against_its_own_peer() {
        let figures = [(Gonet, [7.0]), (Tokio, [6.0]), (Epoll, [6.5])];
        assert_eq!(judge("echo", &figures), [Missed, Holds]);
    }

    #[test]
    fn a_target_whose_peer_did_not_run_is_not_judged() {
        assert_eq!(judge("echo", &[(Gonet, [8.0]), (Epoll, [7.0])]), [Missed]);
    }

    #[test]
    fn a_limit_is_judged_whatever_the_peers_measure() {
        assert_eq!(judge("busy-drain", &[(Gonet, [9e6]), (Go, [3e5])]), [Holds]);
        assert_eq!(judge("logger", &[(Gonet, [0.002]), (Go, [0.5])]), [Missed]);
    }
}
