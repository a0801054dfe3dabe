//! Tests the crate through its public interface, against the simulator's hdc server.

mod apps;
mod capture;
mod doctor;
mod gestures;
mod install;
mod notices;
mod old_systems;
mod perception;
mod power;
mod real_layouts;
mod recovery;
mod server;
mod socket;
mod support;
mod typing;
