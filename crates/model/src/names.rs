//! The syntax of names and labels. Each check returns upstream's message for every rule that is broken.

/// Empty when the text is valid.
pub type Problems = Vec<String>;

const DNS_LABEL: &str = "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', and must start and end with an alphanumeric character (e.g. 'my-name',  or '123-abc', regex used for validation is '[a-z0-9]([-a-z0-9]*[a-z0-9])?')";
const DNS_SUBDOMAIN: &str = r"a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', and must start and end with an alphanumeric character (e.g. 'example.com', regex used for validation is '[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*')";
const DNS_1035_LABEL: &str = "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an alphabetic character, and end with an alphanumeric character (e.g. 'my-name',  or 'abc-123', regex used for validation is '[a-z]([-a-z0-9]*[a-z0-9])?')";
const QUALIFIED: &str = "must consist of alphanumeric characters, '-', '_' or '.', and must start and end with an alphanumeric character (e.g. 'MyName',  or 'my.name',  or '123-abc', regex used for validation is '([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]')";
const LABEL_VALUE: &str = "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', and must start and end with an alphanumeric character (e.g. 'MyValue',  or 'my_value',  or '12345', regex used for validation is '(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?')";

pub fn dns_label(text: &str) -> Problems {
    let message = if is_subdomain(text) { "must not contain dots" } else { DNS_LABEL };
    problems(text, 63, is_dns_label(text), message)
}

pub fn dns_subdomain(text: &str) -> Problems {
    problems(text, 253, is_subdomain(text), DNS_SUBDOMAIN)
}

/// A DNS label that starts with a letter.
pub fn dns_1035_label(text: &str) -> Problems {
    problems(text, 63, is_dns_label(text) && text.starts_with(|first: char| first.is_ascii_lowercase()), DNS_1035_LABEL)
}

/// A label's or annotation's key: `name` or `example.com/name`.
pub fn qualified_name(text: &str) -> Problems {
    let mut found = Problems::new();
    let name = match text.split_once('/') {
        None => text,
        Some((_, name)) if name.contains('/') => {
            return vec![format!(
                "a qualified name {QUALIFIED} with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')"
            )];
        }
        Some(("", name)) => {
            found.push("prefix part must be non-empty".to_owned());
            name
        }
        Some((prefix, name)) => {
            found.extend(dns_subdomain(prefix).iter().map(|problem| format!("prefix part {problem}")));
            name
        }
    };
    if name.is_empty() {
        found.push("name part must be non-empty".to_owned());
    }
    found.extend(problems(name, 63, is_word(name), QUALIFIED).iter().map(|problem| format!("name part {problem}")));
    found
}

pub fn label_value(text: &str) -> Problems {
    problems(text, 63, text.is_empty() || is_word(text), LABEL_VALUE)
}

/// Anything that can stand in a URL's path as one step.
pub fn path_segment(text: &str) -> Problems {
    if text == "." || text == ".." {
        return vec![format!("may not be '{text}'")];
    }
    ['/', '%'].iter().filter(|&&sign| text.contains(sign)).map(|sign| format!("may not contain '{sign}'")).collect()
}

/// Checks the start of a name. A suffix will follow, so a trailing dash is fine.
pub fn prefix(text: &str, rule: impl FnOnce(&str) -> Problems) -> Problems {
    rule(&text.strip_suffix('-').map_or(text.into(), |stem| format!("{stem}a")))
}

fn problems(text: &str, max_length: usize, well_formed: bool, message: &str) -> Problems {
    let too_long = (text.len() > max_length).then(|| format!("must be no more than {max_length} characters"));
    too_long.into_iter().chain((!well_formed).then(|| message.to_owned())).collect()
}

fn is_subdomain(text: &str) -> bool {
    text.split('.').all(is_dns_label)
}

fn is_dns_label(text: &str) -> bool {
    is_made_of(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

fn is_word(text: &str) -> bool {
    is_made_of(text, u8::is_ascii_alphanumeric, b"-_.")
}

fn is_made_of(text: &str, anywhere: impl Fn(&u8) -> bool, inside: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(&anywhere)
        && bytes.last().is_some_and(&anywhere)
        && bytes.iter().all(|byte| anywhere(byte) || inside.contains(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_broken_rule_is_one_problem() {
        assert_eq!(dns_label("web-1"), Problems::new());
        assert_eq!(dns_label("a.b"), ["must not contain dots"]);
        assert_eq!(dns_subdomain(&"A".repeat(254)).len(), 2);
        assert_eq!(dns_1035_label("1a").len(), 1);
        assert_eq!(qualified_name("example.com/My_Name"), Problems::new());
        assert_eq!(qualified_name("/").len(), 3);
        assert_eq!(label_value(""), Problems::new());
        assert_eq!(path_segment("a/%"), ["may not contain '/'", "may not contain '%'"]);
    }
}
