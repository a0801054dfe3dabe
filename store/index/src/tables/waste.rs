//! Steps that got a run no further.

use std::collections::HashSet;

use events::Step;

/// For each step, given the content keys of the screens and of the one after the last:
/// `no_change` if it acted and the screen stayed as it was, `loop` if it did what it had done on that screen before.
pub(super) fn of(steps: &[Step], contents: &[Option<&str>]) -> Vec<Option<&'static str>> {
    let mut deeds = HashSet::new();
    let judge = |(step, screens): (&Step, &[Option<&str>])| {
        let content = screens[0].filter(|_| step.device_ops.iter().any(|op| op.what.acts))?;
        let calls: Vec<_> =
            step.tools.iter().map(|tool| format!("{} {}", tool.call.name, tool.call.args.as_str())).collect();
        let is_new = deeds.insert((step.phase, content.to_owned(), calls));
        if screens[1] == Some(content) { Some("no_change") } else { (!is_new).then_some("loop") }
    };
    steps.iter().zip(contents.windows(2)).map(judge).collect()
}
