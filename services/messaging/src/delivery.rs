//! What becomes of one message that has reached its service: handled once, tried again, or a dead letter.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use graff_runtime::trace::Span;
use jiff::Timestamp;
use serde_json::Value;

use crate::envelope::{clipped, key};
use crate::outage::Outage;
use crate::saga::Status;
use crate::service::{Core, Observer};
use crate::store::{Lane, Parcel, after};
use crate::{Envelope, Error, Failure, Kind, Notice, Store, Work};

/// As RabbitMQ's limit.
const MOST_CLAIMS: u32 = 20;
const NEVER_SETTLED: &str =
    "it was delivered 21 times and never settled; it may be what ends the service";
/// How often a compensation looks whether the step that it undoes has ended.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

pub struct Delivery {
    parcel: Parcel,
    message: Result<Envelope, String>,
    /// The parcel's id, if it is in the store.
    pub stored: Option<String>,
    /// From its arrival until it is settled.
    pub span: Span,
}

impl Delivery {
    pub fn fresh(service: &str, body: Vec<u8>) -> Self {
        let message = Envelope::decode(&body).map_err(|error| error.to_string());
        let id = message.as_ref().map_or_else(|_| crate::envelope::new_id(), |it| it.key(service));
        Self::new(service, Parcel::new(id, Lane::In, body), message)
    }

    pub fn stored(service: &str, parcel: Parcel) -> Self {
        let message = Envelope::decode(&parcel.body).map_err(|error| error.to_string());
        Self { stored: Some(parcel.id.clone()), ..Self::new(service, parcel, message) }
    }

    fn new(service: &str, parcel: Parcel, mut message: Result<Envelope, String>) -> Self {
        let span = message.as_mut().map(|it| it.processing(service, parcel.failures));
        Self { span: span.unwrap_or_default(), parcel, message, stored: None }
    }

    /// The message, if this is its first attempt and there is only its handler to run.
    pub fn plain(&self) -> Option<&Envelope> {
        let is_plain = |it: &&Envelope| {
            it.undoes.is_none() && it.expirytime.is_none_or(|at| at > Timestamp::now())
        };
        self.message
            .as_ref()
            .ok()
            .filter(is_plain)
            .filter(|_| (self.parcel.failures, self.parcel.claims) == (0, 0))
    }

    /// For one that the broker has given up.
    pub fn exhausted(mut self) -> Self {
        self.parcel.claims = u32::MAX;
        self
    }
}

impl<S: Store> Core<S> {
    /// Returns once the store has the outcome, however long it is down.
    pub async fn settle(self: &Arc<Self>, delivery: &Delivery) {
        let mut outage = Outage::new("the store of a consumer");
        let settle = async {
            while let Err(error) = self.try_settle(delivery).await {
                outage.wait(error).await;
            }
        };
        delivery.span.around(settle).await;
        delivery.span.end();
    }

    async fn try_settle(self: &Arc<Self>, delivery: &Delivery) -> Result<(), Error> {
        let message = match &delivery.message {
            Err(reason) => return self.park(delivery, 1, None, reason).await,
            Ok(_) if delivery.parcel.claims > MOST_CLAIMS => {
                return self.park(delivery, 1, None, NEVER_SETTLED).await;
            }
            Ok(message)
                if message.expirytime.is_some_and(|at| at <= Timestamp::now())
                    && !self.goes_on(message).await? =>
            {
                return self.refuse(delivery, message, "it expired", Some(Notice::Expired)).await;
            }
            Ok(message) => message,
        };
        let mut work = Work::begin(self, message.sequel()).await?;
        let is_new = work.enter(message, true).await?;
        let attempt = async move {
            if is_new {
                self.dispatch(&mut work, message).await?;
            }
            work.remove(delivery.stored.as_slice()).await?;
            Ok(work.commit().await?)
        };
        let failure = match tokio::time::timeout(
            self.options.handler_time,
            AssertUnwindSafe(attempt).catch_unwind(),
        )
        .await
        {
            Ok(Ok(Ok(()))) => return Ok(()),
            Ok(Ok(Err(failure))) => failure,
            Ok(Err(_)) => Failure::Retry("the handler panicked".into()),
            Err(_) => {
                Failure::Retry(format!("the handler took over {:?}", self.options.handler_time))
            }
        };
        let failures = delivery.parcel.failures + 1;
        match failure {
            Failure::Later(delay) => self.park(delivery, 0, Some(delay), "").await,
            Failure::Retry(reason) if failures < self.options.attempts => {
                self.park(delivery, 1, Some(self.options.delay(failures)), &reason).await
            }
            Failure::Refused(reason) if wants_reply(message) => {
                self.refuse(delivery, message, &reason, None).await
            }
            Failure::Retry(reason) | Failure::Refused(reason) | Failure::Fatal(reason) => {
                self.park(delivery, 1, None, &reason).await
            }
        }
    }

