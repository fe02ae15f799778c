//! The parts of a URL.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::{Arguments, Cost, Failure, Function, Val, function, truth};
use crate::cel::value::{Entries, Key, Map};

/// What is escaped in a path.
const PATH: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\').add(b'^').add(b'`').add(b'{').add(b'|').add(b'}');

/// Split as Go splits it, and not normalised as a browser would: rules compare the parts with what was written.
#[derive(Default, PartialEq)]
pub(crate) struct Url {
    scheme: String,
    host: String,
    path: String,
    query: String,
}

pub static FUNCTIONS: &[Function] = &[
    function("url", "string > URL", Cost::COPY, |it| match Url::parse(it.text(0)?) {
        Ok(url) => Ok(Val::Url(url.into())),
        Err(problem) => Err(Failure::other(format_args!("URL parse error during conversion from string: {problem}"))),
    }),
    function("isURL", "string > bool", Cost::ONE, |it| truth(Url::parse(it.text(0)?).is_ok())),
    function("getScheme", "URL. > string", Cost::ONE, |it| Ok(Val::text(&url(it)?.scheme))),
    function("getHost", "URL. > string", Cost::ONE, |it| Ok(Val::text(&url(it)?.host))),
    function("getHostname", "URL. > string", Cost::ONE, |it| Ok(Val::text(url(it)?.hostname_and_port().0))),
    function("getPort", "URL. > string", Cost::ONE, |it| Ok(Val::text(url(it)?.hostname_and_port().1))),
    function("getEscapedPath", "URL. > string", Cost::ONE, |it| {
        Ok(Val::text(utf8_percent_encode(&url(it)?.path, PATH).to_string()))
    }),
    function("getQuery", "URL. > {string:[string]}", Cost::ONE, |it| {
        let mut values = std::collections::BTreeMap::<_, Vec<_>>::new();
        for (name, value) in form_urlencoded::parse(url(it)?.query.as_bytes()) {
            values.entry(name).or_default().push(Val::text(value));
        }
        let entries =
            values.into_iter().map(|(name, all)| (Key::String((*name).into()), (Val::text(name), Val::from_iter(all))));
        Ok(Val::Map(Map::Built(entries.collect::<Entries>().into())))
    }),
];

impl Url {
    /// Takes a URL with a scheme, or an absolute path.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let refuse = |problem| Err(format!("parse {text:?}: {problem}"));
        let is_scheme = |name: &str| {
            name.starts_with(|first: char| first.is_ascii_alphabetic())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
        };
        let rest = text.split_once('#').map_or(text, |(rest, _fragment)| rest);
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (scheme, rest) = rest.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", rest));
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None if rest.starts_with('/') => ("", rest),
            None if scheme.is_empty() => return refuse("invalid URI for request"),
            None => ("", ""),
        };
        let host = authority.rsplit_once('@').map_or(authority, |(_user, host)| host);
        let url =
            Self { scheme: scheme.to_ascii_lowercase(), host: host.into(), path: path.into(), query: query.into() };
        let is_escape =
            |after: &str| after.as_bytes().get(..2).is_some_and(|pair| pair.iter().all(u8::is_ascii_hexdigit));
        if text.contains(|letter: char| letter.is_ascii_control()) {
            refuse("invalid control character in URL")
        } else if !rest.split('%').skip(1).all(is_escape) {
            refuse("invalid URL escape")
        } else if authority.contains([' ', '\\', '^', '`', '{', '|', '}'])
            || host.starts_with('[') != host.contains(']')
        {
            refuse("invalid character in host name")
        } else if !url.hostname_and_port().1.bytes().all(|digit| digit.is_ascii_digit()) {
            refuse("invalid port after host")
        } else {
            Ok(url)
        }
    }

    fn hostname_and_port(&self) -> (&str, &str) {
        let (name, port) =
            self.host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((&self.host, ""));
        (name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name), port)
    }
}

fn url<'s>(it: Arguments<'s, '_>) -> Result<&'s Url, Failure> {
    if let Val::Url(url) = it.get(0)? { Ok(url) } else { Err(Failure::NoOverload) }
}
