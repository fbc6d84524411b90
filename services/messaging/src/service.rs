//! What one service handles.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, Semaphore};

use crate::envelope::typed;
use crate::saga::{Definition, Saga};
use crate::{Command, Context, Envelope, Event, Failure, Sql, Store, Work};

pub trait Handle<C: Command, S: Store = Sql>: Send + Sync + 'static {
    fn handle(
        &self,
        work: &mut Work<S>,
        command: C,
    ) -> impl Future<Output = Result<C::Reply, Failure>> + Send;
}

pub trait Observe<E: Event, S: Store = Sql>: Send + Sync + 'static {
    fn observe(
        &self,
        work: &mut Work<S>,
        event: E,
    ) -> impl Future<Output = Result<(), Failure>> + Send;
}

/// For a domain that takes the events which share a transaction all at once, as with one statement for all.
pub trait ObserveAll<E: Event, S: Store = Sql>: Send + Sync + 'static {
    /// What follows from an event is sent [within](Work::within) its context.
    fn observe_all(
        &self,
        work: &mut Work<S>,
        events: Vec<(Context, E)>,
    ) -> impl Future<Output = Result<(), Failure>> + Send;
}

/// Lets a domain take its events one at a time.
struct Each<D>(Arc<D>);

impl<E: Event, S: Store, D: Observe<E, S>> ObserveAll<E, S> for Each<D> {
    async fn observe_all(
        &self,
        work: &mut Work<S>,
        events: Vec<(Context, E)>,
    ) -> Result<(), Failure> {
        for (context, event) in events {
            context.span().around(self.0.observe(work.within(context), event)).await?;
        }
        Ok(())
    }
}

/// Takes the replies to a command that the service sends outside its sagas. An `Err` is a refusal's reason.
pub trait Hear<C: Command, S: Store = Sql>: Send + Sync + 'static {
    fn hear(
        &self,
        work: &mut Work<S>,
        reply: Result<C::Reply, String>,
    ) -> impl Future<Output = Result<(), Failure>> + Send;
}

#[derive(Clone, Debug)]
pub struct Options {
    /// How many messages are handled at once.
    pub concurrency: u32,
    /// A handler that takes longer has failed.
    pub handler_time: Duration,
    /// A message that has failed so often is a dead letter.
    pub attempts: u32,
    /// Before the second attempt. It doubles each time, up to five minutes.
    pub first_delay: Duration,
    /// A saga whose compensation has no reply for so long is shown as stuck.
    pub patience: Duration,
    /// How long a repeated message is known as one, and an ended saga is kept.
    pub retention: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            concurrency: 8,
            handler_time: Duration::from_secs(20),
            attempts: 10,
            first_delay: Duration::from_secs(1),
            patience: Duration::from_mins(1),
            retention: Duration::from_hours(7 * 24),
        }
    }
}

impl Options {
    pub(crate) fn delay(&self, failures: u32) -> Duration {
        let doubled = self.first_delay.saturating_mul(1 << failures.saturating_sub(1).min(30));
        doubled.min(Duration::from_mins(5)).mul_f64(0.75 + fastrand::f64() / 2.0)
    }
}

pub(crate) type Handler<S> = Box<
    dyn for<'a> Fn(&'a mut Work<S>, &'a Envelope) -> BoxFuture<'a, Result<Value, Failure>>
        + Send
        + Sync,
>;

pub(crate) type Observer<S> = Box<
    dyn for<'a> Fn(&'a mut Work<S>, &'a [&'a Envelope]) -> BoxFuture<'a, Result<(), Failure>>
        + Send
        + Sync,
>;

/// What a service's gateway, works and loops share.
pub(crate) struct Core<S: Store> {
    pub name: String,
    pub store: S,
    pub options: Options,
    /// By the type of the command, or of the reply.
    pub commands: HashMap<String, Handler<S>>,
    pub replies: HashMap<String, Handler<S>>,
    /// By the type of the command that starts it.
    pub sagas: HashMap<String, Definition>,
    /// By publisher and type.
    pub events: HashMap<(String, String), Observer<S>>,
    /// Are told of new parcels in [`Lane::Out`](crate::store::Lane) and `Lane::In`.
    pub news: [Notify; 2],
    pub workers: Arc<Semaphore>,
    /// Until then no two messages share a transaction.
    pub alone_until: Mutex<Instant>,
}

/// A name, a store, and the domain whose handlers take its messages.
pub struct Service<D, S: Store = Sql> {
    domain: Arc<D>,
    pub(crate) core: Core<S>,
}

impl<D, S: Store> Service<D, S> {
    pub fn new(name: &str, store: S, domain: D) -> Self {
        let core = Core {
            name: name.into(),
            store,
            options: Options::default(),
            commands: HashMap::new(),
            replies: HashMap::new(),
            sagas: HashMap::new(),
            events: HashMap::new(),
            news: Default::default(),
            alone_until: Instant::now().into(),
            workers: Semaphore::new(0).into(),
        };
        Self { domain: domain.into(), core }
    }

    pub fn options(mut self, options: Options) -> Self {
        self.core.options = options;
        self
    }

    pub fn handles<C: Command>(mut self) -> Self
    where
        D: Handle<C, S>,
    {
        let domain = self.domain.clone();
        let handler: Handler<S> = Box::new(move |work, message| {
            let domain = domain.clone();
            Box::pin(async move {
                Ok(serde_json::to_value(domain.handle(work, typed(&message.data)?).await?)?)
            })
        });
        self.core.commands.insert(C::TYPE.into(), handler);
        self
    }

    pub fn observes<E: Event>(self) -> Self
    where
        D: Observe<E, S>,
    {
        let each = Each(self.domain.clone());
        self.observer(each.into())
    }

    pub fn observes_all<E: Event>(self) -> Self
    where
        D: ObserveAll<E, S>,
    {
        let domain = self.domain.clone();
        self.observer(domain)
    }

    fn observer<E: Event>(mut self, domain: Arc<impl ObserveAll<E, S>>) -> Self {
        let observer: Observer<S> = Box::new(move |work, messages| {
            let domain = domain.clone();
            let events: Result<_, Failure> =
                messages.iter().map(|it| Ok((it.sequel(), typed(&it.data)?))).collect();
            Box::pin(async move { domain.observe_all(work, events?).await })
        });
        self.core.events.insert((E::SERVICE.into(), E::TYPE.into()), observer);
        self
    }

    pub fn hears<C: Command>(mut self) -> Self
    where
        D: Hear<C, S>,
    {
        let domain = self.domain.clone();
        let handler: Handler<S> = Box::new(move |work, message| {
            let domain = domain.clone();
            Box::pin(async move {
                let reply = match message.outcome() {
                    Ok(data) => Ok(typed(data)?),
                    Err(reason) => Err(reason),
                };
                domain.hear(work, reply).await.map(Value::from)
            })
        });
        self.core.replies.insert(format!("{}.reply", C::TYPE), handler);
        self
    }

    /// Handles the saga's command by running it.
    pub fn runs<T>(mut self, saga: Saga<T>) -> Self {
        self.core.sagas.insert(saga.definition.command.into(), saga.definition);
        self
    }
}
