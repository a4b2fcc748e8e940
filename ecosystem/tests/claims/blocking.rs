//! Calls that block the thread. Each scenario runs on the worker, and again inside `blocking`.
//!
//! In each, the call waits for something that a neighbour does once it gets to run.

use std::convert::Infallible;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Barrier};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Result, ensure};
use gonet::context::Context;
use gonet::http::{self, ServeMux};
use gonet::sync::Chan;
use gonet::{go, time};

use crate::child::{blocks_the_worker, succeeds};

#[derive(Clone, Copy)]
enum Place {
    Worker,
    Blocking,
}

impl Place {
    /// Makes `call` here, while a goroutine that has started on the worker is about to `release` it.
    fn call<T: Send>(
        self,
        call: impl FnOnce() -> T + Send,
        release: impl FnOnce() + Send + 'static,
    ) -> T {
        let (started, gate) = (Chan::new(1), Chan::<()>::new(0));
        go!([started, gate] {
            started.send(()).unwrap();
            gate.recv();
            release();
        });
        started.recv();
        gate.close();
        match self {
            Self::Worker => call(),
            Self::Blocking => gonet::blocking(call),
        }
    }
}

struct Manager;

impl r2d2::ManageConnection for Manager {
    type Connection = ();
    type Error = Infallible;

    fn connect(&self) -> Result<(), Infallible> {
        Ok(())
    }

    fn is_valid(&self, (): &mut ()) -> Result<(), Infallible> {
        Ok(())
    }

    fn has_broken(&self, (): &mut ()) -> bool {
        false
    }
}

fn exhausted_pool(place: Place) -> Result<()> {
    let pool = r2d2::Pool::builder().max_size(1).build(Manager)?;
    let only = pool.get()?;
    place.call(|| pool.get(), || drop(only))?;
    Ok(())
}

#[test]
fn an_exhausted_r2d2_pool_blocks_the_worker() {
    blocks_the_worker(|| exhausted_pool(Place::Worker));
}

#[test]
fn r2d2_works_inside_blocking() {
    succeeds(|| exhausted_pool(Place::Blocking));
}

#[test]
fn a_handler_that_blocks_its_thread_does_not_stop_the_server() {
    succeeds(|| {
        let (entered, meeting) = (Chan::new(2), Arc::new(Barrier::new(2)));
        let (arrivals, mut mux) = (entered.clone(), ServeMux::new());
        let meet = http::handler_func(move |_, _| {
            arrivals.try_send(()).unwrap();
            meeting.wait();
            Ok(())
        });
        mux.handle("/", meet);
        let url = format!("http://{}/", crate::http::serve(mux)?);
        let visit = || crate::adapted::agent(None).get(&url).call().map(drop);
        gonet::blocking(|| {
            thread::scope(|threads| {
                let first = threads.spawn(visit);
                entered.recv();
                visit()?;
                Ok(first.join().unwrap()?)
            })
        })
    });
}

fn std_socket(place: Place) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut client = TcpStream::connect(listener.local_addr()?)?;
    let (mut server, _) = listener.accept()?;
    let write = move || server.write_all(b"x").unwrap();
    Ok(place.call(|| client.read_exact(&mut [0]), write)?)
}

#[test]
fn a_std_socket_blocks_the_worker() {
    blocks_the_worker(|| std_socket(Place::Worker));
}

#[test]
fn a_std_socket_works_inside_blocking() {
    succeeds(|| std_socket(Place::Blocking));
}

/// A FIFO stands for a slow disk.
fn slow_file(place: Place) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("fifo");
    ensure!(Command::new("mkfifo").arg(&path).status()?.success());
    let mut reader = fs::File::options().read(true).write(true).open(path)?;
    let mut writer = reader.try_clone()?;
    folder.close()?;
    let write = move || writer.write_all(b"x").unwrap();
    Ok(place.call(|| reader.read_exact(&mut [0]), write)?)
}

#[test]
fn a_slow_file_blocks_the_worker() {
    blocks_the_worker(|| slow_file(Place::Worker));
}

#[test]
fn a_slow_file_works_inside_blocking() {
    succeeds(|| slow_file(Place::Blocking));
}

#[test]
fn a_std_sleep_blocks_the_worker() {
    blocks_the_worker(|| {
        Place::Worker.call(|| thread::sleep(Duration::MAX), || ());
        Ok(())
    });
}

#[test]
fn a_context_does_not_end_blocking_but_can_end_the_wait_for_it() {
    succeeds(|| {
        let (ctx, _cancel) = Context::background().with_timeout(Duration::from_millis(1));
        let (start, pause) = (time::now(), Duration::from_millis(50));
        ctx.run(|| gonet::blocking(|| thread::sleep(pause)));
        assert!(time::since(start) >= pause);

        let ended = Chan::<()>::new(0);
        go!([ended] { gonet::blocking(|| thread::sleep(Duration::MAX)); ended.close() });
        gonet::select! {
            recv(ended) -> _ => panic!("the call has ended"),
            recv(ctx.done()) => {}
        }
        Ok(())
    });
}
