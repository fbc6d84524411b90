//! Artifacts. The input names files and damage, since checksums would stop random bytes at the door.

use std::io::{Cursor, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use graff_bundles::archive::Files;
use graff_bundles::blob::Blob;
use graff_bundles::content::{self, Protocol};
use zip::write::SimpleFileOptions;

fn zip(files: &[(&str, &str)]) -> Option<Vec<u8>> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::DEFAULT.compression_method(zip::CompressionMethod::Stored);
    for (name, text) in files {
        zip.start_file(name, stored).ok()?;
        zip.write_all(text.as_bytes()).unwrap();
    }
    Some(zip.finish().unwrap().into_inner())
}

fn tar(files: &[(&str, &str)]) -> Option<Vec<u8>> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        // The library's own setter would refuse a name that leads outside.
        header.as_old_mut().name.get_mut(..name.len())?.copy_from_slice(name.as_bytes());
        header.set_size(text.len() as u64);
        tar.append(&header, text.as_bytes()).unwrap();
    }
    tar.into_inner().ok()
}

/// Gives each header its checksum first.
fn gzip(mut tar: Vec<u8>) -> Vec<u8> {
    for block in tar.chunks_exact_mut(512).filter(|block| block[257..].starts_with(b"ustar")) {
        let mut header = tar::Header::from_byte_slice(block).clone();
        header.set_cksum();
        block.copy_from_slice(header.as_bytes());
    }
    let mut packed = GzEncoder::new(Vec::new(), Compression::none());
    packed.write_all(&tar).and_then(|()| packed.finish()).unwrap()
}

/// Each three bytes of `edits` are a place, and the byte to put there.
fn damaged(mut archive: Vec<u8>, edits: &[u8]) -> Vec<u8> {
    for [high, low, byte] in edits.as_chunks().0 {
        let place = usize::from(u16::from_be_bytes([*high, *low])) % archive.len();
        archive[place] = *byte;
    }
    archive
}

fn listed(files: &Files) -> Vec<(String, Blob)> {
    files.iter().map(|(path, blob)| (path.to_owned(), blob)).collect()
}

/// No name leads outside.
fn read(archive: Vec<u8>) -> Option<Files> {
    let files = Files::unpack(Cursor::new(archive)).ok()?;
    for (path, blob) in files.iter() {
        assert!(path.split('/').all(|part| !matches!(part, "" | "." | "..")), "{path:?}");
        assert!(!path.contains(['\\', '\0']), "{path:?}");
        assert_eq!(Blob::of(&files.read(path).unwrap()), blob);
    }
    Some(files)
}

/// The input is lines of `NAME=TEXT`, a form feed, and edits. A zip and a tar.gz give the same files.
pub fn unpack(input: &[u8]) {
    let mut parts = input.splitn(2, |byte| *byte == b'\x0c');
    let [text, edits] = [(); 2].map(|()| parts.next().unwrap_or_default());
    let text = String::from_utf8_lossy(text).replace('\0', "");
    let files: Vec<_> = text.lines().filter_map(|line| line.split_once('=')).collect();
    let (Some(zip), Some(tar)) = (zip(&files), tar(&files)) else { return };
    let [one, other] = [damaged(zip, edits), gzip(damaged(tar, edits))].map(read);
    if !edits.is_empty() {
        return;
    }
    assert_eq!(one.as_ref().map(listed), other.as_ref().map(listed));
    let Some(files) = one else { return };
    let _may_be_unfit = content::check(Protocol::Expo, &files);
    if let Ok(checked) = content::check(Protocol::CodePush, &files) {
        assert_eq!(checked.zip.and_then(read).as_ref().map(listed), Some(listed(&files)));
    }
}
