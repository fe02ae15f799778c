//! Which failures are alike.

use crate::{
    Failure,
    text::{patterns, summary},
};

patterns! {
    /// A run of things that differ from one occurrence to the next.
    PARTICULARS = concat!(
        "(?:(?:",
        // A date's words.
        r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) +[0-9]+",
        // A name in quotes.
        r#"|"[^"\s]*"|'[^'\s]*'"#,
        // A number, time, address or identifier: any word with a digit.
        r"|[A-Za-z_.:/@+-]*[0-9][0-9A-Za-z_.:/@+µ-]*",
        // A name with a generated suffix, or with its kind or namespace.
        r"|[a-z./-]+-[bcdfghjklmnpqrstvwxz]{5}(?-u:\b)|[a-z-]+/[a-z.-]+",
        ")[ ,]*)+",
    );
}

/// Equal for failures that differ only in names, numbers, addresses and times. One that says nothing is like no other.
pub fn signature(failure: &Failure) -> Option<String> {
    let causes = failure.causes.iter().map(|cause| cause.summary.clone());
    let said = [summary(&failure.message)].into_iter().chain(causes).collect::<Vec<_>>().join("\n");
    (!said.is_empty()).then(|| PARTICULARS.replace_all(&said, "#").into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn alike(a: &str, b: &str) -> bool {
        let of = |message: &str| signature(&Failure { message: message.to_owned(), ..Failure::default() });
        of(a).is_some() && of(a) == of(b)
    }

    #[test]
    fn names_numbers_addresses_and_times_make_no_difference() {
        assert!(alike("pod \"web\" is pending", "pod \"db\" is pending"));
        assert!(alike("pod/web is pending", "pod/db-0 is pending"));
        assert!(alike("not running: [load-2fhsw load-sbxgb]", "not running: [load-vmkrf]"));
        assert!(alike("dial 10.0.0.1:443 at 0xc0054e: refused", "dial 192.168.3.17:80 at 0xffab: refused"));
        assert!(alike("Nov 3 15:56:43.613: after 60.001s", "Jun 25 11:02:27.798: after 20m0s\nand more"));
    }

    #[test]
    fn words_do() {
        assert!(!alike("pod \"web\" is pending", "pod \"web\" is evicted"));
        assert!(!alike("error: \"no room left\"", "error: \"pod ran to completion\""));
        assert!(!alike("", ""));
    }
}
