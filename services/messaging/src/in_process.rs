//! The transport without a broker: from one service's outbox straight into the stores of the others.

use std::collections::HashSet;
use std::sync::Arc;

use crate::flow_log::FlowLog;
use crate::lanes::Transport;
use crate::service::Core;
use crate::store::{Lane, Parcel};
use crate::{Envelope, Error, Store, Work};

#[derive(Clone)]
pub struct InProcess<S: Store> {
    pub services: Vec<Arc<Core<S>>>,
    pub log: Option<FlowLog<S>>,
}

impl<S: Store> Core<S> {
    fn takes(&self, message: &Envelope) -> bool {
        message.recipient() == Some(&self.name) || self.observer(message).is_some()
    }

    async fn receive(self: &Arc<Self>, messages: &[&(Envelope, Parcel)]) -> Result<(), Error> {
        if messages.is_empty() {
            return Ok(());
        }
        let mut work = Work::begin(self, Default::default()).await?;
        for (message, parcel) in messages {
            work.put(Parcel::new(message.key(&self.name), Lane::In, parcel.body.clone()));
        }
        work.commit().await
    }
}

impl<S: Store> Transport for InProcess<S> {
    async fn open(&mut self) -> Result<(), Error> {
        Ok(())
    }

    /// What can't be delivered stays in the outbox.
    async fn send(&mut self, parcels: Vec<Parcel>) -> Result<Vec<String>, Error> {
        let mut messages = crate::lanes::opened(parcels);
        let is_here = |name: &str| self.services.iter().any(|service| service.name == name);
        let absent: HashSet<_> = messages
            .iter()
            .filter_map(|(it, _)| it.recipient())
            .filter(|it| !is_here(it))
            .collect();
        absent.iter().for_each(|service| {
            tracing::warn!(service, "messages wait for a service that is not in this process")
        });
        messages.retain(|(message, _)| message.recipient().is_none_or(is_here));
        let mut undelivered = HashSet::new();
        for service in &self.services {
            let wanted: Vec<_> =
                messages.iter().filter(|(message, _)| service.takes(message)).collect();
            if let Err(error) = service.receive(&wanted).await {
                tracing::warn!(
                    service = service.name,
                    error = graff_runtime::causes(&error),
                    "cannot deliver"
                );
                undelivered.extend(wanted.iter().map(|(_, parcel)| parcel.id.clone()));
            }
        }
        let (messages, parcels): (Vec<_>, Vec<_>) = messages.into_iter().unzip();
        if let Some(log) = &self.log {
            log.record(messages).await?;
        }
        Ok(parcels
            .into_iter()
            .map(|parcel| parcel.id)
            .filter(|id| !undelivered.contains(id))
            .collect())
    }
}
