//! How much room a volume has.
//!
//! A volume counts as full while it still has a reserve. SQLite needs that to restart, and to store the writes that
//! must not wait, such as a rollback or a deletion.

use std::path::Path;

/// SQLite's log grows to 32 MiB, and a checkpoint adds as much to the file. A small volume keeps a quarter.
const RESERVE: u64 = 64 << 20;

/// Whether `bytes` fit on the volume that holds `folder`, outside its reserve. They do if that can't be told.
pub fn has_room(folder: &Path, bytes: u64) -> bool {
    let Ok(volume) = rustix::fs::statvfs(folder) else { return true };
    let [size, free] =
        [volume.f_blocks, volume.f_bavail].map(|it| it.saturating_mul(volume.f_frsize));
    // A file system without a limit gives 0 for it.
    (size == 0 || free >= bytes + RESERVE.min(size / 4))
        && (volume.f_files == 0 || volume.f_favail > 0)
}
