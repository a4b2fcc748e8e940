//! Masks, the two spellings of IPv4, and addresses as values.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use gonet::net::{self, AddrError, HardwareAddr, IpExt, IpNet, ParseError};

/// Unlike `parse_ip`, this keeps an IPv4-mapped address as it is written.
fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

#[test]
fn a_mask_gives_back_the_size_that_it_was_made_with() {
    for bits in [32, 128] {
        for ones in 0..=bits {
            assert_eq!(
                net::cidr_mask(ones, bits).unwrap().mask_size(),
                Some((ones, bits))
            );
        }
    }
    assert_eq!(net::cidr_mask(12, 32), Some(ip("255.240.0.0")));
    assert_eq!(net::cidr_mask(33, 128), Some(ip("ffff:ffff:8000::")));
}

#[test]
fn there_is_no_mask_of_an_odd_width_or_too_many_ones() {
    for (ones, bits) in [(33, 32), (129, 128), (8, 64), (0, 0)] {
        assert_eq!(net::cidr_mask(ones, bits), None);
    }
}

#[test]
fn a_mask_with_a_gap_has_no_size_and_still_masks() {
    let mask = Ipv4Addr::new(255, 0, 255, 0);
    assert_eq!(mask.mask_size(), None);
    assert_eq!(ip("10.20.30.40").mask(mask), Some(ip("10.0.30.0")));
}

#[test]
fn masking_suits_ipv4_to_either_width() {
    let (narrow, wide) = (
        net::cidr_mask(24, 32).unwrap(),
        net::cidr_mask(120, 128).unwrap(),
    );
    for spelling in ["10.1.2.3", "::ffff:10.1.2.3"] {
        assert_eq!(ip(spelling).mask(narrow), Some(ip("10.1.2.0")));
        assert_eq!(ip(spelling).mask(wide), Some(ip("10.1.2.0")));
    }
    assert_eq!(ip("2001:db8::1ff").mask(wide), Some(ip("2001:db8::100")));
    assert_eq!(ip("2001:db8::1ff").mask(narrow), None);
}

#[test]
fn the_default_mask_follows_the_class() {
    for (address, ones) in [
        ("127.255.0.1", 8),
        ("128.0.0.1", 16),
        ("::ffff:191.255.0.1", 16),
        ("192.0.0.1", 24),
        ("240.0.0.1", 24),
    ] {
        assert_eq!(ip(address).default_mask(), net::cidr_mask(ones, 32));
    }
    assert_eq!(Ipv6Addr::LOCALHOST.default_mask(), None);
}

#[test]
fn both_spellings_of_ipv4_are_one_address() {
    let (plain, mapped, compatible) = (ip("192.0.2.7"), ip("::ffff:192.0.2.7"), ip("::192.0.2.7"));
    assert!(plain.equal(mapped) && mapped.equal(plain));
    assert!(!plain.equal(compatible));
    assert_eq!(mapped.to4().map(IpAddr::V4), Some(plain));
    assert_eq!(compatible.to4(), None);
    assert_eq!(plain.to16(), mapped);
}

#[test]
fn a_network_written_as_ipv4_mapped_holds_ipv4_addresses() {
    let network: IpNet = "::ffff:10.9.9.9/104".parse().unwrap();
    assert!(ip("10.1.2.3").is_in(network));
    assert!(!ip("11.1.2.3").is_in(network));
}

#[test]
fn the_well_known_groups_have_their_addresses() {
    assert_eq!(net::IPV4_ALL_SYSTEMS, ip("224.0.0.1"));
    assert_eq!(net::IPV4_ALL_ROUTERS, ip("224.0.0.2"));
    assert_eq!(net::IPV6_INTERFACE_LOCAL_ALL_NODES, ip("ff01::1"));
    assert_eq!(net::IPV6_LINK_LOCAL_ALL_NODES, ip("ff02::1"));
    assert_eq!(net::IPV6_LINK_LOCAL_ALL_ROUTERS, ip("ff02::2"));
}

#[test]
fn a_hardware_address_goes_between_bytes_and_text() {
    let mac: HardwareAddr = "0242.AC11.0007".parse().unwrap();
    assert_eq!(
        mac,
        HardwareAddr::from([0x02, 0x42, 0xac, 0x11, 0x00, 0x07])
    );
    assert_eq!(mac[..2], [0x02, 0x42]);
    assert_eq!(format!("{mac:>19}"), "  02:42:ac:11:00:07");
}

#[test]
fn errors_of_syntax_give_their_parts() {
    let error = net::split_host_port("::1:80").unwrap_err();
    let fault = error.downcast_ref::<AddrError>().unwrap();
    assert_eq!(
        (fault.addr(), fault.reason()),
        ("::1:80", "too many colons in address")
    );

    let error = net::parse_cidr("10/8").unwrap_err();
    let fault = error.downcast_ref::<ParseError>().unwrap();
    assert_eq!((fault.expected(), fault.text()), ("CIDR address", "10/8"));
}
