//! What failures of one cause have in common.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::LazyLock;

use events::{CaseFinished, FailureKind, ScreenKeys, Status};
use regex::{Captures, Regex};
use runs::OpenedRun;
use serde::Serialize;

const LONGEST_REASON: usize = 200;

/// The words before the finding, which name the case's own checkpoint or step.
static PREAMBLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)^(precondition failed: |checkpoint \d+ does not hold \(.*?\): )+")
        .expect("the pattern is valid")
});
/// An error's code tells causes apart. Any other number, serial or address tells only runs apart.
static PARTICULAR: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"(?<code>(error|code|http|status|错误码?)\W{0,3}\d{3,8}\b)|https?://\S+|[a-z0-9_.:-]*\d[a-z0-9_]*";
    Regex::new(pattern).expect("the pattern is valid")
});

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Cause {
    pub kind: Option<FailureKind>,
    /// The key of the screen on which it failed. An error has none: an outage strikes anywhere.
    pub screen: Option<String>,
    pub reason: String,
}

impl Cause {
    /// `None` unless it failed or ended in error.
    pub fn of(opened: &OpenedRun) -> Option<Self> {
        let run = &opened.run;
        let seen = run
            .deciding_step()
            .and_then(|step| step.screen.as_ref())
            .filter(|_| run.status() == Status::Failed);
        let keys = seen.and_then(|seen| {
            ScreenKeys::of(&seen.what, opened.screen(seen).map_or(&[], |screen| &screen.elements))
        });
        matches!(run.status(), Status::Failed | Status::Error).then(|| Self {
            screen: keys.map(|keys| keys.screen),
            ..Self::in_words(run.failure_kind(), run.reason())
        })
    }

    /// For an attempt that has no folder.
    pub fn of_summary(attempt: &CaseFinished) -> Option<Self> {
        matches!(attempt.status, Status::Failed | Status::Error)
            .then(|| Self::in_words(attempt.failure_kind, attempt.reason.as_deref()))
    }

    /// Failures before errors of the rig, and then the largest group first.
    pub fn group<T>(members: impl IntoIterator<Item = (Self, T)>) -> Vec<(Self, Vec<T>)> {
        let (mut groups, mut positions) = (Vec::new(), HashMap::new());
        for (cause, member) in members {
            let position = *positions.entry(cause).or_insert_with_key(|cause| {
                groups.push((cause.clone(), Vec::new()));
                groups.len() - 1
            });
            groups[position].1.push(member);
        }
        let is_a_failure = |cause: &Self| cause.kind.is_some_and(|kind| kind.status() == Status::Failed);
        groups.sort_by_key(|(cause, members)| Reverse((is_a_failure(cause), members.len())));
        groups
    }

    fn in_words(kind: Option<FailureKind>, reason: Option<&str>) -> Self {
        let reason = reason.unwrap_or("").to_lowercase();
        let finding = PREAMBLE.replace(&reason, "");
        let general = PARTICULAR.replace_all(&finding, |found: &Captures| {
            found.name("code").map_or("#", |code| code.as_str()).to_owned()
        });
        let words = general
            .split(|letter: char| !letter.is_alphanumeric() && letter != '#')
            .filter(|word| !word.is_empty());
        Self {
            kind,
            screen: None,
            reason: words.collect::<Vec<_>>().join(" ").chars().take(LONGEST_REASON).collect(),
        }
    }
}
