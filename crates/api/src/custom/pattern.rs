//! Regular expressions as Go reads them.

use std::sync::OnceLock;

use regex::Regex;

/// Compiled on first use: a large schema has hundreds, and most objects meet few of them.
pub struct Pattern {
    pub source: String,
    compiled: OnceLock<Option<Regex>>,
}

impl Pattern {
    pub fn new(source: &str) -> Self {
        Self { source: source.to_owned(), compiled: OnceLock::new() }
    }

    pub fn matches(&self, text: &str) -> bool {
        self.regex().is_some_and(|regex| regex.is_match(text))
    }

    pub fn regex(&self) -> Option<&Regex> {
        self.compiled.get_or_init(|| Regex::new(&respelled(&self.source)).ok()).as_ref()
    }

    /// Why `source` is not a regular expression, if it is not.
    pub fn fault(source: &str) -> Option<String> {
        let error = regex_syntax::parse(&respelled(source)).err()?.to_string();
        Some(error.rsplit("error: ").next().unwrap_or_default().to_owned())
    }
}

/// In Go, `\d` and its like are ASCII, `\Q` quotes, a class has no operators, and a stray brace is itself.
fn respelled(source: &str) -> String {
    let (mut out, mut rest) = (String::new(), source);
    // The place in `out` of the first member of the class that is open.
    let mut class = None;
    while let Some(next) = rest.chars().next() {
        let mut taken = next.len_utf8();
        let through = |end: &str| rest.find(end).map(|place| place + end.len());
        match (next, class) {
            ('\\', _) => {
                let escaped = rest[1..].chars().next();
                taken += escaped.map_or(0, char::len_utf8);
                match escaped {
                    Some('Q') => {
                        taken = through(r"\E").unwrap_or(rest.len());
                        out += &regex::escape(rest[2..taken].trim_end_matches(r"\E"));
                    }
                    Some('p' | 'P' | 'x') if rest[2..].starts_with('{') => {
                        taken = through("}").unwrap_or(rest.len());
                        out += &rest[..taken];
                    }
                    Some(letter @ ('b' | 'B')) => out += &format!(r"(?-u:\{letter})"),
                    Some(sign @ ('<' | '>')) => out.push(sign),
                    _ => match escaped.and_then(ascii_class) {
                        Some(members) if class.is_some() && rest[2..].starts_with('-') => {
                            taken += 1;
                            out.extend([members, r"\-"]);
                        }
                        members => out += members.unwrap_or(&rest[..taken]),
                    },
                }
            }
            ('[', None) => {
                taken += usize::from(rest.starts_with("[^"));
                out += &rest[..taken];
                class = Some(out.len());
            }
            ('[', Some(_)) if rest.starts_with("[:") && rest.contains(":]") => {
                taken = through(":]").unwrap_or(taken);
                out += &rest[..taken];
            }
            (']', Some(first)) if out.len() > first => {
                class = None;
                out.push(next);
            }
            ('-', Some(first)) if out.len() == first || out.ends_with('-') && !out.ends_with(r"\-") => out += r"\-",
            ('[' | ']' | '&' | '~', Some(_)) => out.extend(['\\', next]),
            ('{', None) if !starts_with_count(&rest[1..]) => out += r"\{",
            _ => out.push(next),
        }
        rest = &rest[taken..];
    }
    out
}

fn ascii_class(letter: char) -> Option<&'static str> {
    Some(match letter {
        'd' => "[0-9]",
        'D' => "[^0-9]",
        'w' => "[0-9A-Za-z_]",
        'W' => "[^0-9A-Za-z_]",
        's' => r"[\t\n\f\r ]",
        'S' => r"[^\t\n\f\r ]",
        _ => return None,
    })
}

/// Such as `2}` or `2,5}`.
fn starts_with_count(text: &str) -> bool {
    let is_digit = |letter: char| letter.is_ascii_digit();
    let rest = text.trim_start_matches(is_digit);
    text.starts_with(is_digit) && rest.strip_prefix(',').unwrap_or(rest).trim_start_matches(is_digit).starts_with('}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_do_in_go() {
        for (source, matching, other) in [
            (r"^\d{2}$", "12", "١٢"),
            (r"^[\w-.]+$", "a-.", "é"),
            (r"^[a[&&]+$", "a[&", "b"),
            (r"^{{.*}}$", "{{a}}", "a"),
            (r"^\Qa.b\E\p{Lu}$", "a.bC", "axbC"),
            (r"^[]+--]+[[:digit:]]$", "],1", "a1"),
            (r"^\<a\>\b", "<a>b", "a"),
        ] {
            let pattern = Pattern::new(source);
            assert!(pattern.matches(matching) && !pattern.matches(other), "{source}");
        }
        for source in ["(", "[a", "a\\", "(?=a)", r"\x{"] {
            assert!(Pattern::fault(source).is_some(), "{source}");
        }
    }
}
