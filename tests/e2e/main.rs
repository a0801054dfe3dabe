//! End-to-end tests, in one binary because each one links DataFusion.

mod bad_input;
mod browser;
mod index;
mod masking;
mod python_corpus;
mod python_format;
mod sql;
mod support;
mod viewer;
