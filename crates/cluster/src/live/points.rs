//! The saved points. Each is a pointer to every object, and lives as long as the process.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::{Api, ApiError, Result};
use coracle_model::names;
use coracle_model::time::Timestamp;
use coracle_server::controls::{DEFAULT_POINT, FIRST_POINT, Point};
use coracle_store::Snapshot;
use parking_lot::Mutex;

const MOST_POINTS: usize = 100;

pub(super) struct Points {
    first: Arc<Saved>,
    later: Mutex<BTreeMap<String, Arc<Saved>>>,
}

pub(super) struct Saved {
    pub snapshot: Snapshot,
    at: Timestamp,
}

impl Saved {
    fn of(api: &Api) -> Arc<Self> {
        Arc::new(Self { snapshot: api.snapshot(), at: api.world().now() })
    }

    pub fn describe(&self, name: &str) -> Point {
        let Snapshot { revision, objects, .. } = &self.snapshot;
        Point { name: name.to_owned(), saved_at: self.at, revision: *revision, objects: objects.len() }
    }
}

impl Points {
    pub fn starting_with(api: &Api) -> Self {
        Self { first: Saved::of(api), later: Mutex::default() }
    }

    /// The oldest comes first.
    pub fn list(&self) -> Vec<Point> {
        let mut points = vec![self.first.describe(FIRST_POINT)];
        points.extend(self.later.lock().iter().map(|(name, saved)| saved.describe(name)));
        points.sort_by_key(|point| point.saved_at);
        points
    }

    pub fn save(&self, name: &str, api: &Api) -> Result<Point> {
        check_name(name)?;
        let mut later = self.later.lock();
        if later.len() >= MOST_POINTS && !later.contains_key(name) {
            return Err(ApiError::bad_request(format_args!(
                "there are {MOST_POINTS} saved points already: drop one with `coracle reset --forget NAME`"
            )));
        }
        let saved = Saved::of(api);
        later.insert(name.to_owned(), saved.clone());
        Ok(saved.describe(name))
    }

    pub fn forget(&self, name: &str) -> Result<Point> {
        check_name(name)?;
        let saved = self.later.lock().remove(name);
        Ok(saved.ok_or_else(|| self.missing(name))?.describe(name))
    }

    /// With the name that it was saved under.
    pub fn find<'a>(&self, name: &'a str) -> Result<(&'a str, Arc<Saved>)> {
        let saved = self.later.lock().get(name).cloned();
        match (saved, name) {
            (Some(saved), _) => Ok((name, saved)),
            (None, FIRST_POINT | DEFAULT_POINT) => Ok((FIRST_POINT, self.first.clone())),
            (None, _) => Err(self.missing(name)),
        }
    }

    fn missing(&self, name: &str) -> ApiError {
        let known = Vec::from_iter(self.list().into_iter().map(|point| point.name)).join(", ");
        ApiError::bad_request(format_args!(
            "there is no saved point {name:?}, only {known}. Points do not outlive a restart"
        ))
    }
}

fn check_name(name: &str) -> Result<()> {
    if name == FIRST_POINT {
        Err(ApiError::bad_request(format_args!(
            "the point {name:?} is the cluster as it started, and cannot be changed"
        )))
    } else if !names::dns_label(name).is_empty() {
        let rule = "a name has up to 63 lower case letters, digits and inner dashes";
        Err(ApiError::bad_request(format_args!("{name:?} cannot name a point: {rule}")))
    } else {
        Ok(())
    }
}
