//! Reads a zip, a tar.gz or a folder.

use std::cell::Cell;
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use super::{Error, Files, MAX_FILE, MAX_FILES};

/// Folders and litter are entries too.
const MAX_ENTRIES: usize = 4 * MAX_FILES;

const BETWEEN_FILES: u64 = 64 << 10;
/// A zip's list of its entries.
const MAX_DIRECTORY: u64 = 16 << 20;

/// Bounds what a library reads into memory. Past the bytes that are allowed it fails, with its cause.
struct Rationed<'a, R> {
    input: R,
    allowed: &'a Cell<u64>,
    cause: &'static str,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.input.read(buffer)?;
        let left = self.allowed.get().checked_sub(read as u64);
        self.allowed.set(left.unwrap_or(0));
        left.map(|_| read).ok_or_else(|| io::Error::other(self.cause))
    }
}

impl<R: Seek> Seek for Rationed<'_, R> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.input.seek(to)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.input.stream_position()
    }
}

fn broken(error: impl Into<io::Error>) -> Error {
    Error::Broken(error.into())
}

impl Files {
    pub fn unpack(mut archive: impl Read + Seek) -> Result<Self, Error> {
        let mut magic = [0; 2];
        archive.rewind()?;
        archive.read_exact(&mut magic).map_err(|_| Error::Format)?;
        archive.rewind()?;
        let mut files = Self::new()?;
        match &magic {
            b"PK" => files.add_zip(BufReader::new(archive))?,
            b"\x1f\x8b" => files.add_tar(MultiGzDecoder::new(archive))?,
            _ => return Err(Error::Format),
        }
        Ok(files)
    }

    fn add_zip(&mut self, input: impl Read + Seek) -> Result<(), Error> {
        // The library holds the whole list, at several times its size, before it can be counted.
        let (allowed, cause) =
            (Cell::new(MAX_DIRECTORY), "its list of files is missing, or over 16 MiB");
        let mut zip = match zip::ZipArchive::new(Rationed { input, allowed: &allowed, cause }) {
            Err(_) if allowed.get() == 0 => return Err(broken(io::Error::other(cause))),
            zip => zip.map_err(broken)?,
        };
        allowed.set(u64::MAX);
        if zip.len() > MAX_ENTRIES {
            return Err(Error::TooMany);
        }
        for index in 0..zip.len() {
            let entry = zip.by_index(index).map_err(broken)?;
            // macOS writes UTF-8 names without saying so.
            let name = match str::from_utf8(entry.name_raw()) {
                Ok(name) => name.to_owned(),
                Err(_) => entry.name().map_err(broken)?.into_owned(),
            };
            if entry.is_symlink() {
                return Err(Error::NotAFile(name));
            } else if entry.size() > MAX_FILE {
                return Err(Error::TooLarge(name));
            } else if !entry.is_dir() {
                self.add(&name, entry)?;
            }
        }
        Ok(())
    }

    fn add_tar(&mut self, input: impl Read) -> Result<(), Error> {
        // The library holds a header whole, and a header can inflate too.
        let (allowed, cause) = (Cell::new(BETWEEN_FILES), "a header is over 64 KiB");
        let mut tar = tar::Archive::new(Rationed { input, allowed: &allowed, cause });
        for (number, entry) in tar.entries().map_err(broken)?.enumerate() {
            let entry = entry.map_err(broken)?;
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let (kind, size) = (entry.header().entry_type(), entry.size());
            allowed.set(size.min(MAX_FILE) * u64::from(kind.is_file()) + BETWEEN_FILES);
            if number > MAX_ENTRIES {
                return Err(Error::TooMany);
            } else if size > MAX_FILE {
                return Err(Error::TooLarge(name));
            } else if kind.is_file() && name.ends_with(['/', '\\']) {
                // A folder, as tars without a type for them write it.
            } else if kind.is_file() {
                self.add(&name, entry)?;
            } else if !kind.is_dir() && !kind.is_pax_global_extensions() {
                return Err(Error::NotAFile(name));
            }
        }
        // The checksum follows the last entry.
        allowed.set(MAX_FILE);
        io::copy(&mut tar.into_inner(), &mut io::sink()).map(drop).map_err(broken)
    }

    /// Adds all under `folder`, with `prefix` before each path.
    pub fn add_folder(&mut self, folder: &Path, prefix: &str) -> Result<(), Error> {
        for entry in std::fs::read_dir(folder).map_err(broken)? {
            let entry = entry.map_err(broken)?;
            let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
            if entry.path().is_dir() {
                self.add_folder(&entry.path(), &format!("{name}/"))?;
            } else if entry.path().is_file() {
                self.add(&name, std::fs::File::open(entry.path()).map_err(broken)?)?;
            } else {
                return Err(Error::NotAFile(name));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tar_entry_whose_name_ends_in_a_slash_is_a_folder() {
        let mut tar = tar::Builder::new(Vec::new());
        for name in ["a/", "a/b"] {
            let mut header = tar::Header::new_old();
            header.set_size(0);
            tar.append_data(&mut header, name, io::empty()).unwrap();
        }
        let mut files = Files::new().unwrap();
        files.add_tar(&*tar.into_inner().unwrap()).unwrap();
        assert_eq!(files.iter().map(|(path, _)| path).collect::<Vec<_>>(), ["a/b"]);
    }
}
