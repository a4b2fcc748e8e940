//! The servers whose connections have a goroutine only while there is a request.

use anyhow::Result;
use gonet::net::{self, DynConn};
use gonet::{io, runtime, time};
use harness::message;
use harness::sizes::{BUFFER, IDLE_TIMEOUT};

use crate::servers::listen;

/// Handles one request, and says whether more can follow.
type Handler = fn(&DynConn) -> Result<bool>;

pub fn serve(handle: Handler) -> Result<()> {
    let listener = listen()?;
    loop {
        await_request(listener.accept()?, handle)?;
    }
}

fn await_request(c: DynConn, handle: Handler) -> Result<()> {
    c.set_deadline(time::from_now(IDLE_TIMEOUT))?;
    net::go_when_readable(c, move |c| {
        if handle(&c).unwrap_or(false) {
            // A conn that refuses a deadline is closed already.
            let _ = await_request(c, handle);
        }
    });
    Ok(())
}

pub fn echo(c: &DynConn) -> Result<bool> {
    let mut buf = [0; BUFFER];
    let n = c.read(&mut buf)?;
    Ok(n > 0 && c.write(&buf[..n])? == n)
}

pub fn compute(c: &DynConn) -> Result<bool> {
    let mut request = [0; message::LEN];
    if io::read_full(c, &mut request)? == 0 {
        return Ok(false);
    }
    message::answer(&mut request, runtime::worker_index().unwrap_or(0));
    c.write(&request)?;
    Ok(true)
}
