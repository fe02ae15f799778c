//! Finds a request's user: by client certificate, by token, or as someone whom that user may impersonate.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use coracle_api::auth::{Action, ResourceAction, User};
use coracle_api::{ApiError, Reason, Result};
use coracle_model::Text;
use http::HeaderMap;
use http::header::{AUTHORIZATION, SEC_WEBSOCKET_PROTOCOL};

use crate::streams::upgrade::listed;
use crate::{Server, header};

/// A browser cannot set a header on a WebSocket, so it offers a protocol that is this and its token.
pub const BEARER_PROTOCOL: &str = "base64url.bearer.authorization.k8s.io.";

/// The user of a certificate that TLS has verified.
pub fn user_of_certificate(der: &[u8]) -> Option<User> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    let subject = certificate.subject();
    let groups = subject.iter_organization().filter_map(|group| group.as_str().ok()).map(Text::from);
    Some(User::authenticated(subject.iter_common_name().next()?.as_str().ok()?, groups))
}

impl Server {
    pub(crate) fn authenticate(&self, peer: Option<Arc<User>>, headers: &HeaderMap) -> Result<Arc<User>> {
        let credentials = header(headers, AUTHORIZATION).split_once(' ');
        let token =
            credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        let offered = listed(headers, SEC_WEBSOCKET_PROTOCOL).find_map(|it| it.strip_prefix(BEARER_PROTOCOL));
        let offered = offered.map(|it| URL_SAFE_NO_PAD.decode(it).unwrap_or_default());
        let offered = offered.as_deref().map(String::from_utf8_lossy);
        let options = self.api.options();
        let user = match (peer, token.or(offered.as_deref())) {
            (Some(user), _) => Some(user),
            (None, None) => options.serves_anonymous.then(|| Arc::new(User::anonymous())),
            (None, Some(token)) => {
                options.audiences.iter().find_map(|audience| self.api.user_of_token(token, audience)).map(Arc::new)
            }
        };
        let user = user.ok_or_else(|| ApiError::new(Reason::Unauthorized, "Unauthorized"))?;
        Ok(self.impersonated(&user, headers)?.map_or(user, Arc::new))
    }

    fn impersonated(&self, user: &User, headers: &HeaderMap) -> Result<Option<User>> {
        let name = header(headers, "impersonate-user");
        let groups: Vec<_> =
            headers.get_all("impersonate-group").iter().filter_map(|group| group.to_str().ok()).collect();
        if name.is_empty() {
            return if groups.is_empty() {
                Ok(None)
            } else {
                Err(ApiError::bad_request("requested groups without impersonating a user"))
            };
        }
        let may_act_as = |resource, namespace, name| {
            let action = ResourceAction { verb: "impersonate", resource, namespace, name, ..ResourceAction::default() };
            self.api.authorize(user, Action::Resource(action))
        };
        let account = name.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
        match account {
            Some((namespace, name)) => may_act_as("serviceaccounts", namespace, name)?,
            None => may_act_as("users", "", name)?,
        }
        groups.iter().try_for_each(|group| may_act_as("groups", "", group))?;
        let mut other = match account {
            Some((namespace, name)) if groups.is_empty() => User::service_account(namespace, name),
            _ if name == "system:anonymous" => User::anonymous(),
            _ => User::authenticated(name, groups.into_iter().map(Text::from)),
        };
        let may_claim = |resource, subresource: &str, name: &str| {
            let action = ResourceAction {
                verb: "impersonate",
                group: "authentication.k8s.io",
                resource,
                subresource,
                name,
                ..Default::default()
            };
            self.api.authorize(user, Action::Resource(action))
        };
        for (header, value) in headers {
            let value = value.to_str().unwrap_or_default();
            if header == "impersonate-uid" {
                may_claim("uids", "", value)?;
                other.uid = value.into();
            } else if let Some(key) = header.as_str().strip_prefix("impersonate-extra-") {
                let key = percent_encoding::percent_decode_str(key).decode_utf8_lossy();
                may_claim("userextras", &key, value)?;
                other.extra.entry(key.into()).or_default().push(value.into());
            }
        }
        Ok(Some(other))
    }
}
