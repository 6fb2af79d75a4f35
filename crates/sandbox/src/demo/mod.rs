//! The demo: a local cluster with the four services, a made-up past, and things that go wrong in it.

mod past;
mod shop;
mod stage;
mod story;

pub use stage::Stage;
pub use story::tell;
