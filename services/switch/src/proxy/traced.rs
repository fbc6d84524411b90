//! A request's span. It is boxed and apart, so that a switch without a collector carries none of it.

use std::pin::Pin;

use graff_runtime::trace::Span;
use http::{Request, Response};
use hyper::body::Incoming;

use super::{Client, exchange};
use crate::body::Body;
use crate::metrics::Side;
use crate::upstream::Sides;

#[inline(never)]
pub fn answer(
    client: &Client,
    request: Request<Incoming>,
) -> Pin<Box<dyn Future<Output = Response<Body>> + Send + '_>> {
    let (table, method) = (client.switch.table(), request.method());
    let route = table.as_ref().map(|table| table.route(method, request.uri().path()).0);
    let mut span =
        Span::server(method, request.headers(), route.and_then(|it| it.pattern.as_deref()));
    if let Some((table, route)) = table.as_ref().zip(route).filter(|_| span.is_recorded()) {
        span.note("graff.switch.route", Some(&route.name));
        span.note("graff.switch.mode", Some(format_args!("{:?}", route.mode)));
        let sides = [
            table.legacy.clone().map(|it| (Side::Legacy, it)),
            Some((Side::Candidate, table.candidate.clone())),
            table.canary.as_ref().map(|it| (Side::Canary, it.upstream.clone())),
        ];
        span = span.carrying(Sides(sides.into_iter().flatten().collect()));
    }
    Box::pin(async move {
        let response = span.around(exchange::answer(client, request)).await;
        span.answered(Some(response.status()));
        response
    })
}
