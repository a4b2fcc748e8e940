//! Goroutines that wait, hog or use their stack on demand, and what `/proc` says of the process.

use std::hint::black_box;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, io};

use gonet::runtime::{self, Builder, JoinHandle};
use gonet::sync::WaitGroup;

use crate::common::eventually;

pub(crate) const MUSL: bool = cfg!(target_env = "musl");

/// Keeps goroutines parked until it is opened.
#[derive(Clone)]
pub(crate) struct Gate(WaitGroup);

impl Gate {
    pub(crate) fn new() -> Self {
        let closed = WaitGroup::new();
        closed.add(1);
        Self(closed)
    }

    pub(crate) fn wait(&self) {
        self.0.wait();
    }

    pub(crate) fn open(&self) {
        self.0.done();
    }

    /// Spawns a goroutine that waits here and then returns its worker.
    pub(crate) fn try_hold(&self, builder: Builder) -> io::Result<JoinHandle<Option<usize>>> {
        let gate = self.clone();
        builder.go(move || {
            gate.wait();
            runtime::worker_index()
        })
    }

    pub(crate) fn hold(&self, count: usize) -> Vec<JoinHandle<Option<usize>>> {
        (0..count)
            .map(|_| self.try_hold(Builder::new()).unwrap())
            .collect()
    }
}

/// A goroutine, named "hog", that blocks its worker's thread until this is dropped.
pub(crate) struct Hog {
    pub(crate) worker: usize,
    _release: mpsc::Sender<()>,
}

impl Hog {
    #[track_caller]
    pub(crate) fn start() -> Self {
        Self::after(|| ()).0
    }

    /// Runs `first` on the goroutine, just before it blocks.
    #[track_caller]
    pub(crate) fn after<T: Send + 'static>(
        first: impl FnOnce() -> T + Send + 'static,
    ) -> (Self, T) {
        let (started, has_started) = mpsc::channel();
        let (_release, released) = mpsc::channel();
        let hog = move || {
            started.send((first(), runtime::worker_index())).unwrap();
            released.recv().unwrap_err()
        };
        Builder::new().name("hog").go(hog).unwrap();
        let (value, worker) = has_started.recv().unwrap();
        (
            Self {
                worker: worker.unwrap(),
                _release,
            },
            value,
        )
    }
}

/// A client's conn to a new HTTP server, which has answered it once. The client needs no worker.
#[cfg(feature = "http")]
pub(crate) struct IdleHttpConn(io::BufReader<std::net::TcpStream>);

#[cfg(feature = "http")]
impl IdleHttpConn {
    pub(crate) fn new() -> Self {
        use gonet::http::{Request, ResponseWriter, Server};

        let listener = crate::common::tcp_listener();
        let stream = std::net::TcpStream::connect(listener.addr().socket_addr().unwrap()).unwrap();
        let server = Server::new(|_: &mut ResponseWriter, _: &mut Request| Ok(()));
        std::thread::spawn(move || server.serve(listener));
        let mut conn = Self(io::BufReader::new(stream));
        conn.send_request();
        assert_eq!(conn.read_status(), 200);
        conn
    }

    pub(crate) fn send_request(&mut self) {
        let request = b"HEAD / HTTP/1.1\r\nHost: test\r\n\r\n";
        io::Write::write_all(self.0.get_mut(), request).unwrap();
    }

    /// Reads the head of a response.
    pub(crate) fn read_status(&mut self) -> u16 {
        let lines = io::BufRead::lines(&mut self.0).map(Result::unwrap);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        head[0].split(' ').nth(1).unwrap().parse().unwrap()
    }
}

pub(crate) fn join_all<T>(handles: impl IntoIterator<Item = JoinHandle<T>>) -> Vec<T> {
    handles
        .into_iter()
        .map(|handle| handle.join().unwrap())
        .collect()
}

/// Keeps the caller's thread busy.
#[inline(never)]
pub(crate) fn compute(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {}
}

/// Waits, in a child, until its own standard error has `text`.
#[track_caller]
pub(crate) fn wait_for_stderr(text: &str) {
    eventually(&format!("{text:?} is printed"), || {
        let printed = fs::read_to_string("/proc/self/fd/2").unwrap();
        printed.contains(text)
    });
}

/// Writes to at least `kib` KiB of the caller's stack.
#[inline(never)]
pub(crate) fn use_stack(kib: usize) {
    let mut page = [1_u8; 4096];
    black_box(&mut page);
    if kib > 4 {
        use_stack(kib - 4);
    }
    black_box(&page);
}

/// The number on the line of `file` that starts with `field`.
pub(crate) fn proc_field(file: &str, field: &str) -> usize {
    let text = fs::read_to_string(file).unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(field));
    line.unwrap()
        .split_whitespace()
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

pub(crate) fn resident_mib() -> usize {
    proc_field("/proc/self/status", "VmRSS:") >> 10
}

pub(crate) fn thread_count() -> usize {
    proc_field("/proc/self/status", "Threads:")
}

pub(crate) fn mapping_count() -> usize {
    fs::read_to_string("/proc/self/maps")
        .unwrap()
        .lines()
        .count()
}

pub(crate) fn max_mappings() -> usize {
    proc_field("/proc/sys/vm/max_map_count", "")
}

/// Waits until the dump has a line for the goroutine `name` that contains `text`, and returns it.
#[track_caller]
pub(crate) fn dump_line(name: &str, text: &str) -> String {
    let mut found = None;
    eventually(&format!("{name} is shown with {text:?}"), || {
        let is_it = |line: &&str| line.contains(&format!("{name:?}")) && line.contains(text);
        found = runtime::dump()
            .to_string()
            .lines()
            .find(is_it)
            .map(str::to_owned);
        found.is_some()
    });
    found.unwrap()
}
