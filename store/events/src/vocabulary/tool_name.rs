//! The names of the agent's built-in tools, and what each kind of tool does.
//!
//! The tools that the Python tool also has keep its names, because app cards, `disabled_tools` and older runs refer to them.

use crate::string_enum;

string_enum! {
    /// A built-in tool of the agent.
    ToolName {
        /// Taps an element by its index.
        Click = "click",
        /// Taps the element that has a text.
        ClickText = "click_text",
        /// Taps an element twice.
        DoubleClick = "double_click",
        /// Presses and holds an element.
        LongPress = "long_press",
        /// Types into an element.
        Type = "type",
        /// Taps a point.
        ClickAt = "click_at",
        /// Taps the middle of a box.
        ClickArea = "click_area",
        /// Presses and holds a point.
        LongPressAt = "long_press_at",
        /// Taps a point and types there.
        TypeAt = "type_at",
        /// Scrolls the main list once.
        Scroll = "scroll",
        /// Scrolls until a text is on the screen.
        ScrollTo = "scroll_to",
        /// Slides a finger from one point to another.
        Swipe = "swipe",
        /// Holds something and then moves it.
        Drag = "drag",
        /// Zooms with two fingers.
        PinchZoom = "pinch_zoom",
        /// Presses a key, such as Back.
        SystemButton = "system_button",
        /// Opens an app.
        OpenApp = "open_app",
        /// Waits for some seconds.
        Wait = "wait",
        /// Turns the screen.
        SetRotation = "set_rotation",
        /// Opens or folds a foldable phone.
        FoldDisplay = "fold_display",
        /// Passes the lock screen.
        UnlockDevice = "unlock_device",
        /// Keeps a note for later steps.
        Remember = "remember",
        /// Sets the manager's plan.
        Plan = "plan",
        /// Judges a checkpoint.
        Checkpoint = "checkpoint",
        /// Ends the task with a verdict.
        Complete = "complete",
    }
}

/// What a tool does. Readers of a run decide on this, so that they need not list the tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ToolCategory {
    /// The tool taps once.
    Tap,
    /// The tool taps twice.
    DoubleTap,
    /// The tool presses and holds.
    LongPress,
    /// The tool types its `text` argument.
    Typing,
    /// The tool swipes, usually to bring something into view.
    Scrolling,
    /// The tool makes another gesture at given points.
    Gesture,
    /// The tool acts on the phone, whatever the screen shows.
    System,
    /// The tool only lets time pass.
    Wait,
    /// The tool only writes something down.
    Note,
    /// The tool judges a checkpoint or the task.
    Verdict,
}

impl ToolName {
    /// Returns what the tool does.
    pub fn category(self) -> ToolCategory {
        match self {
            Self::Click | Self::ClickText | Self::ClickAt | Self::ClickArea => ToolCategory::Tap,
            Self::DoubleClick => ToolCategory::DoubleTap,
            Self::LongPress | Self::LongPressAt => ToolCategory::LongPress,
            Self::Type | Self::TypeAt => ToolCategory::Typing,
            Self::Scroll | Self::ScrollTo | Self::Swipe => ToolCategory::Scrolling,
            Self::Drag | Self::PinchZoom => ToolCategory::Gesture,
            Self::SystemButton
            | Self::OpenApp
            | Self::SetRotation
            | Self::FoldDisplay
            | Self::UnlockDevice => ToolCategory::System,
            Self::Wait => ToolCategory::Wait,
            Self::Remember | Self::Plan => ToolCategory::Note,
            Self::Checkpoint | Self::Complete => ToolCategory::Verdict,
        }
    }
}

impl ToolCategory {
    /// Returns true if the screen may be different after a call, which includes waiting.
    pub fn may_change_the_screen(self) -> bool {
        match self {
            Self::Tap
            | Self::DoubleTap
            | Self::LongPress
            | Self::Typing
            | Self::Scrolling
            | Self::Gesture
            | Self::System
            | Self::Wait => true,
            Self::Note | Self::Verdict => false,
        }
    }
}
