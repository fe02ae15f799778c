//! Chooses a reply's encoding and form from the `Accept` header.

use coracle_api::{ApiError, Reason, Result};
use coracle_model::Text;
use http::HeaderMap;
use http::header::ACCEPT;

use crate::{header, protobuf};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    #[default]
    Json,
    Yaml,
    Protobuf,
}

impl Encoding {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Yaml => "application/yaml",
            Self::Protobuf => protobuf::MEDIA_TYPE,
        }
    }
}

/// One of the media types that a client offers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Offer {
    pub encoding: Encoding,
    /// The kind to convert to, such as `Table`. Empty for none.
    pub form: Text,
    pub api_version: Text,
}

/// The offer that the client likes best of those that `is_served`.
pub fn choose(headers: &HeaderMap, is_served: impl Fn(&Offer) -> bool) -> Result<Offer> {
    let accept = header(headers, ACCEPT);
    if accept.trim().is_empty() {
        return Ok(Offer::default());
    }
    let served = accept.split(',').filter_map(read_offer).filter(|(offer, _)| is_served(offer));
    served.min_by(|(_, a), (_, b)| b.total_cmp(a)).map(|(offer, _)| offer).ok_or_else(|| {
        let supported = format!("application/json, application/yaml, {}", protobuf::MEDIA_TYPE);
        ApiError::new(Reason::NotAcceptable, format_args!("only the following media types are accepted: {supported}"))
    })
}

/// The offer, and its quality.
fn read_offer(text: &str) -> Option<(Offer, f32)> {
    let parameter = |name: &str| text.split(';').find_map(|part| part.trim().strip_prefix(name)?.strip_prefix('='));
    let encoding = match text.split(';').next()?.trim() {
        "application/json" | "application/*" | "*/*" => Encoding::Json,
        "application/yaml" => Encoding::Yaml,
        protobuf::MEDIA_TYPE => Encoding::Protobuf,
        _ => return None,
    };
    let api_version = parameter("g").zip(parameter("v")).map(|(group, version)| format!("{group}/{version}").into());
    let offer = Offer {
        encoding,
        form: parameter("as").unwrap_or_default().into(),
        api_version: api_version.unwrap_or_default(),
    };
    Some((offer, parameter("q").and_then(|quality| quality.parse().ok()).unwrap_or(1.0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(accept: &str) -> Result<Offer> {
        choose(&HeaderMap::from_iter([(ACCEPT, accept.parse().unwrap())]), |offer| offer.form != "Unserved")
    }

    #[test]
    fn the_first_served_offer_of_the_best_quality_wins() {
        let table =
            chosen("application/json;as=Unserved, application/json;as=Table;v=v1;g=meta.k8s.io,application/json")
                .unwrap();
        assert_eq!((table.form.as_str(), table.api_version.as_str()), ("Table", "meta.k8s.io/v1"));
        assert_eq!(chosen("application/json;q=0.5,application/yaml").unwrap().encoding, Encoding::Yaml);
        assert_eq!(chosen("text/html").unwrap_err().reason, Reason::NotAcceptable);
    }
}
