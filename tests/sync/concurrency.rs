//! Goroutines and threads racing on the same channels.

use fastrand::Rng;
use gonet::runtime::{Builder, JoinHandle};
use gonet::sync::{Chan, SendError};
use gonet::{select, time};

use crate::common::{ms, watchdog};

/// Every third member of a crowd has a thread of its own.
fn crowd<T: Send + 'static>(
    size: u64,
    member: impl Fn(u64) -> T + Clone + Send + 'static,
) -> Vec<JoinHandle<T>> {
    let start = |id| {
        let member = member.clone();
        let builder = match id % 3 {
            0 => Builder::new().own_thread(),
            _ => Builder::new(),
        };
        builder.go(move || member(id)).unwrap()
    };
    (0..size).map(start).collect()
}

fn sorted(crowd: Vec<JoinHandle<Vec<u64>>>) -> Vec<u64> {
    let results = crowd.into_iter().flat_map(|member| member.join().unwrap());
    let mut all: Vec<_> = results.collect();
    all.sort_unstable();
    all
}

#[test]
fn each_producers_values_arrive_once_and_in_order() {
    for capacity in [0, 1, 128] {
        watchdog(move || {
            let ch = Chan::new(capacity);
            let out = ch.clone();
            crowd(16, move |id| (0..500).try_for_each(|n| out.send((id, n))));
            let mut next = [0; 16];
            for (id, n) in ch.iter().take(16 * 500) {
                assert_eq!(n, next[id as usize]);
                next[id as usize] += 1;
            }
        });
    }
}

#[test]
fn selects_on_both_ends_deliver_each_value_once() {
    const EACH: u64 = 1000;
    watchdog(|| {
        let channels = [0, 0, 0, 2].map(Chan::new);
        let [ins, outs] = [channels.clone(), channels.clone()];
        let consumers = crowd(4, move |id| {
            let (mut random, mut got) = (Rng::with_seed(id), Vec::new());
            loop {
                let [a, b] = [(); 2].map(|()| &ins[random.usize(..4)]);
                let value = select! {
                    recv(a) -> value => value,
                    recv(b) -> value => value,
                    recv(ins[0]) -> value => value,
                    recv(time::after(ms(1) / random.u32(1..200))) => continue,
                };
                let Some(value) = value else { return got };
                got.push(value);
            }
        });
        let producers = crowd(4, move |id| {
            let mut random = Rng::with_seed(100 + id);
            for value in id * EACH..(id + 1) * EACH {
                let [a, b] = [(); 2].map(|()| &outs[random.usize(..4)]);
                select! {
                    send(outs[0], value) -> sent => sent.unwrap(),
                    send(a, value) -> sent => sent.unwrap(),
                    send(b, value) -> sent => sent.unwrap(),
                }
            }
        });
        producers.into_iter().for_each(|p| p.join().unwrap());
        channels.iter().for_each(|ch| assert!(ch.close()));
        let mut got = sorted(consumers);
        got.extend(&channels[3]);
        got.sort_unstable();
        assert!(got.into_iter().eq(0..4 * EACH));
    });
}

#[test]
fn a_value_that_races_with_a_close_is_delivered_or_given_back() {
    watchdog(|| {
        for round in 0..100 {
            let (ch, idle) = (Chan::new(round % 3), Chan::new(0));
            let out = ch.clone();
            let senders = crowd(6, move |id| {
                let sent = match id % 2 {
                    0 => out.send(id),
                    _ => select! { send(out, id) -> sent => sent, send(idle, 9) -> sent => sent },
                };
                Vec::from_iter(sent.err().map(|SendError(value)| value))
            });
            let mut seen: Vec<_> = ch.iter().take(round % 5).collect();
            ch.close();
            seen.extend(&ch);
            seen.extend(sorted(senders));
            seen.sort_unstable();
            assert_eq!(seen, [0, 1, 2, 3, 4, 5], "round {round}");
        }
    });
}
