//! Ginkgo's habits: how it wraps a failure's message, and how one spec is run again.

use crate::{Failure, text::patterns};

const KUBERNETES: &str = "Kubernetes e2e suite";

patterns! {
    /// Version 1 puts the spec's place above the message, and the failure's place below it.
    V1_MESSAGE = r"(?s)\A(\S+\.go:[0-9]+)\n(.*?)\n(\S+\.go:[0-9]+)(\n.*)?\z";
    V2_PLACE = r"(?m)^In \[.+\] at: (\S+:[0-9]+).*\n?";
    /// A state, and the time that Kubernetes' framework adds.
    PREAMBLE = r"\A(?:\[(?:FAILED|TIMEDOUT|PANICKED|INTERRUPTED|ABORTED)\] )?(?:[A-Z][a-z]{2} +[0-9]+ [0-9:.]{8,}: )?";
    /// A case that stands for set-up or clean-up, which no focus selects.
    SUITE_NODE = r"\A\[?(?:(?:Synchronized|Report)?(?:Before|After)Suite|DeferCleanup)";
}

/// A `<testsuite>`, which may or may not be Ginkgo's.
pub struct Suite<'a> {
    pub name: &'a str,
    pub is_v2: bool,
}

impl Suite<'_> {
    /// Takes the place out of the message and adds the rerun command, if this is a failure of a Ginkgo spec.
    pub fn refine(&self, class: &str, name: &str, kind: &str, failure: &mut Failure) {
        let v1 = V1_MESSAGE.captures(&failure.message).filter(|_| matches!(kind, "Failure" | "Timeout" | "Panic"));
        let is_v2 = self.is_v2 || name.starts_with("[It] ");
        if let Some(found) = v1 {
            // A place inside Ginkgo tells less than that of the spec.
            let place = if found[3].contains("/onsi/ginkgo") { &found[1] } else { &found[3] };
            failure.place = Some(place.to_owned());
            failure.message = format!("{}{}", &found[2], found.get(4).map_or("", |rest| rest.as_str()));
        } else if is_v2 || class == KUBERNETES {
            failure.place = V2_PLACE.captures(&failure.message).map(|found| found[1].to_owned());
            failure.message = V2_PLACE.replace(&failure.message, "").into_owned();
        } else {
            return;
        }
        failure.message = PREAMBLE.replace(&failure.message, "").trim().to_owned();
        if !SUITE_NODE.is_match(name) {
            let kubernetes = class == KUBERNETES;
            let focus = focus(name.strip_prefix("[It] ").unwrap_or(name), is_v2 && !kubernetes);
            let program = if kubernetes { "e2e.test" } else { "go test" };
            failure.rerun = Some(format!("{program} --ginkgo.focus='{}'", focus.replace('\'', r"'\''")));
        }
    }
}

/// A pattern for the end of a spec's text. Labels follow the text in JUnit, but a focus does not see them.
fn focus(name: &str, may_have_labels: bool) -> String {
    let literal = |text: &str| regex::escape(text).replace([' ', '\t', '\n'], r"\s");
    match name.rfind(" [").filter(|_| may_have_labels && name.ends_with(']')).map(|start| name.split_at(start)) {
        Some((text, labels)) => format!("{}({})?$", literal(text), literal(labels)),
        None => format!("{}$", literal(name)),
    }
}

#[cfg(test)]
mod tests {
    use regex::Regex;

    use super::*;

    fn refined(class: &str, name: &str, kind: &str, message: &str) -> Failure {
        let mut failure = Failure { message: message.to_owned(), ..Failure::default() };
        Suite { name: class, is_v2: false }.refine(class, name, kind, &mut failure);
        failure
    }

    #[test]
    fn both_versions_give_the_bare_message_and_the_place_of_the_failure() {
        let v1 = refined("Shop", "sells", "Failure", "/a/spec.go:7\nNov  3 15:56:43.613: sold\nout\n/a/spec.go:32");
        let v2 = "[FAILED] sold\nout\nIn [It] at: /a/spec.go:32 @ 05/13/24 18:47:05.1\n";
        for failure in [v1, refined("Shop", "[It] sells", "failed", v2)] {
            assert_eq!(failure.message, "sold\nout");
            assert_eq!(failure.place.unwrap(), "/a/spec.go:32");
            assert_eq!(failure.rerun.unwrap(), "go test --ginkgo.focus='sells$'");
        }
    }

    #[test]
    fn a_failure_inside_ginkgo_is_placed_at_its_spec() {
        let failure =
            refined("Shop", "sells", "Failure", "/a/spec.go:7\nno\n/vendor/github.com/onsi/ginkgo/runner.go:1");
        assert_eq!(failure.place.unwrap(), "/a/spec.go:7");
    }

    #[test]
    fn a_name_stays_text_for_both_the_pattern_and_the_shell() {
        let rerun = refined(KUBERNETES, "[It] [sig-x] it's $(id) a.b [Slow]", "failed", "").rerun.unwrap();
        assert_eq!(rerun, r"e2e.test --ginkgo.focus='\[sig\-x\]\sit'\''s\s\$\(id\)\sa\.b\s\[Slow\]$'");
    }

    #[test]
    fn a_focus_matches_whether_the_last_brackets_are_labels_or_text() {
        let pattern = Regex::new(&focus("a cart fills [slow, net]", true)).unwrap();
        let texts = ["Shop a cart fills", "Shop a cart fills [slow, net]", "Shop a cart fills twice"];
        assert_eq!(texts.map(|text| pattern.is_match(text)), [true, true, false]);
    }

    #[test]
    fn suite_nodes_and_other_frameworks_get_no_rerun_command() {
        assert_eq!(refined(KUBERNETES, "[SynchronizedBeforeSuite]", "failed", "no").rerun, None);
        assert_eq!(refined("shop", "TestCart", "", "cart_test.go:7: no").rerun, None);
    }
}
