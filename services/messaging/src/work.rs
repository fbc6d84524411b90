//! One transaction of a service, and the messages that leave when it commits.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::envelope::{key, new_id};
use crate::message::draft;
use crate::service::Core;
use crate::spans::Uncommitted;
use crate::store::{Lane, Parcel, after};
use crate::{Command, Context, Envelope, Error, Event, Failure, Kind, Notice, Sql, Store};

/// A saga that timed a step out may ask whether it ran, and may be stuck for long before it does.
const TIMED_STEPS: Duration = Duration::from_hours(365 * 24);

/// Dropping it undoes all.
pub struct Work<S: Store = Sql> {
    pub(crate) core: Arc<Core<S>>,
    /// None only after [`Self::outside`] has failed.
    transaction: Option<S::Transaction>,
    pub(crate) context: Context,
    parcels: Vec<Parcel>,
    spans: Vec<Uncommitted>,
    /// The inbox entry of the message in hand, and whether that is a step with a time-out.
    entry: Option<(String, Timestamp, bool)>,
    /// Whether the domain has had the transaction.
    used: bool,
    afterwards: Vec<Box<dyn FnOnce() + Send>>,
}

impl<S: Store> Core<S> {
    /// For how long it must be known that `message` was handled.
    pub fn keep_until(&self, message: &Envelope) -> Timestamp {
        after(if message.is_timed_step() {
            TIMED_STEPS.max(self.options.retention)
        } else {
            self.options.retention
        })
    }
}

impl<S: Store> Work<S> {
    pub(crate) async fn begin(core: &Arc<Core<S>>, context: Context) -> Result<Self, Error> {
        let transaction = Some(core.store.begin().await?);
        Ok(Self {
            core: core.clone(),
            transaction,
            context,
            parcels: Vec::new(),
            spans: Vec::new(),
            entry: None,
            used: false,
            afterwards: Vec::new(),
        })
    }

    /// The flow, the user and the trace that it works for.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Sends what follows in another flow, for one transaction that serves many.
    pub fn within(&mut self, context: Context) -> &mut Self {
        self.context = context;
        self
    }

    /// Calls `then` once this has committed, unless the process ends first.
    pub fn afterwards(&mut self, then: impl FnOnce() + Send + 'static) {
        self.afterwards.push(Box::new(then));
    }

    /// For the domain's own reads and writes.
    pub fn transaction(&mut self) -> Result<&mut S::Transaction, Error> {
        self.used = true;
        Ok(self.parts()?.1)
    }

    pub(crate) fn parts(&mut self) -> Result<(&S, &mut S::Transaction), Error> {
        let ended = || Error::Misuse("the work has lost its transaction".into());
        Ok((&self.core.store, self.transaction.as_mut().ok_or_else(ended)?))
    }

    /// Waits for `call`, such as a webhook, without holding a connection. A handler may do so before it uses the
    /// transaction. What happens outside can't be undone, and so may happen again.
    pub async fn outside<T>(&mut self, call: impl Future<Output = T>) -> Result<T, Failure> {
        let late = || {
            Failure::Fatal("outside() is for a handler that has not used its transaction".into())
        };
        // Also where it fails, so that no handler can commit without having made its call.
        self.transaction = None;
        let (key, until, is_timed_step) =
            self.entry.clone().filter(|_| !self.used).ok_or_else(late)?;
        if is_timed_step {
            let mut work = Self::begin(&self.core, Context::default()).await?;
            if !work.has_begun(&key, true).await? {
                return Err(Failure::Retry("the step has timed out".into()));
            }
            work.commit().await?;
        }
        let outcome = call.await;
        let mut transaction = self.core.store.begin().await?;
        if !self.core.store.enter(&mut transaction, &key, true, until).await? {
            return Err(Failure::Retry("another replica has handled it meanwhile".into()));
        }
        self.transaction = Some(transaction);
        Ok(outcome)
    }

