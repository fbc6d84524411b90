//! The span of a call to one side. Only a request that is recorded has one, and only its headers change.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Instant;

use graff_runtime::trace::Span;
use http::Response;
use hyper::body::Incoming;

use super::{Failure, Undelivered, Upstream};
use crate::body::Body;
use crate::metrics::Side;
use crate::request::{Head, Replay};

/// What the span of a recorded request carries: which side each upstream is.
pub struct Sides(pub Vec<(Side, Arc<Upstream>)>);

type Call<'a, E> = Pin<Box<dyn Future<Output = Result<Response<Incoming>, E>> + Send + 'a>>;

#[inline(never)]
pub fn is_wanted() -> bool {
    Span::current().carried::<Sides>().is_some()
}

/// Makes `call` outside any span, so that it takes the plain way.
async fn untraced<E>(
    span: Span,
    call: impl Future<Output = Result<Response<Incoming>, E>>,
) -> Result<Response<Incoming>, E> {
    let answer = Span::default().around(call).await;
    span.answered(answer.as_ref().ok().map(Response::status));
    answer
}

impl Upstream {
    fn begin(&self, head: &mut Head) -> Span {
        let request = Span::current();
        let mut sides = request.carried().into_iter().flat_map(|Sides(sides)| sides);
        // A write that was held may go to an upstream of a later config.
        let side = sides.find(|(_, it)| std::ptr::eq(&**it, self));
        let whom = side.map_or("upstream", |(side, _)| side.name());
        let span = request.client(&head.method, whom, Some(self.authority.host()));
        span.pass_on(&mut head.headers);
        span
    }

    #[inline(never)]
    pub(super) fn read_traced(&self, request: &Replay, now: Instant) -> Call<'_, Failure> {
        let mut request = request.clone();
        let span = self.begin(Arc::make_mut(&mut request.head));
        Box::pin(async move { untraced(span, self.read(&request, now)).await })
    }

    #[inline(never)]
    pub(super) fn write_traced(
        &self,
        mut head: Head,
        body: Body,
        now: Instant,
    ) -> Call<'_, Box<Undelivered>> {
        Box::pin(untraced(self.begin(&mut head), self.write(head, body, now)))
    }
}
