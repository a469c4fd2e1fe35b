#![allow(clippy::unwrap_used)]

mod support;

mod diagnosis;
mod replay;
