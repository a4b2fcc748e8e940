//! Seeded runs of operations, against a model that is a queue for each channel.

use std::collections::VecDeque;

use fastrand::Rng;
use gonet::runtime::JoinHandle;
use gonet::select;
use gonet::sync::{Chan, SendError};

use crate::common::{blocked, in_child, on_goroutine};

const CHANNELS: usize = 3;

/// An arm of a select: its channel, and its value if it sends.
type Arm = (usize, Option<u32>);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Received(Option<u32>),
    Sent(Result<(), SendError<u32>>),
}

/// Two receives and two sends, any of which may be nil.
type Arms = [Option<Arm>; 4];

/// Which arm was chosen, and how it went.
type Choice = (usize, Outcome);

struct Parked {
    arms: Arms,
    call: JoinHandle<Option<Choice>>,
}

#[derive(Default)]
struct Model {
    buffers: [VecDeque<u32>; CHANNELS],
    capacities: [usize; CHANNELS],
    closed: [bool; CHANNELS],
    /// In order of arrival.
    parked: Vec<Parked>,
}

impl Model {
    fn partner(&self, (ch, value): Arm) -> Option<usize> {
        let fits = |arm: &Arm| arm.0 == ch && arm.1.is_some() != value.is_some();
        let mut parked = self.parked.iter();
        parked.position(|parked| parked.arms.iter().flatten().any(fits))
    }

    fn is_ready(&self, arm @ (ch, value): Arm) -> bool {
        let len = self.buffers[ch].len();
        let blocking_len = value.map_or(0, |_| self.capacities[ch]);
        self.closed[ch] || len != blocking_len || self.partner(arm).is_some()
    }

    /// Waits for a parked select that must have ended on `ch`, and returns its arm and outcome.
    fn finish(&mut self, which: usize, ch: usize) -> (Arm, Outcome) {
        let Parked { arms, call } = self.parked.remove(which);
        let (chosen, outcome) = call.join().unwrap().unwrap();
        let arm = arms[chosen].unwrap();
        assert_eq!(arm.0, ch);
        (arm, outcome)
    }

    fn apply(&mut self, arm @ (ch, value): Arm) -> Outcome {
        let partner = self.partner(arm).map(|which| self.finish(which, ch));
        match (value, partner) {
            (Some(value), None) if self.closed[ch] => Outcome::Sent(Err(SendError(value))),
            (Some(value), None) => {
                self.buffers[ch].push_back(value);
                Outcome::Sent(Ok(()))
            }
            (Some(_), Some((_, theirs))) => {
                assert_eq!(theirs, Outcome::Received(value));
                Outcome::Sent(Ok(()))
            }
            (None, partner) => {
                if let Some(((_, value), theirs)) = partner {
                    assert_eq!(theirs, Outcome::Sent(Ok(())));
                    self.buffers[ch].extend(value);
                }
                Outcome::Received(self.buffers[ch].pop_front())
            }
        }
    }

    fn close(&mut self, ch: usize) -> bool {
        while let Some(which) = self.partner((ch, None)).or(self.partner((ch, Some(0)))) {
            let ((_, value), outcome) = self.finish(which, ch);
            let refused = |value| Outcome::Sent(Err(SendError(value)));
            assert_eq!(outcome, value.map_or(Outcome::Received(None), refused));
        }
        !std::mem::replace(&mut self.closed[ch], true)
    }
}

fn carry_out(channels: &[Chan<u32>], arms: Arms, may_park: bool) -> Option<Choice> {
    let ch = arms.map(|arm| arm.map(|(ch, _)| &channels[ch]));
    let value = arms.map(|arm| arm.and_then(|(_, value)| value).unwrap_or(0));
    macro_rules! select_or {
        ($($default:tt)*) => {
            Some(select! {
                recv(ch[0]) -> got => (0, Outcome::Received(got)),
                recv(ch[1]) -> got => (1, Outcome::Received(got)),
                send(ch[2], value[2]) -> sent => (2, Outcome::Sent(sent)),
                send(ch[3], value[3]) -> sent => (3, Outcome::Sent(sent)),
                $($default)*
            })
        };
    }
    // An only arm goes through the plain calls, so that they meet the selects.
    match ch {
        _ if !may_park => select_or!(default => return None),
        [Some(ch), None, None, None] => Some((0, Outcome::Received(ch.recv()))),
        [None, None, Some(ch), None] => Some((2, Outcome::Sent(ch.send(value[2])))),
        _ => select_or!(),
    }
}

fn run(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let mut model = Model {
        capacities: [0, random.usize(..2), random.usize(..4)],
        ..Model::default()
    };
    let channels = model.capacities.map(Chan::new);
    for step in 0..60 {
        let arms: Arms = [0, 1, 2, 3].map(|at| {
            let arm = (random.usize(..CHANNELS), (at >= 2).then_some(step * 4 + at));
            (random.u8(..5) < [3, 1][at as usize % 2]).then_some(arm)
        });
        let any_ready = arms.iter().flatten().any(|&arm| model.is_ready(arm));
        if random.u8(..40) == 0 {
            let ch = random.usize(..CHANNELS);
            assert_eq!(channels[ch].close(), model.close(ch));
        } else if any_ready {
            let (chosen, outcome) = carry_out(&channels, arms, random.bool()).unwrap();
            assert!(model.is_ready(arms[chosen].unwrap()));
            assert_eq!(outcome, model.apply(arms[chosen].unwrap()));
        } else if arms == [None; 4] || random.bool() {
            assert_eq!(carry_out(&channels, arms, false), None);
        } else {
            let channels = channels.clone();
            let call = blocked(move || carry_out(&channels, arms, true));
            model.parked.push(Parked { arms, call });
        }
        let lengths = channels.each_ref().map(Chan::len);
        assert_eq!(lengths, model.buffers.each_ref().map(VecDeque::len));
    }
    for (ch, channel) in channels.iter().enumerate() {
        assert_eq!(channel.close(), model.close(ch));
        assert!(channel.iter().eq(model.buffers[ch].drain(..)));
    }
}

#[test]
fn channels_and_selects_agree_with_queues() {
    // The model knows nothing of stalled workers, which other tests cause.
    in_child(|| {
        for seed in 0..100 {
            println!("seed {seed}");
            on_goroutine(move || run(seed));
        }
    });
}
