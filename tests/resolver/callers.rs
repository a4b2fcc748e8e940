//! Callers share a lookup, and each is free to leave it.

use std::net::IpAddr;
use std::sync::mpsc;
use std::time::Instant;

use gonet::context::Context;
use gonet::net::{self, Lookup, Resolver, ZonedIp};
use gonet::runtime::JoinHandle;
use gonet::sync::Chan;

use crate::common::{Child, LATE, blocked, from_both, ms, watchdog};
use crate::fixtures::{background, dns_error, flags, ip};

/// The documented limit for one source.
const THREADS: usize = 128;

/// A call that has reached the source, and waits for the test to answer it.
struct Call {
    question: String,
    ctx: Context,
    answer: mpsc::Sender<IpAddr>,
}

/// Blocks its thread, as the C library does. It panics if a [`Call`] is dropped unanswered.
struct Manual(Chan<Call>);

impl Lookup for Manual {
    fn lookup_ip(&self, ctx: &Context, network: &str, host: &str) -> net::Result<Vec<ZonedIp>> {
        let (answer, answered) = mpsc::channel();
        let call = Call {
            question: format!("{network} {host}"),
            ctx: ctx.clone(),
            answer,
        };
        self.0.send(call).unwrap();
        Ok(vec![
            answered.recv().expect("the mock is told to panic").into(),
        ])
    }
}

impl Call {
    fn reply(self, addr: &str) {
        self.answer.send(ip(addr)).unwrap();
    }
}

fn manual() -> (Resolver, Chan<Call>) {
    let calls = Chan::new(2 * THREADS);
    (Resolver::new(Manual(calls.clone())), calls)
}

type Caller = JoinHandle<net::Result<Vec<IpAddr>>>;

fn waiting(resolver: &Resolver, ctx: &Context, network: &'static str, host: &str) -> Caller {
    let (resolver, ctx, host) = (resolver.clone(), ctx.clone(), host.to_owned());
    blocked(move || resolver.lookup_ip(&ctx, network, &host))
}

#[track_caller]
fn assert_gets(caller: Caller, addr: &str) {
    assert_eq!(caller.join().unwrap().unwrap(), [ip(addr)]);
}

#[test]
fn identical_lookups_are_merged_and_nothing_is_cached() {
    from_both(|| {
        let (resolver, calls) = manual();
        for addr in ["127.0.0.1", "127.0.0.2"] {
            let callers = [(); 3].map(|()| waiting(&resolver, &background(), "ip", "a.test"));
            calls.recv().unwrap().reply(addr);
            callers
                .into_iter()
                .for_each(|caller| assert_gets(caller, addr));
            assert_eq!(calls.len(), 0);
        }
    });
}

#[test]
fn lookups_that_differ_in_family_or_name_are_not_merged() {
    from_both(|| {
        let (resolver, calls) = manual();
        let started = [("ip", "a.test"), ("ip4", "a.test"), ("ip", "b.test")].map(|(net, host)| {
            let caller = waiting(&resolver, &background(), net, host);
            let call = calls.recv().unwrap();
            assert_eq!(call.question, format!("{net} {host}"));
            (caller, call)
        });
        for (n, (caller, call)) in started.into_iter().enumerate() {
            call.reply(&format!("127.0.1.{n}"));
            assert_gets(caller, &format!("127.0.1.{n}"));
        }
    });
}

#[test]
fn the_first_callers_cancel_does_not_fail_a_shared_lookup() {
    from_both(|| {
        let (resolver, calls) = manual();
        let (ctx, cancel) = background().with_cancel();
        let first = waiting(&resolver, &ctx, "ip", "a.test");
        let call = calls.recv().unwrap();
        let second = waiting(&resolver, &background(), "ip", "a.test");

        cancel.cancel();
        let error = first.join().unwrap().unwrap_err();
        assert_eq!(error.to_string(), "lookup a.test: operation was canceled");
        assert!(error.is_canceled() && !error.is_timeout());
        assert_eq!(call.ctx.err(), None);

        let third = waiting(&resolver, &background(), "ip", "a.test");
        call.reply("127.0.0.1");
        assert_gets(second, "127.0.0.1");
        assert_gets(third, "127.0.0.1");
    });
}

#[test]
fn a_lookup_that_everyone_left_is_cancelled_and_forgotten() {
    from_both(|| {
        let (resolver, calls) = manual();
        let (ctx, cancel) = background().with_cancel();
        let first = waiting(&resolver, &ctx, "ip", "a.test");
        let abandoned = calls.recv().unwrap();
        cancel.cancel();
        first.join().unwrap().unwrap_err();
        assert!(abandoned.ctx.err().is_some());

        let second = waiting(&resolver, &background(), "ip", "a.test");
        let fresh = calls.recv().unwrap();
        abandoned.reply("127.0.0.1");
        let third = waiting(&resolver, &background(), "ip", "a.test");
        fresh.reply("127.0.0.2");
        assert_gets(second, "127.0.0.2");
        assert_gets(third, "127.0.0.2");
    });
}

