//! The crate through its public interface, against the simulator's hdc server.

mod apps;
mod capture;
mod doctor;
mod gestures;
mod notices;
mod perception;
mod power;
mod real_layouts;
mod server;
mod socket;
mod support;
mod typing;
