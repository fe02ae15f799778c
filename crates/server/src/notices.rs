//! Warnings about the server's own settings, for its first client. Whoever started it may not read its output.

use parking_lot::Mutex;

use crate::Server;
use crate::reply::{Response, add_warning};

/// Absent if there never were any, so that most servers take no lock.
#[derive(Default)]
pub struct Notices(Option<Mutex<Vec<String>>>);

impl Notices {
    pub fn add_to(&self, mut response: Response, path: &str) -> Response {
        // A health check reads no warnings.
        if let Some(untold) = self.0.as_ref().filter(|_| path.starts_with("/api")) {
            untold.lock().drain(..).for_each(|notice| add_warning(&mut response, &notice));
        }
        response
    }
}

impl Server {
    pub fn with_notices(self, notices: Vec<String>) -> Self {
        Self { notices: Notices((!notices.is_empty()).then(|| notices.into())), ..self }
    }
}
