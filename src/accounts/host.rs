//! The host part of an account's name, matched against a client's address. Names are never resolved.

use std::net::{IpAddr, Ipv4Addr};

use super::grants::{matches, narrowness};

/// Kinds of host, from the widest to the narrowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Closeness {
    Pattern(usize),
    /// With this many bits in its mask.
    Network(u32),
    Localhost,
    Address,
}

/// `None` unless `host` admits the address.
pub(super) fn closeness(host: &str, peer: IpAddr) -> Option<Closeness> {
    let peer = peer.to_canonical();
    if host == "localhost" {
        return peer.is_loopback().then_some(Closeness::Localhost);
    }
    if let Ok(address) = host.parse::<IpAddr>() {
        return (address.to_canonical() == peer).then_some(Closeness::Address);
    }
    match (network(host), peer) {
        (Some((base, mask)), IpAddr::V4(peer)) if peer.to_bits() & mask == base => {
            Some(Closeness::Network(mask.count_ones()))
        }
        _ => matches(host, &peer.to_string()).then(|| Closeness::Pattern(narrowness(host))),
    }
}

/// Whether some address could match it.
pub(super) fn is_usable(host: &str) -> bool {
    let in_address =
        |character: char| character.is_ascii_digit() || host.contains(':') && character.is_ascii_hexdigit();
    let is_pattern = host.contains(['%', '_']) && host.chars().all(|it| in_address(it) || ".:%_".contains(it));
    host == "localhost" || host.parse::<IpAddr>().is_ok() || network(host).is_some() || is_pattern
}

/// `10.0.0.0/8` or `10.0.0.0/255.0.0.0`.
fn network(host: &str) -> Option<(u32, u32)> {
    let (base, mask) = host.split_once('/')?;
    let mask = match mask.parse::<u32>() {
        Ok(bits) => u32::MAX.checked_shl(32u32.checked_sub(bits)?).unwrap_or(0),
        Err(_) => mask.parse::<Ipv4Addr>().ok()?.to_bits(),
    };
    Some((base.parse::<Ipv4Addr>().ok()?.to_bits(), mask)).filter(|(base, mask)| base & mask == *base)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrower_hosts_come_first_and_others_do_not_match() {
        let peer = "::ffff:127.0.0.1".parse().unwrap();
        let hosts =
            ["%", "127.%", "127.0.0._", "0.0.0.0/0", "127.0.0.0/8", "127.0.0.0/255.255.0.0", "localhost", "127.0.0.1"];
        assert!(hosts.map(|host| closeness(host, peer).unwrap()).is_sorted_by(|a, b| a < b));
        assert!(hosts.into_iter().all(is_usable));
        for host in ["10.%", "127.0.0.2", "10.0.0.0/8", "::1", "127.0.0.1_"] {
            assert!(is_usable(host) && closeness(host, peer).is_none(), "{host}");
        }
        assert!(!["db1", "%.example.test", "10.0.0.0/33", "10.0.0.1/8"].into_iter().any(is_usable));
    }
}
