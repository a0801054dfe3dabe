//! Wraps an object store so that a chosen request fails.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use futures::future::{self, BoxFuture};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

/// Says which request fails, and how.
#[derive(Clone, Copy, Debug)]
pub struct InjectedFault {
    /// This many of the counted requests succeed first.
    pub after_requests: usize,
    /// If true, reads are not counted. They are most of the requests, but failing one changes nothing.
    pub counts_only_writes: bool,
    /// If true, the request takes effect, and only its response is lost.
    pub is_applied: bool,
    /// If true, no later request arrives, as if the process had been killed.
    pub is_permanent: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    Write,
}

#[derive(Clone, Debug)]
pub struct FaultyStore {
    inner: Arc<dyn ObjectStore>,
    fault: InjectedFault,
    counted_requests: Arc<AtomicUsize>,
}

impl FaultyStore {
    pub fn new(inner: Arc<dyn ObjectStore>, fault: InjectedFault) -> Self {
        Self { inner, fault, counted_requests: Arc::default() }
    }

    pub fn has_failed(&self) -> bool {
        self.counted_requests.load(Ordering::SeqCst) > self.fault.after_requests
    }

    async fn send<T: Send>(&self, access: Access, request: BoxFuture<'_, Result<T>>) -> Result<T> {
        let failure = || Error::Generic { store: "faulty", source: "the test made this request fail".into() };
        if self.fault.is_permanent && self.has_failed() {
            return Err(failure());
        }
        let is_counted = access == Access::Write || !self.fault.counts_only_writes;
        if !is_counted || self.counted_requests.fetch_add(1, Ordering::SeqCst) != self.fault.after_requests {
            return request.await;
        }
        if self.fault.is_applied {
            _ = request.await;
        }
        Err(failure())
    }
}

impl fmt::Display for FaultyStore {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "FaultyStore({})", self.inner)
    }
}

#[async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.send(Access::Write, self.inner.put_opts(location, payload, options)).await
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.send(Access::Write, self.inner.put_multipart_opts(location, options)).await
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.send(Access::Read, self.inner.get_opts(location, options)).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let delete = move |location: Path| {
            let store = store.clone();
            async move {
                store.send(Access::Write, Box::pin(store.inner.delete(&location))).await?;
                Ok::<_, Error>(location)
            }
        };
        locations.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (store, listing) = (self.clone(), self.inner.list(prefix));
        let request = async move {
            store.send(Access::Read, Box::pin(future::ok::<(), Error>(()))).await.map(|()| listing)
        };
        stream::once(request).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.send(Access::Read, self.inner.list_with_delimiter(prefix)).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.send(Access::Write, self.inner.copy_opts(from, to, options)).await
    }
}
