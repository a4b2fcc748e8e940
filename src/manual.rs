//! Makes doc tests of the Rust in the README and in `docs/`.

#[cfg(feature = "sim")]
#[doc = include_str!("../README.md")]
mod readme {}

#[doc = include_str!("../docs/scheduling.md")]
mod scheduling {}

#[doc = include_str!("../docs/porting.md")]
mod porting {}

#[doc = include_str!("../docs/porting-conns.md")]
mod porting_conns {}

#[doc = include_str!("../docs/porting-contexts.md")]
mod porting_contexts {}

#[doc = include_str!("../docs/porting-goroutines.md")]
mod porting_goroutines {}

#[doc = include_str!("../docs/porting-libraries.md")]
mod porting_libraries {}

#[cfg(feature = "tls")]
#[doc = include_str!("../docs/porting-tls.md")]
mod porting_tls {}

#[cfg(all(feature = "http", feature = "signal", feature = "tls"))]
#[doc = include_str!("../docs/http.md")]
mod http {}

#[cfg(feature = "http")]
#[doc = include_str!("../docs/http-client.md")]
mod http_client {}

#[cfg(feature = "http")]
#[doc = include_str!("../docs/web.md")]
mod web {}

#[cfg(feature = "sim")]
#[doc = include_str!("../docs/testing-your-code.md")]
mod testing_your_code {}

#[cfg(feature = "dns")]
#[doc = include_str!("../docs/static.md")]
mod static_binaries {}