    pub fn publish<E: Event>(&mut self, event: &E) -> Result<(), Error> {
        if E::SERVICE != self.core.name {
            return Err(Error::Misuse(format!("only {} may publish {}", E::SERVICE, E::TYPE)));
        }
        self.follow_with(draft(Kind::Event, event)?)
    }

    /// A reply comes if the service [hears](crate::Service::hears) it.
    pub fn send<C: Command>(&mut self, command: &C) -> Result<(), Error> {
        let hears = self.core.replies.contains_key(&format!("{}.reply", C::TYPE));
        let replyto = hears.then(|| self.core.name.clone());
        self.follow_with(Envelope { replyto, ..draft(Kind::Command, command)? })
    }

    /// Posts `message` in this work's context. Outside a flow it opens one.
    pub(crate) fn follow_with(&mut self, message: Envelope) -> Result<(), Error> {
        if self.context.flowid.is_none() {
            (self.context.flowid, self.context.flowname) =
                (Some(new_id()), Some(message.r#type.clone()));
        }
        self.post(Envelope { context: self.context.clone(), ..message })
    }

    pub(crate) fn post(&mut self, message: Envelope) -> Result<(), Error> {
        let mut message = Envelope { source: self.core.name.clone(), ..message };
        let span = message.creating();
        self.put(Parcel::new(new_id(), Lane::Out, message.encode()?));
        self.spans.extend(span);
        Ok(())
    }

    /// Says what became of `message`, unless its attributes leave no room to.
    pub(crate) fn remark(&mut self, message: &Envelope, notice: Notice, reason: Option<&str>) {
        let _too_large = self.post(Envelope {
            context: message.sequel(),
            entity: message.entity.clone(),
            subject: message.subject.clone(),
            ..Envelope::notice(notice, reason)
        });
    }

    pub(crate) fn put(&mut self, parcel: Parcel) {
        self.parcels.push(parcel);
    }

    /// Returns false for a message that the service has had before.
    pub(crate) async fn enter(&mut self, message: &Envelope, effect: bool) -> Result<bool, Error> {
        let (key, until) = (message.key(&self.core.name), self.core.keep_until(message));
        let (store, transaction) = self.parts()?;
        let is_new = store.enter(transaction, &key, effect, until).await?;
        self.entry = Some((key, until, message.is_timed_step()));
        Ok(is_new)
    }

    /// Whether the step of this inbox key has begun a call to the outside. Such a step must run to its end, and can then
    /// be undone. The first to ask decides: the step that `begins`, or whoever would cancel it.
    pub(crate) async fn has_begun(&mut self, step: &str, begins: bool) -> Result<bool, Error> {
        let (mark, (store, transaction)) = (key("", "begun", step), self.parts()?);
        match store.enter(transaction, &mark, begins, after(TIMED_STEPS)).await? {
            true => Ok(begins),
            false => store.had_effect(transaction, &mark).await,
        }
    }

    pub(crate) async fn remove(&mut self, ids: &[String]) -> Result<(), Error> {
        let (store, transaction) = self.parts()?;
        store.remove(transaction, ids).await
    }

    pub(crate) async fn update(&mut self, parcel: &Parcel) -> Result<(), Error> {
        let (store, transaction) = self.parts()?;
        store.update(transaction, parcel).await
    }

    /// Once this has returned, its messages will be sent. The library commits a handler's work.
    pub async fn commit(mut self) -> Result<(), Error> {
        let (core, parcels) = (self.core.clone(), std::mem::take(&mut self.parcels));
        if self.used && parcels.is_empty() {
            core.store.check(self.parts()?.1).await?;
        }
        core.store.add(self.parts()?.1, &core.name, &parcels).await?;
        core.store.commit(self.transaction.expect("parts() has seen it")).await?;
        self.spans.into_iter().for_each(Uncommitted::committed);
        parcels
            .iter()
            .filter_map(|it| core.news.get(it.lane as usize))
            .for_each(|news| news.notify_one());
        self.afterwards.into_iter().for_each(|then| then());
        Ok(())
    }
}
