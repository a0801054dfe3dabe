//! The role of each class of ArkUI and of Android. Screens are stored with their classes only, so every reader uses this table.

use events::ElementRole;

/// A bar of the system, such as the status bar, is stored as one element with this class.
pub const SYSTEM_BAR_CLASS: &str = "SystemChrome";

/// A class that contains one of these is a text field. The last one is a field in a web page.
const FIELD_CLASSES: [&str; 8] = [
    "EditText",
    "AutoCompleteTextView",
    "TextInput",
    "TextArea",
    "SearchField",
    "TextField",
    "RichEditor",
    "textField",
];

/// Returns the role of an element that has the class `class`.
pub fn role_of_class(class: &str) -> ElementRole {
    match class {
        "Text" | "TextClock" | "TextTimer" | "TextView" => ElementRole::Text,
        "Button" => ElementRole::Button,
        "List" | "Grid" | "WaterFlow" => ElementRole::List,
        "Toast" => ElementRole::Toast,
        "Keyboard" => ElementRole::Keyboard,
        SYSTEM_BAR_CLASS => ElementRole::SystemBar,
        _ if class.ends_with("Dialog") => ElementRole::Dialog,
        _ if FIELD_CLASSES.iter().any(|field| class.contains(field)) => ElementRole::Field,
        _ => ElementRole::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_class_has_its_role() {
        for (class, role) in [
            ("TextClock", ElementRole::Text),
            ("TextInput", ElementRole::Field),
            ("CustomSearchField", ElementRole::Field),
            ("textField", ElementRole::Field),
            ("Button", ElementRole::Button),
            ("WaterFlow", ElementRole::List),
            ("ListItem", ElementRole::Other),
            ("AlertDialog", ElementRole::Dialog),
            ("DialogTitle", ElementRole::Other),
            ("Toast", ElementRole::Toast),
            ("Keyboard", ElementRole::Keyboard),
            (SYSTEM_BAR_CLASS, ElementRole::SystemBar),
            ("", ElementRole::Other),
        ] {
            assert_eq!(role_of_class(class), role, "{class}");
        }
    }
}