    pub async fn dispatch(&self, work: &mut Work<S>, message: &Envelope) -> Result<(), Failure> {
        let name = &message.r#type;
        let handler = match message.kind {
            Kind::Command if !self.has_something_to_undo(work, message).await? => {
                return answer(work, message, Value::Null);
            }
            Kind::Command if self.sagas.contains_key(name) => {
                return self.start_saga(work, message).await;
            }
            _ if message.moves_a_saga() => {
                return self.resume_saga(work, message, false).await;
            }
            Kind::Command => self.commands.get(name),
            Kind::Reply => self.replies.get(name),
            Kind::Event => match self.observer(message) {
                Some(observer) => return observer(work, &[message]).await,
                None => None,
            },
            Kind::Notice => None,
        };
        let unknown = || {
            Failure::Fatal(format!(
                "{} does not know the type {name} from {}",
                self.name, message.source
            ))
        };
        let reply = handler.ok_or_else(unknown)?(work, message).await?;
        answer(work, message, reply)
    }

    pub fn observer(&self, message: &Envelope) -> Option<&Observer<S>> {
        self.events
            .get(&(message.source.clone(), message.r#type.clone()))
            .filter(|_| message.kind == Kind::Event)
    }

    /// Whether it is a saga's step that has expired only after it began a call to the outside.
    async fn goes_on(self: &Arc<Self>, message: &Envelope) -> Result<bool, Error> {
        if !message.is_timed_step() {
            return Ok(false);
        }
        let mut work = Work::begin(self, message.sequel()).await?;
        let has_begun = work.has_begun(&message.key(&self.name), false).await?;
        work.commit().await.map(|()| has_begun)
    }

    /// False for a compensation whose command took no effect. If that has yet to come, it now never will.
    async fn has_something_to_undo(
        &self,
        work: &mut Work<S>,
        message: &Envelope,
    ) -> Result<bool, Failure> {
        let Some(id) = &message.undoes else { return Ok(true) };
        let (original, until) =
            (key(&self.name, &message.source, id), after(self.options.retention));
        let has_begun = work.has_begun(&original, false).await?;
        let (store, transaction) = work.parts()?;
        if store.enter(transaction, &original, false, until).await? {
            if has_begun {
                return Err(Failure::Later(LOOK_AGAIN));
            }
            work.remark(&Envelope { id: id.clone(), ..message.clone() }, Notice::Cancelled, None);
            work.remove(&[original]).await?;
            return Ok(false);
        }
        match store.saga(transaction, &original).await?.map(|saga| saga.status) {
            None => Ok(store.had_effect(transaction, &original).await?),
            Some(Status::Completed) => Ok(true),
            Some(Status::Compensated) => Ok(false),
            Some(_) => Err(Failure::Later(LOOK_AGAIN)),
        }
    }

    async fn refuse(
        self: &Arc<Self>,
        delivery: &Delivery,
        message: &Envelope,
        reason: &str,
        notice: Option<Notice>,
    ) -> Result<(), Error> {
        delivery.span.fail(if notice.is_some() { "expired" } else { "refused" });
        let mut work = Work::begin(self, message.sequel()).await?;
        work.decline(message, reason, notice).await?;
        work.remove(delivery.stored.as_slice()).await?;
        work.commit().await
    }

    /// Keeps the message for another attempt after `delay`, or else as a dead letter.
    async fn park(
        self: &Arc<Self>,
        delivery: &Delivery,
        failures: u32,
        delay: Option<Duration>,
        reason: &str,
    ) -> Result<(), Error> {
        let parcel = Parcel {
            lane: if delay.is_some() { Lane::In } else { Lane::Dead },
            due: after(delay.unwrap_or_default()),
            failures: delivery.parcel.failures + failures,
            reason: clipped(reason),
            ..delivery.parcel.clone()
        };
        match (failures, delay) {
            (0, _) => delivery.span.flag("graff.put_off"),
            (_, Some(_)) => delivery.span.fail("retry"),
            (_, None) => delivery.span.fail("dead letter"),
        }
        let mut work = Work::begin(self, Default::default()).await?;
        if delay.is_none() {
            tracing::warn!(service = self.name, id = parcel.id, "a message is a dead letter");
            delivery
                .message
                .iter()
                .for_each(|message| work.remark(message, Notice::Dead, Some(reason)));
        }
        match delivery.stored {
            Some(_) => work.update(&parcel).await?,
            None => work.put(parcel),
        }
        work.commit().await?;
        self.news[Lane::In as usize].notify_one();
        Ok(())
    }
}

impl<S: Store> Work<S> {
    /// Makes sure that `message` never takes effect, and tells whoever waits for it, unless it has been settled.
    pub(crate) async fn decline(
        &mut self,
        message: &Envelope,
        reason: &str,
        notice: Option<Notice>,
    ) -> Result<(), Error> {
        if self.enter(message, false).await? {
            notice.into_iter().for_each(|notice| self.remark(message, notice, None));
            if wants_reply(message) {
                let _too_large = self.post(message.reply(Err(reason.into())));
            }
        }
        Ok(())
    }
}

pub fn wants_reply(message: &Envelope) -> bool {
    message.kind == Kind::Command && message.replyto.is_some()
}

fn answer<S: Store>(work: &mut Work<S>, message: &Envelope, reply: Value) -> Result<(), Failure> {
    if wants_reply(message) {
        work.post(message.reply(Ok(reply)))?;
    }
    Ok(())
}
