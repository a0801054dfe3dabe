//! Selects cases by `--case` and `--level`.

use user_files::suggest;

use crate::error::{Result, RunnerError};
use crate::suite::SuiteCase;
use crate::{SuiteFile, SuiteOptions};

/// Returns the positions of the selected cases in each suite.
///
/// It fails if `--case` names a case that cannot be run, or if no case is selected.
pub fn select_cases(files: &[SuiteFile], options: &SuiteOptions) -> Result<Vec<Vec<usize>>> {
    let max_level = options.max_level.unwrap_or(u8::MAX);
    for id in &options.case_ids {
        check_named_case(files, id, max_level)?;
    }
    let is_selected = |case: &SuiteCase| {
        case.level <= max_level && (options.case_ids.is_empty() || options.case_ids.contains(&case.plan.id))
    };
    let mut selection: Vec<Vec<usize>> = Vec::new();
    for file in files {
        let cases = &file.suite.cases;
        selection.push((0..cases.len()).filter(|position| is_selected(&cases[*position])).collect());
    }
    if selection.iter().all(Vec::is_empty) {
        return Err(RunnerError::invalid(format!("no case is of level L{max_level} or lower")));
    }
    Ok(selection)
}

fn check_named_case(files: &[SuiteFile], id: &str, max_level: u8) -> Result<()> {
    let all_cases = || files.iter().flat_map(|file| &file.suite.cases);
    match all_cases().filter(|case| case.plan.id == id).map(|case| case.level).min() {
        Some(level) if level <= max_level => Ok(()),
        Some(level) => {
            Err(RunnerError::invalid(format!("the case {id} is of level L{level}, which --level leaves out")))
        }
        None => {
            let ids: Vec<_> = all_cases().map(|case| case.plan.id.as_str()).collect();
            Err(RunnerError::invalid(format!("there is no case `{id}`")).help(suggest(id, &ids)))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{parse_suite, strings};

    #[track_caller]
    fn check(ids: &[&str], max_level: Option<u8>, expected: &str) {
        let files = [
            json!([{"id": "login", "level": "L1"}, {"id": "pay", "level": "L2"}]),
            json!([{"id": "pay", "level": "L3"}]),
        ];
        let options = SuiteOptions { case_ids: strings(ids), max_level, ..SuiteOptions::default() };
        let selection = select_cases(&files.map(|cases| parse_suite(cases).unwrap()), &options);
        assert_eq!(
            selection.map_or_else(|error| error.message, |positions| format!("{positions:?}")),
            expected
        );
    }

    #[test]
    fn ids_and_levels_narrow_every_suite() {
        check(&[], None, "[[0, 1], [0]]");
        check(&[], Some(1), "[[0], []]");
        check(&["pay"], None, "[[1], [0]]");
        check(&["pay"], Some(2), "[[1], []]");
    }

    #[test]
    fn a_selection_that_cannot_be_met_is_an_error() {
        check(&[], Some(0), "no case is of level L0 or lower");
        check(&["login", "pay"], Some(1), "the case pay is of level L2, which --level leaves out");
        check(&["login", "play"], None, "there is no case `play`");
    }
}
