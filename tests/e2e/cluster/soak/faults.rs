//! The faults, and all that clients may see of each.

use graff_tests::attempts::Harm;

pub const PODS: [&str; 9] =
    ["proxy", "sync", "stable", "edge", "origin", "api", "notifier", "activity", "flow-log"];
/// MySQL is both the sync's target and the origin's database. Redis serves the origin and the comments.
pub const SERVICES: [&str; 6] = ["mongodb", "mysql", "postgres", "rabbitmq", "redis", "s3"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// `kill -9` of one pod of this part.
    Kill(&'static str),
    KillLeader,
    /// It hangs for longer than the Lease lasts, and is then killed.
    StopApiServer,
    /// `kill -9` of this service, and a start on the same data.
    Cut(&'static str),
    /// This service's connections stay open, and carry nothing.
    Stall(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub enum Clients {
    NoteWriters,
    NoteReaders,
    UpdateChecks,
    Downloads,
    Posters,
    CommentReaders,
}

impl Fault {
    /// Each once. The quick run has one of each sort.
    pub fn all(random: &mut fastrand::Rng) -> Vec<Self> {
        let sorts = [
            PODS.map(Self::Kill).to_vec(),
            vec![Self::KillLeader, Self::StopApiServer],
            SERVICES.map(Self::Cut).to_vec(),
            SERVICES.map(Self::Stall).to_vec(),
        ];
        let mut all = Vec::new();
        for mut sort in sorts {
            random.shuffle(&mut sort);
            all.extend(sort.into_iter().take(graff_tests::count(1, usize::MAX)));
        }
        random.shuffle(&mut all);
        all
    }

    /// Whether it may do `harm` to `clients`. None may give a wrong answer.
    pub fn excuses(self, clients: Clients, harm: Harm) -> bool {
        use Clients::*;
        use Harm::*;
        match (self, clients) {
            // Requests on their way to that pod. One that is sent as its address goes gets no answer.
            (Self::Kill("proxy"), NoteWriters | NoteReaders)
            | (Self::Kill("edge"), UpdateChecks | Downloads)
            | (Self::Kill("api"), Posters | CommentReaders) => matches!(harm, Broken | Unanswered),
            // Legacy takes every write and some reads, and waits for its database or fails.
            (Self::Cut("mongodb") | Self::Stall("mongodb"), NoteWriters | NoteReaders) => {
                matches!(harm, Unanswered | Refused(500 | 504))
            }
            (Self::Cut("postgres") | Self::Stall("postgres"), Posters | CommentReaders) => {
                harm == Refused(503)
            }
            // Of a blob that the edge has not cached.
            (Self::Cut("s3") | Self::Stall("s3"), Downloads) => {
                matches!(harm, Unanswered | Refused(503))
            }
            _ => false,
        }
    }
}
