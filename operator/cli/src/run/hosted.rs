//! A service that runs as a task of its own, and is sent its edits.

use std::net::SocketAddr;
use std::time::Duration;

use graff_controller::health::Health;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::unkept;

const TICK: Duration = Duration::from_millis(100);

pub trait Tenant: Send + 'static {
    type Wanted: Send;

    fn edit(&mut self, wanted: Self::Wanted) -> impl Future<Output = ()> + Send;
    /// Says why the files' last edit is not in force.
    fn refuse(&mut self, trouble: Health);
    fn reconcile(&mut self) -> impl Future<Output = anyhow::Result<()>> + Send;
    fn drain(self) -> impl Future<Output = ()> + Send;
}

pub struct Hosted<W> {
    pub address: SocketAddr,
    edits: mpsc::UnboundedSender<Result<W, Health>>,
    task: JoinHandle<()>,
}

impl<W: Send + 'static> Hosted<W> {
    pub fn start(address: SocketAddr, mut tenant: impl Tenant<Wanted = W>) -> Self {
        let (edits, mut inbox) = mpsc::unbounded_channel();
        let task = tokio::spawn(async move {
            loop {
                match tokio::time::timeout(TICK, inbox.recv()).await {
                    Ok(None) => return tenant.drain().await,
                    Ok(Some(Ok(wanted))) => tenant.edit(wanted).await,
                    Ok(Some(Err(trouble))) => tenant.refuse(trouble),
                    Err(_) => {}
                }
                tenant.reconcile().await.unwrap_or_else(unkept);
            }
        });
        Self { address, edits, task }
    }

    /// An error is why the files' last edit is not in force.
    pub fn edit(&self, edit: Result<W, Health>) {
        let _runs_until_this_is_dropped = self.edits.send(edit);
    }

    /// Closes the port, and resolves when the requests under way have their answers.
    pub async fn drained(self) {
        drop(self.edits);
        let _ended = self.task.await;
    }
}
