//! A tower layer that runs each HTTP request under a lock.
//!
//! ```
//! use axum::extract::Request;
//! use axum::{Extension, Router, routing::post};
//! use farlock::Fence;
//! use farlock::tower::LockLayer;
//!
//! # let locks = farlock::connect_lazy("memory:")?;
//! let one_order_per_user = LockLayer::new(locks, |request: &Request| {
//!     Some(format!("order:{}", request.headers().get("x-user")?.to_str().ok()?))
//! });
//! let order = async |Extension(fence): Extension<Fence>| format!("saved under fence {fence}");
//! let app: Router = Router::new().route("/orders", post(order).route_layer(one_order_per_user));
//! # Ok::<(), farlock::Error>(())
//! ```

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use http::{Request, Response, StatusCode};
use tower_layer::Layer;
use tower_service::Service;

use crate::{Error, ErrorKind, Held, Lock, Locks};

/// Takes the mutex that `key` names for each request.
///
/// The handler finds the [`Fence`](crate::Fence) and a [`Held`] in the request's extensions. It
/// finishes before the lock is released, even if the client hangs up; a streamed response body
/// is sent after that.
///
/// | Status | When |
/// |---|---|
/// | 400 | `key` gave `None`, or a name that is empty or too long |
/// | 409 | The lock is busy |
/// | 503 | The store is unavailable, or the client is overloaded or shut down |
/// | 500 | The lock was lost and the handler stopped part-way, or the store is misconfigured |
#[derive(Clone, Debug)]
pub struct LockLayer<K> {
    locks: Locks,
    key: K,
    wait: Duration,
}

impl<K> LockLayer<K> {
    /// A layer that answers 409 without waiting.
    pub fn new(locks: Locks, key: K) -> Self {
        Self { locks, key, wait: Duration::ZERO }
    }

    /// Waits this long for a busy lock before it answers 409.
    pub fn waiting(self, wait: Duration) -> Self {
        Self { wait, ..self }
    }
}

impl<S, K: Clone> Layer<S> for LockLayer<K> {
    type Service = LockService<S, K>;

    fn layer(&self, inner: S) -> Self::Service {
        LockService { inner, layer: self.clone() }
    }
}

/// The service that [`LockLayer`] makes.
#[derive(Clone, Debug)]
pub struct LockService<S, K> {
    inner: S,
    layer: LockLayer<K>,
}

impl<S, K, In, Out> Service<Request<In>> for LockService<S, K>
where
    S: Service<Request<In>, Response = Response<Out>> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Send,
    K: Fn(&Request<In>) -> Option<String>,
    In: Send + 'static,
    Out: Default + Send + 'static,
{
    type Response = Response<Out>;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, S::Error>> + Send>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<In>) -> Self::Future {
        let LockLayer { locks, key, wait } = &self.layer;
        let acquiring = key(&request).map(|name| locks.mutex(name).try_lock_for(*wait));
        // It is this instance that was found ready, not its clone.
        let clone = self.inner.clone();
        let mut inner = std::mem::replace(&mut self.inner, clone);
        Box::pin(async move {
            let Some(acquiring) = acquiring else { return Ok(empty(StatusCode::BAD_REQUEST)) };
            let handle = move |held: Held| {
                request.extensions_mut().insert(held.fence());
                request.extensions_mut().insert(held);
                inner.call(request)
            };
            let handled = match acquiring.await {
                Ok(Some(guard)) => guard.run_shielded(handle).await,
                Ok(None) => return Ok(empty(StatusCode::CONFLICT)),
                Err(error) => Err(error),
            };
            handled.unwrap_or_else(|error| Ok(refusal(&error)))
        })
    }
}

fn refusal<Out: Default>(error: &Error) -> Response<Out> {
    let status = match error.kind() {
        ErrorKind::Invalid => StatusCode::BAD_REQUEST,
        ErrorKind::Unavailable | ErrorKind::Overloaded | ErrorKind::Closed => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    tracing::warn!(%error, %status, "a request did not run to its end under its lock");
    empty(status)
}

fn empty<Out: Default>(status: StatusCode) -> Response<Out> {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}
