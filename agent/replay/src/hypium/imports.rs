//! Defines the names that a script can import, and writes its `import` lines.

use std::collections::BTreeSet;

/// The names of one module are imported in the order of these variants.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ImportedName {
    AreaAround,
    ExpectLabel,
    ExpectText,
    Labelled,
    LeftOut,
    Secret,
    TextLike,
    Step,
    TestCase,
    By,
    UiDriver,
    DisplayRotation,
}

impl ImportedName {
    /// Returns the Python module and the name in it.
    fn module_and_name(self) -> (&'static str, &'static str) {
        match self {
            Self::AreaAround => ("aw.helpers", "area_around"),
            Self::ExpectLabel => ("aw.helpers", "expect_label"),
            Self::ExpectText => ("aw.helpers", "expect_text"),
            Self::Labelled => ("aw.helpers", "labelled"),
            Self::LeftOut => ("aw.helpers", "left_out"),
            Self::Secret => ("aw.helpers", "secret"),
            Self::TextLike => ("aw.helpers", "text_like"),
            Self::Step => ("devicetest.core.test_case", "Step"),
            Self::TestCase => ("devicetest.core.test_case", "TestCase"),
            Self::By => ("hypium", "BY"),
            Self::UiDriver => ("hypium", "UiDriver"),
            Self::DisplayRotation => ("hypium.model", "DisplayRotation"),
        }
    }
}

/// Returns one `import` line for each module that `names` come from.
pub(super) fn import_lines(names: &BTreeSet<ImportedName>) -> String {
    let names: Vec<_> = names.iter().map(|name| name.module_and_name()).collect();
    let mut lines = String::new();
    for of_one_module in names.chunk_by(|left, right| left.0 == right.0) {
        let list: Vec<_> = of_one_module.iter().map(|(_, name)| *name).collect();
        lines += &format!("from {} import {}\n", of_one_module[0].0, list.join(", "));
    }
    lines
}
