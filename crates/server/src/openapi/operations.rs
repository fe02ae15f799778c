//! What each verb looks like over HTTP.

/// A query parameter's name and type.
pub(super) type Parameter = (&'static str, &'static str);

/// What a request or a reply holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Body {
    Object,
    List,
    Patch,
    DeleteOptions,
    Status,
}

pub(super) struct Operation {
    pub(super) verb: &'static str,
    pub(super) method: &'static str,
    /// The value of `x-kubernetes-action`.
    pub(super) action: &'static str,
    /// The words before and after the group and version in the operation's id.
    pub(super) id_words: (&'static str, &'static str),
    /// Whether a resource has it at the collection's path, not the object's.
    pub(super) on_collection: bool,
    pub(super) parameters: &'static [&'static [Parameter]],
    pub(super) request: Option<Body>,
    pub(super) reply: Body,
    pub(super) successes: &'static [(&'static str, &'static str)],
}

const WRITING: &[Parameter] = &[("dryRun", "string"), ("fieldManager", "string"), ("fieldValidation", "string")];
const WATCHING: &[Parameter] = &[("allowWatchBookmarks", "boolean"), ("watch", "boolean")];
const DELETING: &[Parameter] = &[
    ("dryRun", "string"),
    ("gracePeriodSeconds", "integer"),
    ("orphanDependents", "boolean"),
    ("propagationPolicy", "string"),
];
const SELECTING: &[Parameter] = &[
    ("continue", "string"),
    ("fieldSelector", "string"),
    ("labelSelector", "string"),
    ("limit", "integer"),
    ("resourceVersion", "string"),
    ("resourceVersionMatch", "string"),
    ("sendInitialEvents", "boolean"),
    ("timeoutSeconds", "integer"),
];

const OK: (&str, &str) = ("200", "OK");
const CREATED: (&str, &str) = ("201", "Created");
const ACCEPTED: (&str, &str) = ("202", "Accepted");

const GET: Operation = Operation {
    verb: "get",
    method: "get",
    action: "get",
    id_words: ("read", ""),
    on_collection: false,
    parameters: &[],
    request: None,
    reply: Body::Object,
    successes: &[OK],
};

const DELETE: Operation = Operation {
    verb: "delete",
    method: "delete",
    action: "delete",
    id_words: ("delete", ""),
    on_collection: false,
    parameters: &[DELETING],
    request: Some(Body::DeleteOptions),
    reply: Body::Status,
    successes: &[OK, ACCEPTED],
};

pub(super) const OPERATIONS: [Operation; 7] = [
    GET,
    Operation {
        verb: "list",
        action: "list",
        id_words: ("list", ""),
        on_collection: true,
        parameters: &[SELECTING, WATCHING],
        reply: Body::List,
        ..GET
    },
    Operation {
        verb: "create",
        method: "post",
        action: "post",
        id_words: ("create", ""),
        on_collection: true,
        parameters: &[WRITING],
        request: Some(Body::Object),
        reply: Body::Object,
        successes: &[OK, CREATED, ACCEPTED],
    },
    Operation {
        verb: "update",
        method: "put",
        action: "put",
        id_words: ("replace", ""),
        on_collection: false,
        parameters: &[WRITING],
        request: Some(Body::Object),
        reply: Body::Object,
        successes: &[OK, CREATED],
    },
    Operation {
        verb: "patch",
        method: "patch",
        action: "patch",
        id_words: ("patch", ""),
        on_collection: false,
        parameters: &[WRITING, &[("force", "boolean")]],
        request: Some(Body::Patch),
        reply: Body::Object,
        successes: &[OK, CREATED],
    },
    DELETE,
    Operation {
        verb: "deletecollection",
        action: "deletecollection",
        id_words: ("delete", "Collection"),
        on_collection: true,
        parameters: &[DELETING, SELECTING],
        successes: &[OK],
        ..DELETE
    },
];
