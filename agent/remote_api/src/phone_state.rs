//! `phone_state`, as MCP and the farm both give it.

use device::{Capture, Fold};
use serde_json::{Value, json};

pub fn phone_state(Capture { perception: screen, snapshot, .. }: &Capture) -> Value {
    let (app, ability) = (screen.app.as_deref().unwrap_or(""), screen.ability.as_deref().unwrap_or(""));
    let focused = screen.focused_field().cloned();
    let is_editable = focused.is_some();
    let focused = focused.unwrap_or_default();
    let task = |bundle: &String| {
        let is_current = bundle == app;
        json!({"bundle": bundle, "ability": if is_current { ability } else { "" }, "current": is_current})
    };
    let mut state = json!({
        "currentApp": app, "packageName": app, "activityName": ability, "abilityName": ability,
        "pagePath": screen.page.path.as_deref().unwrap_or(""),
        "keyboardVisible": screen.keyboard.is_up(), "isEditable": is_editable,
        "focusedElement": {"text": focused.text, "className": focused.class, "resourceId": focused.id},
        "orientation": if screen.size.width > screen.size.height { "landscape" } else { "portrait" },
        "displayBounds": screen.size,
    });
    let when_known = [
        ("modalKind", json!(screen.modal)),
        ("selectedTab", json!(screen.page.tab)),
        ("navLabel", json!(screen.page.title)),
        ("foldStatus", json!(snapshot.fold.map(Fold::as_str))),
        (
            "backStack",
            json!(
                snapshot.back_stack.first().map(|_| snapshot.back_stack.iter().map(task).collect::<Value>())
            ),
        ),
    ];
    when_known
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .for_each(|(name, value)| state[name] = value);
    state
}
