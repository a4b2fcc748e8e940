//! The spans and the scoped dispatcher of `tracing` follow their goroutine.

use std::io;
use std::sync::{Arc, Mutex};

use gonet::sync::Chan;
use gonet::time::sleep;
use gonet::{blocking, go, gosched};
use tracing::subscriber::{set_default, set_global_default, with_default};
use tracing::{Level, Span, Subscriber, debug, error, info, info_span};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

use crate::common::{Child, ms, near, on_goroutine};
use crate::support::{Gate, join_all};

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Log {
    fn subscriber(&self, span_events: FmtSpan) -> impl Subscriber + use<> {
        let log = self.clone();
        let bare = tracing_subscriber::fmt()
            .without_time()
            .with_level(false)
            .with_target(false);
        bare.with_span_events(span_events)
            .with_writer(move || log.clone())
            .finish()
    }

    fn lines(&self) -> Vec<String> {
        let text = String::from_utf8(self.0.lock().unwrap().clone()).unwrap();
        text.lines().map(|line| line.trim().to_owned()).collect()
    }
}

#[test]
fn a_blocking_call_is_in_its_callers_span_and_leaves_none_on_the_thread() {
    Child::new().workers(1).run(|| {
        let log = Log::default();
        set_global_default(log.subscriber(FmtSpan::NONE)).unwrap();
        on_goroutine(|| {
            info_span!("request").in_scope(|| blocking(|| info!("inside")));
            blocking(|| info!("outside"));
        });
        assert_eq!(log.lines(), ["request: inside", "outside"]);
    });
}

#[test]
fn each_line_has_the_spans_of_its_own_goroutine_and_every_span_closes() {
    Child::new().workers(1).run(|| {
        let log = Log::default();
        set_global_default(log.subscriber(FmtSpan::CLOSE)).unwrap();
        let request = |id: u64| {
            go(move || {
                let _request = info_span!("request", id).entered();
                sleep(ms(id % 3));
                let step = info_span!("step");
                let _twice = (step.enter(), step.enter());
                gosched();
                info!(id);
                go(|| assert!(Span::current().is_none())).join().unwrap();
            })
        };
        join_all(Vec::from_iter((0..200).map(request)));
        let mut expected = Vec::from_iter((0..200).flat_map(|id| {
            [
                format!(":step: id={id}"),
                ":step: close".into(),
                ": close".into(),
            ]
            .map(|rest| format!("request{{id={id}}}{rest}"))
        }));
        let mut lines = log.lines();
        expected.sort();
        lines.sort();
        assert_eq!(lines, expected);
    });
}

#[test]
fn a_scoped_dispatcher_gets_the_lines_of_its_own_goroutine_alone() {
    Child::new().workers(1).run(|| {
        let (gate, logs) = (Gate::new(), [(); 3].map(|()| Log::default()));
        let scoped = [0, 1, 2].map(|id| {
            let subscriber = logs[id].subscriber(FmtSpan::NONE);
            go!([gate] {
                with_default(subscriber, || {
                    let _span = info_span!("scoped", id).entered();
                    gate.wait();
                    sleep(ms(3 - id as u64));
                    info!("inside");
                });
                gosched();
                info!("outside");
            })
        });
        go(|| info!("before any global subscriber")).join().unwrap();
        let global = Log::default();
        set_global_default(global.subscriber(FmtSpan::NONE)).unwrap();
        go(|| info!("neighbour")).join().unwrap();
        gate.open();
        join_all(scoped);
        assert_eq!(
            global.lines(),
            ["neighbour", "outside", "outside", "outside"]
        );
        for (id, log) in logs.iter().enumerate() {
            assert_eq!(log.lines(), [format!("scoped{{id={id}}}: inside")]);
        }
    });
}

#[test]
fn spans_of_the_global_subscriber_leave_too_from_under_a_scoped_one() {
    Child::new().workers(1).run(|| {
        let (global, scoped) = (Log::default(), Log::default());
        set_global_default(global.subscriber(FmtSpan::NONE)).unwrap();
        let outer = go(move || {
            let _outer = info_span!("outer").entered();
            let guard = set_default(scoped.subscriber(FmtSpan::NONE));
            go(|| info!("neighbour")).join().unwrap();
            drop(guard);
            info!("own");
        });
        outer.join().unwrap();
        assert_eq!(global.lines(), ["neighbour", "outer: own"]);
    });
}

