//! Passed cases as a project for Hypium, Huawei's test framework, which runs them with no model.

mod case;
mod checks;
mod moves;
mod python;

use std::collections::HashSet;

pub use case::{Advice, Case};
use python::{class_name, literal};
use serde_json::json;

pub const SUITE_NAME: &str = "TestSuite_All";

#[derive(Default)]
pub struct Project {
    /// By path, with `/`.
    pub files: Vec<(String, String)>,
    /// The variables that its cases read their secrets from.
    pub secrets: Vec<String>,
    /// What a case did or checked that its script does not.
    pub shortcomings: Vec<String>,
}

impl Project {
    pub fn of(cases: &[Case], with_suite: bool) -> Self {
        let (mut project, mut taken, mut names) =
            (Self::default(), HashSet::from([SUITE_NAME.to_lowercase()]), Vec::new());
        for case in cases {
            // Windows and macOS take two names that differ only in case for one file.
            let stem = class_name(case.id());
            let numbered = (2..).map(|number| format!("{stem}_{number}"));
            let name = [stem.clone()]
                .into_iter()
                .chain(numbered)
                .find(|name| taken.insert(name.to_lowercase()))
                .unwrap_or_default();
            let source = case.source(&name, &mut project);
            project.add_test(
                &name,
                source,
                json!({"description": case.run.started.goal, "case_id": case.id()}),
                json!({"type": "DeviceTest"}),
            );
            names.push(name);
        }
        if with_suite && names.len() > 1 {
            let cases: Vec<_> = names.iter().map(|name| format!("{name}.py")).collect();
            let driver = json!({"type": "DeviceTestSuite", "testsuite": format!("{SUITE_NAME}.py"), "suitecases": cases});
            project.add_test(SUITE_NAME, suite_source(), json!({"description": "Every case"}), driver);
        }
        let others = [
            ("config/user_config.xml", USER_CONFIG),
            ("aw/__init__.py", ""),
            ("aw/helpers.py", include_str!("../../hypium/helpers.py")),
            ("main.py", include_str!("../../hypium/main.py")),
        ];
        project.files.extend(others.map(|(path, text)| (path.to_owned(), text.to_owned())));
        project.secrets.sort();
        project.secrets.dedup();
        project
    }

    fn add_test(
        &mut self,
        name: &str,
        source: String,
        mut description: serde_json::Value,
        driver: serde_json::Value,
    ) {
        (description["environment"], description["driver"]) =
            (json!([{"type": "device", "label": "phone"}]), driver);
        self.files.push((format!("testcases/{name}.py"), source));
        self.files.push((format!("testcases/{name}.json"), format!("{description:#}\n")));
    }
}

/// It names no serial, so that the project runs on any phone.
const USER_CONFIG: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<user_config>
    <environment>
        <device type="usb-hdc">
            <info ip="" port="" sn=""/>
        </device>
    </environment>
    <testcases>
        <dir/>
    </testcases>
    <loglevel>INFO</loglevel>
    <devicelog>
        <enable>ON</enable>
    </devicelog>
</user_config>
"#;

fn suite_source() -> String {
    let method = |name: &str| {
        format!("    def {name}(self):\n        Step({})\n", literal(&format!("The suite's {name}")))
    };
    format!(
        "from devicetest.core.suite.test_suite import TestSuite\nfrom devicetest.core.test_case import Step\n\n\nclass {SUITE_NAME}(TestSuite):\n{}\n{}",
        method("setup"),
        method("teardown")
    )
}

/// With an ellipsis after `most` characters.
fn cut(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
