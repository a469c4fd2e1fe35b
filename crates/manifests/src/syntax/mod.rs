//! The notations that the files are written in, apart from what they mean.

pub(crate) mod address;
pub(crate) mod cron;
pub(crate) mod expand;
pub(crate) mod pairs;
pub(crate) mod shell;
pub(crate) mod yaml;
