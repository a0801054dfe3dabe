//! Limits the time in which the body of a request must arrive.

use std::pin::Pin;
use std::task::{Context, Poll};

use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use tokio::time::{Sleep, sleep};
use tokio_util::sync::CancellationToken;

use crate::STALL_LIMIT;

/// The limit applies to the whole body, so a client gains nothing by sending one byte at a time.
pub(crate) struct BodyWithDeadline {
    body: Incoming,
    /// The timer starts when the handler first has to wait for the body.
    deadline: Option<Pin<Box<Sleep>>>,
    /// Cancelling this token closes the connection. A handler would report an error of the body as a bad request.
    is_late: CancellationToken,
}

impl BodyWithDeadline {
    pub fn new(body: Incoming, is_late: CancellationToken) -> Self {
        Self { body, deadline: None, is_late }
    }
}

impl Body for BodyWithDeadline {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = Pin::new(&mut self.body).poll_frame(context);
        if frame.is_pending() {
            let deadline = self.deadline.get_or_insert_with(|| Box::pin(sleep(STALL_LIMIT)));
            if deadline.as_mut().poll(context).is_ready() {
                self.is_late.cancel();
            }
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
