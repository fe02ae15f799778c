//! The route by which `coracle backup` reads every object at one revision.

use coracle_api::auth::{MASTERS, User};
use coracle_api::{Api, ApiError, Reason, Result};
use coracle_model::world::yield_now;
use futures_util::{StreamExt, stream};

use crate::reply::{self, Response};

pub const PATH: &str = "/coracle/v1/snapshot";

/// It holds every Secret, which a role for reading all paths must not give away.
pub(crate) fn serve(api: &Api, user: &User) -> Result<Response> {
    if !user.is_in(MASTERS) {
        return Err(ApiError::new(Reason::Forbidden, format_args!("forbidden: a snapshot is only for {MASTERS}")));
    }
    let chunks = stream::iter(api.snapshot().into_chunks()).then(|chunk| async {
        yield_now().await;
        chunk
    });
    Ok(reply::stream("application/jsonl", chunks))
}
