//! The file of `--token-auth-file`, whose lines are `token,user,uid` and perhaps `,"group,group"`.

use std::collections::BTreeMap;

use coracle_api::auth::User;

/// A complaint names the line, and does not repeat its token.
pub fn parse(text: &str) -> Result<BTreeMap<String, User>, String> {
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let entry = |(line, number): (&str, usize)| match cells(line).as_slice() {
        [token, name, uid, rest @ ..] if !token.is_empty() => {
            let groups = rest.first().into_iter().flat_map(|groups| groups.split(',')).filter(|it| !it.is_empty());
            Ok((token.clone(), User { uid: uid.into(), ..User::authenticated(name, groups.map(Into::into)) }))
        }
        _ => Err(format!("line {number} needs a token, a user's name and a UID")),
    };
    lines.map(entry).collect()
}

fn cells(line: &str) -> Vec<String> {
    let mut is_quoted = false;
    let cells = line.split(|sign| {
        is_quoted ^= sign == '"';
        sign == ',' && !is_quoted
    });
    let unquote = |cell: &str| cell.strip_prefix('"')?.strip_suffix('"').map(|inner| inner.replace("\"\"", "\""));
    cells.map(|cell| unquote(cell).unwrap_or_else(|| cell.to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_may_be_quoted_and_a_short_line_is_refused() {
        let users = parse("one,ann,1,\"a,b\"\r\n\r\ntwo,bob,2\n").unwrap();
        assert_eq!(users["one"].groups, ["a", "b", "system:authenticated"]);
        assert_eq!((users["two"].name.as_str(), users["two"].uid.as_str()), ("bob", "2"));
        assert_eq!(parse("a,b,c\nsecret,ann").unwrap_err(), "line 2 needs a token, a user's name and a UID");
    }
}
