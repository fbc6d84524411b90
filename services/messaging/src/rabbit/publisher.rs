//! From an outbox to the broker. Each route has a channel, so that a queue that is down holds up no other.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};

use super::Bus;
use super::link::{Link, in_time, short};
use crate::lanes::{Transport, opened};
use crate::store::Parcel;
use crate::{CONTENT_TYPE, Envelope, Error, Kind};

/// A route that fails again and again is left alone for this much longer each time, since each try keeps the others waiting.
const REST: Duration = Duration::from_secs(20);
const LONGEST_REST: Duration = Duration::from_mins(2);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Route {
    Commands(String),
    Replies(String),
    Events,
}

enum State {
    /// Its queues have been declared on this channel.
    Open(Link),
    /// When it last failed, and how often before.
    Failing(Instant, u32),
}

pub struct Publisher {
    bus: Arc<Bus>,
    service: String,
    link: Option<Link>,
    routes: HashMap<Route, State>,
}

fn properties(message: &Envelope) -> Result<BasicProperties, Error> {
    let mut headers = FieldTable::default();
    for (name, value) in message.attributes() {
        let text = AMQPValue::LongString(value.as_str().unwrap_or_default().into());
        headers.insert(short(&format!("cloudEvents_{name}"))?, text);
    }
    Ok(BasicProperties::default().with_content_type(CONTENT_TYPE.into()).with_headers(headers))
}

impl Publisher {
    pub fn new(bus: Arc<Bus>, service: &str) -> Self {
        Self { bus, service: service.into(), link: None, routes: HashMap::new() }
    }

    async fn declare(&self, route: &Route) -> Result<Link, Error> {
        let link = self
            .link
            .as_ref()
            .ok_or(Error::Broker("there is no connection".into()))?
            .fork()
            .await?;
        let topology = self.bus.topology(&link);
        match route {
            Route::Commands(service) => topology.inbound(service).await?,
            Route::Replies(service) => topology.connect(&self.service, service).await?,
            Route::Events => {
                topology.outbound(&self.service).await?;
                self.bus.subscribe(&link, |it| it.publisher == self.service).await?;
            }
        }
        Ok(link)
    }

    /// Returns the route's next state, and the ids that were confirmed.
    async fn publish(
        &self,
        route: &Route,
        state: Option<State>,
        messages: &[(Envelope, Parcel)],
    ) -> (State, Vec<String>) {
        let (link, failures) = match state {
            Some(State::Failing(at, before)) if at.elapsed() < LONGEST_REST.min(REST * before) => {
                return (State::Failing(at, before), Vec::new());
            }
            Some(State::Failing(_, before)) => (in_time(self.declare(route)).await, before + 1),
            Some(State::Open(link)) => (Ok(link), 0),
            None => (in_time(self.declare(route)).await, 0),
        };
        let mut confirmed = Vec::new();
        let outcome = async {
            let link = link?;
            let exchange = match route {
                Route::Commands(service) => self.bus.topology(&link).name(service, "in"),
                Route::Replies(_) | Route::Events => {
                    self.bus.topology(&link).name(&self.service, "out")
                }
            };
            let (channel, exchange) = (&link, &exchange);
            let mut publishes = Vec::new();
            for (message, parcel) in messages {
                publishes.push(async move {
                    let span = message.sending(exchange);
                    let taken =
                        channel.publish(exchange, "", &parcel.body, properties(message)?).await;
                    if !matches!(taken, Ok(true)) {
                        span.fail("unconfirmed");
                    }
                    taken?
                        .then(|| parcel.id.clone())
                        .ok_or_else(|| Error::Broker("it refused a message".into()))
                });
            }
            let outcomes = join_all(publishes).await;
            confirmed.extend(outcomes.iter().flatten().cloned());
            outcomes.into_iter().find_map(Result::err).map_or(Ok(link), Err)
        };
        let state = outcome.await.map(State::Open).unwrap_or_else(|error| {
            tracing::warn!(service = self.service, ?route, %error, "messages stay in the outbox");
            State::Failing(Instant::now(), failures)
        });
        (state, confirmed)
    }
}

impl Transport for Publisher {
    async fn open(&mut self) -> Result<(), Error> {
        if !self.link.as_ref().is_some_and(Link::is_connected) {
            self.routes.clear();
            self.link = Some(
                self.bus
                    .broker
                    .connect(&format!("{}.{}.out", self.bus.prefix, self.service))
                    .await?,
            );
        }
        Ok(())
    }

    async fn send(&mut self, parcels: Vec<Parcel>) -> Result<Vec<String>, Error> {
        let mut groups = HashMap::<_, Vec<_>>::new();
        for (message, parcel) in opened(parcels) {
            let route = match (message.recipient(), message.kind) {
                (Some(service), Kind::Reply) => Route::Replies(service.into()),
                (Some(service), _) => Route::Commands(service.into()),
                (None, _) => Route::Events,
            };
            groups.entry(route).or_default().push((message, parcel));
        }
        let states: Vec<_> = groups.keys().map(|route| self.routes.remove(route)).collect();
        let mut publishes = Vec::new();
        for ((route, messages), state) in groups.iter().zip(states) {
            publishes.push(self.publish(route, state, messages));
        }
        let (states, confirmed): (Vec<_>, Vec<_>) = join_all(publishes).await.into_iter().unzip();
        self.routes.extend(groups.into_keys().zip(states));
        Ok(confirmed.concat())
    }
}
