//! Builds suites for the unit tests.

use std::sync::LazyLock;

use serde_json::{Value, json};
use user_files::{Document, Schema};

use crate::error::Result;
use crate::{SuiteFile, SuiteOptions, SuiteReader};

static SCHEMA: LazyLock<Schema> =
    LazyLock::new(|| Schema::built_in(include_str!("../../../docs/suite.schema.json")));

pub fn reader(options: &SuiteOptions) -> SuiteReader<'_> {
    SuiteReader { options, schema: &SCHEMA, load_config: &|| panic!("these suites need no config") }
}

/// Returns the text of the suite `shop`. Each of `cases` is an id, or an object with the fields that matter.
pub fn suite_text(cases: Value) -> String {
    let mut full_cases = Vec::new();
    for case in cases.as_array().unwrap() {
        let mut full = json!({"id": case, "title": "Title", "level": "L0", "test_steps": "Go", "expected_result": "Done"});
        full.as_object_mut().unwrap().extend(case.as_object().cloned().unwrap_or_default());
        full_cases.push(full);
    }
    let header = json!({"id": "shop", "name": "Shop", "app_package": "com.example.shop"});
    format!("{:#}", json!({"suite": header, "test_cases": full_cases}))
}

pub fn parse_suite(cases: Value) -> Result<SuiteFile> {
    reader(&SuiteOptions::default()).parse(&Document::parse("shop.json".as_ref(), suite_text(cases)).unwrap())
}

pub fn strings(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|text| (*text).to_owned()).collect()
}
