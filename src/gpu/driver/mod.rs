//! What the back ends for vendors' drivers have in common.

pub mod connection;
pub mod resume;
