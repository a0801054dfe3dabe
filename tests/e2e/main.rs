//! End-to-end tests, in one binary because each one links DataFusion.

mod agent_loop;
mod bad_input;
mod browser;
mod config_files;
mod config_keys;
mod explaining;
mod index;
mod masking;
mod phone_commands;
mod planted;
mod python_corpus;
mod python_format;
mod run;
mod run_faults;
mod sql;
mod suite_files;
mod suite_pool;
mod suite_reports;
mod suite_verdicts;
mod support;
mod viewer;
