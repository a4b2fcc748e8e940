//! The programs that move bytes.

use std::collections::HashMap;
use std::thread;

use anyhow::{Result, ensure};
use gonet::net::{self, Datagram, DynConn, DynListener, UdpConn};
use gonet::sync::Chan;
use gonet::{defer, go, io, runtime, time};
use harness::message::{self, Message};
use harness::sizes::{BUFFER, DIAL_BATCH, FRAME, IDLE_TIMEOUT, LOOPBACK, PIPELINE_CAPACITY, QUERY};
use harness::{Args, Meter};

use crate::wait_for;

const DATAGRAM_BATCH: usize = 32;

type Handler = fn(DynConn) -> Result<()>;

/// Listens, and tells the driver where.
pub fn listen() -> Result<DynListener> {
    let listener = net::listen("tcp", LOOPBACK)?;
    harness::announce_server(listener.addr());
    Ok(listener)
}

pub fn serve(handle: Handler) -> Result<()> {
    accept_loop(&listen()?, handle)
}

/// Starts a server within this process, and returns its address.
pub fn start(handle: Handler) -> Result<String> {
    let listener = net::listen("tcp", LOOPBACK)?;
    let address = listener.addr().to_string();
    go(move || accept_loop(&listener, handle));
    Ok(address)
}

pub fn accept_loop(
    listener: &DynListener,
    handle: impl Fn(DynConn) -> Result<()> + Clone + Send + 'static,
) -> Result<()> {
    loop {
        let (c, handle) = (listener.accept()?, handle.clone());
        go(move || handle(c));
    }
}

/// Passes on what arrives, and pushes the deadline forward each time.
fn read_requests<T>(c: &DynConn, handle: impl Fn(&[u8]) -> Result<T>) -> Result<()> {
    let mut buf = [0; BUFFER];
    loop {
        c.set_deadline(time::from_now(IDLE_TIMEOUT))?;
        match c.read(&mut buf)? {
            0 => return Ok(()),
            n => handle(&buf[..n])?,
        };
    }
}

pub fn echo(c: DynConn) -> Result<()> {
    read_requests(&c, |request| Ok(c.write(request)?))
}

pub fn blocking_echo(c: DynConn) -> Result<()> {
    read_requests(&c, |request| {
        thread::sleep(QUERY);
        Ok(c.write(request)?)
    })
}

pub fn pipeline(c: DynConn) -> Result<()> {
    let requests = Chan::<Vec<u8>>::new(PIPELINE_CAPACITY);
    let replies = Chan::new(PIPELINE_CAPACITY);
    defer! { requests.close(); }
    go!([requests, replies] {
        defer! { replies.close(); }
        requests.iter().try_for_each(|request| replies.send(request))
    });
    go!([c] {
        for reply in &replies {
            if c.write(&reply).is_err() {
                let _ = c.close();
            }
        }
    });
    read_requests(&c, |request| Ok(requests.send(request.to_vec())?))
}

pub fn compute(c: DynConn) -> Result<()> {
    let worker = runtime::worker_index().unwrap_or(0);
    answer_requests(&c, |_| worker)
}

/// Does the work that each request asks for. `report` gives the number that a reply can carry.
pub fn answer_requests(c: &DynConn, report: impl Fn(&Message) -> usize) -> Result<()> {
    let mut request = [0; message::LEN];
    loop {
        c.set_deadline(time::from_now(IDLE_TIMEOUT))?;
        if io::read_full(c, &mut request)? == 0 {
            return Ok(());
        }
        let report = report(&request);
        message::answer(&mut request, report);
        c.write(&request)?;
    }
}

/// One reader, one writer, and a goroutine for each stream that echoes its frames.
pub fn mux(c: DynConn) -> Result<()> {
    let replies = Chan::<Vec<u8>>::new(PIPELINE_CAPACITY);
    go!([c, replies] replies.iter().try_for_each(|frame| c.write(&frame).map(drop)));
    let mut streams = HashMap::new();
    loop {
        let mut frame = vec![0; FRAME];
        if io::read_full(&c, &mut frame)? == 0 {
            return Ok(());
        }
        let stream = streams.entry(frame[0]).or_insert_with(|| {
            let frames = Chan::new(PIPELINE_CAPACITY);
            go!([frames, replies] frames.iter().try_for_each(|frame| replies.send(frame)));
            frames
        });
        stream.send(frame)?;
    }
}

pub fn copy(c: DynConn) -> Result<()> {
    io::copy(&c, &c)?;
    Ok(())
}

fn listen_udp() -> Result<UdpConn> {
    let c = net::listen_udp("udp", LOOPBACK.parse()?)?;
    harness::announce_server(c.local_addr());
    Ok(c)
}

pub fn udp() -> Result<()> {
    let c = listen_udp()?;
    let mut buf = [0; BUFFER];
    loop {
        let (n, from) = c.read_from_udp(&mut buf)?;
        c.write_to_udp(&buf[..n], from)?;
    }
}

pub fn udp_batch() -> Result<()> {
    let c = listen_udp()?;
    let mut batch = vec![Datagram::with_capacity(BUFFER); DATAGRAM_BATCH];
    loop {
        let count = c.read_batch(&mut batch)?;
        c.write_batch(&batch[..count])?;
    }
}

pub fn dial(args: &Args) -> Result<()> {
    dial_repeatedly(&start(echo_one_byte)?, args)
}

/// The same with the accept loop on the calling thread, which is not a goroutine.
pub fn dial_main(args: Args) -> Result<()> {
    let listener = net::listen("tcp", LOOPBACK)?;
    let client = go!([listener] {
        defer! { let _ = listener.close(); }
        dial_repeatedly(&listener.addr().to_string(), &args)
    });
    match accept_loop(&listener, echo_one_byte) {
        Err(error) if error.downcast_ref().is_some_and(net::Error::is_closed) => wait_for(client),
        failure => failure,
    }
}

fn dial_repeatedly(address: &str, args: &Args) -> Result<()> {
    let mut buf = [0; 2];
    let mut meter = Meter::start(args.duration, DIAL_BATCH);
    while meter.wants_batch() {
        for _ in 0..DIAL_BATCH {
            let c = net::dial("tcp", address)?;
            c.write(b"x")?;
            let reads = (c.read(&mut buf)?, c.read(&mut buf)?);
            ensure!(reads == (1, 0), "the reply is not one byte");
        }
    }
    Ok(())
}

fn echo_one_byte(c: DynConn) -> Result<()> {
    let mut byte = [0];
    let n = c.read(&mut byte)?;
    c.write(&byte[..n])?;
    Ok(())
}
