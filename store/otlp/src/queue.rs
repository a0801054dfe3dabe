//! The queue between those who read runs and the lane that sends one signal.

use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};

use super::batch_worker::Parcel;
use super::checkpoints::Receipt;
use super::pipeline::Intake;
use super::{Patience, Portion};

/// In parcels. A folder is read no faster than it is sent.
const LENGTH_FOR_A_FOLDER: usize = 64;
const LENGTH_FOR_LIVE_RUNS: usize = 2048;

type ItemsOf<T> = dyn Fn(&Portion) -> Vec<T> + Send + Sync;

pub(super) struct Queue<T> {
    sender: mpsc::Sender<Parcel<T>>,
    items: Box<ItemsOf<T>>,
    patience: Patience,
    is_away: watch::Receiver<bool>,
    runtime: Handle,
}

impl<T> Queue<T> {
    pub fn new(
        patience: Patience,
        is_away: watch::Receiver<bool>,
        items: impl Fn(&Portion) -> Vec<T> + Send + Sync + 'static,
    ) -> (Box<Self>, mpsc::Receiver<Parcel<T>>) {
        let (sender, receiver) = mpsc::channel(if patience == Patience::Live {
            LENGTH_FOR_LIVE_RUNS
        } else {
            LENGTH_FOR_A_FOLDER
        });
        (
            Box::new(Self { sender, items: Box::new(items), patience, is_away, runtime: Handle::current() }),
            receiver,
        )
    }
}

impl<T: Send> Intake for Queue<T> {
    /// While following, an endpoint that is away must not hold up the other signals.
    fn is_ready(&self) -> bool {
        !self.sender.is_closed() && (self.patience != Patience::Following || !*self.is_away.borrow())
    }

    fn take(&self, portion: Option<&Portion>, receipt: Receipt) -> bool {
        let parcel = Parcel { items: portion.map(&self.items).unwrap_or_default(), receipt };
        match self.patience {
            Patience::Live => self.sender.try_send(parcel).is_ok(),
            Patience::Limited(_) => self.sender.blocking_send(parcel).is_ok(),
            Patience::Following => self.runtime.block_on(async {
                let mut is_away = self.is_away.clone();
                tokio::select! {
                    sent = self.sender.send(parcel) => sent.is_ok(),
                    _ = is_away.wait_for(|is_away| *is_away) => false,
                }
            }),
        }
    }
}
