//! Who a request is from, behind the proxies that passed it on.

use std::net::{IpAddr, SocketAddr};

use http::HeaderMap;
use ipnet::IpNet;

/// Whether `address` can only be on this side of the internet.
pub fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let shared = v4.octets()[0] == 100 && v4.octets()[1] & 0xc0 == 64;
            v4.is_private() || v4.is_loopback() || v4.is_link_local() || shared
        }
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unique_local() || v6.is_unicast_link_local(),
    }
}

/// The last hop that is neither private nor among `proxies`.
pub fn address(peer: IpAddr, headers: &HeaderMap, proxies: &[IpNet]) -> IpAddr {
    let trusted = |address: IpAddr| {
        is_private(address) || proxies.iter().any(|net| net.contains(&address.to_canonical()))
    };
    let values = headers.get_all("x-forwarded-for").iter().rev();
    let mut hops =
        values.flat_map(|value| value.to_str().unwrap_or_default().rsplit(',')).map(str::trim);
    let parse = |hop: &str| hop.parse().or_else(|_| hop.parse().map(|it: SocketAddr| it.ip())).ok();
    let mut address = peer;
    while trusted(address)
        && let Some(hop) = hops.next().and_then(parse)
    {
        address = hop;
    }
    address
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_can_add_hops_but_not_hide_behind_them() {
        let proxies = ["198.51.100.0/24".parse().unwrap()];
        for (peer, forwarded, client) in [
            ("10.0.0.1", "1.1.1.1, 203.0.113.5", "203.0.113.5"),
            ("10.0.0.1", "1.1.1.1, 203.0.113.5:4711, 198.51.100.7", "203.0.113.5"),
            ("10.0.0.1", "1.1.1.1, junk, 10.0.9.9", "10.0.9.9"),
            ("203.0.113.5", "1.1.1.1", "203.0.113.5"),
        ] {
            let headers = HeaderMap::from_iter([(
                "x-forwarded-for".parse().unwrap(),
                forwarded.parse().unwrap(),
            )]);
            assert_eq!(
                address(peer.parse().unwrap(), &headers, &proxies).to_string(),
                client,
                "{forwarded}"
            );
        }
    }
}