#[test]
fn a_panic_in_the_source_fails_its_callers_and_wedges_nothing() {
    from_both(|| {
        let (resolver, calls) = manual();
        let callers = [(); 2].map(|()| waiting(&resolver, &background(), "ip", "a.test"));
        drop(calls.recv());
        for caller in callers {
            let error = dns_error(caller.join().unwrap());
            assert_eq!(error.to_string(), "lookup a.test: the resolver panicked");
        }
        let again = waiting(&resolver, &background(), "ip", "a.test");
        calls.recv().unwrap().reply("127.0.0.1");
        assert_gets(again, "127.0.0.1");
    });
}

#[test]
fn a_caller_leaves_at_its_deadline_though_the_source_blocks_its_thread() {
    Child::new().workers(1).run(|| {
        from_both(|| {
            let (resolver, _calls) = manual();
            let start = Instant::now();
            let (ctx, _) = background().with_timeout(ms(50));
            let error = resolver.lookup_host(&ctx, "a.test").unwrap_err();
            assert!((ms(50)..LATE).contains(&start.elapsed()));
            assert_eq!(error.to_string(), "lookup a.test: i/o timeout");
            assert!(error.is_deadline_exceeded());
            assert_eq!(
                flags(&dns_error::<()>(Err(error))),
                ["timeout", "temporary"]
            );
        });
    });
}

#[test]
fn an_enclosing_run_ends_a_lookup() {
    from_both(|| {
        let (resolver, calls) = manual();
        let (ctx, cancel) = background().with_cancel();
        let caller = blocked(move || ctx.run(|| resolver.lookup_host(&background(), "a.test")));
        let call = calls.recv().unwrap();
        cancel.cancel();
        assert!(caller.join().unwrap().unwrap_err().is_canceled());
        call.reply("127.0.0.1");
    });
}

#[test]
fn an_ended_context_starts_no_lookup_but_passes_a_literal() {
    from_both(|| {
        let (resolver, calls) = manual();
        let (ctx, cancel) = background().with_cancel();
        cancel.cancel();
        assert!(
            resolver
                .lookup_host(&ctx, "a.test")
                .unwrap_err()
                .is_canceled()
        );
        assert_eq!(resolver.lookup_host(&ctx, "::1").unwrap(), [ip("::1")]);

        let next = waiting(&resolver, &background(), "ip", "b.test");
        let call = calls.recv().unwrap();
        assert_eq!(call.question, "ip b.test");
        call.reply("127.0.0.1");
        assert_gets(next, "127.0.0.1");
    });
}

#[test]
fn the_source_sees_the_callers_values_but_not_its_deadline() {
    from_both(|| {
        let (resolver, calls) = manual();
        let (ctx, _) = background().with_value(7_u8).with_timeout(LATE * 100);
        let caller = waiting(&resolver, &ctx, "ip", "a.test");
        let call = calls.recv().unwrap();
        assert_eq!((call.ctx.value(), call.ctx.deadline()), (Some(&7_u8), None));
        call.reply("127.0.0.1");
        assert_gets(caller, "127.0.0.1");
    });
}

#[test]
fn with_every_thread_hung_callers_still_leave_and_their_jobs_are_skipped() {
    watchdog(|| {
        let (resolver, calls) = manual();
        let hang = |n| {
            let resolver = resolver.clone();
            gonet::go(move || resolver.lookup_host(&background(), &format!("{n}.test")));
            calls.recv().unwrap()
        };
        let mut hung: Vec<_> = (0..THREADS).map(hang).collect();

        let (ctx, _) = background().with_timeout(ms(50));
        assert!(
            resolver
                .lookup_host(&ctx, "abandoned.test")
                .unwrap_err()
                .is_timeout()
        );
        assert_eq!(
            resolver.lookup_host(&background(), "127.0.0.1").unwrap(),
            [ip("127.0.0.1")]
        );
        let nul = dns_error(resolver.lookup_host(&background(), "a\0.test"));
        assert_eq!(nul.reason(), "name contains a NUL byte");
        assert_eq!(gonet::blocking(|| "free"), "free");

        let queued = waiting(&resolver, &background(), "ip", "queued.test");
        assert_eq!(calls.len(), 0);
        hung.pop().unwrap().reply("127.0.0.1");
        let next = calls.recv().unwrap();
        assert_eq!(next.question, "ip queued.test");
        next.reply("127.0.0.2");
        assert_gets(queued, "127.0.0.2");
        hung.into_iter().for_each(|call| call.reply("127.0.0.1"));
    });
}
