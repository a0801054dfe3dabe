//! Assembles the files of a Hypium project.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::python::{class_name, literal};
use super::writer::write_case;
use super::{HypiumCase, SUITE_NAME};

/// The project's settings name no serial, so that it runs on any phone.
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

const FIXED_FILES: [(&str, &str); 4] = [
    ("config/user_config.xml", USER_CONFIG),
    ("aw/__init__.py", ""),
    ("aw/helpers.py", include_str!("../../hypium/helpers.py")),
    ("main.py", include_str!("../../hypium/main.py")),
];

/// A Hypium project in memory.
#[derive(Default)]
pub struct HypiumProject {
    /// Each file's path in the project, written with `/`, and its text.
    pub(super) files: Vec<(String, String)>,
    /// The environment variables from which the scripts read their secrets, sorted.
    pub secrets: Vec<String>,
    /// Each thing that a case did or checked and that its script does not, as `CASE_ID: description`.
    pub omissions: Vec<String>,
}

impl HypiumProject {
    /// Generates a script for each case. With `with_suite`, several cases also get a suite that runs them all.
    pub fn generate(cases: &[HypiumCase], with_suite: bool) -> Self {
        let mut project = Self::default();
        let mut taken_names = HashSet::from([SUITE_NAME.to_lowercase()]);
        let mut scripts = Vec::new();
        for case in cases {
            let class = take_class_name(case.id(), &mut taken_names);
            let (source, secrets) = write_case(case, &class, &mut project);
            let description =
                json!({"description": case.run.started.goal, "case_id": case.id(), "secrets": secrets});
            project.secrets.extend(secrets);
            project.add_test(&class, source, description, json!({"type": "DeviceTest"}));
            scripts.push(format!("{class}.py"));
        }
        if with_suite && scripts.len() > 1 {
            let driver = json!({
                "type": "DeviceTestSuite",
                "testsuite": format!("{SUITE_NAME}.py"),
                "suitecases": scripts,
            });
            project.add_test(SUITE_NAME, suite_source(), json!({"description": "Every case"}), driver);
        }
        project.files.extend(FIXED_FILES.map(|(path, text)| (path.to_owned(), text.to_owned())));
        project.secrets.sort();
        project.secrets.dedup();
        project
    }

    fn add_test(&mut self, class: &str, source: String, mut description: Value, driver: Value) {
        description["environment"] = json!([{"type": "device", "label": "phone"}]);
        description["driver"] = driver;
        self.files.push((format!("testcases/{class}.py"), source));
        self.files.push((format!("testcases/{class}.json"), format!("{description:#}\n")));
    }
}

/// Returns an unused class name for a case, and adds it to `taken_names`.
///
/// Names are compared in lower case, because they name files too, and Windows and macOS ignore letter case.
fn take_class_name(case_id: &str, taken_names: &mut HashSet<String>) -> String {
    let stem = class_name(case_id);
    let mut name = stem.clone();
    let mut number = 1;
    while !taken_names.insert(name.to_lowercase()) {
        number += 1;
        name = format!("{stem}_{number}");
    }
    name
}

fn suite_source() -> String {
    let method = |name: &str| {
        format!("    def {name}(self):\n        Step({})\n", literal(&format!("The suite's {name}")))
    };
    format!(
        "from devicetest.core.suite.test_suite import TestSuite\n\
         from devicetest.core.test_case import Step\n\n\n\
         class {SUITE_NAME}(TestSuite):\n{}\n{}",
        method("setup"),
        method("teardown")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn class_names_are_valid_python_and_differ_in_more_than_letter_case() {
        let mut taken_names = HashSet::new();
        let names =
            ["cart", "Cart", "CART", "1-a", "json", "登录"].map(|id| take_class_name(id, &mut taken_names));
        assert_eq!(names, ["cart", "Cart_2", "CART_3", "TC_1_a", "TC_json", "登录"]);
    }
}
