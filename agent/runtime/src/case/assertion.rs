//! `verify` assertions, judged by rule on the full tree and not on what the model was shown.

use device::{Node, Perception, Quoted, Sight, WindowRole};
use events::{CheckpointJudged, DeviceNotice, DeviceNoticeKind, contains_text, is_same_text};
use serde::{Deserialize, Serialize};

use crate::Secrets;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Assertion {
    ForegroundApp {
        package: String,
    },
    ForegroundAbility {
        ability: String,
    },
    PagePath {
        #[serde(skip_serializing_if = "Option::is_none")]
        equals: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        contains: Option<String>,
    },
    Modal {
        kind: device::ModalKind,
    },
    KeyboardVisible {
        value: bool,
    },
    ElementPresent(ElementQuery),
    ElementAbsent(ElementQuery),
    TextPresent {
        text: String,
    },
    TextAbsent {
        text: String,
    },
    ToastShown(NoticeQuery),
    DialogShown(NoticeQuery),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ElementQuery {
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    class_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resource_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NoticeQuery {
    #[serde(skip_serializing_if = "Option::is_none")]
    text_contains: Option<String>,
}

impl Assertion {
    /// `screen` is unmasked. `notices` are those of the test phase, and masked.
    pub(crate) fn judge(
        &self,
        screen: &Perception,
        notices: &[DeviceNotice],
        secrets: &Secrets,
    ) -> CheckpointJudged {
        let (passed, evidence) = self.holds(screen, notices, secrets);
        let checkpoint = serde_json::to_string(self).expect("an assertion has a JSON form");
        CheckpointJudged::by_rule(checkpoint, passed, evidence)
    }

    fn holds(&self, screen: &Perception, notices: &[DeviceNotice], secrets: &Secrets) -> (bool, String) {
        let fact = |name: &str, found: Option<&str>, is_right: &dyn Fn(&str) -> bool| {
            (
                found.is_some_and(is_right),
                format!(
                    "the {name} is {}",
                    found.map_or_else(|| "unknown".to_owned(), |found| Quoted(found).to_string())
                ),
            )
        };
        let found = |found: Option<String>| {
            (
                found.is_some(),
                found.map_or_else(
                    || "nothing on the screen matches".to_owned(),
                    |text| format!("the screen has {text}"),
                ),
            )
        };
        let inverted = |(is_found, evidence): (bool, String)| (!is_found, evidence);
        let with_text = |text: &str| {
            let text = secrets.expand_for_comparison(text);
            found(
                texts(screen)
                    .find(|shown| contains_text(shown, &text))
                    .map(|shown| as_evidence(&shown, secrets)),
            )
        };
        match self {
            Self::ForegroundApp { package } => {
                fact("app in front", screen.app.as_deref(), &|app| app == package)
            }
            Self::ForegroundAbility { ability } => {
                fact("ability", screen.ability.as_deref(), &|found| found == ability)
            }
            Self::PagePath { equals, contains } => fact("page", screen.page.path.as_deref(), &|path| {
                equals.as_ref().is_none_or(|equals| path == equals)
                    && contains.as_ref().is_none_or(|part| path.contains(part))
            }),
            Self::Modal { kind } => {
                fact("modal", Some(screen.modal.map_or("none", device::ModalKind::as_str)), &|found| {
                    found == kind.as_str()
                })
            }
            Self::KeyboardVisible { value } => (
                screen.keyboard.is_up() == *value,
                format!("the keyboard is {}", if screen.keyboard.is_up() { "up" } else { "down" }),
            ),
            Self::ElementPresent(query) => found(query.find(screen, secrets)),
            Self::ElementAbsent(query) => inverted(found(query.find(screen, secrets))),
            Self::TextPresent { text } => with_text(text),
            Self::TextAbsent { text } => inverted(with_text(text)),
            Self::ToastShown(query) => query.among(DeviceNoticeKind::Toast, notices, secrets),
            Self::DialogShown(query) => query.among(DeviceNoticeKind::Dialog, notices, secrets),
        }
    }
}

fn as_evidence(text: &str, secrets: &Secrets) -> String {
    Quoted(&secrets.redactor().goal(text)).to_string()
}

/// The app's own nodes that are on the screen, under a dialog or not. The status bar's clock and
/// the keyboard's keys would make a number or a letter present everywhere.
fn nodes(screen: &Perception) -> impl Iterator<Item = &Node> {
    screen.nodes.iter().filter(|node| {
        node.sight != Sight::OffScreen && matches!(node.window, WindowRole::App | WindowRole::LockScreen)
    })
}

fn texts(screen: &Perception) -> impl Iterator<Item = String> {
    nodes(screen).flat_map(|node| {
        [node.label().into_owned(), if node.text.is_empty() { node.hint.clone() } else { String::new() }]
    })
}

impl ElementQuery {
    fn find(&self, screen: &Perception, secrets: &Secrets) -> Option<String> {
        let wanted_text = self.text.as_deref().map(|text| secrets.expand_for_comparison(text));
        let matches = |class: &str, id: &str, text: &str| {
            [(&self.class_name, class), (&self.resource_id, id), (&wanted_text, text)]
                .iter()
                .all(|(wanted, found)| wanted.as_deref().is_none_or(|wanted| is_same_text(wanted, found)))
        };
        // A button's text is often a child's, so the model's elements, which absorb it, count too.
        let of_nodes = nodes(screen).map(|node| (&node.class, &node.id, node.label()));
        let mut all = of_nodes.chain(
            screen
                .elements
                .elements
                .iter()
                .map(|element| (&element.class, &element.id, element.text.as_str().into())),
        );
        all.find(|(class, id, text)| matches(class, id, text))
            .map(|(class, _, text)| format!("{class} {}", as_evidence(&text, secrets)))
    }
}

impl NoticeQuery {
    fn among(&self, kind: DeviceNoticeKind, notices: &[DeviceNotice], secrets: &Secrets) -> (bool, String) {
        let texts: Vec<_> = notices
            .iter()
            .filter(|notice| notice.kind == kind)
            .map(|notice| notice.text.as_deref().unwrap_or(""))
            .collect();
        let wanted = secrets
            .redactor()
            .prose(&secrets.expand_for_comparison(self.text_contains.as_deref().unwrap_or("")));
        let quoted: Vec<_> = texts.iter().map(|text| Quoted(text).to_string()).collect();
        let evidence = if texts.is_empty() {
            format!("no {kind} was shown")
        } else {
            format!("the {kind}s were {}", quoted.join(", "))
        };
        (texts.iter().any(|text| contains_text(text, &wanted)), evidence)
    }
}
