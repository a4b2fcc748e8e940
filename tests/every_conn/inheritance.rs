//! What a program that the process starts is given.

use std::collections::BTreeSet;
use std::fs;
use std::os::fd::AsFd;
use std::process::Command;

use gonet::{go, io, runtime};

use crate::common::{Child, blocked, tcp, tcp_pair};
use crate::kinds::{conns, pass_a_byte, socket_servers};

/// The descriptor numbers that are open in a new program.
fn inherited() -> BTreeSet<String> {
    let listing = Command::new("ls").arg("/proc/self/fd").output().unwrap();
    assert!(listing.status.success());
    let listing = String::from_utf8(listing.stdout).unwrap();
    listing.lines().map(String::from).collect()
}

#[test]
fn no_descriptor_of_a_socket_a_copy_or_the_runtime_survives_an_exec() {
    Child::new().workers(2).run(|| {
        let before = inherited();

        go(|| ()).join().unwrap();
        runtime::dump_on_sigquit().unwrap();
        let _conns = Vec::from_iter(conns().map(|kind| (kind.open)()));
        let _servers = Vec::from_iter(socket_servers().map(|server| {
            let ends = ((server.dial)(), server.listener.accept().unwrap());
            (ends, server)
        }));

        // A duplicate, and the placeholder that keeps a lent number after a close.
        let (lent, _peer) = tcp_pair();
        let _duplicate = tcp(&lent).file().unwrap();
        let _number = tcp(&lent).as_fd();
        lent.close().unwrap();

        // A copy that has moved a byte keeps a kernel pipe for the next.
        let ((near, source), (sink, far)) = (tcp_pair(), tcp_pair());
        let pipes = || {
            let entries = fs::read_dir("/proc/self/fd").unwrap();
            let targets = entries.filter_map(|entry| fs::read_link(entry.unwrap().path()).ok());
            let is_pipe = |target: &str| target.starts_with("pipe:");
            targets.filter(|to| is_pipe(&to.to_string_lossy())).count()
        };
        let pipes_before = pipes();
        let _copying = blocked(move || io::copy(&sink, &source));
        pass_a_byte(&near, &far);
        assert_eq!(pipes(), pipes_before + 2);

        assert_eq!(inherited(), before);
    });
}
