//! The C library as a source of answers. Every call here blocks its thread.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_int};
use std::net::SocketAddr;
use std::{io, iter, mem, ptr};

use socket2::SockAddr;

use super::source::{Lookup, Mx, Ns, Srv, absolute, is_numeric};
use crate::context::Context;
use crate::net::errno::is_shortage;
use crate::net::{DnsError, Error, Result, ZonedIp};

pub(super) struct System;

impl Lookup for System {
    fn lookup_ip(&self, _: &Context, network: &str, host: &str) -> Result<Vec<ZonedIp>> {
        let family = match network {
            "ip4" => libc::AF_INET,
            "ip6" => libc::AF_INET6,
            _ => libc::AF_UNSPEC,
        };
        // With these flags, as in Go, a host that has only IPv4 addresses is unsuitable for IPv6
        // rather than unknown.
        let list = AddrInfo::of_name(host, family, libc::AI_V4MAPPED | libc::AI_ALL)?;
        Ok(list.addrs().map(ZonedIp::from).collect())
    }

    fn lookup_addr(&self, _: &Context, addr: ZonedIp) -> Result<Vec<String>> {
        let sockaddr = SockAddr::from(addr.with_port(0));
        let mut name = [0_u8; libc::NI_MAXHOST as usize];
        // SAFETY: both buffers are valid for the lengths given, and no service is asked for.
        look_up(&addr.ip.to_string(), || unsafe {
            libc::getnameinfo(
                sockaddr.as_ptr().cast(),
                sockaddr.len(),
                name.as_mut_ptr().cast(),
                libc::NI_MAXHOST,
                ptr::null_mut(),
                0,
                libc::NI_NAMEREQD,
            )
        })?;
        let name = CStr::from_bytes_until_nul(&name).map_err(Error::other)?;
        Ok(vec![absolute(&name.to_string_lossy())])
    }

    fn lookup_cname(&self, _: &Context, host: &str) -> Result<String> {
        let list = AddrInfo::of_name(host, libc::AF_UNSPEC, libc::AI_CANONNAME)?;
        let canonical = list.canonical_name().map(CStr::to_string_lossy);
        Ok(absolute(canonical.as_deref().unwrap_or(host)))
    }

    fn lookup_mx(&self, _: &Context, _: &str) -> Result<Vec<Mx>> {
        Err(needs_dns_feature("MX"))
    }

    fn lookup_ns(&self, _: &Context, _: &str) -> Result<Vec<Ns>> {
        Err(needs_dns_feature("NS"))
    }

    fn lookup_srv(&self, _: &Context, _: &str) -> Result<(String, Vec<Srv>)> {
        Err(needs_dns_feature("SRV"))
    }

    fn lookup_txt(&self, _: &Context, _: &str) -> Result<Vec<String>> {
        Err(needs_dns_feature("TXT"))
    }
}

fn needs_dns_feature(record_type: &str) -> Error {
    let message = format!("{record_type} lookups need gonet's `dns` feature");
    io::Error::new(io::ErrorKind::Unsupported, message).into()
}

/// Owns the list that a successful `getaddrinfo` made.
struct AddrInfo(*mut libc::addrinfo);

impl AddrInfo {
    /// The C library also reads `127.1`, `0x7f000001` and the octal `127.0.0.011` as addresses.
    /// They would get past a filter that is built on `parse_ip`, so they are no hosts at all.
    fn of_name(host: &str, family: c_int, flags: c_int) -> Result<Self> {
        // A long run of digits alone is no address, and can be the host name of a container.
        let is_dotted_number = is_numeric(host) && host.contains('.');
        if is_dotted_number || Self::get(host, libc::AF_UNSPEC, libc::AI_NUMERICHOST).is_ok() {
            return Err(DnsError::no_such_host(host).into());
        }
        Self::get(host, family, flags)
    }

