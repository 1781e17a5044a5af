//! Berth's resources, validated and ready to apply.

pub mod catalog;
pub mod cluster;
pub mod idle;
pub mod load;
pub mod owner;
pub mod pool;
pub mod profile;
pub mod series;
