//! The command line.

use std::error::Error;
use std::time::Duration;

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) address: String,
    pub(crate) upstream: String,
    pub(crate) timeout: Duration,
    pub(crate) idle: Duration,
    pub(crate) half_closed: Duration,
    pub(crate) cert: Option<String>,
    pub(crate) key: Option<String>,
    pub(crate) upstream_ca: Option<String>,
}

impl Options {
    pub(crate) fn parse(mut args: impl Iterator<Item = String>) -> Result<Self, Box<dyn Error>> {
        let mut options = Self {
            address: "127.0.0.1:8000".into(),
            upstream: "127.0.0.1:8080".into(),
            timeout: Duration::from_secs(10),
            idle: Duration::from_secs(3600),
            half_closed: Duration::from_secs(60),
            ..Self::default()
        };
        let mut positions = [&mut options.address, &mut options.upstream];
        let mut positions = positions.iter_mut();
        while let Some(arg) = args.next() {
            let mut value = || args.next().ok_or(format!("{arg} needs a value"));
            match arg.as_str() {
                "--timeout" => options.timeout = seconds(&arg, &value()?)?,
                "--idle" => options.idle = seconds(&arg, &value()?)?,
                "--half-closed" => options.half_closed = seconds(&arg, &value()?)?,
                "--cert" | "--key" | "--upstream-ca" if !cfg!(feature = "tls") => {
                    return Err(format!("{arg} needs a build with --features tls").into());
                }
                "--cert" => options.cert = Some(value()?),
                "--key" => options.key = Some(value()?),
                "--upstream-ca" => options.upstream_ca = Some(value()?),
                _ => match positions.next() {
                    Some(position) if !arg.starts_with('-') => **position = arg,
                    _ => return Err(format!("unexpected argument {arg}").into()),
                },
            }
        }
        // Or else the mistake would show only once a client came.
        gonet::net::split_host_port(&options.upstream)?;
        Ok(options)
    }
}

fn seconds(option: &str, value: &str) -> Result<Duration, String> {
    let seconds = value
        .parse()
        .map_err(|error| format!("{option}: {error}"))?;
    Duration::try_from_secs_f64(seconds).map_err(|error| format!("{option}: {error}"))
}
