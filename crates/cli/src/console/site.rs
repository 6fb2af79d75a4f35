//! Whole pages. Each is remembered, so that tabs share the work, and so that there is something to show when a
//! service is away.

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::rc::Rc;

use askama::Template;
use hyper::StatusCode;
use lru::LruCache;

use super::pages::{Body, Sources};
use super::route::Route;
use crate::explain::pod::Unknown;
use crate::output::describe;
use crate::spell::age;

const REMEMBERED: NonZeroUsize = NonZeroUsize::new(32).unwrap();
const TABS: [(&str, &str); 5] = [
    ("./", "Cluster"),
    ("decisions", "Decisions"),
    ("savings", "Savings and moves"),
    ("shadow", "Shadow"),
    ("doctor", "Doctor"),
];

pub(super) struct Site<'a> {
    sources: Sources<'a>,
    bodies: RefCell<LruCache<Route, Rc<Body>>>,
}

#[derive(Template)]
#[template(path = "layout.html")]
struct Layout<'a> {
    route: &'a Route,
    body: Option<&'a Body>,
    /// Why the body is old, or missing.
    trouble: Option<String>,
}

impl Layout<'_> {
    /// The seconds after which the browser asks again.
    fn every(&self) -> u64 {
        self.body.map_or(self.route.lasts(), |body| body.lasts).as_secs()
    }
}

impl<'a> Site<'a> {
    pub(super) fn new(sources: Sources<'a>) -> Self {
        Self { sources, bodies: LruCache::new(REMEMBERED).into() }
    }

    pub(super) async fn page(&self, route: &Route) -> (StatusCode, String) {
        let known = self.bodies.borrow_mut().get(route).cloned();
        let (status, body, trouble) = match &known {
            Some(body) if body.read_at.elapsed() < body.lasts / 2 => (StatusCode::OK, known, None),
            _ => match self.sources.body(route).await {
                Ok(body) => {
                    let body = Rc::new(body);
                    self.bodies.borrow_mut().put(route.clone(), body.clone());
                    (StatusCode::OK, Some(body), None)
                }
                Err(error) if error.is::<Unknown>() => (StatusCode::NOT_FOUND, None, Some(error)),
                Err(error) if known.is_some() => (StatusCode::OK, known, Some(error)),
                Err(error) => (StatusCode::SERVICE_UNAVAILABLE, None, Some(error)),
            },
        };
        match (Layout { route, body: body.as_deref(), trouble: trouble.as_ref().map(describe) }).render() {
            Ok(html) => (status, html),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        }
    }
}
