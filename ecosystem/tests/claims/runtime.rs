//! Crates that reach into the thread or the stack that they run on.

use std::cell::RefCell;

use gonet::sync::Chan;
use gonet::{defer, go, gosched};
use miniz_oxide::deflate::core::CompressorOxide;
use opentelemetry::{Context, ContextGuard};

use crate::child::{join, succeeds};

/// `GzEncoder::new` does this with its default backend, which gonet's feature `http` replaces here.
#[test]
fn the_state_of_flate2s_default_backend_fits_the_default_stack() {
    succeeds(|| {
        assert_eq!(Box::<CompressorOxide>::default().adler32(), 1);
        Ok(())
    });
}

#[inline(never)]
fn switch_often() {
    let (ping, pong) = (Chan::new(0), Chan::new(0));
    go!([ping, pong] ping.iter().try_for_each(|n| pong.send(n)));
    for n in 0..20_000 {
        ping.send(n).unwrap();
        assert_eq!(pong.recv(), Some(n));
        join(go(gosched));
    }
    ping.close();
}

#[test]
fn pprof_samples_goroutines_that_switch_all_the_time() {
    succeeds(|| {
        let profiler = pprof::ProfilerGuard::new(5000)?;
        let samples = || {
            anyhow::Ok(
                profiler
                    .report()
                    .build_unresolved()?
                    .data
                    .into_values()
                    .sum::<isize>(),
            )
        };
        while samples()? < 1000 {
            switch_often();
        }
        let report = profiler.report().build()?;
        let mut symbols = report.data.keys().flat_map(|stack| &stack.frames).flatten();
        assert!(symbols.any(|symbol| symbol.name().contains("switch_often")));
        Ok(())
    });
}

thread_local!(static ATTACHED: RefCell<Option<ContextGuard>> = const { RefCell::new(None) });

/// Attaches `next`, and returns the context that it replaces.
fn replace(next: Option<Context>) -> Option<Context> {
    let replaced = ATTACHED.take().map(|_guard| Context::current());
    ATTACHED.set(next.map(Context::attach));
    replaced
}

fn with_context<T>(context: Context, f: impl FnOnce() -> T) -> T {
    let outer = replace(Some(context));
    defer! { replace(outer); }
    f()
}

#[test]
fn a_hook_keeps_an_opentelemetry_context_with_its_goroutine() {
    succeeds(|| {
        gonet::runtime::add_switch_hook(|| replace(None), |context| drop(replace(context)));
        let after_a_switch = || {
            gosched();
            Context::current().get::<u32>().copied()
        };
        let request = |id: u32| {
            go(move || {
                with_context(Context::new().with_value(id), || {
                    let inner = with_context(Context::new().with_value(id + 100), after_a_switch);
                    assert_eq!((inner, after_a_switch()), (Some(id + 100), Some(id)));
                    assert_eq!(join(go(after_a_switch)), None);
                });
                assert_eq!(after_a_switch(), None);
            })
        };
        Vec::from_iter((0..20).map(request))
            .into_iter()
            .for_each(join);
        Ok(())
    });
}
