//! The spelling of domain names.

/// In text, with the final dot. On the wire that is 255 bytes.
pub(super) const MAX_ROOTED_LEN: usize = 254;
const MAX_LABEL_LEN: usize = 63;

/// Whether `name` is a host name, underscores allowed, that could not be taken for a number.
pub(super) fn is_domain_name(name: &str) -> bool {
    let labels = name.strip_suffix('.').unwrap_or(name);
    name == "."
        || (labels.len() < MAX_ROOTED_LEN && !is_numeric(labels) && labels.split('.').all(is_label))
}

/// Whether `name` is nothing but digits and dots.
pub(super) fn is_numeric(name: &str) -> bool {
    name.bytes().all(|b| b.is_ascii_digit() || b == b'.')
}

fn is_label(label: &str) -> bool {
    let is_allowed = |b: u8| b.is_ascii_alphanumeric() || b == b'-' || b == b'_';
    (1..=MAX_LABEL_LEN).contains(&label.len())
        && label.bytes().all(is_allowed)
        && !label.starts_with('-')
        && !label.ends_with('-')
}

/// Adds the final dot, except to a local name such as `localhost`, which has no dot at all.
pub(super) fn absolute(name: &str) -> String {
    if name.contains('.') && !name.ends_with('.') {
        format!("{name}.")
    } else {
        name.to_owned()
    }
}

/// Adds the final dot.
#[cfg(feature = "dns")]
pub(super) fn rooted(name: &str) -> String {
    format!("{}.", name.strip_suffix('.').unwrap_or(name))
}

#[cfg(test)]
mod tests {
    use super::is_domain_name;

    #[test]
    fn labels_are_letters_digits_underscores_and_inner_hyphens() {
        for name in [
            ".",
            "a",
            "a.",
            "_sip._tcp.Example.com",
            "1.2.3.x",
            "1-2",
            "a--b.c",
        ] {
            assert!(is_domain_name(name), "{name}");
        }
        for name in [
            "", "..", ".a", "a..b", "a..", "-a", "a-.b", "a b", "é", "1.2.3.4.",
        ] {
            assert!(!is_domain_name(name), "{name}");
        }
    }

    #[test]
    fn a_label_has_63_bytes_at_most_and_a_name_253() {
        assert!(is_domain_name(&"a".repeat(63)));
        assert!(!is_domain_name(&"a".repeat(64)));
        let longest = "a.".repeat(126) + "a";
        assert!(is_domain_name(&longest));
        assert!(is_domain_name(&format!("{longest}.")));
        assert!(!is_domain_name(&format!("{longest}a")));
    }
}
