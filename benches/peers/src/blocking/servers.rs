//! The programs that use sockets. These have timeouts, set once, in place of deadlines.

use std::io::{self, Read, Write};

use anyhow::{Result, ensure};
use harness::sizes::{BUFFER, COPY_BUFFER, DIAL_BATCH, IDLE_TIMEOUT, LOOPBACK, PIPELINE_CAPACITY};
use harness::{Args, Meter, message};

use crate::net::{TcpListener, TcpStream, UdpSocket};
use crate::{channel, spawn};

type Handler = fn(TcpStream) -> Result<()>;

pub fn serve(handle: Handler) -> Result<()> {
    let listener = TcpListener::bind(LOOPBACK)?;
    harness::announce_server(listener.local_addr()?);
    accept_loop(&listener, handle)
}

fn accept_loop(listener: &TcpListener, handle: Handler) -> Result<()> {
    loop {
        let (stream, _) = listener.accept()?;
        stream.set_nodelay(true)?;
        spawn(move || handle(stream));
    }
}

fn set_timeouts(stream: &TcpStream) -> io::Result<()> {
    stream.set_read_timeout(Some(IDLE_TIMEOUT))?;
    stream.set_write_timeout(Some(IDLE_TIMEOUT))
}

pub fn echo(mut stream: TcpStream) -> Result<()> {
    set_timeouts(&stream)?;
    let mut buf = [0; BUFFER];
    while let n @ 1.. = stream.read(&mut buf)? {
        stream.write_all(&buf[..n])?;
    }
    Ok(())
}

pub fn pipeline(mut stream: TcpStream) -> Result<()> {
    set_timeouts(&stream)?;
    let mut writer = stream.try_clone()?;
    let (to_handler, requests) = channel::<Vec<u8>>(PIPELINE_CAPACITY);
    let (to_writer, replies) = channel(PIPELINE_CAPACITY);
    spawn(move || {
        requests
            .iter()
            .try_for_each(|request| to_writer.send(request))
    });
    spawn(move || {
        replies
            .iter()
            .try_for_each(|reply| writer.write_all(&reply))
    });
    let mut buf = [0; BUFFER];
    while let n @ 1.. = stream.read(&mut buf)? {
        to_handler.send(buf[..n].to_vec())?;
    }
    Ok(())
}

pub fn compute(mut stream: TcpStream) -> Result<()> {
    set_timeouts(&stream)?;
    let mut request = [0; message::LEN];
    loop {
        stream.read_exact(&mut request)?;
        message::answer(&mut request, 0);
        stream.write_all(&request)?;
    }
}

pub fn copy(mut stream: TcpStream) -> Result<()> {
    let mut reader = io::BufReader::with_capacity(COPY_BUFFER, stream.try_clone()?);
    io::copy(&mut reader, &mut stream)?;
    Ok(())
}

pub fn udp() -> Result<()> {
    let socket = UdpSocket::bind(LOOPBACK)?;
    harness::announce_server(socket.local_addr()?);
    let mut buf = [0; BUFFER];
    loop {
        let (n, from) = socket.recv_from(&mut buf)?;
        socket.send_to(&buf[..n], from)?;
    }
}

pub fn dial(args: &Args) -> Result<()> {
    let listener = TcpListener::bind(LOOPBACK)?;
    let address = listener.local_addr()?;
    spawn(move || accept_loop(&listener, echo_one_byte));
    let mut buf = [0; 2];
    let mut meter = Meter::start(args.duration, DIAL_BATCH);
    while meter.wants_batch() {
        for _ in 0..DIAL_BATCH {
            let mut stream = TcpStream::connect(address)?;
            stream.set_nodelay(true)?;
            stream.write_all(b"x")?;
            let reads = (stream.read(&mut buf)?, stream.read(&mut buf)?);
            ensure!(reads == (1, 0), "the reply is not one byte");
        }
    }
    Ok(())
}

fn echo_one_byte(mut stream: TcpStream) -> Result<()> {
    let mut byte = [0];
    stream.read_exact(&mut byte)?;
    Ok(stream.write_all(&byte)?)
}
