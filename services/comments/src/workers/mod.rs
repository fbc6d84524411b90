//! The services behind the API, and which of them each role runs.

mod activity;
mod notifier;
pub mod push;
pub mod webhook;

use std::sync::Arc;
use std::time::Duration;

use graff_messaging::flow_log::FlowLog;
use graff_messaging::{Backbone, Error, Gateway, Options, Service};

use crate::Site;
use crate::config::Role;
use crate::messages::*;
use crate::store::Store;

/// Adds the services of the site's role. Gives a gateway to every service, as all keep their messages in one store.
pub fn add(
    site: &Arc<Site>,
    backbone: &mut Backbone<Store>,
) -> Result<Vec<(&'static str, Gateway<Store>)>, Error> {
    let (store, mut idle) = (|| site.store.clone(), Backbone::in_process());
    backbone.expect::<Published>(ACTIVITY)?;
    backbone.expect::<Published>(NOTIFIER)?;
    if site.role.has(Role::FlowLog) {
        backbone.keep(FlowLog::new(store()));
    }
    // They take many events at once instead, which keeps a pod's notifications in the order of their comments.
    let few =
        || Options { concurrency: 1, retention: Duration::from_hours(24), ..Options::default() };
    let activity = Service::new(ACTIVITY, store(), activity::Activity)
        .options(few())
        .observes_all::<Published>();
    let notifier = Service::new(NOTIFIER, store(), notifier::Notifier(site.clone())).options(few());
    let push = Service::new(PUSH, store(), push::Push::new(site))
        .options(Options { concurrency: push::AT_ONCE, ..few() });
    let works = if site.role.has(Role::Activity) { &mut *backbone } else { &mut idle };
    let mut all = vec![
        (API, site.gateway.clone()),
        (ACTIVITY, works.add(activity)?),
        (CHORES, works.add(crate::sagas::service(site))?),
    ];
    let notifies = if site.role.has(Role::Notifier) { backbone } else { &mut idle };
    all.push((
        NOTIFIER,
        notifies.add(notifier.observes_all::<Published>().handles::<NotifyMore>())?,
    ));
    all.push((PUSH, notifies.add(push.handles::<Deliver>())?));
    Ok(all)
}
