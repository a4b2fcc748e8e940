//! A contender's process, and what the kernel says that it has used.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

/// How long a program may take to speak or to end, beyond the time that it was asked to run for.
const PATIENCE: Duration = Duration::from_secs(60);

/// A running program. Dropping it kills it.
#[derive(Debug)]
pub struct Program(Child);

impl Program {
    /// Starts `command`, and waits for the one line that it prints within about `duration`.
    pub fn start(command: &mut Command, duration: Duration) -> Result<(Self, String)> {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut program = Self(child.with_context(|| format!("cannot run {command:?}"))?);
        let stdout = program.0.stdout.take().expect("the output is piped");
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || {
            BufReader::new(stdout)
                .lines()
                .try_for_each(|line| sender.send(line))
        });
        match receiver.recv_timeout(duration + PATIENCE) {
            Ok(line) => Ok((program, line?)),
            Err(mpsc::RecvTimeoutError::Timeout) => bail!("the program hangs"),
            Err(mpsc::RecvTimeoutError::Disconnected) => {
                bail!("the program printed nothing ({})", program.0.wait()?)
            }
        }
    }

    /// Lets the program end by itself, so that a profiler around it can write its results.
    pub fn finish(mut self) -> Result<()> {
        drop(self.0.stdin.take());
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            if let Some(status) = self.0.try_wait()? {
                ensure!(status.success(), "the program failed ({status})");
                return Ok(());
            }
            thread::sleep(Duration::from_millis(2));
        }
        bail!("the program does not end")
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // Both do nothing to a child that has been waited for.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A program that serves a load client.
#[derive(Clone, Copy, Debug)]
pub struct Server {
    pub pid: Pid,
    pub address: SocketAddr,
}

impl Server {
    /// Reads a server's announcement.
    pub fn announced(line: &str) -> Result<Self> {
        let (pid, address) = line.split_once(' ').context("no address was announced")?;
        let address = loopback_address(address)?;
        let pid = Pid::from_raw(pid.parse()?);
        Ok(Self { pid, address })
    }
}

/// Parses an address that a program has given, which must be on loopback.
pub fn loopback_address(text: &str) -> Result<SocketAddr> {
    let address: SocketAddr = text.parse()?;
    ensure!(address.ip().is_loopback(), "{address} is not on loopback");
    Ok(address)
}

/// The user and system time of all of a process's threads.
pub fn cpu_time(pid: Pid) -> Result<Duration> {
    Ok(clock_getcpuclockid(pid)?.now()?.into())
}

/// The bytes of a process's resident pages and page tables.
pub fn memory(pid: Pid) -> Result<f64> {
    let status = procfs::process::Process::new(pid.as_raw())?.status()?;
    let (resident, tables) = status
        .vmrss
        .zip(status.vmpte)
        .context("the program has ended")?;
    Ok((resident + tables) as f64 * 1024.0)
}