    fn get(host: &str, family: c_int, flags: c_int) -> Result<Self> {
        let c_host = CString::new(host).map_err(Error::other)?;
        let hints = libc::addrinfo {
            ai_flags: flags,
            ai_family: family,
            // Otherwise each address comes once for every type of socket.
            ai_socktype: libc::SOCK_STREAM,
            // SAFETY: the fields are integers and raw pointers, for which zero is valid.
            ..unsafe { mem::zeroed() }
        };
        let mut list = ptr::null_mut();
        // SAFETY: the name ends in NUL, the service may be null, and the rest are live locals.
        look_up(host, || unsafe {
            libc::getaddrinfo(c_host.as_ptr(), ptr::null(), &hints, &mut list)
        })?;
        Ok(Self(list))
    }

    fn entries(&self) -> impl Iterator<Item = &libc::addrinfo> {
        // SAFETY: each link is null or points to an entry that lives as long as `self`.
        let follow = |link: *mut libc::addrinfo| unsafe { link.as_ref() };
        iter::successors(follow(self.0), move |entry| follow(entry.ai_next))
    }

    fn addrs(&self) -> impl Iterator<Item = SocketAddr> {
        self.entries().filter_map(|entry| {
            let mut storage = socket2::SockAddrStorage::zeroed();
            let len = entry.ai_addrlen.min(storage.size_of());
            let (from, to) = (entry.ai_addr.cast::<u8>(), (&raw mut storage).cast::<u8>());
            // SAFETY: the entry's address has `ai_addrlen` bytes, and `len` fits the storage.
            unsafe { ptr::copy_nonoverlapping(from, to, len as usize) };
            // SAFETY: the storage now holds an address of that length, with its family.
            unsafe { SockAddr::new(storage, len) }.as_socket()
        })
    }

    fn canonical_name(&self) -> Option<&CStr> {
        let name = self.entries().next()?.ai_canonname;
        // SAFETY: unless null, it is a C string that lives as long as the list.
        (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })
    }
}

impl Drop for AddrInfo {
    fn drop(&mut self) {
        // SAFETY: the list came from `getaddrinfo`, and nothing borrows from it any more.
        unsafe { libc::freeaddrinfo(self.0) }
    }
}

/// Makes a `call` that returns an `EAI_` code, and reports its failure as one to look up `name`.
fn look_up(name: &str, call: impl FnOnce() -> c_int) -> Result<()> {
    crate::runtime::sim::refuse("lookups by a system resolver from outside")?;
    // SAFETY: the call has no preconditions.
    let errno = unsafe { libc::__errno_location() };
    // SAFETY: that is this thread's `errno`. Left as it is, an old error could pass for the call's.
    unsafe { errno.write(0) };
    let code = call();
    let errno = io::Error::last_os_error();
    let error = match code {
        0 => return Ok(()),
        // When glibc cannot open its own configuration, it says that there is no such name.
        _ if is_shortage(&errno) => DnsError::new(name, errno),
        libc::EAI_NONAME | libc::EAI_NODATA => DnsError::no_such_host(name),
        // glibc can lose the error number when it runs out of descriptors.
        libc::EAI_SYSTEM if errno.raw_os_error() == Some(0) => {
            DnsError::new(name, io::Error::from_raw_os_error(libc::EMFILE))
        }
        libc::EAI_SYSTEM => DnsError::new(name, errno),
        libc::EAI_AGAIN => DnsError::new(name, describe(code)).temporary(),
        _ => DnsError::new(name, describe(code)),
    };
    Err(error.into())
}

fn describe(code: c_int) -> Error {
    // These are the two that a server can cause. musl has other words for them than glibc.
    match code {
        libc::EAI_AGAIN => return Error::other("Temporary failure in name resolution"),
        libc::EAI_FAIL => return Error::other("Non-recoverable failure in name resolution"),
        _ => {}
    }
    // SAFETY: it accepts any code.
    let text = unsafe { libc::gai_strerror(code) };
    // SAFETY: what it returns is a static C string.
    Error::other(unsafe { CStr::from_ptr(text) }.to_string_lossy())
}
