//! Work that takes several transactions. Each is a saga, and so shows as a flow.

mod check;
mod delete;
mod erase;
mod import;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use delete::delete_some;
use graff_messaging::{Context, Failure, Options, Service, Work};

use crate::Site;
use crate::change::retrying;
use crate::messages::*;
use crate::problem::Outcome;
use crate::store::{Error, Notification, Receipt, Record, Store};
use crate::time::Time;

/// How long a step works before it lets itself be handed out again.
const SLICE: Duration = Duration::from_secs(3);
/// Records that one transaction of a step takes.
const AT_ONCE: usize = 256;
const RECEIPTS: Duration = Duration::from_hours(7 * 24);
const NOTIFICATIONS: Duration = Duration::from_hours(90 * 24);

pub struct Chores(Arc<Site>);

pub fn service(site: &Arc<Site>) -> Service<Chores, Store> {
    // Most of them wait for the outside check.
    let options =
        Options { concurrency: 64, handler_time: Duration::from_secs(45), ..Options::default() };
    Service::new(CHORES, site.store.clone(), Chores(site.clone()))
        .options(options)
        .runs(check::saga(site))
        .handles::<Ask>()
        .handles::<Settle>()
        .runs(delete::saga())
        .handles::<Empty>()
        .handles::<DropDiscussion>()
        .runs(erase::saga())
        .handles::<Disconnect>()
        .handles::<Unwrite>()
        .handles::<Forget>()
        .runs(import::saga())
        .handles::<Receive>()
        .handles::<Apply>()
        .handles::<Finish>()
        .handles::<Undo>()
}

impl Chores {
    /// Calls `part` until it says that there is no more. Each call commits by itself, and must be harmless to repeat.
    async fn in_parts<F>(
        &self,
        work: &mut Work<Store>,
        part: impl Fn(Context) -> F,
    ) -> Result<(), Failure>
    where
        F: Future<Output = Outcome<bool>>,
    {
        let (context, began) = (work.context().clone(), Instant::now());
        let slice = async {
            while retrying(|| part(context.clone())).await? {
                if began.elapsed() > SLICE {
                    return Err(Failure::Later(Duration::ZERO));
                }
                self.0.store.gate.give_way().await;
            }
            Ok(())
        };
        work.outside(slice).await?
    }
}

impl Site {
    /// Deletes what has been kept long enough.
    pub(crate) async fn sweep(self: Arc<Self>) {
        loop {
            tokio::time::sleep(Duration::from_mins(1)).await;
            while self.sweep_some().await.unwrap_or(false) {
                self.store.gate.give_way().await;
            }
        }
    }

    async fn sweep_some(&self) -> Result<bool, Error> {
        let mut session = self.store.write().await?;
        let mut receipts = session.scan(Receipt::BY_AGE.first(AT_ONCE)).await?;
        let mut notifications = session.scan(Notification::ALL.first(AT_ONCE)).await?;
        receipts.retain(|it| it.creation_date < Time::ago(RECEIPTS));
        notifications.retain(|it| it.creation_date < Time::ago(NOTIFICATIONS));
        session.remove(&receipts).await?;
        session.remove(&notifications).await?;
        session.commit().await.map(|()| receipts.len().max(notifications.len()) == AT_ONCE)
    }
}
