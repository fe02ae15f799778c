//! Lets a policy ask what a user may do: `authorizer.group('apps').resource('deployments').check('create').allowed()`.

use std::sync::Arc;

use coracle_model::Text;

use super::{Arguments, Cost, Failure, Function, Outcome, Val, function, truth};
use crate::auth::{Action, ResourceAction, User};
use crate::cel::Type;
use crate::{Api, Request};

const NARROWS: &str = "ResourceCheck.string > ResourceCheck";

/// A question for the authorizer, as far as it has been put.
#[derive(Clone)]
pub(crate) struct Question<'a> {
    api: &'a Api,
    user: Arc<User>,
    path: Option<Text>,
    group: Text,
    resource: Text,
    subresource: Text,
    namespace: Text,
    name: Text,
}

pub static FUNCTIONS: &[Function] = &[
    function("serviceAccount", "Authorizer.string string > Authorizer", Cost::ONE, |it| {
        let name = it.text(2)?;
        narrowed(it, |question, namespace| question.user = User::service_account(&namespace, name).into())
    }),
    function("path", "Authorizer.string > PathCheck", Cost::ONE, |it| match it.text(1)?.trim() {
        "" => Err(Failure::other("path must not be empty")),
        _ => narrowed(it, |question, path| question.path = Some(path)),
    }),
    function("group", "Authorizer.string > GroupCheck", Cost::ONE, |it| {
        narrowed(it, |question, group| question.group = group)
    }),
    function("resource", "GroupCheck.string > ResourceCheck", Cost::ONE, |it| match it.text(1)?.trim() {
        "" => Err(Failure::other("resource must not be empty")),
        _ => narrowed(it, |question, resource| question.resource = resource),
    }),
    function("subresource", NARROWS, Cost::ONE, |it| {
        narrowed(it, |question, subresource| question.subresource = subresource)
    }),
    function("namespace", NARROWS, Cost::ONE, |it| narrowed(it, |question, namespace| question.namespace = namespace)),
    function("name", NARROWS, Cost::ONE, |it| narrowed(it, |question, name| question.name = name)),
    // RBAC's answer does not depend on selectors.
    function("fieldSelector", NARROWS, Cost::Parse(10), |it| narrowed(it, |_, _| ())),
    function("labelSelector", NARROWS, Cost::Parse(10), |it| narrowed(it, |_, _| ())),
    // One expression can afford two.
    function("check", "PathCheck.string > Decision; ResourceCheck.string > Decision", Cost::Fixed(350_000), |it| {
        Ok(Val::Decision(question(it)?.is_allowed(it.text(1)?)))
    }),
    function("allowed", "Decision. > bool", Cost::ONE, |it| truth(decision(it)?)),
    function("errored", "Decision. > bool", Cost::ONE, |it| decision(it).and(truth(false))),
    function("error", "Decision. > string", Cost::ONE, |it| decision(it).map(|_| "".into())),
    function("reason", "Decision. > string", Cost::ONE, |it| decision(it).map(|_| "".into())),
];

impl<'a> Question<'a> {
    /// The types of [`Self::inputs`], under their names.
    pub const INPUTS: [(&'static str, Type); 2] =
        [("authorizer", Type::Opaque("Authorizer")), ("authorizer.requestResource", Type::Opaque("ResourceCheck"))];

    /// Questions about the caller of `request`: an open one, and one about the object called `name`.
    pub fn inputs(api: &'a Api, request: &Request, name: &str) -> [Val<'a>; 2] {
        let [group, resource, subresource, namespace, unnamed] = Default::default();
        let open = Self {
            api,
            user: request.user.clone(),
            path: None,
            group,
            resource,
            subresource,
            namespace,
            name: unnamed,
        };
        let requested = Self {
            group: request.kind.group().into(),
            resource: request.kind.resource.plural().into(),
            subresource: request.subresource.map_or("", |it| it.name()).into(),
            namespace: request.key.namespace.clone(),
            name: name.into(),
            ..open.clone()
        };
        [open, requested].map(|question| Val::Question(question.into()))
    }

    fn is_allowed(&self, verb: &str) -> bool {
        let Self { group, resource, subresource, namespace, name, .. } = self;
        let action = match &self.path {
            Some(path) => Action::Path { verb, path },
            None => {
                Action::Resource(ResourceAction { verb, group, resource, subresource, namespace, name, node_name: "" })
            }
        };
        self.api.authorize(&self.user, action).is_ok()
    }
}

fn question<'s, 'a>(it: Arguments<'s, 'a>) -> Result<&'s Question<'a>, Failure> {
    if let Val::Question(question) = it.get(0)? { Ok(question) } else { Err(Failure::NoOverload) }
}

fn decision(it: Arguments) -> Result<bool, Failure> {
    if let Val::Decision(is_allowed) = *it.get(0)? { Ok(is_allowed) } else { Err(Failure::NoOverload) }
}

fn narrowed<'a>(it: Arguments<'_, 'a>, narrow: impl FnOnce(&mut Question, Text)) -> Outcome<'a> {
    let mut question = question(it)?.clone();
    narrow(&mut question, it.text(1)?.into());
    Ok(Val::Question(question.into()))
}
