//! Builds the `phone_state` object that MCP and the farm both send.

use device::ScreenCapture;
use serde_json::{Value, json};

/// Describes the foreground app, the page, the keyboard and the focused field.
///
/// The keys from `modalKind` onwards are left out when their values are not known.
pub fn phone_state(capture: &ScreenCapture) -> Value {
    let screen = &capture.perception;
    let app = screen.app.as_deref().unwrap_or("");
    let ability = screen.ability.as_deref().unwrap_or("");
    let focused = screen.focused_field().cloned();
    let is_editable = focused.is_some();
    let focused = focused.unwrap_or_default();
    let mut state = json!({
        "currentApp": app,
        "packageName": app,
        "activityName": ability,
        "abilityName": ability,
        "pagePath": screen.page.path.as_deref().unwrap_or(""),
        "keyboardVisible": screen.keyboard.is_up(),
        "isEditable": is_editable,
        "focusedElement": {"text": focused.text, "className": focused.class, "resourceId": focused.id},
        "orientation": if screen.size.width > screen.size.height { "landscape" } else { "portrait" },
        "displayBounds": screen.size,
    });

    if let Some(modal) = screen.modal {
        state["modalKind"] = json!(modal);
    }
    if let Some(tab) = &screen.page.tab {
        state["selectedTab"] = json!(tab);
    }
    if let Some(title) = &screen.page.title {
        state["navLabel"] = json!(title);
    }
    if let Some(fold) = capture.snapshot.fold {
        state["foldStatus"] = fold.as_str().into();
    }
    if !capture.snapshot.back_stack.is_empty() {
        let describe_task = |bundle: &String| {
            let is_current = bundle == app;
            json!({"bundle": bundle, "ability": if is_current { ability } else { "" }, "current": is_current})
        };
        state["backStack"] = capture.snapshot.back_stack.iter().map(describe_task).collect();
    }
    state
}
