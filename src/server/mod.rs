//! Settings, wiring and listeners.

mod node;

pub use node::{Node, NodeConfig};
