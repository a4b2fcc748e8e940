//! Testing a retrying client and its server through a partition, with `gonet::sim`.
//!
//! Run it with `cargo run --example simulation --features sim`.
//!
//! A client deposits money, and sends the request again if no answer comes. So the bank must apply
//! each request once, however often it arrives. One version of the bank has a race, which this
//! program finds by exploring seeds, and then replays.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use gonet::net::{self, DynConn, DynListener};
use gonet::sim::{self, Host, Link};
use gonet::sync::Mutex;
use gonet::{go, io, time};

const ADDRESS: &str = "bank:7000";
const TIMEOUT: Duration = Duration::from_secs(5);
const ATTEMPTS: usize = 10;

// The code under test, which knows nothing of simulations.

#[derive(Default)]
struct Bank {
    applied: Mutex<BTreeSet<u8>>,
    balance: Mutex<u32>,
}

type Deposit = fn(&Bank, u8, u8);

impl Bank {
    fn deposit(&self, request: u8, amount: u8) {
        if self.applied.lock().insert(request) {
            *self.balance.lock() += u32::from(amount);
        }
    }

    /// Two copies of a request can both pass the check before either is recorded.
    fn deposit_with_a_race(&self, request: u8, amount: u8) {
        if !self.applied.lock().contains(&request) {
            *self.balance.lock() += u32::from(amount);
            self.applied.lock().insert(request);
        }
    }
}

fn serve(listener: &DynListener, bank: &Arc<Bank>, deposit: Deposit) {
    while let Ok(conn) = listener.accept() {
        let bank = Arc::clone(bank);
        go(move || answer(&conn, &bank, deposit));
    }
}

fn answer(conn: &DynConn, bank: &Bank, deposit: Deposit) -> net::Result<()> {
    loop {
        let mut message = [0; 2];
        io::read_full(conn, &mut message)?;
        let [request, amount] = message;
        deposit(bank, request, amount);
        conn.write(&[request])?;
    }
}

#[derive(Default)]
struct Client {
    conn: Option<DynConn>,
    requests: u8,
}

impl Client {
    fn deposit(&mut self, amount: u8) -> net::Result<()> {
        self.requests += 1;
        for _ in 1..ATTEMPTS {
            if self.attempt(amount).is_ok() {
                return Ok(());
            }
        }
        self.attempt(amount)
    }

    /// Keeps the conn only if it has worked.
    fn attempt(&mut self, amount: u8) -> net::Result<()> {
        let conn = match self.conn.take() {
            Some(conn) => conn,
            None => net::dial_timeout("tcp", ADDRESS, TIMEOUT)?,
        };
        conn.set_deadline(time::from_now(TIMEOUT))?;
        conn.write(&[self.requests, amount])?;
        io::read_full(&conn, &mut [0])?;
        self.conn = Some(conn);
        Ok(())
    }
}

// The test.

fn a_deposit_outlasts_a_partition(deposit: Deposit) {
    const OUTAGE: Duration = Duration::from_secs(12);

    let (server, bank) = (Host::new("bank"), Arc::new(Bank::default()));
    let listener = server.run(|| net::listen("tcp", ADDRESS)).unwrap();
    server.run(|| go!([listener, bank] serve(&listener, &bank, deposit)));
    let mut client = Client::default();
    client.deposit(10).unwrap();

    let link = Link::between(&Host::current(), &server);
    link.partition();
    time::after_func_once(OUTAGE, move || link.heal());
    let start = time::now();
    client.deposit(5).unwrap();
    assert_eq!(time::since(start), OUTAGE);

    // The first copy of the request arrives too, once the link is back.
    sim::wait();
    assert_eq!(*bank.balance.lock(), 15, "each deposit is applied once");
    listener.close().unwrap();
}

pub(crate) fn main() {
    sim::explore(0..200, || a_deposit_outlasts_a_partition(Bank::deposit));
    println!("the correct bank passes with every seed");

    // A test would call `explore` here too, and fail with the report that this prints.
    let run_with_the_race = |seed| {
        let config = sim::Config::new().seed(seed);
        config.try_run(|| a_deposit_outlasts_a_partition(Bank::deposit_with_a_race))
    };
    run_with_the_race(0).expect("the race does not show in the usual order");
    let found = (1..10_000).find_map(|seed| run_with_the_race(seed).err());
    let found = found.expect("some order shows the race");
    println!("{found}");

    let replayed = run_with_the_race(found.seed()).expect_err("a seed always gives the same run");
    assert_eq!(replayed.to_string(), found.to_string());
    println!("seed {} fails in the same way again", found.seed());
}
