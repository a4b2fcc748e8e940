//! Checks of a listener.

use std::sync::Arc;

use super::rig::{Demand, MOMENT, Outcome, Rig, Task, ensure, expect_bytes, read_bytes, write};
use crate::context::Context;
use crate::net::{self, Cause, DynConn, DynListener};
use crate::time;

/// A listener under test, and a way to connect to it.
#[derive(Clone)]
pub(super) struct Server {
    pub(super) listener: DynListener,
    pub(super) dial: Arc<dyn Fn() -> net::Result<DynConn> + Send + Sync>,
}

impl Rig<Server> {
    /// Runs `check`, and closes the listener.
    pub(super) fn check_listener(&self, check: fn(&Self) -> Outcome) -> Outcome {
        check(self)?;
        self.awaiting("the listener to close");
        self.close_listener().join()
    }

    /// It may be closed already.
    pub(super) fn close_listener(&self) -> Task<()> {
        self.spawn(|rig| {
            let _ = rig.listener.close();
            Ok(())
        })
    }

    /// Dials, sends `number` and expects it back. It has a task, since a dial may wait for its accept.
    fn start_client(&self, number: u8) -> Task<DynConn> {
        self.spawn(move |rig| {
            let conn = (rig.dial)().must_succeed("a dial")?;
            write(&conn, &[number])?;
            expect_bytes(&conn, &[number])?;
            Ok(conn)
        })
    }

    /// Accepts a client, and answers it.
    fn serve_one(&self) -> Outcome<DynConn> {
        answer(self.listener.accept())
    }

    /// The two ends of a new connection.
    fn connect(&self) -> Outcome<[DynConn; 2]> {
        self.awaiting("a client to be accepted and answered");
        let client = self.start_client(0);
        let accepted = self.serve_one()?;
        Ok([client.join()?, accepted])
    }

    /// Starts an accept, and gives it a moment to block.
    fn blocked_accept(&self) -> Task<net::Result<DynConn>> {
        let accepting = self.spawn(|rig| Ok(rig.listener.accept()));
        time::sleep(MOMENT);
        accepting
    }
}

fn answer(accepted: net::Result<DynConn>) -> Outcome<DynConn> {
    let conn = accepted.must_succeed("an accept")?;
    write(&conn, &read_bytes(&conn, 1)?)?;
    Ok(conn)
}

pub(super) fn accept(rig: &Rig<Server>) -> Outcome {
    for _ in 0..3 {
        rig.close_all(rig.connect()?)?;
    }
    Ok(())
}

pub(super) fn concurrent_accepts(rig: &Rig<Server>) -> Outcome {
    const CLIENTS: u8 = 16;

    rig.awaiting("each client to be accepted once");
    let clients = Vec::from_iter((0..CLIENTS).map(|number| rig.start_client(number)));
    let mut conns = rig.in_parallel(CLIENTS, |rig, _| rig.serve_one())?;
    for client in clients {
        conns.push(client.join()?);
    }
    rig.close_all(conns)
}

pub(super) fn close(rig: &Rig<Server>) -> Outcome {
    let must_be_closed = |result: net::Result<DynConn>, call| {
        let error = result.must_fail(call)?;
        ensure!(
            error.is_closed(),
            "{call} gave `{error}`, not `Error::closed`"
        );
        Ok(())
    };
    let addr = rig.listener.addr();
    let blocked = [(); 3].map(|()| rig.blocked_accept());
    rig.awaiting("close to return under blocked accepts");
    rig.listener.close().must_succeed("close")?;
    rig.awaiting("every blocked accept to end on close");
    for accepting in blocked {
        must_be_closed(accepting.join()?, "an accept that was blocked at the close")?;
    }
    rig.awaiting("calls on a closed listener to return");
    // A listener may refuse either or ignore it.
    let _ = rig.listener.set_deadline(Some(time::now()));
    let _ = rig.listener.close();
    must_be_closed(rig.listener.accept(), "an accept after close")?;
    let after = rig.listener.addr();
    ensure!(after == addr, "close changed the address {addr} to {after}");
    Ok(())
}

pub(super) fn accepted_conns(rig: &Rig<Server>) -> Outcome {
    let [client, accepted] = rig.connect()?;
    rig.awaiting("an accepted conn to work after its listener's close");
    rig.listener.close().must_succeed("close")?;
    rig.pass(&client, &accepted, b"still")?;
    rig.pass(&accepted, &client, b"open")?;
    rig.close_all([client, accepted])
}

pub(super) fn queued_clients(rig: &Rig<Server>) -> Outcome {
    let client = rig.spawn(|rig| Ok((rig.dial)().and_then(|conn| conn.read(&mut [0]))));
    time::sleep(4 * MOMENT);
    rig.awaiting("a client that was never accepted to notice the close");
    rig.listener.close().must_succeed("close")?;
    let count = client.join()?.unwrap_or(0);
    ensure!(count == 0, "a client that was never accepted read data");
    Ok(())
}

pub(super) fn deadline(rig: &Rig<Server>) -> Outcome {
    let set = |t| rig.listener.set_deadline(t).must_succeed("set_deadline");
    match rig.listener.set_deadline(None) {
        Err(error) if matches!(error.cause(), Cause::Unsupported) => return Ok(()),
        other => other.must_succeed("set_deadline")?,
    }
    rig.awaiting("a new deadline to end a blocked accept");
    let accepting = rig.blocked_accept();
    let at = time::now() + 2 * MOMENT;
    set(Some(at))?;
    accepting.join()?.must_time_out("a blocked accept")?;
    ensure!(time::now() >= at, "an accept timed out before its deadline");

    rig.awaiting("an accept to fail after its deadline");
    let client = rig.start_client(0);
    time::sleep(MOMENT);
    let late = rig.listener.accept();
    late.must_time_out("an accept after its deadline")?;
    rig.awaiting("a client to be accepted once the deadline is cleared");
    set(None)?;
    let accepted = rig.serve_one()?;
    rig.close_all([client.join()?, accepted])
}

pub(super) fn context_run(rig: &Rig<Server>) -> Outcome {
    rig.awaiting("a blocked accept to end with its context");
    let (ctx, cancel) = Context::background().with_cancel();
    let accepting = rig.spawn(move |rig| ctx.run(|| rig.listener.accept()).must_fail("an accept"));
    time::sleep(MOMENT);
    cancel.cancel();
    let error = accepting.join()?;
    ensure!(error.is_canceled(), "a cancelled accept gave `{error}`");
    rig.close_all(rig.connect()?)
}
