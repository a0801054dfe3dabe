//! Getting one request through: trying again, giving up, and keeping count.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use events::Mask;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Signal;
use super::transport::{Answer, Request, Transport};

/// Once the work is over, a request gets so long in all: more from an endpoint that has answered before.
const GRACE: Duration = Duration::from_secs(2);
const GRACE_IF_ALIVE: Duration = Duration::from_secs(5);
const MOST_REMARKS: usize = 3;

/// What became of one signal.
pub struct Tally {
    pub signal: Signal,
    pub endpoint: String,
    pub taken: u64,
    /// By a partial success. They are not sent again.
    pub rejected: u64,
    /// In requests that were refused whole. A later export sends them again.
    pub refused: u64,
    pub remarks: Vec<String>,
    pub is_unsupported: bool,
    /// Why sending ended early.
    pub stopped: Option<String>,
}

/// What the lanes of one exporter share.
#[derive(Default)]
pub(super) struct Ending {
    /// The work is over, and should not wait for an endpoint.
    pub hurry: CancellationToken,
    pub give_up: CancellationToken,
    has_been_answered: AtomicBool,
}

#[derive(PartialEq, Eq)]
pub(super) enum Delivery {
    Done,
    /// Nothing is counted, as its halves may yet go.
    TooLarge,
    Refused,
    Stopped,
}

pub(super) struct Courier {
    transport: Transport,
    /// How long one request is tried for; `None` is for ever.
    patience: Option<Duration>,
    ending: Arc<Ending>,
    /// An endpoint's words may quote our headers.
    secrets: Mask,
    trouble: Option<String>,
    pub is_away: watch::Sender<bool>,
    pub tally: Tally,
}

impl Courier {
    pub fn new(transport: Transport, patience: Option<Duration>, ending: Arc<Ending>, secrets: Mask) -> Self {
        let tally = Tally {
            signal: transport.destination.signal,
            endpoint: transport.destination.shown(),
            taken: 0,
            rejected: 0,
            refused: 0,
            remarks: Vec::new(),
            is_unsupported: false,
            stopped: None,
        };
        Self {
            transport,
            patience,
            ending,
            secrets,
            trouble: None,
            is_away: watch::Sender::new(false),
            tally,
        }
    }

    pub async fn deliver(&mut self, request: &impl Request, items: usize) -> Delivery {
        if items == 0 {
            return Delivery::Done;
        }
        let (ending, began, items) = (self.ending.clone(), Instant::now(), items as u64);
        let overdue = async {
            ending.hurry.cancelled().await;
            sleep_until(began + GRACE).await;
            if ending.has_been_answered.load(Ordering::Relaxed) {
                sleep_until(began + GRACE_IF_ALIVE).await;
            }
        };
        let answer = tokio::select! {
            answer = self.keep_trying(request, began) => Some(answer),
            () = overdue => None,
            () = ending.give_up.cancelled() => None,
        };
        let answer = answer.unwrap_or_else(|| {
            ending.give_up.cancel();
            Answer::Hopeless(self.trouble.take().unwrap_or_else(|| "no answer in time".to_owned()))
        });
        match answer {
            Answer::Taken { rejected, remark } => {
                ending.has_been_answered.store(true, Ordering::Relaxed);
                self.tally.rejected += rejected.min(items);
                self.tally.taken += items.saturating_sub(rejected);
                self.remark(&remark);
                Delivery::Done
            }
            Answer::TooLarge(_) if items > 1 && self.tally.signal != Signal::Metrics => Delivery::TooLarge,
            Answer::Refused(why) | Answer::TooLarge(why) => {
                self.tally.refused += items;
                self.remark(&why);
                Delivery::Refused
            }
            // Many back ends keep only traces. One that has taken this signal before is having a fault.
            Answer::Unsupported(_) if self.tally.signal != Signal::Traces && self.tally.taken == 0 => {
                self.tally.is_unsupported = true;
                Delivery::Stopped
            }
            Answer::Unsupported(why) | Answer::Hopeless(why) | Answer::TryAgain { why, .. } => {
                let why = self.secrets.text(&why).into_owned();
                if self.patience.is_none() && !ending.hurry.is_cancelled() {
                    tracing::warn!(
                        "no more {} are sent to {}: {why}",
                        self.tally.signal.as_str(),
                        self.tally.endpoint
                    );
                }
                self.tally.stopped = Some(why);
                Delivery::Stopped
            }
        }
    }

    fn remark(&mut self, remark: &str) {
        let (remark, remarks) = (self.secrets.text(remark).into_owned(), &mut self.tally.remarks);
        if !remark.is_empty() && remarks.len() < MOST_REMARKS && !remarks.contains(&remark) {
            remarks.push(remark);
        }
    }

    async fn keep_trying(&mut self, request: &impl Request, began: Instant) -> Answer {
        let mut pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(200))
            .with_max_delay(Duration::from_secs(5))
            .with_jitter()
            .without_max_times()
            .build();
        loop {
            let answer = self.transport.send(request).await;
            self.is_away.send_replace(matches!(answer, Answer::TryAgain { .. }));
            let Answer::TryAgain { why, after } = &answer else {
                self.trouble = None;
                return answer;
            };
            let pause = pauses.next().max(*after).unwrap_or_default();
            if self.patience.is_some_and(|patience| began.elapsed().saturating_add(pause) > patience) {
                return answer;
            }
            if self.trouble.replace(why.clone()).is_none() && !self.ending.hurry.is_cancelled() {
                tracing::info!("{}: {}; trying again", self.tally.endpoint, self.secrets.text(why));
            }
            let was_never_there = async {
                self.ending.hurry.cancelled().await;
                !self.ending.has_been_answered.load(Ordering::Relaxed)
            };
            tokio::select! {
                () = sleep(pause) => {}
                true = was_never_there => return answer,
            }
        }
    }
}