#[test]
fn a_subscriber_may_write_to_a_channel_that_makes_it_wait() {
    struct ToChannel(Chan<Vec<u8>>);

    impl io::Write for ToChannel {
        fn write(&mut self, line: &[u8]) -> io::Result<usize> {
            self.0.send(line.to_vec()).unwrap();
            Ok(line.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    Child::new().workers(1).run(|| {
        let lines = Chan::new(0);
        let sink = lines.clone();
        let bare = tracing_subscriber::fmt()
            .without_time()
            .with_level(false)
            .with_target(false);
        set_global_default(bare.with_writer(move || ToChannel(sink.clone())).finish()).unwrap();
        for id in 0..50 {
            go(move || info_span!("request", id).in_scope(|| info!(id)));
        }
        let mut lines = go(move || Vec::from_iter(lines.iter().take(50)))
            .join()
            .unwrap();
        let mut expected =
            Vec::from_iter((0..50).map(|id| format!("request{{id={id}}}: id={id}\n").into_bytes()));
        lines.sort();
        expected.sort();
        assert_eq!(lines, expected);
    });
}

#[test]
fn a_switch_in_the_fields_of_a_filtered_event_loses_no_line_of_a_neighbour() {
    Child::new().workers(1).run(|| {
        let (errors, all) = (Log::default(), Log::default());
        let layers =
            [(errors.clone(), Level::ERROR), (all.clone(), Level::DEBUG)].map(|(log, level)| {
                let layer = tracing_subscriber::fmt::layer().with_writer(move || log.clone());
                layer.with_filter(Targets::new().with_target(module_path!(), level))
            });
        set_global_default(tracing_subscriber::registry().with(Vec::from(layers))).unwrap();
        let is_done = Arc::new(gonet::sync::Mutex::new(false));
        let locking = go!([is_done] {
            let mut has_seen_it = false;
            while !has_seen_it {
                debug!(done = { has_seen_it = *is_done.lock(); has_seen_it });
            }
        });
        go(move || {
            for _ in 0..300 {
                error!("failed");
                gosched();
            }
            *is_done.lock() = true;
        });
        locking.join().unwrap();
        for log in [errors, all] {
            let failures = log
                .lines()
                .into_iter()
                .filter(|line| line.ends_with("failed"));
            assert_eq!(failures.count(), 300);
        }
    });
}

#[test]
fn goroutines_that_wait_under_a_scoped_dispatcher_need_no_thread_each() {
    /// std numbers its threads in order.
    fn threads_so_far() -> usize {
        let id = format!("{:?}", std::thread::spawn(|| ()).thread().id());
        id.trim_matches(|c: char| !c.is_ascii_digit())
            .parse()
            .unwrap()
    }

    Child::new().workers(1).run(|| {
        let (gate, log, before) = (Gate::new(), Log::default(), threads_so_far());
        let dispatch = tracing::Dispatch::new(log.subscriber(FmtSpan::NONE));
        let started = Chan::new(1);
        let wait = |_| {
            let (gate, dispatch, has_started) = (gate.clone(), dispatch.clone(), started.clone());
            // On a busy machine, the site could otherwise move to the pool, where each has a thread.
            let waiter = near().go(move || {
                tracing::dispatcher::with_default(&dispatch, || {
                    has_started.send(()).unwrap();
                    gate.wait();
                    info!("inside");
                });
            });
            started.recv();
            waiter.unwrap()
        };
        let waiting = gonet::runtime::scope(|scope| {
            let start_all = scope.go(|| Vec::from_iter((0..1000).map(wait)));
            start_all.join().unwrap()
        });
        go(|| info!("neighbour")).join().unwrap();
        gate.open();
        join_all(waiting);
        assert_eq!(log.lines(), ["inside"; 1000]);
        assert!(threads_so_far() - before < 20);
    });
}

#[test]
fn a_scope_without_a_dispatcher_silences_no_neighbour() {
    Child::new().workers(1).run(|| {
        let log = Log::default();
        set_global_default(log.subscriber(FmtSpan::NONE)).unwrap();
        let silent = go(|| {
            let _none = tracing::dispatcher::set_default(&tracing::Dispatch::none());
            go(|| info!("neighbour")).join().unwrap();
            info!("silenced");
        });
        silent.join().unwrap();
        assert_eq!(log.lines(), ["neighbour"]);
    });
}
