//! What the pool knows about each phone.

use std::any::Any;
use std::collections::{HashMap, HashSet};

use device::DeviceFacts;
use events::FailureKind;

/// One case can cause an error by itself. If this many different cases have it in a row, the phone is the cause.
const ERROR_STREAK_LIMIT: usize = 2;

pub(super) struct PoolPhone {
    pub serial: String,
    pub state: PhoneState,
    /// The facts are `None` until the phone or its farm has reported them.
    pub facts: Option<DeviceFacts>,
    /// The search for this phone's next case starts here. Every earlier case is done, or cannot run on this phone.
    pub queue_start: usize,
    /// The queue positions of the latest cases, as long as each of them ended in a device error.
    device_error_streak: HashSet<usize>,
    /// The queue positions of each suite's latest cases, as long as each of them ended in a set-up error.
    /// Each suite has its own streak, because the phone may lack only that suite's app.
    setup_error_streaks: HashMap<usize, HashSet<usize>>,
}

pub(super) enum PhoneState {
    Preparing,
    Ready {
        is_busy: bool,
        _reservation: Box<dyn Any + Send>,
    },
    /// No remaining case can run on the phone, so others may use it.
    Released,
    /// The phone does not work.
    Retired {
        reason: String,
    },
}

impl PoolPhone {
    pub fn new(serial: String) -> Self {
        Self {
            serial,
            state: PhoneState::Preparing,
            facts: None,
            queue_start: 0,
            device_error_streak: HashSet::new(),
            setup_error_streaks: HashMap::new(),
        }
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.state, PhoneState::Ready { .. })
    }

    pub fn is_busy(&self) -> bool {
        matches!(self.state, PhoneState::Ready { is_busy: true, .. })
    }

    pub fn set_busy(&mut self, busy: bool) {
        if let PhoneState::Ready { is_busy, .. } = &mut self.state {
            *is_busy = busy;
        }
    }

    /// Extends or ends the error streaks after an attempt at the case at `queue_position`.
    pub fn update_streaks(&mut self, suite: usize, queue_position: usize, failure_kind: Option<FailureKind>) {
        let streaks = [
            (&mut self.device_error_streak, FailureKind::Device),
            (self.setup_error_streaks.entry(suite).or_default(), FailureKind::Setup),
        ];
        for (streak, streak_kind) in streaks {
            if failure_kind == Some(streak_kind) {
                streak.insert(queue_position);
            } else {
                streak.clear();
            }
        }
    }

    pub fn keeps_losing_cases(&self) -> bool {
        self.device_error_streak.len() >= ERROR_STREAK_LIMIT
    }

    pub fn keeps_failing_setup(&self, suite: usize) -> bool {
        self.setup_error_streaks.get(&suite).is_some_and(|streak| streak.len() >= ERROR_STREAK_LIMIT)
    }
}
