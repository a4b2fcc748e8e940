//! Checks that calls end on a close, a half-close or the end of a context.

use std::sync::atomic::AtomicUsize;

use super::rig::{Demand, MOMENT, Outcome, Rig, ensure, expect_bytes, expect_end, flood, write};
use crate::context::Context;
use crate::net::{self, Cause, DynConn};
use crate::time;

fn must_be_closed(result: net::Result<usize>, call: &str) -> Outcome {
    let error = result.must_fail(call)?;
    ensure!(!error.is_timeout(), "{call} gave a timeout: {error}");
    Ok(())
}

pub(super) fn close(rig: &Rig) -> Outcome {
    ends_all_calls(rig, DynConn::close)
}

pub(super) fn abort(rig: &Rig) -> Outcome {
    ends_all_calls(rig, DynConn::abort)
}

fn ends_all_calls(rig: &Rig, close: fn(&DynConn) -> net::Result<()>) -> Outcome {
    rig.awaiting("a write to block");
    let (reader, writer) = (rig.blocked_read(), rig.blocked_write());
    rig.awaiting("close to return under blocked calls");
    // It may have a last message to send, and no room for it.
    let _ = close(&rig.conn);
    rig.awaiting("a blocked read to end on close");
    must_be_closed(reader.join()?, "a read that was blocked at the close")?;
    rig.awaiting("a blocked write to end on close");
    must_be_closed(writer.join()?, "a write that was blocked at the close")?;

    rig.awaiting("calls on a closed conn to fail");
    // A conn may refuse either or ignore it.
    let _ = rig.conn.set_deadline(Some(time::now()));
    let _ = rig.conn.close();
    must_be_closed(rig.conn.read(&mut [0; 16]), "a read after close")?;
    must_be_closed(rig.conn.write(b"late"), "a write after close")
}

pub(super) fn half_close(rig: &Rig) -> Outcome {
    rig.awaiting("the peer's stream to end after close_write");
    let is_supported = rig.spawn(|rig| {
        write(&rig.conn, b"request")?;
        match rig.conn.close_write() {
            Err(error) if matches!(error.cause(), Cause::Unsupported) => Ok(false),
            other => other.must_succeed("close_write").map(|()| true),
        }
    });
    expect_bytes(&rig.peer, b"request")?;
    // On a task, since it gets nothing if there is no half-close.
    let reader = rig.spawn(|rig| Ok(rig.peer.read(&mut [0; 16])));
    if !is_supported.join()? {
        return Ok(());
    }
    let count = reader.join()?.must_succeed("the peer's read")?;
    ensure!(count == 0, "{count} bytes arrived after close_write");
    expect_end(&rig.peer)?;

    rig.awaiting("a reply to arrive after close_write");
    rig.pass(&rig.peer, &rig.conn, b"reply")?;
    must_be_closed(rig.conn.write(b"more"), "a write after close_write")
}

pub(super) fn context_run(rig: &Rig) -> Outcome {
    rig.awaiting("a blocked read and a blocked write to end with their context");
    let (ctx, cancel) = Context::background().with_cancel();
    rig.spawn(move |_| {
        time::sleep(4 * MOMENT);
        cancel.cancel();
        Ok(())
    });
    rig.in_parallel(2, move |rig, number| {
        let error = ctx.run(|| match number {
            0 => rig.conn.read(&mut [0; 16]).must_fail("a blocked read"),
            _ => flood(&rig.conn, &AtomicUsize::new(0)).must_fail("a blocked write"),
        })?;
        ensure!(error.is_canceled(), "a cancelled call gave `{error}`");
        Ok(())
    })?;
    rig.awaiting("a read to work again outside the context");
    rig.pass(&rig.peer, &rig.conn, b"still there")
}
