//! A TCP relay beside a service that can be frozen, to make one test's view of that service hang.

use std::net::SocketAddr;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

pub struct Relay {
    pub address: SocketAddr,
    frozen: watch::Sender<bool>,
    _task: AbortOnDropHandle<()>,
}

impl Relay {
    pub async fn to(target: SocketAddr) -> Self {
        let listener = TcpListener::bind((target.ip(), 0)).await.unwrap();
        let (address, (frozen, state)) = (listener.local_addr().unwrap(), watch::channel(false));
        let task = tokio::spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let mut state = state.clone();
                tokio::spawn(async move {
                    let mut far = TcpStream::connect(target).await.ok()?;
                    near.set_nodelay(true).and(far.set_nodelay(true)).ok()?;
                    let mut copying =
                        std::pin::pin!(tokio::io::copy_bidirectional(&mut near, &mut far));
                    loop {
                        state.wait_for(|frozen| !frozen).await.ok()?;
                        tokio::select! {
                            biased;
                            frozen = state.wait_for(|frozen| *frozen) => frozen.map(drop).ok()?,
                            ended = &mut copying => return ended.ok(),
                        }
                    }
                });
            }
        });
        Self { address, frozen, _task: AbortOnDropHandle::new(task) }
    }

    pub fn freeze(&self, frozen: bool) {
        self.frozen.send_replace(frozen);
    }
}
