//! Testing a replicated service through crashes, pauses and partitions, with `gonet::sim`.
//!
//! Run it with `cargo run --release --example simulation --features sim`, and add `-- --bug` to have the
//! replicas answer before they have written to their disks.
//!
//! The service hands out numbers that must only ever grow, such as the fencing tokens of a lock.
//! Each of three replicas keeps the highest that it has been sent. A client reads from a majority,
//! and then writes the next number to a majority. Any two majorities share a replica, so no number
//! is given out twice, as long as a replica remembers whatever it has acknowledged.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use gonet::context::Context;
use gonet::net::{self, DynConn, DynListener};
use gonet::sim::{self, Host, Link};
use gonet::sync::Chan;
use gonet::{go, io, time};

const REPLICAS: [&str; 3] = ["a", "b", "c"];
const MAJORITY: usize = REPLICAS.len() / 2 + 1;
const TIMEOUT: Duration = Duration::from_millis(300);

// The code under test, which knows nothing of simulations.

/// What a replica still has after a crash.
#[derive(Default)]
struct Disk(AtomicU64);

impl Disk {
    fn read(&self) -> u64 {
        self.0.load(SeqCst)
    }

    fn raise_to(&self, number: u64) {
        if number > self.read() {
            time::sleep(Duration::from_millis(40));
            self.0.fetch_max(number, SeqCst);
        }
    }
}

struct Replica {
    disk: Arc<Disk>,
    highest: AtomicU64,
    /// The bug.
    answers_early: bool,
}

impl Replica {
    fn serve(self: Arc<Self>, listener: &DynListener) {
        while let Ok(conn) = listener.accept() {
            let replica = Arc::clone(&self);
            go(move || replica.answer(&conn));
        }
    }

    /// A request is a number to keep, and the answer is the highest so far.
    fn answer(&self, conn: &DynConn) -> net::Result<()> {
        conn.set_deadline(time::from_now(TIMEOUT))?;
        let number = read_number(conn)?;
        if !self.answers_early {
            self.disk.raise_to(number);
        }
        let highest = self.highest.fetch_max(number, SeqCst).max(number);
        conn.write(&highest.to_be_bytes())?;
        self.disk.raise_to(number);
        Ok(())
    }
}

fn read_number(conn: &DynConn) -> net::Result<u64> {
    let mut bytes = [0; 8];
    io::read_full(conn, &mut bytes)?;
    Ok(u64::from_be_bytes(bytes))
}

fn ask(replica: &str, number: u64) -> net::Result<u64> {
    let conn = net::dial("tcp", &format!("{replica}:7000"))?;
    conn.write(&number.to_be_bytes())?;
    read_number(&conn)
}

/// Sends `number` to every replica until a majority has answered, and returns the highest answer.
fn ask_majority(number: u64) -> u64 {
    loop {
        let (ctx, cancel) = Context::background().with_timeout(TIMEOUT);
        let results = Chan::new(REPLICAS.len());
        for replica in REPLICAS {
            go!([ctx, results] results.send(ctx.run(|| ask(replica, number))));
        }
        let mut answers = Vec::new();
        for _ in REPLICAS {
            if let Some(Ok(answer)) = results.recv() {
                answers.push(answer);
            }
            if answers.len() == MAJORITY {
                cancel.cancel();
                return answers.into_iter().fold(0, u64::max);
            }
        }
        time::sleep(TIMEOUT);
    }
}

fn next_number() -> u64 {
    let next = ask_majority(0) + 1;
    ask_majority(next);
    next
}

// The test.

struct Machine {
    host: Host,
    disk: Arc<Disk>,
    answers_early: bool,
}

impl Machine {
    fn boot(&self) -> DynListener {
        let replica = Arc::new(Replica {
            disk: Arc::clone(&self.disk),
            highest: AtomicU64::new(self.disk.read()),
            answers_early: self.answers_early,
        });
        let listener = self.host.run(|| net::listen("tcp", ":7000")).unwrap();
        self.host.run(|| go!([listener] replica.serve(&listener)));
        listener
    }
}

fn random_below(limit: usize) -> usize {
    (sim::random() % limit as u64) as usize
}

fn sleep_up_to(millis: usize) {
    time::sleep(Duration::from_millis(random_below(millis) as u64));
}

fn numbers_only_grow(answers_early: bool) {
    Link::all().set_latency(Duration::from_millis(2));
    Link::all().set_jitter(Duration::from_millis(2));
    let machines = REPLICAS.map(|name| Machine {
        host: Host::new(name),
        disk: Arc::default(),
        answers_early,
    });
    let mut listeners = machines.each_ref().map(Machine::boot);

    let client = go(|| {
        let mut latest = 0;
        for _ in 0..3 {
            let number = next_number();
            assert!(number > latest, "{number} was given out after {latest}");
            latest = number;
        }
    });
    for _ in 0..4 {
        sleep_up_to(40);
        let chosen = random_below(machines.len());
        let host = &machines[chosen].host;
        match random_below(3) {
            0 => {
                // A power cut takes this machine and all those after it.
                for machine in &machines[chosen..] {
                    machine.host.crash();
                }
                sleep_up_to(20);
                for (machine, listener) in machines.iter().zip(&mut listeners).skip(chosen) {
                    machine.host.restart();
                    *listener = machine.boot();
                }
            }
            1 => {
                host.pause();
                sleep_up_to(400);
                host.resume();
            }
            _ => {
                let link = Link::between(&Host::current(), host);
                link.partition();
                sleep_up_to(400);
                link.heal();
            }
        }
    }
    client.join().unwrap();

    for listener in listeners {
        listener.close().unwrap();
    }
    // The last requests end by their deadlines.
    time::sleep(4 * TIMEOUT);
}

pub(crate) fn explore(seeds: Range<u64>, answers_early: bool) {
    let config = sim::Config::new().max_delay(Duration::from_millis(100));
    config.explore(seeds, move || numbers_only_grow(answers_early));
}

fn main() {
    explore(
        0..1000,
        std::env::args().any(|argument| argument == "--bug"),
    );
    println!("the numbers only grow, with each of 1,000 seeds");
}
